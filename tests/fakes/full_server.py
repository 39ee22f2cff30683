"""All of MCP in both eras, on the official Python SDK.

Names that begin with `test` are those that the conformance suite's server scenarios ask for.
"""

import json
import warnings

import mcp_types as types
from mcp.server import subscriptions
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.shared.exceptions import MCPError
from sdk_serving import serve

warnings.simplefilter("ignore")  # Roots, sampling and logging are deprecated.

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"}
ROOTS = {"method": "roots/list", "params": {}}
PAGE_SIZE = 3

bus = subscriptions.InMemorySubscriptionBus()
subscribed = set()
runs = []


def text(words):
    return {"type": "text", "text": words if isinstance(words, str) else json.dumps(words)}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Inner"}}


def form(message, **fields):
    schema = {"type": "object", "properties": fields or {"name": {"type": "string"}}}
    params = {"message": message, "requestedSchema": schema}
    return {"method": "elicitation/create", "params": params}


def sample(prompt):
    params = {"messages": [{"role": "user", "content": text(prompt)}], "maxTokens": 100}
    return {"method": "sampling/createMessage", "params": params}


class InputRequired(Exception):
    def __init__(self, requests, state=None):
        self.result = {"resultType": "input_required", "inputRequests": requests}
        self.result |= {"requestState": state} if state else {}


class Request:
    """Its public methods are the tools and prompts. Each returns its content."""

    def __init__(self, context):
        self._context, self._session = context, context.session
        self._is_modern = context.protocol_version > "2026"
        self._state = context.params.get("requestState")
        capabilities = self._session.client_capabilities
        self._declared = capabilities.model_dump(exclude_none=True) if capabilities else {}

    async def _ask(self, state=None, **requests):
        """The client's answers, got in the way of its era."""
        if not self._is_modern:
            return [text({key: await self._send(each) for key, each in requests.items()})]
        answers = self._context.params.get("inputResponses") or {}
        if self._state not in (None, state):
            raise MCPError(code=types.INVALID_PARAMS, message="The state was tampered with")
        if not requests.keys() <= answers.keys():
            raise InputRequired(requests, state)
        return [text({key: answers[key] for key in requests})]

    async def _send(self, request):
        outbound = self._session._request_outbound
        return await outbound.send_raw_request(request["method"], request["params"], None)


