// Drives the official npm client, of either generation, and prints what it saw as JSON.
// Usage: client.mjs MODE TOKEN URL URL. Each request goes to the other gateway than the one before.
import { readFileSync } from "node:fs";

const [mode, token, ...urls] = process.argv.slice(2);
const old = mode === "1.x";
const { Client } = await import(
  old ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client"
);
const { StreamableHTTPClientTransport } = await import(
  old ? "@modelcontextprotocol/sdk/client/streamableHttp.js" : "@modelcontextprotocol/client"
);
const formRequest = old
  ? (await import("@modelcontextprotocol/sdk/types.js")).ElicitRequestSchema
  : "elicitation/create";

const report = { asked: [], progress: [], results: [] };
let turn = 0;
const transport = new StreamableHTTPClientTransport(new URL("/mcp", urls[0]), {
  requestInit: { headers: { Authorization: `Bearer ${token}` } },
  fetch: (_, init) => {
    report.version = new Headers(init.headers).get("mcp-protocol-version");
    return fetch(new URL("/mcp", urls[turn++ % urls.length]), init);
  },
});
const client = new Client(
  { name: "test", version: "1" },
  { capabilities: { elicitation: {} }, ...(mode === "auto" && { versionNegotiation: { mode } }) },
);
client.setRequestHandler(formRequest, (request) => {
  report.asked.push(request.params.message);
  return { action: "accept", content: { value: "Ada" } };
});

await client.connect(transport);
report.tools = (await client.listTools()).tools.map((tool) => tool.name);
for (const code of JSON.parse(readFileSync(0, "utf8"))) {
  const call = { name: "execute_code", arguments: { code } };
  const options = { onprogress: (update) => report.progress.push(update.message) };
  report.results.push(
    await (old ? client.callTool(call, undefined, options) : client.callTool(call, options)),
  );
}
report.sessions = (await client.readResource({ uri: "sessions://" })).contents[0].text;
await client.close();
console.log(JSON.stringify(report));
