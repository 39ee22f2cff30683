import base64
import html
import json
import re
import shlex
import sys
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roost import RoostError
from roostd import passwords, spellings
from roostd.config.echoes import Echoes
from roostd.config.review import for_review
from roostd.masking import Secrets
from tests.harness import fake, text_of, wait_until

SECRET = "hunter2-canary"
REFUSES_WITH_ITS_ARGUMENT = """import json, sys
for line in sys.stdin:
    error = {"code": 1, "message": f"bad {sys.argv[-1]}"}
    print(json.dumps({"jsonrpc": "2.0", "id": json.loads(line)["id"], "error": error}), flush=True)
"""


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("--api-key|%s|--port|80", "--api-key|***|--port|80"),
        ("--token|-%s", "--token|***"),
        ("--password=a, %s", "--password=***"),
        ("-e|GITHUB_PAT=%s", "-e|GITHUB_PAT=***"),
        ("-c|run --token %s -v", "-c|run --token *** -v"),
        ("-c|API_KEY=%s node a.js && touch b", "-c|API_KEY=*** node a.js && touch b"),
        ("--header|X-Team: %s", "--header|X-Team: ***"),
        ("--header=Authorization:Bearer %s", "--header=Authorization:Bearer ***"),
        ('{"apiKey": "%s"}', '{"apiKey": "***"}'),
        ("Host=db;Password=%s;Port=1", "Host=db;Password=***;Port=1"),
        ("postgres://me:%s@db/x", "postgres://***@db/x"),
        ("postgres://me:a/b#%s@db/x", "postgres://***@db/x"),
        ("https://h/mcp?k=%s&t=${T}", "https://h/mcp?k=***&t=${T}"),
        ("${TOKEN:-%s}/x", "${TOKEN:-***}/x"),
        ("ghp_%s", "***"),
        ("--pw|%s|--max-tokens|4096", "--pw|***|--max-tokens|4096"),
        ("--api-keys|%s", "--api-keys|***"),
        ("me:%s@tcp(db:3306)/shop", "me:***@tcp(db:3306)/shop"),
        ("https://h/T0/qWeRtYuIoPaSdFgHjKlZxC%s", "https://h/T0/***"),
        ("-p|%s|-p|8080:80", "-p|***|-p|8080:80"),
        ("-uroot|-p%s", "-uroot|-p***"),
        ("-u|me:%s|-u|0:0", "-u|me:***|-u|0:0"),
        ("-c|curl -u me:%s h; mysql -p x", "-c|curl -u me:*** h; mysql -p ***"),
        ("-c|KEY='a %s' run -H 'X-A: b c'", "-c|KEY='***' run -H 'X-A: ***'"),
        ("https://h/s/a1B2c3D4e5%s/mcp", "https://h/s/***/mcp"),
    ],
)
def test_a_secret_looking_argument_is_masked_and_then_scrubbed(written, shown):
    secrets = Secrets()
    assert "|".join(secrets.add_arguments((written % SECRET).split("|"))) == shown
    assert SECRET not in secrets.scrub(written % SECRET)


def test_ordinary_arguments_and_placeholders_are_shown_as_written():
    words = "-y @modelcontextprotocol/server-filesystem@2025.8.21 --no-auth /srv --token ${T}"
    words += " --key-file a.pem --auth --verbose http://localhost:3000/@me KEY=$env:K"
    assert Secrets().add_arguments(words.split()) == words.split()
    assert Secrets().add_value("Bearer ${TOKEN}") == "Bearer ${TOKEN}"


