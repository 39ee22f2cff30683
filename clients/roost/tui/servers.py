"""`/mcp`: every configured server, live."""

from typing import ClassVar

import msgspec
from rich.text import Text
from textual.binding import Binding, BindingType

from roost.display import target_of
from roost.exchange import typed
from roost.tui import text
from roost.tui.browsing import PromptPicker, ResourcePicker, ToolPicker
from roost.tui.controller import Controller
from roost.tui.logs import LogView
from roost.tui.picker import Picker
from roost_protocol.methods.config import Edited
from roost_protocol.records import Copy, ServerStatus
from roost_protocol.text import count, duration, size

STATE_STYLES = {
    "connected": text.GOOD,
    "connecting": text.WAITING,
    "needs trust": text.WAITING,
    "needs login": text.WAITING,
    "failed": text.BAD,
}
_REFRESH_SECONDS = 2  # For memory and uptime, which no event announces.


class ServerPicker(Picker[ServerStatus]):
    """The servers and their commands. It opens on the list, where letters are commands."""

    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "restart"),
        Binding("l", "logs"),
        Binding("d", "remove"),
        Binding("t", "trust"),
        Binding("o", "resources"),
        Binding("p", "prompts"),
        Binding("L", "log_in"),
    ]
    KEYS: ClassVar[dict[str, str]] = {
        "enter": "tools",
        "r": "restart",
        "l": "logs",
        "d": "remove",
        "t": "trust",
        "/": "filter",
    }
    MORE_KEYS: ClassVar[dict[str, str]] = {
        "o": "resources",
        "p": "prompts",
        "L": "log in",
    } | Picker.MORE_KEYS

    def __init__(self, roost: Controller) -> None:
        super().__init__("MCP servers")
        self.roost = roost
        self._name_width = 0

    def on_mount(self) -> None:
        self.roost.servers_changed.subscribe(self, lambda _: self._update())
        self.set_interval(_REFRESH_SECONDS, self.roost.refresh_servers)
        self._update()
        self.roost.start(self.roost.link.attached())
        self.roost.refresh_servers()

    def _update(self) -> None:
        servers = self.roost.servers.servers + self.roost.skipped_servers
        self._name_width = min(max((text.width(s.name) for s in servers), default=0), 24)
        self.show(servers)

    def searchable(self, item: ServerStatus) -> str:
        return f"{item.name} {_state(item)} {_target(item)}"

    def row_of(self, item: ServerStatus, width: int) -> Text:
        memory = "" if item.memory_bytes is None else size(item.memory_bytes)
        cells = [
            (text.line(item.name, "bold"), self._name_width),
            (text.plain(_state(item), STATE_STYLES.get(_state(item), text.FAINT)), 11),
            (text.plain(f"{item.tool_count:>5} {'tool' if item.tool_count == 1 else 'tools'}"), 11),
            (text.plain(memory.rjust(8)), 8),
        ]
        room = width - sum(taken + 2 for _, taken in cells)
        return text.row(*cells, (text.line(_target(item), text.FAINT), room))

    def details_of(self, item: ServerStatus | None) -> Text:
        lines = [text.plain(note, text.WAITING) for note in self.roost.servers.notes]
        if item:
            facts = {
                "File": self.roost.short_path(item.source),
                "Status": vital_signs(item),
                "URL" if item.url else "Command": _target(item),
            }
            lines[:0] = [
                *([text.plain(item.error, text.BAD)] if item.error else []),
                *([text.key_hints(enter="logs in from here")] if item.needs_login else []),
                *(text.plain(f"{k:<9}", text.FAINT) + text.plain(v) for k, v in facts.items() if v),
            ]
        elif not self.roost.link.session:
            lines = [Text("Not attached to the daemon. The transcript says why.")]
        elif not lines:
            lines = [Text("No server is configured. Add one: roost add NAME -- COMMAND [ARG ...]")]
        return Text("\n").join(lines)

    def choose(self, item: ServerStatus) -> None:
        self.set_focus(None)
        if item.needs_trust:
            self.action_trust()
        elif item.needs_login:
            self.action_log_in()
        else:
            self.app.push_screen(ToolPicker(self.roost, item.name))

    def action_move(self, rows: int) -> None:
        self.set_focus(None)
        super().action_move(rows)

    def action_back(self) -> None:
        if self.filter.value or not self.focused:
            super().action_back()
        self.set_focus(None)

    def action_trust(self) -> None:
        self.roost.start(self.roost.trust())

    def action_log_in(self) -> None:
        if server := self._in_session():
            self.roost.start(self.roost.log_in(server.name))

    def action_resources(self) -> None:
        if server := self._in_session():
            self.app.push_screen(ResourcePicker(self.roost, server.name))

    def action_prompts(self) -> None:
        if server := self._in_session():
            self.app.push_screen(PromptPicker(self.roost, server.name))

    def action_logs(self) -> None:
        if server := self._in_session():
            self.app.push_screen(LogView(self.roost, server.name))

    def action_restart(self) -> None:
        if server := self._in_session():
            self.roost.start(self._restart(server.name))

    def action_remove(self) -> None:
        if server := self._in_session():
            self.roost.start(self._remove(server))

    def _in_session(self) -> ServerStatus | None:
        if self.current in self.roost.skipped_servers:
            self.notify("Roost leaves this project's files alone until you trust them: press t.")
            return None
        return self.current

    async def _restart(self, name: str) -> None:
        server = await self.roost.link.request("servers.restart", name=name)
        self.roost.report(f"Restarted {name}: {count(server['tool_count'], 'tool')}.")

    async def _remove(self, server: ServerStatus) -> None:
        roost = self.roost
        details = (
            f"This deletes its entry from\n{roost.short_path(server.source)}\n\n"
            "Other programs that read the file lose the server too. A backup is kept."
        )
        if await roost.confirm(f"Remove {server.name}?", details, "remove"):
            edited = typed(await roost.link.request("servers.remove", name=server.name), Edited)
            lines = [f"Removed {server.name} from {roost.short_path(edited.file)}.", *edited.notes]
            if edited.backup:
                lines.append(f"Backup: {roost.short_path(edited.backup)}")
            roost.report("\n".join(lines))


def _state(server: ServerStatus) -> str:
    if server.needs_login:
        return "needs login"
    return "needs trust" if server.needs_trust else server.state


def _target(server: ServerStatus) -> str:
    return target_of(msgspec.structs.asdict(server))


def vital_signs(server: ServerStatus | Copy) -> str:
    sessions = len(server.sessions) if isinstance(server, Copy) else server.sessions
    signs = (
        server.pid and f"pid {server.pid}",
        server.uptime_seconds is not None and f"up {duration(server.uptime_seconds)}",
        server.restarts and count(server.restarts, "restart"),
        sessions and count(sessions, "session"),
        server.protocol and f"MCP {server.protocol}",
    )
    return " · ".join(sign for sign in signs if isinstance(sign, str))
