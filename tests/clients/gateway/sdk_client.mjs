// Drives `roost mcp` with the official TypeScript SDK, and prints what it saw.
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { mode, calls } = JSON.parse(process.argv[2]);
const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
const errors = [];
client.onerror = (error) => errors.push(error.message);
await client.connect(new StdioClientTransport({ command: "roost", args: ["mcp"], env: process.env }));

const { tools } = await client.listTools();
const results = [];
for (const call of calls) {
  results.push(await client.callTool(call).catch((error) => ({ refused: error.message })));
}
const version = client.getNegotiatedProtocolVersion();
await client.close();
console.log(JSON.stringify({ version, names: tools.map((tool) => tool.name), results, errors }));
