"""`roost tools`."""

import json
from argparse import Namespace
lazy from typing import Literal

from roost.cli.output import BOLD, DIM, note, print_table, styled, write_result
from roost.cli.progress import Progress
from roost.cli.shared import open_session, print_notes, usage_error
from roost.client import Client
from roost.display import summary_of
from roost.exchange import Json, parse
from roost_protocol.schemas import Property, outline

_EVENTS = ["Info", "InfoBlockStart", "InfoBlockAppend"]


def run(options: Namespace) -> int:
    if options.glob and options.search is not None:
        raise usage_error("Give a GLOB or --search, not both. Quote a search of several words.")

    def on_event(event: Json) -> None:
        print_notes(event)
        if event["type"] == "InfoBlockStart":
            progress.label = event["header"]
        elif event["type"] == "InfoBlockAppend" and event["loading"]:
            note(event["detail"])
        elif event["type"] == "InfoBlockAppend":
            progress.label = ""

    is_name = bool(options.glob) and not set(options.glob) & set("*?[,")
    with Progress() as progress, Client(on_event=on_event) as client:
        progress.label = f"Waiting for {options.glob}" if is_name else ""
        warm_up: Literal["none", "wait"] = "none" if is_name else "wait"
        session = open_session(client, options, warm_up=warm_up, events=_EVENTS)
        if options.search is None:
            found = session.request_json("tools.list", match=options.glob, start=is_name)
        else:
            found = session.request_json("tools.search", query=options.search, limit=options.limit)
    tools = parse(found)["tools"]

    if options.json:
        write_result(found.decode())
    elif is_name and len(tools) == 1:
        print_tool(tools[0])
    elif tools:
        print_table([((tool["name"], BOLD), summary_of(tool)) for tool in tools])
    elif options.glob or options.search is not None:
        note("No tool matches.")
    elif options.tools or options.exclude_tools:
        note(
            "No tool passes the filters. Names look like mcp__SERVER__TOOL, or mcp__SERVER for all."
        )
    else:
        note("No tools. `roost status` shows the servers; `roost add` adds one.")
    return 0


def print_tool(tool: Json) -> None:
    print(styled(tool["name"], BOLD), styled(f"({tool['tool']} on {tool['server']})", DIM))
    if tool.get("description"):
        print(f"\n{styled(tool['description'].strip())}")
    parameters = outline(tool["inputSchema"])
    print("\nParameters:" if parameters else "\nNo parameters.")
    for depth, parameter in parameters:
        indent = " " + "    " * depth
        print(indent, styled(parameter.name, BOLD), styled(f"({_traits(parameter)})", DIM))
        for line in parameter.description.strip().splitlines():
            print(indent, "   ", styled(line))


def _traits(parameter: Property) -> str:
    traits = [parameter.type_name, *(["required"] if parameter.required else [])]
    if parameter.choices:
        traits.append("one of " + " | ".join(map(str, parameter.choices)))
    if parameter.default is not None:
        traits.append(f"default {json.dumps(parameter.default, ensure_ascii=False)}")
    return ", ".join(traits)
