"""An agent of either era, which checks all that it reads against the official SDK's wire types."""

import json

import pytest
from mcp_types import jsonrpc_message_adapter, methods

from tests.harness import Peer

LEGACY, MODERN = "2025-11-25", "2026-07-28"
KEY = "io.modelcontextprotocol/"
CHANGED = "notifications/tools/list_changed"

both_eras = pytest.mark.parametrize("version", [LEGACY, MODERN])


class Agent(Peer):
    """Starts `roost mcp` and opens the conversation."""

    def __init__(self, world, *options, version=LEGACY, env=(), declares=()):
        gateway = world.gateway(*options, env=env)
        super().__init__(gateway.reader, gateway.write)
        self.process = gateway.process
        self.version = version
        self.replies = []
        self._sent = {}
        self._capabilities = {name: {} for name in declares}
        if version == MODERN:
            self.introduction = self.result("server/discover")
        else:
            client = {
                "capabilities": self._capabilities,
                "clientInfo": {"name": "test", "version": "1"},
            }
            self.introduction = self.result("initialize", protocolVersion=version, **client)
            self.notify("notifications/initialized")

    def send(self, method, id=None, /, **params):
        if self.version == MODERN:
            meta = {f"{KEY}protocolVersion": MODERN, f"{KEY}clientCapabilities": self._capabilities}
            params["_meta"] = meta | params.get("_meta", {})
        id = super().send(method, id, **params)
        self._sent[id] = method, params
        return id

    def read(self):
        message = super().read()
        # The revision lets an error go without an id, which the SDK spells as null.
        jsonrpc_message_adapter.validate_python(
            message if "method" in message else {"id": None} | message
        )
        if "tasks" in message.get("method", ""):  # It has no types for tasks.
            return message
        if "method" in message:
            parse = (
                methods.parse_server_request
                if "id" in message
                else methods.parse_server_notification
            )
            parse(message["method"], self.version, message["params"])
            return message
        self.replies.append(message.get("id"))
        if "result" in message and not {"task", "taskId"} & message["result"].keys():
            method, _ = self._sent[message["id"]]
            if not method.startswith("tasks/"):
                methods.validate_server_result(method, self.version, message["result"])
        return message

    def tools(self):
        return {tool["name"]: tool for tool in self.result("tools/list")["tools"]}

    def call(self, tool, /, **arguments):
        return self.result("tools/call", name=tool, arguments=arguments)

    def start(self, tool, /, **arguments):
        return self.send("tools/call", name=tool, arguments=arguments)

    def question(self, id, method="elicitation/create"):
        """Waits until that call asks. Returns the params, and a function that answers them.

        The function returns the id under which the call goes on.
        """
        if self.version != MODERN:
            request = self.notification(method)

            def answer(**result):
                reply = {"jsonrpc": "2.0", "id": request["id"], "result": result}
                self.write(json.dumps(reply).encode() + b"\n")
                return id

            return request["params"], answer
        needed = self.reply(id)["result"]
        ((key, request),) = needed["inputRequests"].items()
        assert request["method"] == method
        asked, params = self._sent[id]
        params = params | {k: v for k, v in needed.items() if k == "requestState"}
        return request.get("params"), lambda **result: self.send(
            asked, **params | {"inputResponses": {key: result}}
        )

    def answer_all(self, id, method, **answer):
        """Gives that answer as often as the call asks, and returns the call's result."""
        while True:
            replies = self._replies.get(id)
            if replies and "inputRequests" not in replies[0]["result"]:
                return self.reply(id)["result"]
            if replies or any(each["method"] == method for each in self.notifications):
                id = self.question(id, method)[1](**answer)
            else:
                self.read()

    def search(self, query):
        return json.loads(self.call("search_tools", query=query)["content"][0]["text"])

    def listen(self, id="changes"):
        """Asks for `list_changed`, which the handshake era gets unasked."""
        if self.version == MODERN:
            wanted = {"toolsListChanged": True, "promptsListChanged": True}
            self.send("subscriptions/listen", id, notifications=wanted)
            assert self.notification("notifications/subscriptions/acknowledged")["params"] == {
                "notifications": wanted,
                "_meta": {f"{KEY}subscriptionId": id},
            }

    def change(self):
        """Waits for `list_changed`, and returns its subscription."""
        return self.notification(CHANGED)["params"].get("_meta", {}).get(f"{KEY}subscriptionId")

    def finish(self):
        """Closes stdin, reads the rest, and returns stderr."""
        self.process.stdin.close()
        while self.reader.peek():
            self.read()
        assert self.process.wait() == 0
        return self.process.stderr.read().decode()
