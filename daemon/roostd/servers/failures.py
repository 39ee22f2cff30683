"""Words a server's failures for the user. What the server wrote is scrubbed here."""

from msgspec import Raw

from roost_protocol import limits
from roost_protocol.codec import ErrorBody
from roost_protocol.errors import Code, RoostError
from roostd.config.launch import Launch
from roostd.mcp import wire
from roostd.rpc.errors import NoReply, Refused

_LONGEST_REASON = 4000
NEEDS_LOGIN = {"needs_login": True}


class Refusal(RoostError):
    """A server's own error. A gateway passes on the `original`; the socket API names the server."""

    def __init__(self, message: str, original: RoostError) -> None:
        super().__init__(Code.SERVER_ERROR, message, {"code": original.code, "data": original.data})
        self.original = original


def sentence(launch: Launch, reason: str) -> str:
    text = launch.secrets.scrub_start(reason, _LONGEST_REASON)[:_LONGEST_REASON]
    return text if "\n" in text or text.endswith((".", "?")) else f"{text}."


def note(name: str, error: str) -> str:
    return f"MCP server '{name}' failed: {error}"


def stuck(launch: Launch) -> str:
    return (
        "it has answered nothing since a call timed out. If it is not merely busy, "
        f"`roost restart {launch.in_commands}` replaces it"
    )


def keeps_failing(launch: Launch, seconds: int) -> str:
    return (
        f"\nIt keeps failing, so the next try is in {seconds} s. "
        f"`roost restart {launch.in_commands}` tries now."
    )


def unavailable(name: str, error: str, *, needs_login: bool = False) -> RoostError:
    message = f"Server '{name}' is unavailable: {error}"
    return RoostError(Code.SERVER_UNAVAILABLE, message, NEEDS_LOGIN if needs_login else None)


def disabled(launch: Launch) -> RoostError:
    message = f"Server '{launch.entry.name}' is disabled. Enable it in {launch.entry.source.path}."
    return RoostError(Code.SERVER_UNAVAILABLE, message)


def call_error(launch: Launch, error: Refused | NoReply) -> RoostError:
    name = launch.entry.name
    reason = sentence(launch, str(error))
    if isinstance(error, Refused):
        return Refusal(f"Server '{name}' refused the call: {reason}", as_spelt(launch, error.body))
    if error.code is Code.SERVER_UNAVAILABLE:
        return unavailable(name, reason, needs_login=error.needs_login)
    if error.code is Code.OUTCOME_UNKNOWN:
        return RoostError(
            error.code,
            f"Server '{name}' gave no answer, outcome unknown: {reason}\n"
            "The call was not sent again. Check whether it took effect before you repeat it.",
        )
    return RoostError(error.code, f"The call to server '{name}' failed: {reason}")


def as_spelt(launch: Launch, body: ErrorBody) -> RoostError:
    """A server's error with its own code and data. Secrets are masked, and a huge one is cut."""
    text = bytes(body.data).decode()
    data: object = body.data or None
    if (scrubbed := launch.secrets.scrub_start(text, limits.ERROR_CHARS)) != text:
        data = wire.read(Raw(scrubbed), Raw) or scrubbed
    return RoostError(body.code, launch.secrets.scrub_start(body.message, limits.ERROR_CHARS), data)
