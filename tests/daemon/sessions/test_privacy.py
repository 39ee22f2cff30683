"""What a server gets of each client, and which client gets its questions."""

import json
import threading

from tests.clients.gateway.agent import Agent
from tests.fakes.http_server import HttpServer, as_text
from tests.harness import fake, text_of, wait_until


def serve(world, **entry):
    server = HttpServer()
    world.cleanups.callback(server.stop)
    world.configure(web={"url": server.url, **entry})
    return server


def test_over_http_each_session_claims_an_mcp_session_and_ends_it(world):
    server = serve(world)
    server.on["tools/call"] = lambda exchange: exchange.reply(as_text(exchange.session))
    one, two = world.session(), world.session()
    ids = [text_of(session.call("mcp__web__echo")) for session in (one, two, one, two)]
    assert ids[0] != ids[1] and ids[:2] == ids[2:]
    one.close()
    assert [each.session for each in wait_until(lambda: server.seen("DELETE"))] == ids[:1]


def test_a_shared_http_servers_question_goes_by_its_stream(world):
    server, answered = serve(world, share="project"), threading.Event()
    world.cleanups.callback(answered.set)

    def call(exchange):
        exchange.stream()
        if exchange.params["arguments"]["text"] == "ask":
            params = {"message": "You?", "requestedSchema": {"type": "object", "properties": {}}}
            question = exchange.envelope(id="q", method="elicitation/create", params=params)
            exchange.write(f"data: {question}\n\n")
        answered.wait()
        exchange.write(f"data: {exchange.envelope(result=as_text('done'))}\n\n")

    server.on["tools/call"] = call
    busy, asking = (Agent(world, declares=["elicitation"]) for _ in range(2))
    waiting = busy.start("web_echo", text="wait")
    wait_until(lambda: server.seen("tools/call"))
    _, answer = asking.question(asking.start("web_echo", text="ask"))
    answer(action="decline")
    [response] = wait_until(lambda: server.seen("response"))
    assert response.message["result"] == {"action": "decline"}
    answered.set()
    busy.reply(waiting)
    assert busy.notifications == []


def test_the_cli_declares_no_roots(world):
    journal = world.journal()
    world.configure(f=fake(*journal.option))
    world.cli("call", "f.echo")
    [hello] = journal.of("initialize")
    assert "roots" not in hello["message"]["params"]["capabilities"]


def test_the_client_folder_is_where_the_client_started(world):
    folder = world.write("project/src/app.py", "").parent
    world.trust()
    world.configure(f=fake("${workspaceFolder}", cwd="${clientFolder}"))
    server = json.loads(world.cli("call", "f.whoami", cwd=folder).stdout)
    assert (server["cwd"], server["argv"]) == (str(folder), [str(world.project)])
