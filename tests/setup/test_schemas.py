"""The results of the setup and login methods fit what `rpc.discover` says of them."""

from tests.daemon.auth.helpers import guard, redirect_of
from tests.harness import fake
from tests.protocol.test_openrpc import DOCUMENT, validate
from tests.setup.support import give

METHODS = {method["name"]: method for method in DOCUMENT["methods"]}


def checker(peer, prefix):
    """A function that calls a method, and the names of those that it has not called yet."""
    unchecked = {name for name in METHODS if name.startswith(prefix)}

    def check(method, /, **params):
        result = peer.result(method, **params)
        validate(result, METHODS[method]["result"]["schema"])
        unchecked.discard(method)
        return result

    return check, unchecked


def test_setup(world):
    give(world, "cursor", {"a": fake(), "off": fake(disabled=True)})
    world.write(".claude.json", "{")
    check, unchecked = checker(world.wire(), "setup.")
    here = {"cwd": str(world.project), "env": world.env}
    ids = [step["id"] for step in check("setup.plan", **here)["steps"]]
    steps = check("setup.apply", **here, steps=ids)["steps"] + check("setup.undo", **here)["steps"]
    assert [step["action"] for step in steps] == ["move", "leave", "restore"]
    assert not unchecked


def test_login(world):
    guard(world)
    check, unchecked = checker(world.wire_session(warm_up="none"), "login.")
    check("login.cancel", login_id=check("login.start", name="s")["login_id"])
    started = check("login.start", name="s")
    check("login.paste", login_id=started["login_id"], url=redirect_of(started["url"]))
    check("login.wait", login_id=started["login_id"])
    assert check("login.end", name="s")["was_logged_in"]
    assert not unchecked
