"""Tools, resources and prompts in one shape, so that one list and one form serve them all."""

from dataclasses import dataclass
from typing import Any, ClassVar

from rich.text import Text

from roost import arguments
from roost.agent.calls import ToolCall
from roost.contents import contents_text, messages_text
from roost.tui import templates, text
from roost.tui.parameters import MOST_SHOWN, signature
from roost_protocol.records import Prompt, Resource, Tool
from roost_protocol.schemas import outline

_LONGEST_DESCRIPTION = 10_000


@dataclass
class Offer:
    """Something that a server offers. `name` is the session's name for it, `label` the server's."""

    VERB: ClassVar[str]
    IF_PLAIN: ClassVar[str] = "\nNo parameters."
    name: str
    label: str
    server: str
    description: str
    schema: dict[str, Any]

    def use(self, values: dict[str, Any]) -> ToolCall:
        raise NotImplementedError

    def details(self) -> Text:
        parameters = outline(self.schema)
        lines = [text.line(self.name, f"bold {text.ACCENT}")]
        if self.description:
            lines.append(text.start_of(self.description.strip(), _LONGEST_DESCRIPTION))
        lines.append(text.plain("" if parameters else self.IF_PLAIN, text.FAINT))
        lines += (Text("  " * depth) + signature(each) for depth, each in parameters[:MOST_SHOWN])
        if rest := [each.name for _, each in parameters[MOST_SHOWN:]]:
            lines.append(text.line(f"and {', '.join(rest)}", text.FAINT))
        return Text("\n").join(lines)


class ToolOffer(Offer):
    VERB = "call"

    def __init__(self, tool: Tool) -> None:
        super().__init__(
            tool.name, tool.tool, tool.server, tool.description or "", tool.input_schema
        )

    def use(self, values: dict[str, Any]) -> ToolCall:
        return ToolCall(self.name, _written(values))


class ResourceOffer(Offer):
    """A resource, or a template with a parameter for each variable."""

    VERB, IF_PLAIN = "read", ""

    def __init__(self, resource: Resource) -> None:
        self._template = resource.uri_template
        uri = resource.uri or self._template or ""
        wanted = templates.variables(self._template or "")
        members = [{"name": name, "required": is_required} for name, is_required in wanted.items()]
        about = _words(resource.title or resource.name, resource.description)
        if resource.mime_type:
            about += f" ({resource.mime_type})"
        super().__init__(uri, uri, resource.server, about, text_schema(members))

    def use(self, values: dict[str, Any]) -> ToolCall:
        uri = templates.expand(self._template, values) if self._template else self.name
        return Reading(uri, server=self.server or None)


class PromptOffer(Offer):
    VERB = "get"

    def __init__(self, prompt: Prompt) -> None:
        about = _words(prompt.title, prompt.description)
        schema = text_schema(prompt.arguments if isinstance(prompt.arguments, list) else [])
        super().__init__(prompt.name, prompt.prompt, prompt.server, about, schema)

    def use(self, values: dict[str, Any]) -> ToolCall:
        return _PromptCall(self.name, _written(values))


@dataclass(eq=False)
class Reading(ToolCall):
    """The call that reads the resource whose URI is `name`."""

    server: str | None = None

    def request(self) -> tuple[str, dict[str, Any]]:
        return "resources.read", {"uri": self.name, "server": self.server}

    def text_of(self, result: dict[str, Any]) -> str:
        return contents_text(result)


class _PromptCall(ToolCall):
    def request(self) -> tuple[str, dict[str, Any]]:
        return "prompts.get", super().request()[1]

    def text_of(self, result: dict[str, Any]) -> str:
        return messages_text(result)


def text_schema(members: list[Any]) -> dict[str, Any]:
    """The schema of arguments that are listed as a prompt's are. They are all text."""
    named = {
        str(each["name"]): each for each in members if isinstance(each, dict) and "name" in each
    }
    return {
        "properties": {name: each | {"type": "string"} for name, each in named.items()},
        "required": [name for name, each in named.items() if each.get("required")],
    }


def _words(*parts: object) -> str:
    return ": ".join(part for part in parts if part and isinstance(part, str))


def _written(values: dict[str, Any]) -> str:
    """Half a surrogate pair stays an escape, which the call then refuses."""
    return arguments.spelt(values).encode(errors="backslashreplace").decode()