class Tools(Request):
    async def test_simple_text(self):
        return [text("This is a simple text response for testing.")]

    async def test_image_content(self):
        return [IMAGE]

    async def test_audio_content(self):
        return [AUDIO]

    async def test_embedded_resource(self):
        return [embedded("test://embedded-resource")]

    async def test_multiple_content_types(self):
        return [text("Multiple content types test:"), IMAGE, embedded("test://mixed")]

    async def test_tool_with_logging(self):
        for line in ("Tool execution started", "Tool processing data", "Tool execution completed"):
            await self._session.send_log_message("info", line, None, self._context.request_id)
        return [text("Logged")]

    test_logging_tool = test_tool_with_logging

    async def test_error_handling(self):
        return {"content": [text("This tool intentionally returns an error")], "isError": True}

    async def test_tool_with_progress(self):
        for done in (0, 50, 100):
            await self._session.report_progress(done, 100, f"{done}%")
        return [text("Done")]

    async def test_sampling(self, prompt):
        return await self._ask(reply=sample(prompt))

    async def test_elicitation(self, message):
        string = {"type": "string"}
        return await self._ask(user=form(message, username=string, email=string))

    async def test_elicitation_sep1034_defaults(self):
        states = ["active", "inactive", "pending"]
        fields = {
            "name": {"type": "string", "default": "John Doe"},
            "age": {"type": "integer", "default": 30},
            "score": {"type": "number", "default": 95.5},
            "status": {"type": "string", "enum": states, "default": "active"},
            "verified": {"type": "boolean", "default": True},
        }
        return await self._ask(user=form("Who are you?", **fields))

    async def test_elicitation_sep1330_enums(self):
        plain = {"type": "string", "enum": ["option1", "option2", "option3"]}
        titled = [{"const": f"value{n}", "title": f"Option {n}"} for n in (1, 2, 3)]
        fields = {
            "untitledSingle": plain,
            "titledSingle": {"type": "string", "oneOf": titled},
            "legacyEnum": plain | {"enumNames": ["One", "Two", "Three"]},
            "untitledMulti": {"type": "array", "items": plain},
            "titledMulti": {"type": "array", "items": {"anyOf": titled}},
        }
        return await self._ask(choices=form("Choose", **fields))

    async def test_input_required_result_elicitation(self):
        return await self._ask(user_name=form("What is your name?"))

    test_streaming_elicitation = test_input_required_result_elicitation

    async def test_input_required_result_sampling(self):
        return await self._ask(capital_question=sample("What is the capital of France?"))

    async def test_input_required_result_list_roots(self):
        return await self._ask(client_roots=ROOTS)

    async def test_input_required_result_request_state(self):
        await self._ask("signed", confirm=form("Please confirm", ok={"type": "boolean"}))
        return [text("state-ok")]

    test_input_required_result_tampered_state = test_input_required_result_request_state

    async def test_input_required_result_multiple_inputs(self):
        name, greeting = form("What is your name?"), sample("Generate a greeting")
        return await self._ask("three", user_name=name, greeting=greeting, client_roots=ROOTS)

    async def test_input_required_result_multi_round(self):
        if self._state != "second":
            await self._ask("first", step1=form("Step 1: What is your name?"))
            self._state = None
        return await self._ask("second", step2=form("Step 2: What is your favorite color?"))

    async def test_input_required_result_capabilities(self):
        wanted = {"elicitation": form("What is your name?"), "sampling": sample("Greet me")}
        return await self._ask(**{key: wanted[key] for key in wanted if key in self._declared})

    async def test_missing_capability(self):
        if "sampling" not in self._declared:
            data = {"requiredCapabilities": {"sampling": {}}}
            raise MCPError(code=-32021, message="It needs sampling", data=data)
        return [text("It is there")]

    async def test_trigger_tool_change(self):
        await bus.publish(subscriptions.ToolsListChanged())
        if not self._is_modern:
            await self._session.send_tool_list_changed()
        return [text("Announced")]

    async def test_trigger_prompt_change(self):
        await bus.publish(subscriptions.PromptsListChanged())
        if not self._is_modern:
            await self._session.send_prompt_list_changed()
        return [text("Announced")]

    async def touch(self, uri):
        await bus.publish(subscriptions.ResourceUpdated(uri))
        if uri in subscribed:
            await self._session.send_resource_updated(uri)
        return [text("Touched")]

    async def link(self, uri):
        return [{"type": "resource_link", "uri": uri, "name": "linked"}]

    async def refuse(self, code):
        raise MCPError(code=code, message="No such row", data={"rows": [1, None]})

    async def meta(self):
        """Tells what it was told of its client, and has `_meta` of its own."""
        meta = self._context.params.get("_meta", {})
        told = {key: meta[key] for key in sorted(meta) if key != "progressToken"}
        seen = [told, self._declared, self._session.client_params.client_info.name]
        return {"content": [text(seen)], "_meta": {"example.com/trace": [1]}}

    async def runs(self):
        """The tools that have run to their end."""
        return [text(runs)]


class Prompts(Request):
    async def test_simple_prompt(self):
        return [text("This is a simple prompt for testing.")]

    async def test_prompt_with_arguments(self, arg1, arg2):
        return [text(f"Prompt with arguments: arg1='{arg1}', arg2='{arg2}'")]

    async def test_prompt_with_embedded_resource(self, resourceUri):
        return [embedded(resourceUri), text("Please process the embedded resource above.")]

    async def test_prompt_with_image(self):
        return [IMAGE, text("Please analyze the image above.")]

    async def test_input_required_result_prompt(self):
        return await self._ask(user_context=form("What context?", context={"type": "string"}))