@pytest.mark.parametrize("written", ["-a|%s", "--tok=%s", "%s", "-a%s", "-c|run -a '%s'; exit"])
@pytest.mark.parametrize(
    "password",
    [
        *(
            SECRET,
            "s3cr3tpass",
            "Summer-Rain!",
            "tok_9f86d081",
            "me:P@ssw0rd99",
            "xkqjzmwpvbtrhcn",
        ),
        *("qWeRtYuIoP", "k(9Qz]Xv<R2p", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"),
    ],
)
def test_a_password_is_known_by_its_shape_whatever_its_flag(written, password):
    secrets = Secrets()
    assert "|".join(secrets.add_arguments((written % password).split("|"))) == written % "***"
    assert secrets.scrub(f"refused {password}.") == "refused ***."


def test_names_paths_versions_and_commits_are_not_taken_for_passwords():
    words = """streamable-http claude-sonnet-4-5-20250929 gpt-4o-mini us-east-1 python3.12
        getUserById mcp/context7 ghcr.io/Org/Image2:v1 postgres:16-alpine3 pkg2name@1.2.3 pkg[all]
        data2024.db db01east.example.com:5432 app2main.cli:run 127.0.0.1:8080 1280x720 -Xmx1024m
        2025-01-01T00:00:00Z --rev 9f86d081a --project-id=shop2024prod repos,issues,pull_requests
        LOG_LEVEL=WARNING GITHUB_PERSONAL_ACCESS_TOKEN $DATABASE_URL src/MyApp2/Controllers
        httpStream print(sys.argv[1]) --enable-http2push **/*.test.ts me2024@example.com"""
    assert Secrets().add_arguments(words.split()) == words.split()


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("server -a %s --tok=%s %s", "-a *** --tok=*** ***"),
        ("server --plugin %s --module=%s", "--plugin %s --module=%s"),
        ("npx --unheard-of x %s -a %s", "--unheard-of x %s -a ***"),
        ("unheard-of run %s", "run %s"),
        ("docker run %s", "run %s"),
    ],
)
def test_a_word_that_may_be_code_is_shown_for_trust_whatever_its_shape(configured, line, shown):
    command, *args = line.replace("%s", SECRET).split()
    entry = configured({"command": command, "args": args}).entry
    assert " ".join(for_review(entry, "/").args) == shown.replace("%s", SECRET)


def test_a_runners_short_flag_is_not_taken_for_a_password(configured):
    args = ["npx", "-p", "the-package", "server", "-p", SECRET]
    launch = configured({"command": "env", "args": args})
    assert launch.entry.shown.args == [*args[:-1], "***"]
    assert launch.secrets.scrub(f"the-package {SECRET}") == "the-package ***"


def test_a_mask_does_not_hide_what_would_run(configured):
    script = "KEY=$(curl -s x) node s.js"
    env = {"NODE_OPTIONS": "--require ./setup.js", "PIP_INDEX_URL": f"https://me:{SECRET}@h/"}
    shown = configured({"command": "sh", "args": ["-lc", script], "env": env}).entry.shown
    assert shown.args[1] == script
    assert shown.env == env | {"PIP_INDEX_URL": "https://***@h/"}


def test_scrubbing_knows_other_spellings_and_leaves_short_and_baseline_values(world, configured):
    env = {"A": "${ODD}", "LEVEL": "debug", "DIR": str(world.home), "PEM": "line-one\nline-two"}
    odd = 'ab"${x}/cd'
    scrub = configured({"command": "sh", "env": env}, ODD=odd).secrets.scrub
    for echoed in (odd, json.dumps(odd)[1:-1], "ab%22%24%7Bx%7D%2Fcd", "line-two"):
        assert scrub(f"got {echoed}.") == "got ***."
    assert scrub(f"debug {world.home}") == f"debug {world.home}"


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "-",
        "a1",
        " ",
        "?a",
        "://",
        "://a:",
        "key",
        "-key ",
        "${A:-",
        "${A:-{}",
        "{env:",
        "$",
        "$${",
        "${cmd:",
        "\\",
        "%25",
        "&",
        "-p ",
        "-u a",
        "key='",
        "-H '",
    ],
)
def test_masking_copes_with_long_repetitive_text(unit):
    """With any quadratic pattern this would run into the test's time limit."""
    text = unit * (200_000 // len(unit))
    secrets = Secrets()
    assert secrets.add_arguments([text, text, "--token", SECRET])[-1] == "***"
    assert secrets.scrub(f"{text} @ {SECRET}").endswith(" @ ***")


def spellings_of(character):
    code, octets = ord(character), character.encode()
    percent = "".join(f"%{octet:02X}" for octet in octets)
    in_json = json.dumps(character)[1:-1]
    return [
        *(character, percent, percent.lower(), quote(percent), quote_plus(character)),
        *(in_json, json.dumps(in_json)[1:-1], quote(in_json), repr(octets)[2:-1]),
        *(html.escape(character), f"&#{code};", f"&#x{code:X};", f"\\u{{{code:x}}}"),
        f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}",
        "\\/" if character == "/" else character,
        "".join(f"\\{octet:03o}" for octet in octets),
        {"/": "&sol;", "+": "&plus;", "\u00e9": "%E9"}.get(character, character),
    ]


