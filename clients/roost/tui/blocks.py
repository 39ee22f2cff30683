"""The entries of the transcript: a marked line, and child lines under it."""

import time
from dataclasses import dataclass, field

from rich.text import Text
from textual.geometry import Size
from textual.widget import Widget

from roost.agent.calls import ToolCall
from roost.tui import text
from roost.tui.pager import Pager, TextView
from roost_protocol.codec import RequestId
from roost_protocol.events import ToolUpdate
from roost_protocol.text import count, duration

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"

_BAR_CELLS = 20


class Block(Widget):
    """One entry. It is one widget however many lines it has, which keeps a transcript quick."""

    def __init__(self, head: Text, mark: str = "*", style: str = text.ACCENT) -> None:
        super().__init__()
        self.head = head
        self.mark = text.plain(mark, style)
        self.lines: list[Text] = []
        self._wrapped: tuple[int, Text] | None = None

    def add_line(self, line: Text) -> None:
        self.lines.append(line)
        self.redraw()

    def redraw(self) -> None:
        self._wrapped = None
        self.refresh(layout=True)

    def render(self) -> Text:
        return self._wrap(self.size.width)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return self._wrap(width).plain.count("\n") + 1

    def _wrap(self, width: int) -> Text:
        if self._wrapped is None or self._wrapped[0] != width:
            rows = self._hang(self.mark + " ", self.head, width)
            for line in self.lines:
                rows += self._hang(text.plain("  └ ", text.FAINT), line, width)
            self._wrapped = width, Text("\n").join(rows)
        return self._wrapped[1]

    def _hang(self, prefix: Text, body: Text, width: int) -> list[Text]:
        room = max(width - len(prefix), 1)
        first, *rest = body.wrap(
            self.app.console, room, overflow="ellipsis" if body.no_wrap else "fold"
        )
        return [prefix + first, *(Text(" " * len(prefix)) + row for row in rest)]


@dataclass(eq=False)
class LiveCall:
    """A call, and what the daemon has said of it so far."""

    call: ToolCall
    request_id: RequestId | None = None
    awaits_approval: bool = False
    update: ToolUpdate | None = None
    started: float = field(default_factory=time.monotonic)


class CallBlock(Block):
    """A call and its outcome. It polls while the call runs, so a flood of progress is cheap."""

    def __init__(self, live: LiveCall, *, previews: bool = True) -> None:
        super().__init__(Text())
        self._previews = previews
        self.live = live

    def on_mount(self) -> None:
        self._ticker = self.set_interval(0.1, self._look)
        self._look()
        self.run_worker(self._show_outcome())

    async def _show_outcome(self) -> None:
        await self.live.call.ended.wait()
        self._ticker.stop()
        self._look()

    def on_click(self) -> None:
        self.open_result()

    def open_result(self) -> None:
        call = self.live.call
        if call.result:
            self.app.push_screen(TextView(f"Result of {call.name}", Pager(call.result)))

    def _look(self) -> None:
        call = self.live.call
        if call.result is None:
            seconds = time.monotonic() - self.live.started
            self.mark = text.plain(_SPINNER[int(seconds * 10) % len(_SPINNER)], text.WAITING)
            self.lines = [_progress(self.live)]
        else:
            seconds = call.seconds
            self.mark = text.plain(*(("✗", text.BAD) if call.is_error else ("✓", text.GOOD)))
            is_shown = self._previews or not call.result
            self.lines = [_preview(call.result, is_error=call.is_error)] if is_shown else []
            if call.links:
                hint = f"{count(len(call.links), 'link')}; ctrl+l opens"
                self.lines.append(text.plain(hint, text.FAINT))
        elapsed = f"{seconds * 1000:.0f}ms" if seconds < 1 else duration(seconds)
        self.head = text.line(call.name, "bold") + text.plain(f"  {elapsed}  ", text.FAINT)
        self.head += text.line(call.arguments, text.FAINT)
        self.head.no_wrap = True
        self.redraw()


def _progress(live: LiveCall) -> Text:
    update = live.update
    if update is None:
        return text.plain("waiting for approval" if live.awaits_approval else "running", text.FAINT)
    bar, amount = Text(), f"{update.progress:g}"
    if update.total:
        done = round(_BAR_CELLS * min(max(update.progress / update.total, 0), 1))
        bar = Text.assemble(("━" * done, text.ACCENT), ("─" * (_BAR_CELLS - done), text.FAINT), " ")
        amount += f"/{update.total:g}"
    return bar + text.line(f"{amount} {update.message or ''}")


def _preview(result: str, *, is_error: bool) -> Text:
    """The start of a result. An error gets more room, since its remedy comes last."""
    if not result:
        return text.plain("no output", text.FAINT)
    most_lines, most_characters = (12, 1200) if is_error else (4, 280)
    start = "\n".join(result[:most_characters].split("\n")[:most_lines])
    preview = text.plain(start.rstrip(), text.BAD if is_error else "")
    if (hidden := len(result) - len(start)) > 1:
        preview += text.plain(f"\n… {hidden:,} more characters; ctrl+o shows all", text.FAINT)
    return preview
