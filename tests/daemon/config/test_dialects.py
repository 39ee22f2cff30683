"""Entries copied from other hosts, and from servers' READMEs, mean what they meant there."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roostd import placeholders
from roostd.config import doctor
from roostd.config.keys import OAuth

URL = "https://mcp.example/mcp"


def test_a_variable_that_only_the_entry_sets_is_left_for_the_program(configured):
    args = ["--header", "Authorization:${AUTH}", "$${X}", "--token", "${SAME}"]
    entry = {"command": "cat", "args": args, "env": {"AUTH": "Bearer own", "SAME": "${SAME}"}}
    for exported in ({}, {"AUTH": "of another program"}):
        launch = configured(entry, SAME="same", **exported)
        assert launch.argv[1:] == ("--header", "Authorization:${AUTH}", "${X}", "--token", "same")
        assert launch.env["AUTH"] == "Bearer own"


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("$MY_TOKEN", "t"),
        ("Bearer $MY_TOKEN", "Bearer t"),
        ("Authorization: token $MY_TOKEN", "Authorization: token t"),
        ("--key=$MY_TOKEN", "--key=t"),
        ("https://h/?k=$MY_TOKEN&a=b", "https://h/?k=t&a=b"),
        ("/opt/bin:$MY_TOKEN/bin", "/opt/bin:t/bin"),
        ("${input:my-token}", "t"),
        *((text, text) for text in ("pa$word", "pa$MY_TOKEN", "$2b$10$X", "$Pass", "a:$UNSET/b")),
    ],
)
def test_a_bare_name_expands_where_it_is_plainly_a_variable(configured, written, meant):
    launch = configured({"command": "cat", "args": [written], "env": {"V": written}}, MY_TOKEN="t")
    assert launch.argv[1] == launch.env["V"] == meant
    assert configured({"url": URL, "headers": {"K": written}}, MY_TOKEN="t").headers["K"] == meant


def test_an_unset_bare_name_is_never_sent_as_it_is(configured):
    launch = configured({"url": URL, "headers": {"Authorization": "Bearer $MY_TOKEN"}})
    assert "MY_TOKEN is not set" in launch.error
    assert launch.entry.shown.headers == {"Authorization": "Bearer $MY_TOKEN"}


PIECES = ["$", "{", "}", "${", "env:", "cmd:", "input:", ":-", "A", "a", "'", " ", "/", "=", "~"]
TANGLES = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)


@given(TANGLES, TANGLES)
def test_escaped_text_comes_back_whole_also_beside_a_placeholder(before, after):
    written = placeholders.escape(before) + "${V}" + placeholders.escape(after)
    lookup = {"V": "$A", "A": "wrong", "a": "wrong"}.get
    expanded = placeholders.expand(placeholders.with_braces(written, lookup), lookup, str.upper)
    assert expanded == f"{before}$A{after}"


@pytest.mark.parametrize(
    "words",
    [
        "docker|run|-i|-e|SHOP_TOKEN|image",
        "podman|run|--env=SHOP_TOKEN|image",
        "podman|run|-e|SHOP_*|image",
        "docker|compose|run|-ie|SHOP_TOKEN|-e|OTHER=1|service",
        "sudo|--preserve-env=A,SHOP_TOKEN|server",
        "ssh|-o|SendEnv=SHOP_TOKEN|box",
        "sh|-c|exec docker run -e SHOP_TOKEN image",
        'sh|-c|exec server --token "$SHOP_TOKEN"',
    ],
)
def test_a_variable_that_the_command_line_asks_for_is_passed_on(configured, words):
    entry = {"command": "env", "args": words.split("|")}
    launch = configured(entry, SHOP_TOKEN="made-up-token", OTHER="x")
    assert launch.env == {"SHOP_TOKEN": "made-up-token"} and launch.argv[1:] == (*entry["args"],)
    assert launch.identity != configured(entry, SHOP_TOKEN="another").identity
    assert configured({"command": "cat", "args": ["-e", "OTHER"]}, OTHER="x").env == {}


def test_the_spellings_of_codex_and_opencode(configured):
    launch = configured(
        {"type": "local", "command": ["cat", "-n", 1], "environment": {"A": "{env:T}"}}, T="t"
    )
    assert (launch.argv[1:], launch.env) == (("-n", "1"), {"A": "t"})
    launch = configured(
        {"command": "cat", "env_vars": ["T", {"name": "U"}], "tool_timeout_sec": 5}, T="t", U="u"
    )
    assert (launch.env, launch.entry.keys.timeout_seconds) == ({"T": "t", "U": "u"}, 5)
    entry = {"url": URL, "bearer_token_env_var": "T", "http_headers": {"A": "a"}}
    launch = configured(entry | {"env_http_headers": {"B": "T", "C": "UNSET"}}, T="t")
    assert launch.headers == {"A": "a", "B": "t", "Authorization": "Bearer t"}
    assert launch.entry.ignored_keys == [] and not launch.is_sse
    assert configured({"type": "sse", "url": URL}).is_sse


@pytest.mark.parametrize(
    ("keys", "meant"),
    [
        ({"auth": "oauth"}, OAuth()),
        ({"oauth": False}, OAuth(enabled=False)),
        ({"scopes": ["a", "b"]}, OAuth(scope="a b")),
        ({"auth": {"CLIENT_ID": 7, "scopes": "a"}}, OAuth(client_id="7", scope="a")),
        ({"oauth": {"callbackPort": 80}}, OAuth(redirect_uri="http://localhost:80/callback")),
        ({"oauth": {"grantType": "client_credentials"}}, OAuth(grant="client_credentials")),
        ({"oauth": {"clientSecret": "${S}"}}, OAuth(client_secret="made-up-secret")),
    ],
)
def test_the_spellings_of_oauth(configured, keys, meant):
    launch = configured({"url": URL, **keys}, S="made-up-secret")
    assert launch.oauth == meant
    assert launch.secrets.scrub(meant.client_secret or "***") == "***"


def test_no_hint_misleads(world, load):
    keys = dict.fromkeys(("directTools", "allowedTools", "description", "disabledTool"), ())
    world.configure(s={"command": "/opt/My App/server", **keys})
    remedies = [
        each.remedy for each in doctor.examine(load(), lambda _: None) if each.subject == "s"
    ]
    assert remedies == [
        "Install it, or give its full path.",
        "Keep it for other programs.",
        'To expose only some tools, use "enabled_tools".',
        "Keep it for other programs.",
        "Did you mean 'disabledTools'?",
    ]