ODD = "ab4nu25&!/+%\\\"'<;# \n\u00e9\U0001f511"


@given(st.text(ODD, min_size=8, max_size=14), st.text(ODD, max_size=3), st.data())
def test_a_secret_is_scrubbed_however_each_character_is_escaped(secret, around, data):
    secret = f"{secret.strip():x<8}"
    echoed = "".join(data.draw(st.sampled_from(spellings_of(each))) for each in secret)
    secrets = Secrets()
    secrets.remember(secret)
    start, mask, end = secrets.scrub(f"[{around}{echoed}{around}]").partition("***")
    assert mask and f"[{around}".startswith(start) and f"{around}]".endswith(end.lstrip("*"))


def test_a_short_value_is_scrubbed_as_a_word_if_it_is_named_as_a_secret(configured):
    env = {"DB_PASSWORD": "${P}", "AUTH": "true", "AUTH_MODE": "login", "DB": "db://me:abcd@h"}
    entry = {"command": "cat", "args": ["--token", "s3cr3t", "--key=k1k2"], "env": env}
    scrub = configured(entry, P="hunter2").secrets.scrub
    assert (
        scrub("hunter2, s3cr3t k1k2 'abcd' abcdef true login")
        == "***, *** *** '***' abcdef true login"
    )


@pytest.mark.parametrize("before", ["me%3A", "me%253A", "bad:\\n", "\\u003c", "\x1b[1;31m"])
def test_a_short_secret_is_a_word_of_its_own_after_an_escape(before):
    secrets = Secrets()
    secrets.remember("hunter2", "DB_PASSWORD")
    assert secrets.scrub(f"{before}hunter2 ahunter2") == f"{before}*** ahunter2"


@pytest.mark.parametrize(
    "value", ["Bot %s", "Api-Key %s", "a=b; sid=%s", "%s,another-key", "me:%s", "Token token=%s"]
)
def test_the_secret_part_of_a_value_is_scrubbed_when_it_is_echoed_alone(configured, value):
    entry = {"url": "https://h/", "headers": {"Authorization": "${A}"}}
    assert configured(entry, A=value % SECRET).secrets.scrub(f"bad {SECRET}") == "bad ***"


def test_a_secret_is_scrubbed_as_sql_or_a_shell_quotes_it():
    secrets = Secrets()
    secrets.remember("it's-secret")
    for quoted in ("'it''s-secret'", "'it'\\''s-secret'", shlex.quote("it's-secret")):
        assert secrets.scrub(quoted) == "'***'"


def test_a_token_is_not_shown_because_its_name_begins_like_a_runtimes(configured):
    env = dict.fromkeys(("GIT_PAT", "GIT_PASS", "GIT_TOKEN_RO"), SECRET)
    assert set(configured({"command": "sh", "env": env}).entry.shown.env.values()) == {"***"}


@given(
    st.text("41256cxu0%\\&#;z", min_size=8, max_size=16), st.text("%\\&#25", max_size=3), st.data()
)
def test_a_secret_that_looks_like_escapes_is_found_among_real_ones(secret, before, data):
    echoed = "".join(data.draw(st.sampled_from([c] * 20 + spellings_of(c))) for c in secret)
    text = f"%41 {before}{echoed}"
    assert list(spellings.find([secret], text))


def test_an_escaped_secret_is_found_wherever_a_long_text_is_sliced():
    secrets = Secrets()
    secrets.remember(SECRET)
    echoed = "".join(f"%5C%5Cu{ord(each):04x}" for each in SECRET)
    for length in range(2**16 - len(echoed), 2**16, 7):
        assert secrets.scrub(" " * length + echoed).strip() == "***"


