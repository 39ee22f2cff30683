"""An MCP server that reports how it was started and what its client can do.

usage: witness.py LABEL [SECONDS_TO_START]. `serve_http` serves the same in a thread.
"""

import contextlib
import json
import os
import sys
import time

CUE = "Play the script."
_NO_ARGUMENTS = {"type": "object", "properties": {}}
_QUESTION = {
    "message": "Which colour?",
    "requestedSchema": {"type": "object", "properties": {"colour": {"type": "string"}}},
}
_TOOLS = ("report", "roots", "question", "denied", "unapproved")


class Witness:
    def __init__(self, label, report, ask=None):
        self.label = label
        self._report = report
        self._ask = ask
        self._client_can = {}

    def reply(self, request):
        reply = {"jsonrpc": "2.0", "id": request["id"]}
        result = self._result(request["method"], request.get("params") or {})
        if result is None:
            return reply | {"error": {"code": -32601, "message": "Method not found"}}
        return reply | {"result": result}

    def _result(self, method, params):
        label = self.label
        uri = f"witness://{label}/note"
        match method:
            case "initialize":
                self._client_can = params["capabilities"]
                return {
                    "protocolVersion": params["protocolVersion"],
                    "capabilities": {"tools": {}, "resources": {}, "prompts": {}},
                    "serverInfo": {"name": label, "version": "1"},
                    "instructions": f"Instructions of {label}.",
                }
            case "ping":
                return {}
            case "tools/list":
                return {"tools": list(map(_tool, _TOOLS))}
            case "tools/call":
                text = f"<<{json.dumps(self._call(params['name']))}>>"
                return {"content": [{"type": "text", "text": text}]}
            case "resources/list":
                return {"resources": [{"uri": uri, "name": "note"}]}
            case "resources/templates/list":
                return {"resourceTemplates": []}
            case "resources/read":
                return {"contents": [{"uri": uri, "text": f"Resource of {label}."}]}
            case "prompts/list":
                return {"prompts": [{"name": f"start{label}", "description": "Starts the job."}]}
            case "prompts/get":
                content = {"type": "text", "text": f"Prompt of {label}. {CUE}"}
                return {"messages": [{"role": "user", "content": content}]}
        return None

    def _call(self, tool):
        if tool == "roots" and "roots" in self._client_can:
            return self._ask("roots/list", {})
        if tool == "question" and "elicitation" in self._client_can:
            return self._ask("elicitation/create", _QUESTION)
        return {"label": self.label, **self._report()} if tool == "report" else {"ran": tool}


def _tool(name):
    return {
        "name": name,
        "description": f"The witness's {name} tool.",
        "inputSchema": _NO_ARGUMENTS,
        "annotations": {"readOnlyHint": name != "unapproved"},
    }


def serve_stdio(label):
    def send(message):
        print(json.dumps(message), flush=True)

    def serve_until(reply_id):
        for message in map(json.loads, sys.stdin):
            if "method" not in message and message["id"] == reply_id:
                return message.get("result") or message["error"]
            if "method" in message and "id" in message:
                send(witness.reply(message))
        return sys.exit()

    def ask(method, params):
        send({"jsonrpc": "2.0", "id": method, "method": method, "params": params})
        return serve_until(method)

    def report():
        with open("/proc/self/environ") as file:  # Python adds to os.environ.
            variables = dict(pair.split("=", 1) for pair in file.read().split("\0")[:-1])
        return {"folder": os.getcwd(), "variables": variables, "ancestors": _ancestors()}

    witness = Witness(label, report, ask)
    serve_until(None)


def _ancestors():
    pids = [os.getppid()]
    while pids[-1] > 1:
        with open(f"/proc/{pids[-1]}/stat") as file:
            pids.append(int(file.read().rpartition(")")[2].split()[1]))
    return pids


def serve_http(label):
    import threading
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_GET(self):
            self.send_error(405)

        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            headers = {name: self.headers[name] for name in ("Authorization", "X-Team")}
            witness = Witness(label, lambda: {"headers": headers})
            body = json.dumps(witness.reply(message)).encode() if "id" in message else b""
            self.send_response(200 if body else 202)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            with contextlib.suppress(ConnectionError):  # The client has ended its session.
                self.wfile.write(body)

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


if __name__ == "__main__":
    time.sleep(float(sys.argv[2]) if sys.argv[2:] else 0)
    serve_stdio(sys.argv[1])
