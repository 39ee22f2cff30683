"""Every method of the socket API: a params type that names the method and its result.

The daemon's dispatch, `rpc.discover` and the tables of docs/protocol.md are all made from these.
"""

from roost_protocol.methods import (
    config,
    daemon,
    logins,
    resources,
    servers,
    sessions,
    setup,
    tools,
)
from roost_protocol.methods.base import Params

METHODS: dict[str, type[Params]] = {
    kind.method: kind
    for topic in (daemon, sessions, servers, tools, resources, config, logins, setup)
    for kind in vars(topic).values()
    if isinstance(kind, type) and issubclass(kind, Params) and "method" in vars(kind)
}
