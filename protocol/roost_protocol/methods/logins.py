"""Methods that log in to a server, and out."""

from msgspec import Struct

from roost_protocol.methods.base import AboutServer, Params


class LoginStarted(Struct):
    login_id: str
    url: str | None


class StartLogin(AboutServer):
    """Begins a login. The user opens `url`, unless it is null. It ends with this connection."""

    method = "login.start"
    result = LoginStarted


class AboutLogin(Params, kw_only=True):
    login_id: str


class LoggedIn(Struct):
    name: str
    issuer: str
    scope: str


class AwaitLogin(AboutLogin):
    """Waits until the login has succeeded, or fails with the reason why it did not."""

    method = "login.wait"
    result = LoggedIn


class PasteRedirect(AboutLogin, kw_only=True):
    """Hands in the address that the browser was sent back to. A wrong one leaves the login open."""

    method = "login.paste"
    url: str


class CancelLogin(AboutLogin):
    """Gives a login up. The earlier one stays."""

    method = "login.cancel"


class LoggedOut(Struct):
    name: str
    was_logged_in: bool
    revoked: bool
    why_not_revoked: str | None
    notes: list[str]


class EndLogin(AboutServer, kw_only=True):
    """Logs out: forgets the server's tokens, and asks the provider to revoke them.

    If the entry is gone or unusable, it ends the only login of that name. With `all`, it ends
    every login of that name, at any URL.
    """

    method = "login.end"
    result = LoggedOut
    all: bool = False
