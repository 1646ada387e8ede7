// What would be lost if this process ended now.
import { isMcpTool, mcpToolPrefix } from "./mcp.mjs";
import { rootOf, serviceFor } from "./services.mjs";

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
      const jobs = ctx.get("jobs");
      const goal = ctx.get("goals")?.get(root);
      /** 0.1.5 takes the agent; 0.2.1, which added `readAt`, its id. @type {{ status: string }[]} */
      const owned = jobs?.list(jobs.readAt ? root.id : root) ?? [];
      const prefixes = stdioServers.map(mcpToolPrefix);
      const holds = {
        turn: root.status !== "idle",
        subagent: ctx.get("agents").list().length > 1,
        job: owned.some(({ status }) => status === "running" || status === "stopping"),
        goal: goal?.phase === "active" && goal.activation === "armed",
        schedule: serviceFor(ctx, root, "schedule"),
        shell: serviceFor(ctx, root, "terminals")?.hasOwnerActivity(root),
        mcp: [...called].some((name) => prefixes.some((prefix) => name.startsWith(prefix))),
        // The servers of the user's own dsh configuration, whose transport is not known here.
        ownMcp: [...called].some((name) => ownServers(companion).some((own) => name.startsWith(mcpToolPrefix(own)))),
      };
      return Object.entries(holds).flatMap(([name, isHeld]) => (isHeld ? [name] : []));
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
