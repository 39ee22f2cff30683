// npm's oidc-provider, in front of a server on the official SDK. Both listen on loopback.
// Each line on stdin is a command, and is answered by a line of JSON with the state.
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { InvalidTokenError } from "@modelcontextprotocol/sdk/server/auth/errors.js";
import { requireBearerAuth } from "@modelcontextprotocol/sdk/server/auth/middleware/bearerAuth.js";
import { createMcpExpressApp } from "@modelcontextprotocol/sdk/server/express.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import Provider from "oidc-provider";

console.info = console.warn = () => {}; // Notices about its settings for development.

async function listen(server, port = 0) {
  await once(server.listen(port, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

const app = createMcpExpressApp();
const providerServer = createServer();
const origin = await listen(createServer(app));
const issuer = await listen(providerServer);
const state = { url: `${origin}/mcp`, refreshes: 0, refusals: 0, revoked: 0, calls: 0 };
let seconds = 3600;
let isDown = false;
const accessTokens = [];

const provider = new Provider(issuer, {
  scopes: ["openid", "offline_access", "mcp"],
  ttl: { AccessToken: () => seconds },
  features: {
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: { getResourceServerInfo: (_, audience) => ({ scope: "mcp", audience }) },
  },
});
provider.on("grant.success", ({ oidc }) => (state.refreshes += oidc.params.grant_type === "refresh_token"));
provider.on("grant.error", () => state.refusals++);
provider.on("grant.revoked", () => state.revoked++);
provider.on("access_token.saved", (token) => accessTokens.push(token));
provider.use(async (context, next) => {
  await next();
  // Its pages would load a font from the internet.
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/, "");
});
const serveProvider = provider.callback();
providerServer.on("request", (request, response) =>
  isDown ? request.socket.destroy() : serveProvider(request, response),
);

const metadataPath = "/.well-known/oauth-protected-resource/mcp";
app.get(metadataPath, (_, response) =>
  response.json({ resource: state.url, authorization_servers: [issuer], scopes_supported: ["mcp"] }),
);

async function verifyAccessToken(value) {
  const token = await provider.AccessToken.find(value);
  if (token?.aud !== state.url) throw new InvalidTokenError("Unknown token");
  const { clientId, scopes, exp: expiresAt, accountId } = token;
  return { token: value, clientId, scopes: [...scopes], expiresAt, extra: { accountId } };
}

const guard = requireBearerAuth({
  verifier: { verifyAccessToken },
  requiredScopes: ["mcp"],
  resourceMetadataUrl: origin + metadataPath,
});
app.all("/mcp", guard, async (request, response) => {
  if (request.method !== "POST") return response.sendStatus(405);
  const server = new McpServer({ name: "guarded", version: "1" });
  server.registerTool("echo", {}, ({ authInfo }) => {
    state.calls++;
    return { content: [{ type: "text", text: authInfo.extra.accountId }] };
  });
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  await server.connect(transport);
  await transport.handleRequest(request, response, request.body);
});

for await (const line of createInterface({ input: process.stdin })) {
  const [command, value] = line.split(" ");
  if (command === "lifetime") seconds = Number(value);
  if (command === "down" || command === "up") isDown = command === "down";
  if (command === "expire") await Promise.all(accessTokens.splice(0).map((each) => each.destroy()));
  console.log(JSON.stringify(state));
}
process.exit();
