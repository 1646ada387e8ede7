// dsh's web search has a destination and a key of its own, whatever the model's are. Rust says whether it may use them.
import { rowOf } from "./services.mjs";

/** @import { Companion } from "./types.d.ts" */

/** @param {Companion} companion */
export function vetSearches({ ctx, channel }) {
  ctx.on("tools/pre-execute", async ({ name, agent, signal }, next) => {
    if (name !== "web_search") return next();
    const provider = String(rowOf(ctx, "web")?.options.config?.searchProvider);
    const isStock = provider === "deepseek-official";
    const { baseURL, apiKeyEnv } =
      rowOf(ctx, isStock ? "web-search-deepseek" : "web-deepseek-api")?.options.config ?? {};
    const search = {
      isDeepseeks: provider.startsWith("deepseek"),
      base: baseURL ?? (isStock ? process.env.DEEPSEEK_SEARCH_BASE_URL : undefined),
      keyVariable: apiKeyEnv,
      modelRoute: agent?.session.requestHeader()?.config.provider,
    };
    const reason = await channel.request("searching", search, signal);
    return reason ? { kind: "deny", reason } : next();
  });
}
