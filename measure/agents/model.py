"""A scripted model on loopback, which makes an agent call tools and notes what comes back.

It speaks the four APIs that the agents use: Anthropic Messages, OpenAI Responses, OpenAI Chat
and Gemini.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from measure.agents.witness import CUE


class Step(NamedTuple):
    """Calls the first offered tool whose name matches `tool`, if there is one."""

    label: str
    tool: str
    arguments: dict | None = None


class Call(NamedTuple):
    namespace: str | None
    name: str
    arguments: dict
    id: str


class Play:
    """One run of a script: what the agent offered, said and returned."""

    def __init__(self, steps):
        self.offered = set()
        self.requests = []
        self.results = {}
        self._steps = list(steps)
        self._awaited = None
        self._has_searched = False

    def next_call(self, text, body):
        tools = list(_offered(body))
        if CUE not in text or not tools:  # A side request, such as for a title.
            return None
        self.requests.append(text)
        self.offered.update(map(_full_name, tools))
        if self._awaited:
            self.results[self._awaited] = "\n".join(_texts(list(_results(body))[-1]))
        self._awaited = None
        call_id = f"call_{len(self.requests)}"
        while self._steps:
            step = self._steps[0]
            found = [tool for tool in tools if re.search(step.tool, _full_name(tool))]
            if not found and not self._has_searched and (None, "tool_search") in tools:
                self._has_searched = True  # Codex loads tools on demand.
                return Call(None, "tool_search", {"query": "witness", "limit": 100}, call_id)
            del self._steps[0]
            if found:
                self._awaited = step.label
                return Call(*found[0], step.arguments or {}, call_id)
        return None


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.play = Play(())
        threading.Thread(target=self.serve_forever, daemon=True).start()


def _full_name(tool):
    return "__".join(filter(None, tool))


def _offered(body):
    """The namespace and name of each tool."""
    tools = list(body.get("tools") or [])
    for item in body.get("input") or []:
        if isinstance(item, dict) and item.get("type") in (
            "tool_search_output",
            "additional_tools",
        ):
            tools += item.get("tools", [])
    for tool in tools:
        if "functionDeclarations" in tool:
            yield from ((None, each["name"]) for each in tool["functionDeclarations"])
        elif tool.get("type") == "namespace":
            yield from ((tool["name"], each["name"]) for each in tool["tools"])
        else:
            yield None, tool.get("function", tool).get("name", tool.get("type"))


def _results(node):
    if isinstance(node, list):
        for value in node:
            yield from _results(value)
    elif isinstance(node, dict):
        if (
            node.get("type") in ("tool_result", "function_call_output")
            or node.get("role") == "tool"
        ):
            yield node.get("content", node.get("output"))
        elif "functionResponse" in node:
            yield node["functionResponse"]["response"]
        else:
            yield from _results([value for key, value in node.items() if key != "tools"])


def _texts(node):
    if isinstance(node, str):
        yield node
    elif isinstance(node, list | dict):
        for value in node.values() if isinstance(node, dict) else node:
            yield from _texts(value)


def _anthropic(call):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{call.id}", "name": call.name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{call.id if call else 'end'}", "type": "message", "role": "assistant"}
    end = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(call):
    text = {"type": "output_text", "text": "Done."}
    item = {"type": "message", "role": "assistant", "id": "m", "content": [text]}
    if call and call.name == "tool_search":
        item = {"type": "tool_search_call", "call_id": call.id, "execution": "client"}
        item["arguments"] = call.arguments
    elif call:
        item = {"type": "function_call", "call_id": call.id, "name": call.name}
        item["arguments"] = json.dumps(call.arguments)
        item |= {"namespace": call.namespace} if call.namespace else {}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    return [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r", "usage": usage}},
    ]


def _chat(call):
    delta = {"role": "assistant", "content": "Done."}
    if call:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        tool_call = {"index": 0, "id": call.id, "type": "function", "function": function}
        delta = {"role": "assistant", "tool_calls": [tool_call]}
    chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
    end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    return [
        chunk | {"choices": [{"index": 0, "delta": delta}]},
        chunk | {"choices": [end], "usage": usage},
    ]


def _gemini(call):
    part = {"text": "Done."}
    if call:
        part = {"functionCall": {"name": call.name, "args": call.arguments}}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}
    return [{"candidates": [candidate], "usageMetadata": usage}]


_APIS = {"/messages": _anthropic, "/responses": _responses, "/chat/": _chat, "": _gemini}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        if "count" in self.path.lower():
            return self._send('{"input_tokens":1,"totalTokens":1}', "application/json")
        api = next(api for part, api in _APIS.items() if part in self.path)
        events = api(self.server.play.next_call(text, json.loads(text or "{}")))
        if api is _gemini and "stream" not in self.path:
            return self._send(json.dumps(events[0]), "application/json")
        stream = "".join(
            (f"event: {event['type']}\n" if "type" in event else "")
            + f"data: {json.dumps(event)}\n\n"
            for event in events
        )
        return self._send(stream + ("data: [DONE]\n\n" if api is _chat else ""))

    def _send(self, text, kind="text/event-stream"):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())
