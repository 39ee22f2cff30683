"""The kinds of things that a server lists. Paging, catalogs, views and rules read this table."""

from typing import NamedTuple


class Kind(NamedTuple):
    noun: str
    capability: str
    list_method: str
    # The member of a list's result that holds the items, and the member that identifies an item.
    field: str
    key: str
    # The methods that take an item's key.
    uses: tuple[str, ...]

    @property
    def changed(self) -> str:
        """The notification that says the list has changed."""
        return f"notifications/{self.capability}/list_changed"

    @property
    def filter(self) -> str:
        """What asks for that notification in `subscriptions/listen`."""
        return f"{self.capability}ListChanged"

    @property
    def is_named(self) -> bool:
        """Whether its items have names, which get their server's prefix, rather than URIs."""
        return self.key == "name"


CALL, GET, READ = "tools/call", "prompts/get", "resources/read"
SUBSCRIBE, UNSUBSCRIBE = "resources/subscribe", "resources/unsubscribe"

TOOLS = Kind("tool", "tools", "tools/list", "tools", "name", (CALL,))
PROMPTS = Kind("prompt", "prompts", "prompts/list", "prompts", "name", (GET,))
RESOURCES = Kind(
    "resource", "resources", "resources/list", "resources", "uri", (READ, SUBSCRIBE, UNSUBSCRIBE)
)
TEMPLATES = Kind(
    "template", "resources", "resources/templates/list", "resourceTemplates", "uriTemplate", ()
)

# The uses that act or give content, and so are what an `ask` rule is about.
ACTIONS = (CALL, GET, READ)

KINDS = (TOOLS, PROMPTS, RESOURCES, TEMPLATES)
LISTED_BY = {kind.list_method: kind for kind in KINDS}
USED_BY = {method: kind for kind in KINDS for method in kind.uses}
CHANGED_BY = {
    kind.changed: tuple(each for each in KINDS if each.changed == kind.changed) for kind in KINDS
}
