"""A handshake-era MCP server that misbehaves on request. Standard library only.

Options choose how it starts and lists; its tools choose how a call goes wrong.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import threading
import time

parser = argparse.ArgumentParser()
parser.add_argument("--journal", help="append each message received, and each start, to this file")
parser.add_argument("--tools", help="a JSON file of tools (or names) to list in place of the usual")
parser.add_argument("--results", default="{}", help="JSON: the result of each further method")
parser.add_argument("--page-size", type=int, default=1000)
parser.add_argument("--wait-for", help="answer `initialize` only once this file exists")
parser.add_argument("--hang-on", help="never answer this method")
parser.add_argument("--exit-on", help="exit with status 3 on this method")
parser.add_argument("--refuse", help="answer this method with -32601")
parser.add_argument("--stderr", help="write this to stderr at the start")
parser.add_argument("--version", default="2025-11-25")
parser.add_argument("--stubborn", action="store_true", help="outlive EOF and SIGTERM")
options, _ = parser.parse_known_args()

writing = threading.Lock()
answers = {}
results = json.loads(options.results)


def write(data):
    with writing:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def send(**message):
    write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def journal(**entry):
    if options.journal:
        with open(options.journal, "a") as file:
            file.write(json.dumps({"pid": os.getpid(), **entry}) + "\n")


def wait_for(path):
    while not os.path.exists(path):
        time.sleep(0.01)


def as_text(value):
    spelt = value if isinstance(value, str) else json.dumps(value)
    return {"content": [{"type": "text", "text": spelt}]}


class Tools:
    """Each returns its result, or None to send no reply."""

    def __init__(self, request):
        self.id = request["id"]
        self.token = request["params"].get("_meta", {}).get("progressToken")

    def echo(self, text=""):
        """Returns its text."""
        return as_text(text)

    def arguments(self, **arguments):
        """Returns its arguments as JSON."""
        return as_text(arguments)

    def whoami(self):
        """Returns its pid, folder, arguments and environment."""
        return as_text(
            {"pid": os.getpid(), "cwd": os.getcwd(), "argv": sys.argv[1:], "env": dict(os.environ)}
        )

    def give(self, result):
        """Returns the given result."""
        return result

    def refuse(self, error):
        """Answers with the given JSON-RPC error."""
        send(id=self.id, error=error)

    def raw(self, latin1, then_reply=False):
        """Writes these bytes to stdout, with $ID replaced."""
        write(latin1.replace("$ID", str(self.id)).encode("latin-1"))
        return as_text("done") if then_reply else None

    def big(self, size):
        """Returns that many characters."""
        return as_text("x" * size)

    def hang(self):
        """Never answers."""

    def gate(self, path, steps=0, message="step", late=False):
        """Reports progress, and answers once the file exists. With `late`, reports then too."""
        for step in range(1, steps + 1):
            params = {"progressToken": self.token, "progress": step, "total": steps}
            send(method="notifications/progress", params={**params, "message": message})
        wait_for(path)
        return self.gate(path, steps, message) if late else as_text("opened")

    def stderr(self, text, times=1):
        """Writes to stderr."""
        for _ in range(times):
            sys.stderr.write(text)
        sys.stderr.flush()
        return as_text("written")

    def crash(self, status=7):
        """Exits without an answer."""
        print("about to crash", file=sys.stderr, flush=True)
        os._exit(status)

    def close_stdout(self):
        """Closes stdout and lives on."""
        os.close(1)

    def shell(self, script):
        """Starts a shell script that shares its pipes."""
        return as_text(str(subprocess.Popen(["sh", "-c", script], stdin=subprocess.DEVNULL).pid))

    def ask(self, method, params=None, after="/"):
        """Sends the client a request, and returns the answer."""
        wait_for(after)
        arrived = answers[f"ask-{self.id}"] = threading.Event()
        send(id=f"ask-{self.id}", method=method, params=params or {})
        arrived.wait()
        return as_text(answers[f"ask-{self.id}"])

    def add_tool(self, name, times=1):
        """Adds a tool and announces it."""
        tools.append(describe(name))
        write(b'{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}\n' * times)
        return as_text("added")

    def stop_reading(self, until=None):
        """Reads no more from stdin, unless that file appears."""
        return as_text("deaf")


def describe(tool):
    if not isinstance(tool, str):
        return tool
    description = getattr(Tools, tool).__doc__ if hasattr(Tools, tool) else f"The {tool} tool."
    schema = {"type": "object"}
    if tool == "echo":
        schema["properties"] = {"text": {"type": "string", "description": "What to say"}}
    return {"name": tool, "description": description, "inputSchema": schema}


def call(request):
    name, arguments = request["params"]["name"], request["params"].get("arguments", {})
    if hasattr(Tools, name):
        result = getattr(Tools(request), name)(**arguments)
    else:
        result = as_text({"tool": name, "arguments": arguments})
    if result is not None:
        send(id=request["id"], result=result)


def handle(message):
    method = message.get("method")
    if method is None and message["id"] in answers:
        arrived, answers[message["id"]] = answers[message["id"]], message
        arrived.set()
    elif method == options.exit_on:
        os._exit(3)
    elif method == options.hang_on or "id" not in message:
        pass
    elif method in results and method != "initialize":
        send(id=message["id"], result=results[method])
    elif method == options.refuse or method not in ("initialize", "tools/list", "tools/call"):
        send(id=message["id"], error={"code": -32601, "message": "Method not found"})
    elif method == "initialize":
        wait_for(options.wait_for or "/")
        result = {"protocolVersion": options.version, "capabilities": {"tools": {}}}
        result["serverInfo"] = {"name": "fake", "version": "1"}
        send(id=message["id"], result=result | results.get("initialize", {}))
    elif method == "tools/list":
        start = int(message.get("params", {}).get("cursor", 0))
        end = start + options.page_size
        more = {"nextCursor": str(end)} if end < len(tools) else {}
        send(id=message["id"], result={"tools": tools[start:end], **more})
    else:
        threading.Thread(target=call, args=(message,), daemon=True).start()
        if message["params"]["name"] == "stop_reading":
            wait_for(message["params"]["arguments"].get("until", ""))


if options.tools:
    with open(options.tools) as listing:
        tools = list(map(describe, json.load(listing)))
else:
    tools = [describe(name) for name in vars(Tools) if not name.startswith("_")]
if options.stubborn:
    signal.signal(signal.SIGTERM, lambda *_: journal(event="SIGTERM"))
if options.stderr:
    print(options.stderr, file=sys.stderr, flush=True)
journal(event="start")
for line in sys.stdin.buffer:
    received = json.loads(line)
    journal(event=received.get("method", "response"), message=received)
    handle(received)
journal(event="EOF")
if options.stubborn:
    threading.Event().wait()
os._exit(0)
