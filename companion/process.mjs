// The process itself: its folder and environment, and the commands it starts.
import { subscribe } from "node:diagnostics_channel";
import { basename } from "node:path";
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

    ping: () => null,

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
