"""Methods that list and fetch resources and prompts."""

from typing import Any

from msgspec import Struct

from roost_protocol.methods.base import InSession, Seconds
from roost_protocol.records import Prompt, Resource


class ResourceList(Struct):
    resources: list[Resource]
    templates: list[Resource]


class ListResources(InSession, kw_only=True):
    """Lists the resources and templates of the session's servers, or of one, and starts them."""

    method = "resources.list"
    result = ResourceList
    server: str | None = None


class ReadResource(InSession, kw_only=True, forbid_unknown_fields=True):
    """Returns the server's result for a URI. With `server`, no other is started or asked."""

    method = "resources.read"
    result = dict[str, Any]
    uri: str
    server: str | None = None
    timeout_seconds: Seconds | None = None


class PromptList(Struct):
    prompts: list[Prompt]


class ListPrompts(InSession, kw_only=True):
    """Lists the prompts of the session's servers, or of one, and starts them."""

    method = "prompts.list"
    result = PromptList
    server: str | None = None


class GetPrompt(InSession, kw_only=True, forbid_unknown_fields=True):
    """Returns the server's result for a prompt, starting only the server that has it.

    With `loose`, the name is read as by `tools.describe`.
    """

    method = "prompts.get"
    result = dict[str, Any]
    name: str
    arguments: dict[str, str] = {}
    loose: bool = False
    timeout_seconds: Seconds | None = None