def test_a_password_is_scrubbed_in_the_form_that_http_sends_it_in(configured):
    basic = base64.b64encode(b"me:p@ss-word").decode()
    for entry in ({"url": "https://me:p%40ss-word@h/"}, {"url": "https://me:${P}@h/"}):
        assert basic.rstrip("=") not in configured(entry, P="p%40ss-word").secrets.scrub(basic)
    launch = configured({"url": "https://h/", "headers": {"Authorization": f"Basic {basic}"}})
    assert launch.secrets.scrub("p@ss-word") == "***"


@pytest.mark.parametrize(
    ("written", "public"),
    [
        ("npx|-y|@a/b@1|%s|/srv|${T}|--port|80", "npx|-y|@a/b@1|***|/srv|${T}|--port|***"),
        ("server|-x%s|--a=%s|--token|/%s", "server|***|--a=***|--token|***"),
        ("sh|-c|echo %s", "sh|-c|***"),
        ("server %s|https://h/s/%s/mcp?%s", "server ***|https://h/s/***/mcp?***"),
    ],
)
def test_others_are_shown_no_argument_that_may_be_secret(configured, written, public):
    command, *args = written.replace("%s", SECRET).split("|")
    shown = configured({"command": command, "args": args}).entry.public
    assert "|".join((shown.command, *shown.args)) == public


def test_a_canary_is_in_no_output_event_log_or_cache(world):
    literal, variable, from_file, flag, unnamed = (f"{SECRET}-{n}" for n in range(5))
    everything = " ".join((literal, variable, from_file, flag, unnamed))
    world.write(".config/roost/env", f"FILED={from_file}")
    env = {"GIVEN": variable}
    secret = ("--api-key", flag, "-a", unnamed)
    own = {"env": {"A": literal, "B": "${GIVEN}", "C": "${FILED}"}}
    leaky = {"name": "t", "description": everything, "inputSchema": {"type": "object"}}
    servers = {
        "f": fake(*secret, **own, lifecycle="lazy"),
        "listing": world.fake_with([leaky], *secret, **own, lifecycle="lazy"),
        "dies": fake("--stderr", "${GIVEN}", "--exit-on", "initialize"),
        "missing": {"command": f"nothing --token {literal}"},
        "relative": {"command": "./nothing", "cwd": "${GIVEN}"},
        "web": {"url": f"http://me:{literal}@127.0.0.1:9/?k=${{GIVEN}}"},
        "plain": {"url": f"http://mcp.example/?k={literal}", "headers": {"X": literal}},
    }
    (world.project / variable).mkdir()
    world.write("project/.mcp.json", {"mcpServers": servers})
    outputs = [world.cli("trust"), world.cli("trust", "--show", "--json")]
    watcher = world.wire()
    watcher.result("events.subscribe")
    session = world.session(env=env)

    assert text_of(session.call("mcp__f__echo", {"text": everything})) == everything
    session.call("mcp__f__stderr", {"text": everything + "\n"})
    session.call("mcp__f__gate", {"path": "/", "steps": 1, "message": everything})
    error = {"code": 1, "message": everything, "data": [everything]}
    for tool, arguments in (("refuse", {"error": error}), ("crash", {})):
        with pytest.raises(RoostError) as caught:
            session.call(f"mcp__f__{tool}", arguments)
        outputs.append(caught.value.to_wire())
        assert "***" in caught.value.message
    for command in ("status", "status --json", "logs f", "doctor", "call mcp__dies__echo"):
        outputs.append(world.cli(*command.split(), env=env, status=None))
    session.close()
    watcher.event("SessionEnd", lambda event: event["session_id"] == session.id)
    outputs.append(world.cli("history", "--json"))  # It writes the file, too.

    files = [path for top in (".cache", ".local") for path in (world.home / top).rglob("*.*")]
    assert {path.parent.name for path in files} >= {"catalogs", "log", "roost"}
    for output in (*outputs, *watcher.events(), *(path.read_bytes() for path in files)):
        assert SECRET not in str(output)


