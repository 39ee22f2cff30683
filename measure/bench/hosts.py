"""Each host, set up in a throwaway world on the same echo servers."""

import contextlib
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

from measure.bench.load import Lines, Rest
from roost import Client
from tests.harness import BIN, ROOT, World, wait_until

HERE = Path(__file__).parent
TOOLS = ROOT / ".tools"
NODE_PEERS = TOOLS / "peers" / "node_modules" / ".bin"
FASTMCP = TOOLS / "fastmcp" / "bin" / "fastmcp"
COMPRESSOR = TOOLS / "compressor" / "bin" / "mcp-compressor"


def echo_entry(tools=2, resources=0):
    return {
        "command": sys.executable,
        "args": ["-I", "-S", str(HERE / "echo_server.py"), str(tools), str(resources)],
    }


def is_isolated():
    return [name for name, link in psutil.net_if_stats().items() if link.isup] == ["lo"]


class Host(World):
    """The raw pipe, and what the other hosts have in common."""

    name = "Raw pipe"
    takes_large_results = True

    def __init__(self, servers=1, entry=None):
        super().__init__()
        self.servers = {f"s{number}": entry or echo_entry() for number in range(servers)}
        self.config = self.configure(self.servers)

    def stdio(self, *argv, prefix="", wide=False, env=()):
        """The raw pipe is `wide`, as Roost makes a server's. Agents do not widen a gateway's."""
        size = 2**20 if wide else -1
        process = self.spawn(*argv, env=env, stderr=subprocess.DEVNULL, pipesize=size)
        return Lines(process.stdout.fileno(), process.stdin.fileno(), prefix=prefix).shake_hands()

    def run(self, *argv, input=None):
        done = subprocess.run(
            list(map(str, argv)),
            env=self.env,
            cwd=self.project,
            input=input or b"",
            capture_output=True,
        )
        assert done.returncode == 0, done
        return done.stdout

    def connect(self):
        return self.stdio(self.servers["s0"]["command"], *self.servers["s0"]["args"], wide=True)

    def first_result(self):
        self.connect().caller("echo", text="hi")

    def warm_up(self):
        self.connect().request("tools/list")

    def own_processes(self):
        """The host's, without the servers'."""
        return [
            each for each in self.processes() if "echo_server.py" not in " ".join(each.cmdline())
        ]

    def close(self):
        self.cleanups.close()
        for process in self.processes():  # Peers leave servers behind.
            with contextlib.suppress(psutil.Error):
                process.kill()
        super().close()


class RoostSocket(Host):
    name = "Roost socket"

    def __init__(self, servers=1, entry=None):
        super().__init__(servers, (entry or echo_entry()) | {"share": "project"})
        self.trust()

    def connect(self, prefix="mcp__s0__", **options):
        lines = self.bare_connection(prefix)
        options = {"warm_up": "wait"} | options
        lines.request("session.start", cwd=str(self.project), env=self.env, **options)
        return lines

    def bare_connection(self, prefix=""):
        client = self.cleanups.enter_context(Client(env=self.env))
        return Lines(client.socket.fileno(), client.socket.fileno(), "tools.call", prefix)

    def roost(self, *words, input=None):
        return self.run(BIN / "roost", *words, input=input)

    def cli_call(self):
        assert self.roost("call", "mcp__s0__echo", "text=hi") == b"hi\n"

    def cli_tools(self):
        assert b"echo" in self.roost("tools")

    first_result = cli_call
    warm_up = cli_tools
    close = World.close


class RoostGateway(RoostSocket):
    name = "Roost gateway"
    first_result = Host.first_result

    def connect(self):
        lines = self.stdio(BIN / "roost", "mcp", "s0")
        lines.request("tools/list")
        return lines


class Compressor(Host):
    name = "mcp-compressor"

    def connect(self):
        entry = self.servers["s0"]
        lines = self.stdio(
            COMPRESSOR, "-c", "low", "-n", "s", "--", entry["command"], *entry["args"]
        )
        lines.call_params = lambda tool, arguments: {
            "name": "s_invoke_tool",
            "arguments": {"tool_name": tool, "tool_input": arguments},
        }
        return lines


class Mcporter(Host):
    name = "mcporter"
    takes_large_results = False

    def __init__(self, servers=1):
        super().__init__(servers, echo_entry() | {"lifecycle": "keep-alive"})
        config = self.write("mcporter.json", {"mcpServers": self.servers, "imports": []})
        # It would keep its daemon in the real home, whatever HOME says.
        self.env |= {"MCPORTER_CONFIG": str(config), "MCPORTER_DAEMON_DIR": str(self.root / "d")}

    def connect(self):
        self.run(NODE_PEERS / "mcporter", "daemon", "start")
        lines = self.stdio(NODE_PEERS / "mcporter", "serve", "--stdio", prefix="s0__")
        lines.request("tools/list")
        return lines

    def cli_call(self, server="s0"):
        assert b"hi" in self.run(NODE_PEERS / "mcporter", "call", f"{server}.echo", "text=hi")

    def cli_tools(self):
        assert b"echo" in self.run(NODE_PEERS / "mcporter", "list", "s0")

    first_result = cli_call

    def warm_up(self):
        for server in self.servers:
            self.cli_call(server)


class FastMcp(Host):
    name = "FastMCP"

    def connect(self):
        self.env |= {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_TELEMETRY_MODE": "off"}
        return self.stdio(FASTMCP, "run", self.config, "--no-banner", "-l", "WARNING")

    warm_up = None  # With several servers it keeps none running.


class McpHub(Host):
    name = "mcp-hub"

    def connect(self):
        # It fetches a catalog from the web, so it runs only where there is nothing but loopback.
        assert is_isolated()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.spawn(NODE_PEERS / "mcp-hub", "--port", port, "--config", self.config, **quiet)
        header = self.home / ".local/state/mcp-hub/auth" / f"{port}.header"
        rest = Rest(port, wait_until(lambda: header.exists() and header.read_text().strip()))

        def answers():
            with contextlib.suppress(ConnectionError):
                return rest.caller("echo", text="hi")() is None

        wait_until(answers)
        return rest

    first_result = connect

    def warm_up(self):
        self.connect()
        wait_until(lambda: len(self.processes()) > len(self.servers))
        time.sleep(1)


PEERS = [Compressor, Mcporter, FastMcp, McpHub]
