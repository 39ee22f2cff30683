"""`roost resources`, `read`, `prompts` and `prompt`."""

from argparse import Namespace

from roost.cli.output import BOLD, DIM, note, print_table, write_json, write_result
from roost.cli.requester import Requester, read_pairs
from roost.cli.saving import save
from roost.cli.shared import usage_error
from roost.contents import contents_text, messages_text
from roost.display import summary_of
from roost.exchange import Json, is_unicode, parse


def list_resources(options: Namespace) -> int:
    if listing := _list(options, "resources"):
        print_table(
            [
                ((each[key], BOLD), (each["server"], DIM), summary_of(each, "title", "name"))
                for field, key in (("resources", "uri"), ("templates", "uriTemplate"))
                for each in listing[field]
            ]
        )
    return 0


def list_prompts(options: Namespace) -> int:
    if listing := _list(options, "prompts"):
        prompts = listing["prompts"]
        print_table([((each["name"], BOLD), _usage(each), summary_of(each)) for each in prompts])
    return 0


def read(options: Namespace) -> int:
    if not is_unicode(options.uri):
        raise usage_error("The URI is not valid UTF-8.")
    with Requester(options, options.uri) as session:
        encoded = session.request_json(
            "resources.read",
            uri=options.uri,
            server=options.server,
            timeout_seconds=options.timeout,
        )
    result = parse(encoded)
    if options.output:
        parts = result.get("contents")
        blocks = [{"resource": part} for part in parts] if isinstance(parts, list) else None
        return save(result if blocks is None else {"content": blocks}, encoded, options)
    write_result(encoded.decode() if options.json else contents_text(result))
    return 0


def get_prompt(options: Namespace) -> int:
    pairs = read_pairs(options.name, options.pairs)
    if len(given := dict(pairs)) < len(pairs):
        raise usage_error("An argument is given twice, and each takes one value.")
    with Requester(options, options.name) as session:
        encoded = session.request_json(
            "prompts.get",
            name=options.name,
            arguments=given,
            loose=True,
            timeout_seconds=options.timeout,
        )
    write_result(encoded.decode() if options.json else messages_text(parse(encoded)))
    return 0


def _list(options: Namespace, plural: str) -> Json | None:
    """The lists, if there is a table to print. A server that failed is named on stderr."""
    with Requester(options, options.server or "the servers") as session:
        listing = session.request(f"{plural}.list", server=options.server)
        servers = [] if options.server else session.request("servers.list")["servers"]
    for server in servers:
        if server["error"]:
            note(f"Server '{server['name']}' failed: {server['error']}")
    if options.json:
        write_json(listing)
    elif any(listing.values()):
        return listing
    else:
        note(f"No {plural}. Many servers offer only tools: see `roost tools`.")
    return None


def _usage(prompt: Json) -> str:
    declared = prompt.get("arguments")
    return " ".join(
        f"{each.get('name')}=" if each.get("required") else f"[{each.get('name')}=]"
        for each in (declared if isinstance(declared, list) else ())
        if isinstance(each, dict)
    )
