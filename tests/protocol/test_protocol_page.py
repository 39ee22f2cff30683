import re
import shutil

import pytest

from roost_protocol.errors import Code
from roost_protocol.events import EVENT_TYPES
from roost_protocol.methods import METHODS
from scripts import protocol_page
from tests.harness import BIN, PATIENCE

PAGE = protocol_page.PAGE.read_text(encoding="utf-8")


def test_the_page_is_not_stale():
    is_current = protocol_page.updated(PAGE) == PAGE
    assert is_current, "The wire types changed. Run .venv/bin/python scripts/protocol_page.py"


def test_the_page_names_the_whole_api_and_its_links_lead_somewhere():
    for name in [*METHODS, *EVENT_TYPES, *Code.__members__]:
        assert f"`{name}`" in PAGE
    anchors = [title.lower().replace(".", "") for title in re.findall(r"(?m)^#+ (.*)", PAGE)]
    assert set(re.findall(r"\]\(#(.*?)\)", PAGE)) <= set(anchors)


@pytest.mark.skipif(not shutil.which("socat"), reason="socat is not on PATH")
def test_the_transcript_replays_through_socat(world):
    (world.home / ".local").mkdir()
    (world.home / ".local" / "bin").symlink_to(BIN)
    world.cli(*re.search(r"`roost (add .*?)`", PAGE)[1].split())
    socat = world.spawn("sh", "-c", "exec " + re.search(r"(?m)^socat .*", PAGE)[0])

    transcript = re.findall(r"(?m)^([<>]) (.*)", PAGE.replace("/home/you", str(world.home)))
    assert transcript
    for direction, line in transcript:
        if direction == ">":
            socat.stdin.write(f"{line}\n".encode())
            socat.stdin.flush()
        else:
            pattern = ".*".join(map(re.escape, line.split("…")))
            received = socat.stdout.readline().decode()
            assert re.fullmatch(f"{pattern}\n", received), received
    assert socat.communicate(timeout=PATIENCE) == (b"", b"")
    assert socat.returncode == 0
