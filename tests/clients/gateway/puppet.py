"""The official Python SDK as a client that does what puppets.py says, and tells what it hears."""

import contextlib
import json
import os
import sys
import warnings

import anyio
import mcp_types as types
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

warnings.simplefilter("ignore")
options = json.loads(sys.argv[1])
answers = options["answers"]


def say(**what):
    print(json.dumps(what, default=plain), flush=True)


def plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_unset=True)


def answering(method, kind):
    async def answer(*_):
        return kind.model_validate(answers[method])

    return answer


@contextlib.asynccontextmanager
async def overheard(target):
    if isinstance(target, list):
        server = StdioServerParameters(command=target[0], args=target[1:], env=dict(os.environ))
    transport = stdio_client(server) if isinstance(target, list) else streamable_http_client(target)
    sink, source = anyio.create_memory_object_stream()

    async def pass_on(reading):
        async for each in reading:
            say(heard=getattr(each, "message", None) or {"method": "unreadable"})
            await sink.send(each)

    async with transport as (reading, writing), anyio.create_task_group() as tasks:
        tasks.start_soon(pass_on, reading)
        yield source, writing
        tasks.cancel_scope.cancel()


async def ignore(*_):
    pass


async def do(client, stack, method, params):
    if method == "roots":
        answers["roots/list"] = params
        await client.send_roots_list_changed()
    elif method == "subscriptions/listen":
        uris = params["notifications"]["resourceSubscriptions"]
        listening = client.listen(tools_list_changed=True, resource_subscriptions=uris)
        await stack.enter_async_context(listening)
    elif method == "tools/call" and "task" not in params:
        name, arguments, meta = params["name"], params["arguments"], params.get("_meta")
        await client.call_tool(name, arguments, progress_callback=ignore, meta=meta)
    elif method == "prompts/get":
        await client.get_prompt(params["name"], params.get("arguments"))
    else:
        request = types.Request[dict, str](method=method, params=params)
        await client.session.send_request(request, types.Result)


async def main():
    client = Client(
        overheard(options["target"]),
        mode=options["mode"],
        client_info=types.Implementation(name="puppet", version="1"),
        sampling_callback=answering("sampling/createMessage", types.CreateMessageResult),
        list_roots_callback=answering("roots/list", types.ListRootsResult),
        elicitation_callback=answering("elicitation/create", types.ElicitResult),
        log_level="info",
        validate_tool_results=False,  # Or it lists tools unasked.
    )
    async with client, contextlib.AsyncExitStack() as stack:
        introduction = client.server_info, client.server_capabilities, client.instructions
        say(done=[client.protocol_version, *introduction])
        while line := await anyio.to_thread.run_sync(sys.stdin.readline):
            try:
                await do(client, stack, *json.loads(line))
                say(done=None)
            except Exception as error:
                say(done=str(error))


anyio.run(main)
