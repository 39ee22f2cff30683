"""The trivial server behind every host: `echo_server.py [TOOLS [RESOURCES]]`."""

import functools
import json
import os
import sys

WORDS = [
    *("read", "write", "list", "search", "create", "delete", "update", "move", "file", "issue"),
    *("page", "branch", "message", "table", "user", "event", "image", "query", "report", "folder"),
]


def tool(name, description="", **properties):
    schema = {"type": "object", "properties": {k: {"type": v} for k, v in properties.items()}}
    return {"name": name, "description": description, "inputSchema": schema}


def filler(number):
    words = [WORDS[number // len(WORDS) ** place % len(WORDS)] for place in range(3)]
    description = "Will {} the {} of a {}, and report what changed in the workspace.".format(*words)
    return tool(f"{words[0]}_{words[1]}_{number}", description, path="string", limit="integer")


@functools.cache
def payload(size, kind):
    if kind == "structured":
        row = {"id": 1, "tags": ["a", "b"], "child": {"x": 1.5, "child": {"y": None, "z": [[1]]}}}
        rows = [row] * (size // len(json.dumps(row)))
        return json.dumps({"content": [], "structuredContent": {"rows": rows}}).encode()
    text = "x" * size if kind == "ascii" else "é漢😀\n" * (size // 11)
    return json.dumps({"content": [{"type": "text", "text": text}]}, ensure_ascii=False).encode()


@functools.cache
def contents(uri):
    text = "x" * int(uri.removeprefix("note://"))
    return json.dumps({"contents": [{"uri": uri, "text": text}]}).encode()


def answer(request, tool_count=2, resource_count=0):
    """The reply's parts, or none for a notification."""
    if "id" not in request:
        return ()
    method, params = request["method"], request.get("params")
    id = request["id"]
    head = b'{"jsonrpc":"2.0","id":%b,' % (
        b"%d" % id if type(id) is int else json.dumps(id).encode()
    )
    if method == "tools/call" and params["name"] == "echo":
        text = json.dumps(params["arguments"]["text"][:100]).encode()
        result = b'{"content":[{"type":"text","text":%b}]}' % text
    elif method == "tools/call":
        result = payload(params["arguments"]["size"], params["arguments"].get("kind", "ascii"))
    elif method == "initialize":
        offered = {"tools": {}, "resources": {}} if resource_count else {"tools": {}}
        known = {"protocolVersion": params["protocolVersion"], "capabilities": offered}
        result = json.dumps({**known, "serverInfo": {"name": "echo", "version": "1"}}).encode()
    elif method == "tools/list":
        tools = [tool("echo", text="string"), tool("big", size="integer", kind="string")]
        result = json.dumps({"tools": tools + list(map(filler, range(tool_count - 2)))}).encode()
    elif method == "resources/list":
        listed = [{"uri": f"note://{n}", "name": f"note {n}"} for n in range(resource_count)]
        result = json.dumps({"resources": listed}).encode()
    elif method == "resources/read":
        result = contents(params["uri"])
    elif method == "ping":
        result = b"{}"
    else:
        return (head, b'"error":{"code":-32601,"message":"Method not found"}}\n')
    return (head, b'"result":', result, b"}\n")


def main():
    counts = list(map(int, sys.argv[1:]))
    unfinished = []
    while chunk := os.read(0, 120 * 1024):
        unfinished.append(chunk)
        if b"\n" in chunk:
            whole, _, rest = b"".join(unfinished).rpartition(b"\n")
            unfinished = [rest]
            requests = json.loads(b"[%b]" % whole.replace(b"\n", b","))
            parts = [part for request in requests for part in answer(request, *counts)]
            sys.stdout.buffer.writelines(parts)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
