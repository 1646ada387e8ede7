// Work that would otherwise land in an agent's first turn. None of it stores anything or leaves this machine.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { open, realpath } from "node:fs/promises";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { promisify } from "node:util";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import zlib from "node:zlib";
import { load, withLog } from "./services.mjs";

/** @import { Context, Untyped } from "./types.d.ts" */

/**
 * @param {Context} ctx
 * @param {{ step: keyof typeof STEPS }} params
 */
export function warm(ctx, { step }) {
  return STEPS[step](ctx);
}

/** @satisfies {Record<string, (ctx: Context) => Promise<void>>} */
const STEPS = {
  async lock(ctx) {
    const { tryLockExclusive } = await load(ctx, "node-addon-system/flock");
    await tryLockExclusive(-1).catch(() => {});
  },

  http: () =>
    withServer(async (url) => {
      const { signal } = new AbortController();
      const { body } = await fetch(url, { method: "POST", body: "{}", signal });
      await body?.pipeThrough(new TextDecoderStream()).pipeTo(new WritableStream());
    }),

  /** Paseo's own tools come as an MCP server, and dsh's client builds its schemas at first use. */
  mcp: (ctx) =>
    withServer(async (url) => {
      const client = await load(ctx, "dsh-mcp-client");
      const config = { transport: "streamable-http", url, serverName: "paseo-warm-up", failOnStartupError: true };
      /** @type {Untyped} */
      const mounting = ctx.plugin(client, client.Config(config));
      await Promise.resolve(mounting).finally(() => mounting.dispose());
    }),

  /** The first call of a function compiles it. The session is only an object, which dsh never hears of. */
  async code(ctx) {
    const session = ctx.get("sessions").prepare(randomUUID(), { meta: { cwd: process.cwd() } });
    const { provider, model } = ctx.get("agentDefaultModel").currentSelection();
    const message = { id: "warm", role: "user", content: [{ type: "text", text: "warm" }], source: { kind: "user" } };
    await Promise.allSettled(
      [
        () => ctx.get("permissionPresets").set(session, "read-only"),
        () => session.append("turn/start", { turn: 1 }),
        () => session.append("user/message", message, { surfaceOp: "append" }),
        () => session.deriveMessages(),
        () => ctx.get("sessionProjections").snapshot(session),
        () => ctx.get("tokenMeter").measure(session),
        () => ctx.get("systemPrompt").assemble({}),
        () => ctx.get("llm").resolveCallConfig({ provider, model }),
        () => ctx.get("deepseekLlmApiExtensions").prepare({ body: {}, signal: new AbortController().signal }),
        () => ctx.get("attachments").admitPromptContent(message.content),
        () => load(ctx, "dsh-tools"),
        () => load(ctx, "dsh-app-boot"),
      ].map(async (call) => call()),
    );
  },

  /** What dsh does with a log, on a session that is not there and on this file. */
  async log(ctx) {
    await withLog(ctx, randomUUID(), () => {}).catch(() => {});
    const file = await open(await realpath(new URL(import.meta.url)));
    const [bytes] = await Promise.all([file.readFile(), file.stat({ bigint: true })]).finally(() => file.close());
    // dsh's Node has these. The oldest that Paseo runs on, whose types we check against, has not.
    const { zstdCompress, zstdDecompress } = /** @type {Untyped} */ (zlib);
    await promisify(zstdDecompress)(await promisify(zstdCompress)(bytes));
  },

  async heap() {
    setFlagsFromString("--expose-gc");
    runInNewContext("gc")();
  },
};

/**
 * Runs an MCP server with no tools on loopback while `use` does.
 * @param {(url: string) => Promise<void>} use
 */
async function withServer(use) {
  const server = createServer((request, response) => {
    response.setHeader("connection", "close").setHeader("content-type", "application/json");
    json(request)
      .then((message) => response.end(JSON.stringify(answerTo(message))))
      .catch(() => response.writeHead(405).end());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  try {
    await use(`http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}/`);
  } finally {
    server.close();
  }
}

/** @param {Untyped} message */
function answerTo({ id, method, params }) {
  const serverInfo = { name: "empty", version: "1" };
  /** @type {Record<string, object>} */
  const results = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo },
    "tools/list": { tools: [] },
  };
  const result = results[method];
  return { jsonrpc: "2.0", id, ...(result ? { result } : { error: { code: -32601, message: "Method not found" } }) };
}