def signatures(kind):
    codes = {name: each.__code__ for name, each in vars(kind).items() if name[0] != "_"}
    return {name: code.co_varnames[1 : code.co_argcount] for name, code in codes.items()}


async def run(kind, context, params, wrap):
    if params.name not in signatures(kind):
        raise MCPError(code=types.INVALID_PARAMS, message=f"Unknown name: {params.name}")
    try:
        outcome = await getattr(kind(context), params.name)(**params.arguments or {})
    except InputRequired as needed:
        return needed.result
    runs.append(params.name)
    envelope = {"resultType": "complete"} if context.protocol_version > "2026" else {}
    return envelope | (outcome if isinstance(outcome, dict) else wrap(outcome))


async def list_tools(context, params):
    tools = [
        types.Tool(
            name=name,
            description=name,
            input_schema={"type": "object", "properties": {each: {} for each in arguments}},
        )
        for name, arguments in signatures(Tools).items()
    ]
    return types.ListToolsResult(tools=tools)


async def call_tool(context, params):
    return await run(Tools, context, params, lambda content: {"content": content})


async def list_prompts(context, params):
    prompts = [
        {"name": name, "description": name, "arguments": [{"name": each} for each in arguments]}
        for name, arguments in signatures(Prompts).items()
    ]
    cursor = (params and params.cursor) or "0"
    if not cursor.isdigit():
        raise MCPError(code=types.INVALID_PARAMS, message="That is no cursor of mine")
    end = int(cursor) + PAGE_SIZE
    following = str(end) if end < len(prompts) else None
    return types.ListPromptsResult(prompts=prompts[int(cursor) : end], next_cursor=following)


async def get_prompt(context, params):
    def wrap(content):
        return {"messages": [{"role": "user", "content": each} for each in content]}

    return await run(Prompts, context, params, wrap)


RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "The static text resource."},
    "test://static-binary": {"mimeType": "image/png", "blob": PNG},
    "test://watched-resource": {"mimeType": "text/plain", "text": "Watched"},
}


async def list_resources(context, params):
    listed = [{"uri": uri, "name": uri[7:], "description": uri} for uri in RESOURCES]
    return types.ListResourcesResult(resources=listed)


async def list_templates(context, params):
    template = {"uriTemplate": "test://template/{id}/data", "name": "data"}
    return types.ListResourceTemplatesResult(resource_templates=[template])


async def read_resource(context, params):
    uri = str(params.uri)
    if uri not in RESOURCES and not uri.startswith("test://template/"):
        code = types.INVALID_PARAMS if context.protocol_version > "2026" else -32002
        raise MCPError(code=code, message="Resource not found", data={"uri": uri})
    content = RESOURCES.get(uri) or {"text": f"Data for ID: {uri.split('/')[3]}"}
    return types.ReadResourceResult(contents=[{"uri": uri, **content}])


async def subscribe(context, params):
    subscribed.add(str(params.uri))
    return {}


async def unsubscribe(context, params):
    subscribed.discard(str(params.uri))
    return {}


async def complete(context, params):
    values = [word for word in ("paris", "park", "rome") if word.startswith(params.argument.value)]
    return types.CompleteResult(completion={"values": values})


async def set_level(context, params):
    return {}


async def reverse(context, params):
    return {"word": context.params["word"][::-1]}


server = Server(
    "full",
    version="1.2",
    title="Full",
    instructions="Try everything.",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_list_prompts=list_prompts,
    on_get_prompt=get_prompt,
    on_list_resources=list_resources,
    on_list_resource_templates=list_templates,
    on_read_resource=read_resource,
    on_subscribe_resource=subscribe,
    on_unsubscribe_resource=unsubscribe,
    on_subscriptions_listen=subscriptions.ListenHandler(bus),
    on_completion=complete,
    on_set_logging_level=set_level,
)
server.add_request_handler("example/reverse", types.RequestParams, reverse)
serve(server, NotificationOptions(prompts_changed=True, resources_changed=True, tools_changed=True))
