"""Tells the model why servers are missing, since its user may never see the gateway's stderr."""

from typing import Any

from roost_protocol.codec import Members
from roostd.fronts.gateway import results
from roostd.servers import failures
from roostd.sessions.session import Session

TOOL = "roost_notes"
_HEADING = "Tell the user about these notes from Roost:"


def current(session: Session) -> list[str]:
    """The notes as they are now, without the stderr that follows an error's first line."""
    errors = ((name, lease.error) for name, lease in session.leases.items())
    failed = [failures.note(name, error.partition("\n")[0]) for name, error in errors if error]
    return session.config.notes + failed


class Notes:
    """Words the notes for the instructions, and as a tool for servers that fail after those."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._told: set[str] = set()
        self._late: set[str] = set()

    def for_instructions(self) -> list[str]:
        self._told = {name for name, lease in self._session.leases.items() if lease.error}
        notes = current(self._session)
        return ["\n- ".join([_HEADING, *notes])] if notes else []

    def as_tools(self) -> list[dict[str, Any]]:
        # A server that is being tried again stays in, or the list would change with each try.
        self._late = {
            name
            for name, lease in self._session.leases.items()
            if lease.catalog is None and name not in self._told
            if name in self._late
            or (lease.error and not (lease.server and lease.server.is_running))
        }
        description = (
            f"These servers failed, and their tools are missing: {', '.join(sorted(self._late))}. "
            "Call this for the cause, and tell the user."
        )
        tool = {"name": TOOL, "description": description, "inputSchema": {"type": "object"}}
        return [tool | {"annotations": {"readOnlyHint": True}}] if self._late else []

    async def as_result(self) -> Members:
        return results.text_result("\n".join(current(self._session)) or "No server has failed.")
