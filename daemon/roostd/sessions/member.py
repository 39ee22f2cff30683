"""One configured server, as part of one session."""

from roost_protocol.errors import Code, RoostError
from roost_protocol.records import ServerState
from roostd.config.launch import Launch
from roostd.mcp.catalog import Catalog
from roostd.servers import failures
from roostd.servers.pool import Lease
from roostd.sessions.naming import Style
from roostd.sessions.policy import Policy
from roostd.sessions.views import View, view_of


class Member:
    """It has no lease if its entry is disabled or bad."""

    def __init__(
        self,
        configured: Launch,
        lease: Lease | None,
        all_servers: tuple[str, ...],
        style: Style,
        policy: Policy,
    ) -> None:
        self.configured = configured
        self.entry = configured.entry
        self.name = self.entry.name
        self.lease = lease
        self._settings = (all_servers, style, policy)
        self._catalog: Catalog | None = None
        self._view: View | None = None

    @property
    def state(self) -> ServerState:
        if self.lease:
            return self.lease.server.state
        return "failed" if self.configured.error else "disabled"

    @property
    def error(self) -> str | None:
        return self.lease.server.error if self.lease else self.configured.error

    @property
    def policy(self) -> Policy:
        return self._settings[2].for_entry(self.entry.keys)

    @property
    def view(self) -> View | None:
        """None until its tools are known."""
        if self.lease and (catalog := self.lease.server.catalog) not in (None, self._catalog):
            assert catalog
            all_servers, style, _ = self._settings
            secrets = self.lease.server.launch.secrets
            self._catalog = catalog
            self._view = view_of(catalog, secrets, self.name, all_servers, style, self.policy)
        return self._view

    def require_lease(self) -> Lease:
        if self.lease:
            return self.lease
        if self.configured.error:
            raise failures.unavailable(self.name, self.configured.error)
        raise RoostError(
            Code.SERVER_UNAVAILABLE,
            f"Server '{self.name}' is disabled. Enable it in {self.entry.source.path}.",
        )
