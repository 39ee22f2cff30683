"""What `call`, `read` and `prompt` share: their pairs, and attending to a request while it runs."""

import os
import sys
from argparse import Namespace

from roost.cli.output import note, show_approval_request
from roost.cli.progress import Progress
from roost.cli.shared import open_session, print_notes, usage_error
from roost.client import Client, Session
from roost.exchange import Json, is_unicode
from roost_protocol import limits
lazy from roost.cli.form import ask
lazy from roost.cli.saving import check_writable


class Requester:
    """Gives a session whose progress is shown, and whose questions are put to the user."""

    def __init__(self, options: Namespace, subject: str) -> None:
        self._options = options
        self._subject = subject
        self._progress = Progress()
        self._can_ask = sys.stdin.isatty() and sys.stderr.isatty()

    def __enter__(self) -> Session:
        if path := vars(self._options).get("output"):
            check_writable(path)
        self._client = Client(on_event=self._on_event)
        events = ["Info", "ToolUpdate"]
        session = open_session(self._client, self._options, approvals=self._can_ask, events=events)
        self._progress.label = f"Waiting for {self._subject}"
        self._progress.__enter__()
        return session

    def __exit__(self, *_: object) -> None:
        self._progress.pause()
        self._client.close()

    def _on_event(self, event: Json) -> None:
        print_notes(event)
        if event["type"] == "ToolUpdate":
            total = f"/{event['total']:g}" if event["total"] else ""
            self._progress.report(
                f"{self._subject}: {event['progress']:g}{total} {event['message'] or ''}"
            )
        elif event["type"] in ("ApprovalRequested", "ElicitationRequested"):
            self._progress.pause()
            (self._approve if "approval_id" in event else self._answer)(event)
            self._progress.resume()

    def _approve(self, event: Json) -> None:
        show_approval_request(event["tool"], event["arguments"], choices="[y/N]")
        decision = "once" if sys.stdin.readline().strip().lower() in ("y", "yes") else "deny"
        self._client.notify("approval.answer", approval_id=event["approval_id"], decision=decision)

    def _answer(self, event: Json) -> None:
        if self._can_ask:
            answer = ask(event["server"], event["params"])
        else:
            note(
                f"Server '{event['server']}' has a question, which needs a terminal. Cancelled it."
            )
            answer = {"action": "cancel"}
        self._client.notify("elicitation.answer", elicitation_id=event["elicitation_id"], **answer)


def read_pairs(
    subject: str, words: list[str], *, may_read_stdin: bool = True
) -> list[tuple[str, str]]:
    """Each word is `key=value`, or `key@=FILE` for the text of a file."""
    pairs: list[tuple[str, str]] = []
    for word in words:
        name, equals, value = word.partition("=")
        if name in ("", "@") or not equals or name.startswith("{"):
            hint = "" if pairs else _as_one_name(subject, word)
            raise usage_error(f"'{word}' is not key=value.{hint} For JSON, use --args.")
        if name.endswith("@"):
            if value == "-" and not may_read_stdin:
                raise usage_error("Only one argument can be read from stdin.")
            may_read_stdin &= value != "-"
            name, value = name[:-1], _read_text(value)
        if not is_unicode(name + value):
            raise usage_error("An argument is not valid UTF-8, and JSON cannot carry it.")
        pairs.append((name, value))
    return pairs


def _as_one_name(first: str, second: str) -> str:
    """A hint for `roost call SERVER TOOL`, unless the first word has a server's name already."""
    is_name = second.replace("-", "_").replace(".", "_").isidentifier()
    if not is_name or "." in first or first.startswith("mcp__"):
        return ""
    return f" If '{first}' is a server, write {first}.{second} as one word."


def _read_text(path: str) -> str:
    try:
        with open(
            0 if path == "-" else os.path.expanduser(path), "rb", closefd=path != "-"
        ) as file:
            content = file.read(limits.MESSAGE_BYTES + 1)
        if len(content) > limits.MESSAGE_BYTES:
            raise usage_error(f"{path} is larger than {limits.MESSAGE_BYTES // limits.MIB} MiB.")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise usage_error(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        message = f"{path} is not UTF-8 text. Convert it, or pass it encoded: key@=<(base64 FILE)"
        raise usage_error(message) from None
