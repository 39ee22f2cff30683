"""docs/configuration.md agrees with the code."""

import re

from roostd.config import doctor, trust, variables
from roostd.config.entries import Entry
from roostd.config.keys import KNOWN_KEYS
from roostd.config.settings import Settings
from roostd.sessions import naming
from tests.harness import ROOT

PAGE = (ROOT / "docs" / "configuration.md").read_text()


def section(title):
    return PAGE.partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def quoted(text):
    return re.findall(r"`([^`\n]+)`", text)


def test_the_examples_are_sound_config(world, load):
    examples = re.findall(r"```jsonc\n// ~/(\S+)\n(.*?)```", PAGE, re.DOTALL)
    assert len(examples) == PAGE.count("```json") == 3
    for path, text in examples:
        world.write(path, text)
    world.write("bin/npx", "").chmod(0o755)
    world.trust()
    config = load(PATH=str(world.home / "bin"), GITHUB_TOKEN="t")

    assert {finding.level for finding in doctor.examine(config, lambda _: None)} == {"ok"}
    assert list(config.servers) == ["files", "github"] and config.deny and config.ask
    (record,) = trust.parse_records(examples[-1][1].encode()).projects.values()
    entry = Entry("db", config.locations.user_file, {"command": "./db-server"})
    assert record.entries == [entry.digest]


def test_every_key_is_documented():
    assert set(KNOWN_KEYS) <= set(quoted(section("Entry keys")))
    assert set(Settings.__struct_fields__) <= set(quoted(section("Settings")))


def test_the_published_baseline_is_passed_on():
    table = section("A server's environment").partition("| Kind |")[2].partition("\n\n")[0]
    names = [name for name in quoted(table) if name.isupper()]
    assert len(names) > 20
    assert all(variables.is_baseline(name.replace("*", "X")) for name in names)


def test_the_example_names():
    rows = [quoted(line) for line in section("Tool names").splitlines() if line.startswith("| `")]
    assert rows
    for style, server, tool, name in rows:
        assert naming.assign(naming.STYLES[style], server, [tool], [server]) == {tool: name}
