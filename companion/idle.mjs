// What would be lost if this process ended now.
import { isMcpTool, mcpToolPrefix } from "./mcp.mjs";
import { hasArmedGoal, liveJobs, rootOf, serviceFor } from "./services.mjs";

/** @import { Companion, Methods } from "./types.d.ts" */

/**
 * @param {Companion} companion
 * @returns {Methods}
 */
export function idleMethods(companion) {
  const { ctx } = companion;
  /** @type {Set<string>} */
  const called = new Set();
  ctx.on("tools/execute", ({ name }, next) => {
    if (isMcpTool(name)) called.add(name);
    return next();
  });
  return {
    /** @param {{ stdioServers: string[] }} params */
    holds({ stdioServers }) {
      const root = rootOf(companion);
      // The transport of a server in the user's own dsh configuration is not known here.
      const prefixes = [...stdioServers, ...ownServers(companion)].map(mcpToolPrefix);
      return {
        work:
          root.status !== "idle" ||
          ctx.get("agents").list().length > 1 ||
          liveJobs(ctx, root).length > 0 ||
          hasArmedGoal(ctx, root) ||
          serviceFor(ctx, root, "schedule") !== undefined,
        state:
          serviceFor(ctx, root, "terminals")?.hasOwnerActivity(root) ||
          [...called].some((name) => prefixes.some((prefix) => name.startsWith(prefix))),
      };
    },
  };
}

/**
 * @param {Companion} companion
 * @returns {string[]}
 */
function ownServers({ ctx }) {
  return [...ctx.get("loader").entries()].flatMap(({ options }) => options.config?.serverName ?? []);
}