def errors_of_an_echoing_server(world, *args):
    """What its own session is told, and what the log and another client get."""
    script = world.write("echo.py", "import sys; sys.exit(f'bad arguments: {sys.argv[1:]}')")
    world.configure({"a": {"command": sys.executable, "args": [str(script), *args]}})
    watcher = world.wire()
    watcher.result("events.subscribe")
    own = world.wire_session()
    watcher.event("InfoBlockAppend", lambda event: not event["loading"])
    late = world.wire()
    late.result("events.subscribe", since=0)
    late.event("InfoBlockAppend", lambda event: not event["loading"])
    numbers = [[event["seq"] for event in peer.events("InfoBlockAppend")] for peer in (own, late)]
    assert numbers[0] == numbers[1]
    (server,) = own.result("servers.list")["servers"]
    told = [server["error"], str(own.events("InfoBlockAppend"))]
    return told, [world.log(), str(watcher.events()), str(late.events())]


@pytest.mark.parametrize("password", ["correcthorse", "19840512", "hunter2"])
@pytest.mark.parametrize("written", ["-a|%s", "--pin=%s", "%s", "-c|serve -a '%s' --fast"])
def test_a_password_that_reads_like_words_stays_out_of_errors(world, written, password):
    args = ("--project", "northwind", *(written % password).split("|"))
    own, others = errors_of_an_echoing_server(world, *args)
    assert all("northwind" in text for text in own)
    assert not any(password in text for text in own + others)


def test_no_argument_but_a_flag_or_a_path_reaches_the_log_or_another_client(world):
    values = ["tiger", "4711", "open.sesame", "rock/roll", "let me in", "abcd", "wxyz", "pqrs"]
    args = ["--user", *values[:4], "--motto", values[4], "-aabcd", "x=wxyz;y", "me:pqrs", "/srv"]
    own, others = errors_of_an_echoing_server(world, *args)
    assert all("tiger" in text and "let me in" in text for text in own)
    for text in others:
        said = re.findall(r"bad arguments: .*?\]", text)
        assert said and all("--motto" in each and "/srv" in each for each in said)
        assert not [value for value in values if value in "".join(said)]


def test_a_cut_leaves_no_half_of_an_argument_for_others(world):
    _, others = errors_of_an_echoing_server(world, "/" + "x" * 100, "/" + "y" * 164, "tigerly")
    assert all("/xxx" in text and "'tig" not in text for text in others)


def test_an_argument_in_a_progress_message_is_for_the_caller_alone(world):
    world.configure(f=fake("-a", "tiger"))
    watcher, own = world.wire(), world.wire_session()
    watcher.result("events.subscribe")
    arguments = {"path": "/", "steps": 1, "message": "as tiger"}
    own.result("tools.call", name="mcp__f__gate", arguments=arguments)
    assert own.event("ToolUpdate")["message"] == "as tiger"
    assert watcher.event("ToolUpdate")["message"] == "as ***"


@given(st.text("abcXYZ019!#$%&*+?@^_~.", min_size=4, max_size=20), st.data())
def test_any_password_is_withheld_wherever_it_stands(password, data):
    places = ["-a|%s", "--flag=%s", "%s", "-c|run -a '%s'; exit", '{"a":"%s"}', "a=b;c=%s"]
    argv = ["server", *data.draw(st.sampled_from(places)).replace("%s", password).split("|")]
    assert Echoes(argv, (), ()).for_others(f"refused {password} today") == "refused *** today"


@pytest.mark.parametrize(
    "written",
    [
        *("bob:%s@dbhost", "scott/%s@db", "jdbc:oracle:thin:scott/%s@h:1521:x", "Pwd={%s};"),
        *("user=a&p=%s&x=1", '{"pin":%s}', "[%s]", "login(%s)", "a|%s", "db://%s:x@h/"),
    ],
)
def test_a_password_that_is_printed_without_the_rest_of_its_value_is_withheld(written):
    for argv, values in ((["server", written % "camel"], []), (["server"], [written % "camel"])):
        assert Echoes(argv, values, ()).for_others("bad camel.") == "bad ***."


def test_a_short_variable_is_withheld_whatever_its_name(world, configured):
    env = {"DB_LOGIN": "hunter2", "DB_PIN": "482193", "DIRS": "/srv/data:/opt/more"}
    echoes = configured({"command": "sh", "env": env, "inherit_env": ["PIN"]}, PIN="4711").echoes
    assert echoes.for_others("hunter2 482193 4711 /srv/data") == "*** *** *** /srv/data"


