"""An OpenAI-compatible endpoint on loopback that replies from a script."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Refusal(NamedTuple):
    status: int
    message: str


def call(name, arguments=None, **more):
    """A tool call for the script. Arguments given as text are sent as they are."""
    return name, json.dumps(more) if arguments is None else arguments


class Endpoint(ThreadingHTTPServer):
    """A reply is text, a list of calls, a Refusal, raw bytes or a generator of them, or a function
    of the request that returns one. The last reply is repeated."""

    def __init__(self, world, *script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = list(script)
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.flags = ("--model", "scripted", "--base-url", self.url)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        world.cleanups.callback(self.server_close)
        world.cleanups.callback(self.shutdown)

    def offered(self, step):
        return [tool["function"]["name"] for tool in self.requests[step].get("tools", [])]

    def results(self):
        """What the model was last told of its calls."""
        return [each["content"] for each in self.requests[-1]["messages"] if each["role"] == "tool"]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request["authorization"] = self.headers["Authorization"]
        self.server.requests.append(request)
        script = self.server.script
        reply = script.pop(0) if len(script) > 1 else script[0]
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Refusal):
            body = json.dumps({"error": {"message": reply.message}}).encode()
            self._send(reply.status, "application/json", [body])
            return
        if isinstance(reply, str | list):
            reply = _stream(reply, len(self.server.requests))
        self._send(200, "text/event-stream", [reply] if isinstance(reply, bytes) else reply)

    def _send(self, status, content_type, parts):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.writelines(parts)

    def log_message(self, *_):
        pass


def stream_of(deltas, finish_reason):
    choices = [{"delta": delta} for delta in deltas]
    choices.append({"delta": {}, "finish_reason": finish_reason})
    chunks = [json.dumps({"choices": [{"index": 0, **choice}]}) for choice in choices]
    return "".join(f"data: {chunk}\n\n" for chunk in [*chunks, "[DONE]"]).encode()


def _stream(reply, step):
    """In small pieces, as a real one does."""
    if isinstance(reply, str):
        return stream_of([{"content": piece} for piece in _pieces(reply)], "stop")
    parts = []
    for index, (name, arguments) in enumerate(reply):
        parts.append({"index": index, "id": f"call-{step}-{index}", "function": {"name": name}})
        parts += ({"index": index, "function": {"arguments": p}} for p in _pieces(arguments))
    return stream_of([{"tool_calls": [part]} for part in parts], "tool_calls")


def _pieces(text):
    return [text[start : start + 7] for start in range(0, len(text), 7)]
