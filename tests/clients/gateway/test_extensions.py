"""The tasks of the modern era, which are an extension, through both kinds of gateway."""

import json

import pytest

from tests.clients.gateway.agent import KEY, MODERN, Agent
from tests.harness import fake, wait_until

TASK = {"taskId": "t1", "status": "working"}


def with_tasks(journal):
    capabilities = {"tools": {}, "extensions": {f"{KEY}tasks": {}}}
    fresh = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    results = {
        "server/discover": {"supportedVersions": [MODERN], "capabilities": capabilities, **fresh},
        "tasks/get": {"resultType": "complete", **TASK},
    }
    options = ("--results", json.dumps(results), "--hang-on", "subscriptions/listen")
    return fake(*options, *journal.option, protocol="modern")


@pytest.mark.parametrize(("name", "prefix"), [(["a"], ""), ([], "a_")])
def test_a_task_is_made_and_followed(world, name, prefix):
    world.configure(a=with_tasks(world.journal()), b=fake())
    agent = Agent(world, *name, version=MODERN)
    assert f"{KEY}tasks" in agent.introduction["capabilities"]["extensions"]
    made = {"resultType": "task", **TASK}
    assert agent.call(f"{prefix}give", result=made) == made
    assert agent.result("tasks/get", taskId="t1")["status"] == "working"


@pytest.mark.parametrize("who_ends", ["agent", "server"])
def test_a_filter_that_roost_does_not_know_is_the_servers_to_grant(world, who_ends):
    journal = world.journal()
    world.configure(a=with_tasks(journal))
    agent = Agent(world, "a", version=MODERN)
    wanted = {"taskIds": ["t1"]}
    agent.send("subscriptions/listen", "mine", notifications=wanted | {"promptsListChanged": True})
    (listen,) = wait_until(lambda: journal.of("subscriptions/listen"))
    assert listen["message"]["params"]["notifications"] == wanted

    said = {
        "notifications/subscriptions/acknowledged": {"notifications": wanted},
        "notifications/tasks": TASK,
    }
    theirs = {"_meta": {f"{KEY}subscriptionId": listen["message"]["id"]}}
    lines = (
        json.dumps({"jsonrpc": "2.0", "method": m, "params": p | theirs}) for m, p in said.items()
    )
    agent.call("raw", latin1="\n".join(lines) + "\n", then_reply=True)
    while len(agent.notifications) < 2:
        agent.read()
    ours = {"_meta": {f"{KEY}subscriptionId": "mine"}}
    heard = [(each["method"], each["params"]) for each in agent.notifications]
    assert heard == [(method, params | ours) for method, params in said.items()]

    if who_ends == "agent":
        agent.notify("notifications/cancelled", requestId="mine")
        wait_until(lambda: journal.of("notifications/cancelled"))
    else:
        agent.call("crash")
        assert agent.reply("mine")["result"] == {"resultType": "complete"} | ours
