"""The failures of a login, and their wording."""

import contextlib
from collections.abc import Iterator

from roost_protocol.errors import Code, RoostError
from roostd.config.launch import Launch
from roostd.masking import Secrets
from roostd.rpc.errors import NoReply

_LONGEST_REASON = 1000


class LoginError(Exception):
    """A step of a login failed. Its text names the cause, and has yet to be scrubbed."""


class Outage(LoginError):
    """The provider gave no verdict, so the login is as good as it was."""


class Declined(LoginError):
    """The provider answered with an OAuth error, such as `invalid_grant`."""

    def __init__(self, code: str, description: object = None) -> None:
        super().__init__(f"{code} ({description})" if description else code)
        self.code = code


def explain(launch: Launch | None, error: Exception) -> str:
    """The error as it may be shown: scrubbed, of bounded length, and with a full stop."""
    text = (launch.secrets if launch else Secrets()).scrub(str(error))[:_LONGEST_REASON]
    return text if text.endswith((".", "?")) else f"{text}."


@contextlib.contextmanager
def reported(launch: Launch) -> Iterator[None]:
    """Turns a failure into the error that a client gets."""
    try:
        yield
    except (LoginError, NoReply) as error:
        message = f"The login to '{launch.entry.name}' failed: {explain(launch, error)}"
        raise RoostError(Code.SERVER_UNAVAILABLE, message) from None
