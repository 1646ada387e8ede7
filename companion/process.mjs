// The process itself: its folder and environment, its warmth, and the commands it starts.
import { randomUUID } from "node:crypto";
import { subscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { createServer } from "node:http";
import { basename } from "node:path";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { load } from "./services.mjs";

/** @import { Companion, Context, Methods, Untyped } from "./types.d.ts" */

/**
 * @param {Companion} companion
 * @returns {Methods}
 */
export function processMethods({ ctx, channel }) {
  // Each command leads a process group of its own, which nobody could find if dsh were killed.
  subscribe("child_process", (/** @type {Untyped} */ { process: child }) => {
    child.once("spawn", () => channel.notify("process", { pid: child.pid, running: true }));
    child.once("exit", () => channel.notify("process", { pid: child.pid, running: false }));
  });

  return {
    /**
     * Makes this process what one booted in `cwd` with `env` would be. A project `.env` that would have stopped that
     * boot is left out, and its error is the answer.
     * @param {{ cwd: string, env: Record<string, string>, envHome: string }} params
     */
    async adopt({ cwd, env, envHome }) {
      const { loadLayeredEnv } = await load(ctx, "dsh-app-boot");
      const launched = ctx.get("launchEnvironment");
      const emptyFolder = process.cwd();
      process.chdir(cwd);
      // dsh has rewritten the proxy variables, and a spare is only adopted when they are the same.
      const isOurs = (/** @type {string} */ name) => !/^(https?|all|no)_proxy$/i.test(name);
      for (const name of Object.keys(process.env).filter(isOurs)) if (launched.get(name)) delete process.env[name];
      for (const name of Object.keys(env).filter(isOurs)) process.env[name] = env[name];
      // An isolated home has no `.env` of its own, as that would be a copy of the user's keys.
      process.env.DSH_HOME = envHome;
      try {
        Object.assign(launched, loadLayeredEnv("dsh", cwd));
        return null;
      } catch (/** @type {Untyped} */ error) {
        Object.assign(launched, loadLayeredEnv("dsh", emptyFolder));
        return error.message;
      } finally {
        process.env.DSH_HOME = env.DSH_HOME;
      }
    },

    /** Has dsh choose its sandbox, as it does for the first command, and runs nothing in it. */
    async sandbox() {
      try {
        const policy = { mode: "read-only", workspaceRoot: process.cwd() };
        const { argv, enforcement } = await ctx.get("sandbox").confine(["true"], policy);
        return { usable: { program: basename(argv[0]), isPartial: enforcement !== "full" } };
      } catch (/** @type {Untyped} */ error) {
        return { unusable: { cause: error.message } };
      }
    },

    /** @param {{ step: keyof typeof WARMING }} params */
    warm: ({ step }) => WARMING[step](ctx),
  };
}

/**
 * The variables that dsh started with, before it read any `.env`.
 * @param {Context} ctx
 * @returns {Record<string, string | undefined>}
 */
export function inheritedEnvironment(ctx) {
  const launched = ctx.get("launchEnvironment");
  return Object.fromEntries(Object.keys(process.env).map((name) => [name, launched.getFrom(name, ["process"])?.value]));
}

/**
 * Work that would otherwise land in the first turn. None of it stores anything or leaves this machine.
 * @satisfies {Record<string, (ctx: Context) => Promise<void>>}
 */
const WARMING = {
  async lock(ctx) {
    const { tryLockExclusive } = await load(ctx, "node-addon-system/flock");
    await tryLockExclusive(-1).catch(() => {});
  },

  async http() {
    const server = createServer((_request, response) => response.setHeader("connection", "close").end("{}"));
    await once(server.listen(0, "127.0.0.1"), "listening");
    try {
      const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
      const { signal } = new AbortController();
      const { body } = await fetch(`http://127.0.0.1:${port}/`, { method: "POST", body: "{}", signal });
      await body?.pipeThrough(new TextDecoderStream()).pipeTo(new WritableStream());
    } finally {
      server.close();
    }
  },

  /** The first call of a function compiles it. The session is only an object, which dsh never hears of. */
  async code(ctx) {
    const session = ctx.get("sessions").prepare(randomUUID(), { meta: { cwd: process.cwd() } });
    const { provider, model } = ctx.get("agentDefaultModel").currentSelection();
    await Promise.allSettled(
      [
        () => ctx.get("sessionProjections").snapshot(session),
        () => ctx.get("tokenMeter").measure(session),
        () => ctx.get("systemPrompt").assemble({}),
        () => ctx.get("llm").resolveCallConfig({ provider, model }),
        () => ctx.get("deepseekLlmApiExtensions").prepare({ body: {}, signal: new AbortController().signal }),
        () => ctx.get("attachments").admitPromptContent([{ type: "text", text: "warm" }]),
        () => load(ctx, "dsh-tools"),
        () => load(ctx, "dsh-app-boot"),
      ].map(async (call) => call()),
    );
  },

  async heap() {
    setFlagsFromString("--expose-gc");
    runInNewContext("gc")();
  },
};
