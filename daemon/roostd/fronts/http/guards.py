"""The checks that an HTTP request must pass before a gateway sees it."""

import re
import secrets

from aiohttp import web
from msgspec import UNSET

from roost_protocol.codec import Failure, Members, RequestId, encode_line
from roost_protocol.errors import Code, RoostError
from roostd.mcp import eras, headers, kinds, wire
from roostd.sessions.session import Session

_LOOPBACK = r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?"
_VERSION_HEADER = "MCP-Protocol-Version"


class Rejection(RoostError):
    """An error with the HTTP status that goes with it."""

    def __init__(self, status: int, message: str, code: int = Code.INVALID_REQUEST) -> None:
        super().__init__(code, message)
        self.status = status


def response_for(error: RoostError, request_id: RequestId | None = None) -> web.Response:
    body = encode_line(Failure(UNSET if request_id is None else request_id, error.to_wire()))
    usual = 503 if error.code in (Code.DAEMON_UNAVAILABLE, Code.CONFIG) else 400
    status = error.status if isinstance(error, Rejection) else usual
    return web.Response(status=status, body=body, content_type="application/json")


def check_access(request: web.BaseRequest, path: str) -> None:
    """A web page can reach loopback, by its address or by a name that resolves to it."""
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    if not re.fullmatch(_LOOPBACK, host, re.IGNORECASE) or not (
        origin is None or re.fullmatch(f"https?://{_LOOPBACK}", origin, re.IGNORECASE)
    ):
        raise Rejection(403, "The Host and the Origin must be localhost, 127.0.0.1 or [::1].")
    if not secrets.compare_digest(request.path.encode(errors="replace"), path.encode()):
        raise Rejection(404, "Use the whole URL that `roost mcp --http` printed.")


def era_of(request: web.BaseRequest, meta: Members) -> eras.Era:
    """The era that the header and the body agree on."""
    header = request.headers.get(_VERSION_HEADER)
    in_body = wire.read(meta.get(eras.VERSION_KEY), str)
    if in_body not in (None, header, *eras.LEGACY_VERSIONS):
        raise _mismatch(_VERSION_HEADER)
    era = eras.of_request(meta)
    if era.is_modern or header is None or header in eras.LEGACY_VERSIONS:
        return era
    if header in eras.MODERN_VERSIONS:
        raise RoostError(Code.INVALID_PARAMS, f"_meta lacks {eras.VERSION_KEY}: {header}")
    raise eras.unsupported(header)


def check_mirrors(request: web.BaseRequest, method: str, params: Members, session: Session) -> None:
    """A modern request repeats parts of its body in headers, which must say the same."""

    def mirrors_of(tool: str) -> headers.Mirrors:
        route = session.tools.routes.get(tool)
        try:
            return headers.find_mirrors(route.item.schema()) if route else {}
        except ValueError:
            return {}

    for name, value in headers.for_request(method, params, mirrors_of).items():
        is_optional = name == "Mcp-Name" and method not in kinds.ACTIONS
        given = request.headers.get(name, value if is_optional else None)
        if given is None or headers.decode_value(given) != headers.decode_value(value):
            raise _mismatch(name)


def _mismatch(header: str) -> RoostError:
    return RoostError(eras.HEADER_MISMATCH, f"The header {header} does not match the body.")
