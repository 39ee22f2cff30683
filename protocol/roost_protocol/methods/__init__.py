"""Every method of the socket API: a params type that names the method and its result.

The daemon's dispatch, `rpc.discover` and the tables of docs/protocol.md are all made from these.
"""

from roost_protocol.methods import (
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
from roost_protocol.methods.base import Params

_TOPICS = (
    daemon,
    sessions,
    gateway,
    servers,
    tools,
    resources,
    overview,
    history,
    config,
    logins,
    setup,
)

METHODS: dict[str, type[Params]] = {
    kind.method: kind
    for topic in _TOPICS
    for kind in vars(topic).values()
    if isinstance(kind, type) and issubclass(kind, Params) and "method" in vars(kind)
}