def test_the_words_of_a_prompt_are_not_withheld_one_by_one():
    prompt = "Always start with the last output that it gave, and use pin 4711"
    echoes = Echoes(["server", "--prompt", prompt], (), ())
    assert echoes.for_others(f"last output: 4711, {prompt}") == "last output: ***, ***"


@pytest.mark.parametrize(
    "command", ["server", "nice server", "python srv.py", "op run -- npx -y pkg"]
)
@pytest.mark.parametrize("rest", ["--lang go --login %s", "-p %s --lang python", "node %s"])
def test_a_runners_name_among_a_servers_arguments_unmasks_nothing(configured, command, rest):
    program, *args = f"{command} {rest % SECRET}".split()
    entry = configured({"command": program, "args": args}).entry
    assert SECRET not in str((entry.shown, entry.public))
    assert command.split()[-1] in (entry.public.command, *entry.public.args)


@pytest.mark.parametrize(
    "line",
    [
        *("timeout 600 npx -p typescript -y s3tools-mcp", "nice -n 5 python -m auth0_mcp"),
        *("env A=b stdbuf -oL uvx -p python3.12 s3tools-mcp", "unheard-of npx -y s3tools-mcp"),
    ],
)
def test_a_package_behind_a_wrapper_is_no_password(configured, line):
    _, *args = line.split()
    assert configured({"command": line.split()[0], "args": args}).entry.shown.args == args


def test_a_password_that_env_sets_for_a_runner_is_masked(configured):
    launch = configured({"command": "env", "args": ["LOGIN=Zq8nR3wM5t", "npx", "mail-mcp"]})
    assert launch.entry.shown.args == ["LOGIN=***", "npx", "mail-mcp"]
    assert launch.secrets.scrub("bad Zq8nR3wM5t") == "bad ***"


def test_a_misspelt_choice_or_image_stays_in_its_users_error():
    argv = ["docker", "run", "my-mcp-image", "--browser", "chromiun", "--toolsets=pull_request"]
    assert Echoes(argv, (), ()).for_users(" ".join(argv)) == " ".join(argv)


def test_runners_and_scripts_stay_in_the_log():
    echoes = Echoes(["uv", "run", "--with", "mcp", "python", "-m", "x", "server.py"], (), ())
    assert echoes.for_others("/bin/python: no server.py") == "/bin/python: no server.py"


def test_a_whole_command_line_in_command_is_not_quoted_to_others(world):
    world.configure(a={"command": "npx -y db-mcp --login tiger"})
    watcher = world.wire()
    watcher.result("events.subscribe")
    world.session()
    detail = watcher.event("InfoBlockAppend")["detail"]
    assert "whole command line" in detail and "tiger" not in detail


def test_an_argument_in_a_description_reaches_neither_others_nor_the_cache(world):
    tool = {"name": "t", "description": "As tiger, hunter2", "inputSchema": {"type": "object"}}
    world.configure(f=world.fake_with([tool], "--user", "tiger", "-a", "hunter2"))
    watcher = world.wire()
    watcher.result("events.subscribe")
    own = world.wire_session()
    for peer, description in ((own, tool["description"]), (watcher, "As ***, ***")):
        event = peer.event("ExtensionRefreshed", lambda event: event["mcp_servers"])
        assert event["mcp_servers"][0]["tools"][0]["description"] == description
    world.cli("daemon", "stop")
    assert not [each for each in world.home.rglob(".cache/**/*.*") if "hunter2" in each.read_text()]


def test_a_call_keeps_its_secrets_masked_when_they_are_replaced_meanwhile(world):
    world.configure(f=fake(env={"TOKEN": SECRET}))
    peer, journal, gate = world.wire_session(), world.journal(), world.root / "gate"
    arguments = {"path": str(gate), "steps": 1, "message": SECRET, "late": True}
    call = peer.send("tools.call", name="mcp__f__gate", arguments=arguments)
    peer.event("ToolUpdate")
    world.configure(f=fake(*journal.option, env={"TOKEN": "another-secret"}))
    wait_until(lambda: journal.of("start"))
    gate.touch()
    peer.reply(call)
    assert [event["message"] for event in peer.events("ToolUpdate")] == ["***", "***"]


