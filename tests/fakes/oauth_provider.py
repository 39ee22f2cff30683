"""An OAuth provider and the MCP server that it guards, both of which misbehave on request.

Set `provider.on[PATH]` to a function of the request's fields that returns (status, body, headers).
"""

import base64
import hashlib
import json
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.fakes.http_server import HttpServer

METADATA = "/.well-known/oauth-authorization-server"
RESOURCE_METADATA = "/.well-known/oauth-protected-resource/mcp"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, address = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        fields = json.loads(body) if body[:1] == "{" else dict(parse_qsl(body or address.query))
        fields["headers"] = dict(self.headers)
        provider.requests.append((address.path, fields))
        answer = provider.on.get(address.path) or provider.routes.get(address.path)
        status, body, *headers = answer(fields) if answer else (404, "")
        body = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in dict(*headers, **{"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    """It rotates refresh tokens, and takes a second use of one for theft."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.metadata = {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "registration_endpoint": f"{self.url}/register",
            "revocation_endpoint": f"{self.url}/revoke",
            "code_challenge_methods_supported": ["S256"],
        }
        self.routes = {
            METADATA: lambda _: (200, self.metadata),
            "/register": self.register,
            "/authorize": self.authorize,
            "/token": self.token,
            "/revoke": self.revoke,
        }
        self.on = {}
        self.requests = []
        self.user = "ada"  # Who logs in next.
        self.lifetime = 3600
        self.rotates = True
        self.clients = {}  # Each id's secret.
        self.codes, self.access, self.refresh = {}, {}, {}  # Each to its authorization request.
        self.issued = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def seen(self, path):
        return [fields for each, fields in self.requests if each == path]

    def refreshes(self):
        return [each for each in self.seen("/token") if each["grant_type"] == "refresh_token"]

    def register(self, fields):
        self.clients[client_id := secrets.token_hex(4)] = None
        return 201, {"client_id": client_id}

    def authorize(self, fields):
        if fields["client_id"] not in self.clients:
            return 400, "Unknown client"
        return self.redirect(fields, code=self._mint(self.codes, fields | {"user": self.user}))

    def redirect(self, fields, **answer):
        query = urlencode({"state": fields["state"], **answer})
        return 302, "", {"Location": f"{fields['redirect_uri']}?{query}"}

    def token(self, fields):
        client_id, secret = fields.get("client_id"), fields.get("client_secret")
        if basic := fields["headers"].get("Authorization"):
            client_id, secret = base64.b64decode(basic.split()[1]).decode().split(":")
        if self.clients.get(client_id, "unknown") != secret:
            return 401, {"error": "invalid_client"}
        match fields["grant_type"]:
            case "client_credentials":
                return 200, self._issue(fields | {"user": client_id}, has_refresh=False)
            case "refresh_token" if grant := self.refresh.get(fields["refresh_token"]):
                if self.rotates:
                    del self.refresh[fields["refresh_token"]]
                return 200, self._issue(grant, has_refresh=self.rotates)
            case "authorization_code" if grant := self.codes.pop(fields["code"], None):
                digest = hashlib.sha256(fields["code_verifier"].encode()).digest()
                if base64.urlsafe_b64encode(digest).decode()[:-1] == grant["code_challenge"]:
                    return 200, self._issue(grant, has_refresh=True)
        self.refresh.clear()
        return 400, {"error": "invalid_grant"}

    def revoke(self, fields):
        for tokens in (self.access, self.refresh):
            tokens.pop(fields["token"], None)
        return 200, ""

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that hangs up is no fault."""

    def _issue(self, grant, has_refresh):
        tokens = {"access_token": self._mint(self.access, grant), "token_type": "Bearer"}
        if has_refresh:
            tokens["refresh_token"] = self._mint(self.refresh, grant)
        return tokens | ({"expires_in": self.lifetime} if self.lifetime else {})

    def _mint(self, book, grant):
        # Plain words, which masking finds only if it was told of them.
        self.issued.append(value := f"hush-{len(self.issued)}-{self.server_address[1]}-value")
        book[value] = grant
        return value


class GuardedServer(HttpServer):
    """Its tool `echo` answers with the name of the user."""

    def __init__(self, era="legacy", **options):
        super().__init__(era, **options)
        self.provider = Provider()
        self.origin = self.url.removesuffix("/mcp")
        self.metadata = {"resource": self.url, "authorization_servers": [self.provider.url]}
        self.is_open = lambda exchange: False
        self.call_scope = None
        self.ran = []

    def answer(self, exchange):
        token = exchange.headers.get("Authorization", "").removeprefix("Bearer ")
        grant = self.provider.access.get(token)
        if exchange.path.startswith("/.well-known"):
            exchange.respond(200 if exchange.path == RESOURCE_METADATA else 404, self.metadata)
        elif not grant and not self.is_open(exchange):
            self.challenge(exchange, 401)
        elif exchange.kind != "tools/call":
            super().answer(exchange)
        elif self.call_scope and self.call_scope not in grant.get("scope", "").split():
            self.challenge(exchange, 403, error="insufficient_scope", scope=self.call_scope)
        else:
            self.ran.append(exchange)
            exchange.params["arguments"] = {"text": grant["user"]}
            super().answer(exchange)

    def challenge(self, exchange, status, **parameters):
        parameters.setdefault("resource_metadata", self.origin + RESOURCE_METADATA)
        listed = ", ".join(f'{name}="{value}"' for name, value in parameters.items())
        exchange.respond(status, headers={"WWW-Authenticate": f"Bearer {listed}"})

    def stop(self):
        super().stop()
        self.provider.stop()
