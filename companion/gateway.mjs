// Adds an OpenAI-compatible gateway as the route `gateway`, beside the user's own routes.
import { load } from "./services.mjs";

/** @import { Context } from "./types.d.ts" */

/**
 * Call it once, after boot and before the first session.
 * @param {Context} ctx
 * @param {{ baseUrl: string, models: string[] }} route
 * @returns {Promise<void>}
 */
export async function mountGateway(ctx, { baseUrl, models }) {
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

  const gateway = {
    displayName: "AI Gateway",
    api: "openai-completions",
    apiKeyEnv: "AI_GATEWAY_API_KEY",
    baseURL: baseUrl,
    models: models.map((id) => ({ id })),
  };
  await scope.plugin(adapterPlugin, { providers: { gateway } });
}
