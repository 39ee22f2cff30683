// The official TypeScript SDK as a client that does what puppets.py says, and tells all that it hears.
import { createInterface } from "node:readline";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { target, mode, answers } = JSON.parse(process.argv[2]);
const say = (what) => console.log(JSON.stringify(what));
const anything = { "~standard": { version: 1, vendor: "test", validate: (value) => ({ value }) } };

const capabilities = { roots: { listChanged: true }, sampling: {}, elicitation: { form: {}, url: {} } };
const versionNegotiation = { mode: mode.startsWith("2") ? { pin: mode } : mode };
const client = new Client({ name: "puppet", version: "1" }, { capabilities, versionNegotiation });
for (const method in answers) client.setRequestHandler(method, () => answers[method]);

const transport = Array.isArray(target)
  ? new StdioClientTransport({ command: target[0], args: target.slice(1), env: process.env })
  : new StreamableHTTPClientTransport(new URL(target));
await client.connect(transport);
say({ done: [client.getNegotiatedProtocolVersion(), client.getServerVersion(), client.getServerCapabilities(), client.getInstructions()] });
const deliver = transport.onmessage;
transport.onmessage = (heard, extra) => (say({ heard }), deliver(heard, extra));

for await (const line of createInterface({ input: process.stdin })) {
  const [method, params] = JSON.parse(line);
  try {
    if (method === "roots") {
      answers["roots/list"] = params;
      await client.sendRootsListChanged();
    } else if (method === "subscriptions/listen") {
      await client.listen(params.notifications);
    } else if (["tools/call", "prompts/get"].includes(method) && !params.task) {
      await client.request({ method, params }, { onprogress() {} });
    } else {
      await client.request({ method, params }, anything);
    }
    say({ done: null });
  } catch (error) {
    say({ done: error.message });
  }
}
await client.close();
