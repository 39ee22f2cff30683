"""Keeps the resources that a result names readable, for a session that has several servers."""

from msgspec import Raw, Struct

from roost_protocol.codec import Members
from roostd.mcp import kinds, wire
from roostd.mcp.call import Call
from roostd.sessions import resources
from roostd.sessions.session import Session


class _Block(Struct):
    """A content block, or a prompt's message around one. Its payload is skipped, not decoded."""

    type: str = ""
    uri: str = ""
    content: _Block | None = None


def note(session: Session, call: Call, result: Members) -> None:
    """Remembers whose links these are, and gives an alias to one that another server has too."""
    lease = session.leases.get(call.server)
    if not (lease and lease.server and lease.offers(kinds.RESOURCES)):
        return
    if call.method == kinds.READ and call.key != call.name:
        _respell(result, "contents", {call.key: call.name})
    field = "messages" if call.method == kinds.GET else "content"
    blocks = (each.content or each for each in wire.read(result.get(field), list[_Block]) or ())
    if uris := [block.uri for block in blocks if block.type == "resource_link"]:
        known = session.resources()
        contested = {uri for uri in uris if {*known.owners(uri)} - {call.server}}
        lease.server.note_links([uri for uri in uris if uri not in contested])
        _respell(result, field, {uri: resources.alias(call.server, uri) for uri in contested})


def _respell(result: Members, field: str, aliases: dict[str, str]) -> None:
    def respelt(raw: Raw) -> Members | Raw:
        block = wire.members(raw)
        if "content" in block:
            return block | {"content": wire.encode(respelt(block["content"]))}
        uri = wire.read(block.get("uri"), str)
        return block | {"uri": wire.encode(aliases[uri])} if uri in aliases else raw

    if aliases and (blocks := wire.read(result.get(field), list[Raw])):
        result[field] = wire.encode(list(map(respelt, blocks)))
