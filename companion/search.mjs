// dsh's web search has a destination and a key of its own, whatever the model's are. Rust says whether it may use them.
import { rowOf } from "./services.mjs";

/** @import { Companion } from "./types.d.ts" */

/** @param {Companion} companion */
export function vetSearches({ ctx, channel }) {
  ctx.on("tools/pre-execute", async ({ name, agent, signal }, next) => {
    if (name !== "web_search") return next();
    const configOf = (/** @type {string} */ id) => rowOf(ctx, id)?.options.config ?? {};
    const search = {
      provider: configOf("web").searchProvider ?? process.env.DSH_WEB_SEARCH_PROVIDER,
      official: { baseURL: process.env.DEEPSEEK_SEARCH_BASE_URL, ...configOf("web-search-deepseek") },
      api: configOf("web-deepseek-api"),
      modelRoute: agent?.session.requestHeader()?.config.provider,
    };
    const reason = await channel.request("searching", search, signal);
    return reason ? { kind: "deny", reason } : next();
  });
}
