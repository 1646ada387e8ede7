// An MCP server with one tool that counts its calls. It exits when stdin closes.
// Usage: node mcp-server.mjs stdio | silent | http AUTHORIZATION
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";

const [mode, authorization] = process.argv.slice(2);
let calls = 0;

/** @type {Record<string, (params: { protocolVersion?: string }) => object>} */
const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "tally", version: "1" },
  }),
  "tools/list": () => ({
    tools: [{ name: "tally", description: "Counts its calls", inputSchema: { type: "object", properties: {} } }],
  }),
  "tools/call": () => ({ content: [{ type: "text", text: `tally ${++calls}` }] }),
};

/**
 * @param {string} message
 * @returns {string | undefined} The reply; a notification has none.
 */
function reply(message) {
  const { id, method, params } = JSON.parse(message);
  if (id === undefined) return undefined;
  const result = methods[method]?.(params);
  const outcome = result ? { result } : { error: { code: -32601, message: `no method ${method}` } };
  return JSON.stringify({ jsonrpc: "2.0", id, ...outcome });
}

if (mode === "http") {
  const server = createServer(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(405).end();
    if (request.headers.authorization !== authorization) return response.writeHead(401).end();
    const body = reply(await text(request));
    return response.writeHead(body ? 200 : 202, { "content-type": "application/json" }).end(body);
  });
  server.listen(0, "127.0.0.1", () => {
    const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
    console.log(`http://127.0.0.1:${port}/mcp`);
  });
}

for await (const line of createInterface({ input: process.stdin })) {
  const answer = mode === "stdio" ? reply(line) : undefined;
  if (answer) console.log(answer);
}
process.exit(0);
