"""The public servers whose tools are searched, and their installation."""

import subprocess
import sys

from tests.harness import ROOT

FOLDER = ROOT / ".tools" / "search-quality"

# By entry name: the pinned package and its command.
NPM = {
    "filesystem": ("@modelcontextprotocol/server-filesystem@2026.8.31", "mcp-server-filesystem ."),
    "github": ("@modelcontextprotocol/server-github@2025.4.8", "mcp-server-github"),
    "maps": ("@modelcontextprotocol/server-google-maps@0.6.2", "mcp-server-google-maps"),
    "memory": ("@modelcontextprotocol/server-memory@2026.8.31", "mcp-server-memory"),
    "slack": ("@modelcontextprotocol/server-slack@2025.4.25", "mcp-server-slack"),
    "notion": ("@notionhq/notion-mcp-server@2.5.2", "notion-mcp-server"),
    "playwright": ("@playwright/mcp@0.0.88", "playwright-mcp"),
    "firecrawl": ("firecrawl-mcp@3.22.2", "firecrawl-mcp"),
    "kubernetes": ("mcp-server-kubernetes@4.1.7", "mcp-server-kubernetes"),
}
PYPI = {
    "git": ("mcp-server-git==2026.10.19", "mcp-server-git"),
    "time": ("mcp-server-time==2026.10.19", "mcp-server-time"),
}

# Some servers exit unless these are set. No tool is called, so any value will do.
CREDENTIALS = ("GOOGLE_MAPS_API_KEY", "SLACK_BOT_TOKEN", "SLACK_TEAM_ID", "FIRECRAWL_API_KEY")


def install():
    npm, pypi = ([package for package, _ in table.values()] for table in (NPM, PYPI))
    stamp, wanted = FOLDER / "installed", "\n".join(npm + pypi)
    if stamp.exists() and stamp.read_text() == wanted:
        return
    FOLDER.mkdir(parents=True, exist_ok=True)
    quietly = ["--loglevel=error", "--no-audit", "--no-fund"]
    for command in (
        ["npm", "install", "--prefix", FOLDER, "--ignore-scripts", *quietly, *npm],
        [sys.executable, "-m", "venv", FOLDER / "venv"],
        [FOLDER / "venv" / "bin" / "pip", "install", "--quiet", *pypi],
    ):
        subprocess.run(command, check=True, stdout=sys.stderr)
    stamp.write_text(wanted)


def entries():
    common = {"env": dict.fromkeys(CREDENTIALS, "unused"), "startup_timeout_seconds": 50}
    found = {}
    for table, programs in ((NPM, "node_modules/.bin"), (PYPI, "venv/bin")):
        for name, (_, command_line) in table.items():
            command, *args = command_line.split()
            found[name] = {"command": str(FOLDER / programs / command), "args": args, **common}
    return found
