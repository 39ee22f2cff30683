"""A well-behaved server on the official Python SDK, over stdio or HTTP, in either era."""

import json
import os
from pathlib import Path

import anyio
import mcp_types as types
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.exceptions import MCPError
from sdk_serving import serve

PAGE_SIZE = 3
bus = InMemorySubscriptionBus()
names = ["echo", "big", "version", "fail", "refuse", "progress", "hang", "add_tool", "rounds", "où"]
schemas = {
    "où": {
        "region": {"type": "string", "x-mcp-header": "Region"},
        "page": {"type": "object", "properties": {"n": {"type": "integer", "x-mcp-header": "N"}}},
        "dry": {"type": "boolean", "x-mcp-header": "Dry"},
    }
}


def schema_of(name):
    return {"type": "object", "properties": schemas.get(name, {})}


def as_text(text, **more):
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], **more)


async def list_tools(context, params):
    start = int((params and params.cursor) or 0)
    end = start + PAGE_SIZE
    tools = [types.Tool(name=name, input_schema=schema_of(name)) for name in names[start:end]]
    return types.ListToolsResult(tools=tools, next_cursor=str(end) if end < len(names) else None)


async def call_tool(context, params):
    arguments = params.arguments
    match params.name:
        case "echo":
            return as_text(arguments["text"])
        case "big":
            return as_text("x" * arguments["size"])
        case "version":
            return as_text(context.protocol_version)
        case "fail":
            return as_text("it failed", is_error=True)
        case "refuse":
            raise MCPError(code=types.INVALID_PARAMS, message="no such session", data={"a": 1})
        case "progress":
            await context.session.report_progress(1, 2, "half")
            while not os.path.exists(arguments["until"]):
                await anyio.sleep(0.01)
        case "hang":
            try:
                Path(arguments["mark"]).write_text("started")
                await anyio.sleep_forever()
            finally:
                Path(arguments["mark"]).write_text("cancelled")
        case "add_tool":
            names.append(arguments["name"])
            await bus.publish(ToolsListChanged())
            if context.protocol_version < "2026":
                await context.session.send_tool_list_changed()
        case "rounds":
            state = (params.request_state or "") + "é"
            if len(state) < arguments["count"]:
                return types.InputRequiredResult(request_state=state)
            return as_text(state)
    return as_text(json.dumps(arguments))


server = Server(
    "sdk",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_subscriptions_listen=ListenHandler(bus),
    get_tool_input_schema=schema_of,
)


serve(server, NotificationOptions(tools_changed=True))
