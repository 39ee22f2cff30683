// Has both generations of the TypeScript SDK list all of `roost mcp`, and prints what they made of it.
import { Client as Client2 } from "@modelcontextprotocol/client";
import { StdioClientTransport as Stdio2 } from "@modelcontextprotocol/client/stdio";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/client/validators/ajv";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as Stdio1 } from "@modelcontextprotocol/sdk/client/stdio.js";

console.warn = () => {}; // Of unknown formats.
const info = { name: "test", version: "1" };
const seen = [];
for (const [client, Stdio] of [
  [new Client1(info), Stdio1],
  [new Client2(info, { versionNegotiation: { mode: "legacy" } }), Stdio2],
  [new Client2(info, { versionNegotiation: { mode: "auto" } }), Stdio2],
]) {
  await client.connect(new Stdio({ command: "roost", args: ["mcp"], env: process.env }));
  const { tools } = await client.listTools();
  const kept = tools.filter((tool) => tool.outputSchema);
  // The second generation compiles at each call, which then fails.
  const validator = new AjvJsonSchemaValidator();
  if (Stdio === Stdio2) kept.forEach((tool) => validator.getValidator(tool.outputSchema));
  const lists = [
    tools,
    (await client.listPrompts()).prompts,
    (await client.listResources()).resources,
    (await client.listResourceTemplates()).resourceTemplates,
  ];
  seen.push({ counts: lists.map((list) => list.length), kept: kept.map((tool) => tool.name) });
  await client.close();
}
console.log(JSON.stringify(seen));
