// Adds an OpenAI-compatible gateway as a route, beside the user's own routes.
import { load } from "./services.mjs";

/** @import { Context } from "./types.d.ts" */

/**
 * Call it once, after boot and before the first session.
 * @param {Context} ctx
 * @param {Record<string, object>} providers By route, in the form of dsh's own configuration.
 * @returns {Promise<void>}
 */
export async function mountGateway(ctx, providers) {
  const llm = ctx.get("llm");
  const adapterPlugin = await load(ctx, "dsh-llm-pi-ai");

  // dsh already runs this plugin for the user's routes, and that copy owns the settings section, the provider
  // directory and sign-in. Ours is shown a model service that takes its route and nothing else.
  const scope = ctx.isolate("llm").isolate("settings").isolate("authorization");
  const routeOnly = {
    registerAdapter: llm.registerAdapter.bind(llm),
    registerConfigurableProviders: () => ({ replace() {} }),
    registerModelDiscovery() {},
  };
  await scope.plugin((/** @type {Context} */ inner) => void inner.provide("llm", routeOnly));
  await scope.plugin(adapterPlugin, { providers });
}
