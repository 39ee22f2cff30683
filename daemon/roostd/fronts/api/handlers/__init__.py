"""One handler for each params type of `roost_protocol.methods`. Importing them registers them."""

from roostd.fronts.api.dispatch import dispatch
from roostd.fronts.api.handlers import (
    config,
    daemon,
    gateway,
    history,
    logins,
    overview,
    resources,
    servers,
    sessions,
    setup,
    tools,
)

__all__ = [
    "config",
    "daemon",
    "dispatch",
    "gateway",
    "history",
    "logins",
    "overview",
    "resources",
    "servers",
    "sessions",
    "setup",
    "tools",
]
