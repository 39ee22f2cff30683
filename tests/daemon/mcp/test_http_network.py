"""TLS, proxies, redirects, cookies and secrets."""

import base64
import ssl

import aiohttp
import pytest
import trustme

from roost import RoostError
from roostd.servers import network
from tests.daemon.mcp.helpers import ECHO, echo, failure, serve, status, take_down
from tests.fakes.http_server import as_text
from tests.harness import text_of

NAME = "mcp.roost.invalid"  # Only the fake proxy is ever given this name.


def certify(world, name="127.0.0.1"):
    """A server's TLS context, and the file of the CA behind it."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    return context, str(world.write("ca.pem", authority.cert_pem.bytes()))


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"])
def test_a_private_ca_is_trusted_only_for_the_client_that_names_it(world, variable):
    tls, ca = certify(world)
    server = serve(world, tls=tls)
    error = status(world.session()).error
    assert "certificate was refused" in error and "SSL_CERT_FILE" in error
    assert not server.exchanges
    assert echo(world.session(env={variable: ca})) == "ok"


def test_a_certificate_for_another_name_is_refused_and_a_restart_reads_the_ca_anew(world):
    tls, ca = certify(world, NAME)
    server = serve(world, tls=tls)
    session = world.session(env={"SSL_CERT_FILE": ca})
    assert "mismatch" in status(session).error
    assert not server.exchanges
    server.tls, _ = certify(world)
    session.request("servers.restart", name="s")
    assert echo(session) == "ok"


def test_a_missing_ca_file_is_named(world):
    serve(world, tls=certify(world)[0])
    session = world.session(env={"SSL_CERT_FILE": str(world.root / "none")})
    assert "Check SSL_CERT_FILE" in status(session).error


async def test_the_daemons_own_ca_is_not_trusted_and_a_call_has_no_time_limit(world, monkeypatch):
    tls, ca = certify(world)
    url = serve(world, tls=tls).url
    monkeypatch.setenv("SSL_CERT_FILE", ca)
    async with await network.open_client(url, {}) as client:
        assert (client.timeout.total, client.timeout.sock_read) == (None, None)
        with pytest.raises(aiohttp.ClientConnectorCertificateError):
            await client.get(url)


def test_plain_http_to_another_host_is_refused_with_the_config(world):
    world.configure(s={"url": f"http://{NAME}/mcp"})
    assert "Use https" in world.cli("status", status=None).stdout


def test_https_goes_through_the_clients_proxy_which_sees_no_token(world):
    tls, ca = certify(world, NAME)
    proxy = serve(world, tls=tls, is_proxy=True)
    world.configure(s={"url": f"https://{NAME}/mcp", "headers": {"Authorization": "Bearer t0"}})
    env = {"SSL_CERT_FILE": ca, "HTTPS_PROXY": f"http://me:p%40ss@127.0.0.1:{proxy.port}"}
    assert echo(world.session(env=env)) == "ok"
    tunnel, [call] = proxy.seen("CONNECT")[0], proxy.seen("tools/call")
    assert tunnel.path == f"{NAME}:443" and "t0" not in str(tunnel.headers)
    assert tunnel.headers["Proxy-Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert call.headers["Authorization"] == "Bearer t0"
    assert "Proxy-Authorization" not in call.headers


def test_loopback_skips_the_proxy(world):
    tls, ca = certify(world)
    proxy = serve(world, tls=tls, is_proxy=True)
    serve(world, tls=tls)
    env = {"SSL_CERT_FILE": ca, "HTTPS_PROXY": f"127.0.0.1:{proxy.port}"}
    assert echo(world.session(env=env)) == "ok"
    assert not proxy.exchanges


@pytest.mark.parametrize(
    ("exceptions", "is_used"),
    [("", True), ("a.invalid", True), ("a, .roost.invalid", False), ("*", False)],
)
def test_no_proxy_is_honoured(exceptions, is_used):
    env = {"HTTPS_PROXY": "127.0.0.1:1", "NO_PROXY": exceptions}
    assert bool(network.proxy_for(f"https://me@{NAME}:8443/", env)) == is_used


def test_no_proxy_takes_wildcards_and_address_ranges():
    env = {"HTTPS_PROXY": "127.0.0.1:1", "NO_PROXY": "*.roost.invalid,192.0.2.0/25 2001:db8::/32"}
    hosts = (NAME, "192.0.2.7", "[2001:db8::1]", "192.0.2.200")
    assert [host for host in hosts if network.proxy_for(f"https://{host}/", env)] == ["192.0.2.200"]


@pytest.mark.parametrize("code", [302, 307])
def test_a_redirect_is_named_and_not_followed(world, code):
    target, server = serve(world), serve(world)
    location = {"Location": f"{target.url}/?key=minted-by-the-server"}
    server.on["server/discover"] = lambda x: x.respond(code, headers=location)
    assert f"redirects to {target.url}/?key=***" in status(world.session()).error
    assert not target.connections


def test_a_cookie_goes_back_to_its_own_server_only(world):
    server = serve(world)
    server.on["tools/call"] = lambda x: x.reply(
        as_text(x.headers.get("Cookie", "none")), {"Set-Cookie": "node=a/7=="}
    )
    world.configure(s={"url": server.url}, twin={"url": server.url})
    session = world.session()
    calls = (ECHO, ECHO, "mcp__twin__echo")
    assert [text_of(session.call(name)) for name in calls] == ["none", "node=a/7==", "none"]


def test_the_url_and_headers_are_sent_as_written(world):
    server = serve(world)
    url = server.url + "/a%2Fb/é?sig=${SIG}&next=%2F%3a+"
    world.configure(s={"url": url, "headers": {"X-Key": "${SIG}", "accept": "text/html"}})
    echo(world.session(env={"SIG": "a%2Bb"}))
    [call] = server.seen("tools/call")
    assert call.path == "/mcp/a%2Fb/%C3%A9?sig=a%2Bb&next=%2F%3a+"
    assert call.headers["X-Key"] == "a%2Bb"
    assert call.headers.get_all("Accept") == ["application/json, text/event-stream"]


def test_credentials_in_the_url_are_sent_and_never_shown(world):
    server = serve(world)
    server.on["tools/call"] = lambda x: x.refuse(403, 1, f"<{x.headers['Authorization']}>")
    world.configure(s={"url": server.url.replace("//", "//me:hush%40word@")})
    assert "<Basic ***>" in failure(world.session()).message
    sent = server.exchanges[0].headers["Authorization"].removeprefix("Basic ")
    assert base64.b64decode(sent) == b"me:hush@word"


def test_a_token_shows_in_no_error_event_or_log(world):
    server = serve(world)
    url = server.url + "/${IN_PATH}?key=hushquery"
    world.configure(s={"url": url, "headers": {"Authorization": "Bearer hushheader"}})
    env = {"IN_PATH": "hushpathpart"}
    session, watcher = world.session(env=env), world.wire_session(env=env)

    def request(exchange):
        return f"echoed {exchange.path} {exchange.headers['Authorization']}"

    faults = [
        lambda x: x.refuse(401, 1, request(x)),
        lambda x: x.refuse(500, 1, "." * 150 + request(x)),
        lambda x: x.refuse(200, 1, request(x), request(x)),
        lambda x: x.respond(200, request(x)),
        lambda x: x.respond(307, headers={"Location": x.path.replace("?", "/?")}),
        lambda x: (x.write(request(x) + "\r\n\r\n"), x.drop()),
        lambda x: (x.stream(), x.notify("notifications/message", data=request(x))),
    ]
    shown = []
    for fault in faults:
        server.on = {"tools/call": fault}
        error = failure(session)
        server.on = {"server/discover": fault, "initialize": fault}
        with pytest.raises(RoostError) as raised:
            session.request("servers.restart", name="s")
        shown += [raised.value.to_wire(), error.to_wire(), status(session)]
        server.on = {}
        session.request("servers.restart", name="s")
    take_down(world, server)
    shown += [failure(session).message, session.request("servers.logs", name="s"), world.log()]
    watcher.result("daemon.info")
    shown = str([*shown, watcher.events()])
    assert "echoed /mcp/***?key=***" in shown and "hush" not in shown
