"""A resource's contents and a prompt's messages as text, for a person."""

lazy from typing import Any

from roost.results import result_text


def contents_text(result: dict[str, Any]) -> str:
    """The result of `resources.read`: text as it is, and a line for each binary part."""
    match result:
        case {"contents": list(parts)}:
            return result_text({"content": [{"resource": part} for part in parts]})
    return result_text(result)


def messages_text(result: dict[str, Any]) -> str:
    """The result of `prompts.get`: each message after its role."""
    match result:
        case {"messages": list(messages)}:
            return "\n\n".join(map(_message_text, messages))
    return result_text(result)


def _message_text(message: object) -> str:
    match message:
        case {"role": str(role), "content": content}:
            blocks = content if isinstance(content, list) else [content]
            return f"{role}: {result_text({'content': blocks})}"
    return result_text({"content": [message]})
