"""Sends an agent's `tasks/*` requests to the server that made the task."""

import contextlib
from typing import Any

from roost_protocol import limits
from roost_protocol.codec import Members
from roost_protocol.errors import Code, RoostError
from roostd.fronts.gateway.conversation import Asked, Conversation
from roostd.mcp import eras, wire
from roostd.mcp.call import Call

_LIST = "tasks/list"
_FIRST_WITH_TASKS = "2025-11-25"
_LEGACY_TASKS: dict[str, Any] = {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}


class TaskRoutes:
    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._servers: dict[str, set[str]] = {}  # By task id, newest last.

    def capabilities(self, version: str) -> dict[str, Any]:
        return {"tasks": _LEGACY_TASKS} if version == _FIRST_WITH_TASKS else {}

    def extensions(self, era: eras.Era) -> dict[str, Any]:
        return {eras.TASKS_EXTENSION: {}} if era.is_modern else {}

    def note(self, call: Call, result: Members) -> None:
        """Remembers the server of a result that is a task, as either era spells one."""
        if "task" in result or "taskId" in result:
            task_id = wire.read_text((wire.members(result.get("task")) or result).get("taskId"))
            self._servers.setdefault(task_id, set()).add(call.server)
            if len(self._servers) > limits.TASKS:
                del self._servers[next(iter(self._servers))]

    def aim(self, call: Call, asked: Asked) -> None:
        if call.method == _LIST and not call.era.is_modern:
            return self._conversation.answer(asked, lambda: self._list(asked))
        servers = self._servers.get(wire.read_text(call.params.get("taskId")), ())
        if len(servers) != 1:
            problem = "Several servers have a task with that id" if servers else "No such task"
            raise RoostError(Code.INVALID_PARAMS, f"{problem}.")
        (call.server,) = servers
        return self._conversation.forward(call)

    async def _list(self, asked: Asked) -> dict[str, Any]:
        """Only the agent's own tasks: a shared server would list those of others too."""
        tasks = []
        for task_id, servers in list(self._servers.items()):
            for server in servers:
                params = {"taskId": wire.encode(task_id)}
                call = self._conversation.new_call(Asked(None, "tasks/get", params, {}, asked.era))
                call.server = server
                with contextlib.suppress(RoostError):  # It has expired.
                    tasks.append(await self._conversation.result_of(call))
        return {"tasks": tasks}
