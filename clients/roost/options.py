"""What a client may say about a session when it starts one."""

import os
from collections.abc import Mapping
from typing import Literal, TypedDict

lazy from roost_protocol.records import NamingStyle


class SessionOptions(TypedDict, total=False):
    cwd: str | os.PathLike[str]
    env: Mapping[str, str]
    config: str | os.PathLike[str] | None
    naming: NamingStyle | None
    tools: list[str] | None
    include_tools: list[str]
    exclude_tools: list[str]
    warm_up: Literal["background", "wait", "none"]
    approvals: bool
    elicitation: bool
    approves_for_agents: bool
    client: str | None
    one_shot: bool
    events: list[str] | None