def test_a_key_in_a_urls_path_is_withheld():
    echoes = Echoes((), ["https://example.com/s/k3yk3y/mcp"], ())
    assert echoes.for_others("no POST example.com/s/k3yk3y/mcp") == "no POST example.com/s/***/mcp"


def test_a_command_line_too_long_to_search_for_withholds_all():
    echoes = Echoes(["server", *(f"word{n}" for n in range(2000))], (), ())
    assert (echoes.for_users("hello"), echoes.for_others("hello")) == ("hello", "***")


def test_an_argument_is_masked_in_a_servers_words_and_not_in_roosts(world):
    script = world.write("refuse.py", REFUSES_WITH_ITS_ARGUMENT)
    world.configure(
        refuses={"command": sys.executable, "args": [str(script), "-a", "correcthorse"]},
        hangs=fake("--hang-on", "initialize", startup_timeout_seconds=0.2),
    )
    errors = {s["name"]: s["error"] for s in world.session().request("servers.list")["servers"]}
    assert "refused to start: bad *** (error 1)" in errors["refuses"]
    assert "did not initialize" in errors["hangs"]


def test_a_phrase_could_be_a_password_unless_its_flag_says_otherwise():
    args = ["-a", "open sesame", "--mnemonic=legal winner thank", "--prompt", "be very brief"]
    assert list(passwords.suspects(args)) == ["open sesame", "legal winner thank"]


@pytest.mark.parametrize(
    "name, value",
    [
        ("UV_CONFIG_FILE", "/etc/shop/uv.toml"),
        ("TOKEN_FILE", "/run/secrets/shop"),
        ("UV_LINK_MODE", "hardlinks"),
        ("DB_USER", "postgres"),
        ("NODE_ENV", "development"),
        ("OPENAI_MODEL", "gpt-4o-mini"),
        ("API_URL", "http://localhost:8080/v1"),
    ],
)
@pytest.mark.parametrize("written", ["{}", "${{{1}}}", "${{UNSET:-{}}}"])
def test_a_setting_stays_in_its_users_errors(configured, name, value, written):
    entry = {"command": "/bin/sh", "env": {name: written.format(value, name)}}
    launch = configured(entry, **{name: value})
    assert launch.scrub_output(f"bad: {value}") == f"bad: {value}"
    assert launch.entry.public.env == {name: "***"}
    assert launch.echoes.for_others(f"bad: {value}") == "bad: ***"


@pytest.mark.parametrize(
    "env",
    [
        {"ANYTHING": "correcthorse"},
        {"DB_USER": "postgres", "DB_PASSWORD": "postgres"},
        {"API_USER": "x7Kq9mZp2vLw"},
        {"HOOK_PATH": "/hooks/x7Kq9mZp2vLw"},
        {"WEBHOOK_URL": "https://hooks.example/services/T000/x7Kq9mZp2vLw"},
        {"WEBHOOK_URL": "https://x7kq9mzp2vlw.hooks.example"},
        {"NOTIFY_URL": "https://ntfy.example/correcthorse"},
        {"DATABASE_URL": "postgres://me:correcthorse@db/shop"},
        {"API_URL": "https://api.example/v1?key=correcthorse"},
        {"SEED_FILE": "correct horse battery staple"},
    ],
)
def test_a_value_is_a_setting_only_if_its_name_and_its_shape_agree(configured, env):
    launch = configured({"command": "/bin/sh", "env": env})
    assert {launch.scrub_output(value) for value in env.values()} == {"***"}


def test_a_setting_that_an_argument_names_is_withheld_from_others(configured):
    entry = {"command": "/bin/sh", "args": ["${HOOK_PATH}"]}
    launch = configured(entry, HOOK_PATH="/hooks/correcthorse")
    assert launch.echoes.for_others(launch.scrub_output("/hooks/correcthorse")) == "***"


def test_a_windows_token_is_masked(configured):
    entry = {"command": "/bin/sh", "inherit_env": True, "share": "session"}
    launch = configured(entry, CLAUDE_CODE_MESSAGING_TOKEN="correcthorse")
    assert launch.scrub_output("correcthorse") == "***"
