// A dsh plugin that adds `_dsh/*` messages to the stdio of `dsh --profile acp`. It relays and adapts; Rust decides.
//
// An error that escapes a plugin can end dsh, and so can an unmet `inject`. So services are looked up when they are
// needed, and every listener and promise is guarded.
import { AsyncLocalStorage } from "node:async_hooks";
import { accountBalance } from "./account.mjs";
import { Activity } from "./activity.mjs";
import { relayAsks } from "./asks.mjs";
import { catalogMethods } from "./catalog.mjs";
import { Channel } from "./channel.mjs";
import { fileMethods } from "./files.mjs";
import { forkMethods } from "./fork.mjs";
import { mountGateway } from "./gateway.mjs";
import { historyMethods } from "./history.mjs";
import { idleMethods } from "./idle.mjs";
import { listMethods } from "./list.mjs";
import { relayEntries } from "./live.mjs";
import { mcpMethods } from "./mcp.mjs";
import { modeMethods } from "./mode.mjs";
import { processMethods } from "./process.mjs";
import { vetSearches } from "./search.mjs";
import { warn } from "./services.mjs";
import { setupMethods } from "./setup.mjs";
import { turnMethods } from "./turn.mjs";
import { warm } from "./warm.mjs";

/** @import { Companion, Context } from "./types.d.ts" */

export const name = "paseo-companion";

/** @param {Context} ctx */
export function apply(ctx) {
  try {
    install(ctx);
  } catch (error) {
    warn(error);
  }
  // The acp row waits for this, and then serves plain ACP if `install` failed.
  ctx.provide("paseoCompanion", {});
}

/** @param {Context} ctx */
function install(ctx) {
  const channel = new Channel(new Promise((resolve) => ctx.get("appReady").onReady(resolve)));
  /** @type {Companion} */
  const companion = { ctx, channel, call: new AsyncLocalStorage(), imageFolder: "", presetCopy: "" };
  // No event of dsh's says which tool call it belongs to.
  ctx.on("tools/execute", (execution, next) => companion.call.run(execution, next));
  const activity = new Activity(companion);
  relayEntries(companion);
  relayAsks(companion);
  vetSearches(companion);
  channel.serve({
    ...setupMethods(companion),
    ...processMethods(companion),
    ...catalogMethods(companion),
    ...turnMethods(companion, activity),
    ...modeMethods(companion),
    ...mcpMethods(companion),
    ...fileMethods(companion),
    ...idleMethods(companion),
    ...historyMethods(companion),
    ...listMethods(companion),
    ...forkMethods(companion),
    warm: (params) => warm(ctx, params),
    gateway: (params) => mountGateway(ctx, params),
    account_balance: (params) => accountBalance(ctx, params),
  });

  /**
   * @this {{ entry?: { options: { id: string } }, runtime?: { name: string } }}
   * @param {unknown} _raw
   * @param {() => object} next
   */
  function handOverStdio(_raw, next) {
    const config = next();
    const isBridge = this.entry?.options.id === "acp" && this.runtime?.name === "acp";
    return isBridge ? { ...config, stream: channel.bridgeStreams() } : config;
  }
  // First in line, because the loader's own listener would try to copy the streams.
  ctx.on("internal/config", handOverStdio, { global: true, prepend: true });
}
