// Puts the mode that Rust chose in force, for the root agent and every subagent.
import { isMcpTool, mcpToolName } from "./mcp.mjs";
import { rootOf, serviceFor } from "./services.mjs";

/** @import { Agent, Companion, Methods } from "./types.d.ts" */
/**
 * @typedef {object} Policy
 * @property {string} sandbox
 * @property {boolean} plan
 * @property {Record<string, string>} denied Tool names, each with the reason that the model is given.
 * @property {Record<string, string>} asked Tools that ask first, each with the reason that the user is given.
 * @property {{ reason: string, except: { server: string, tool: string }[] }} [mcpAsks]
 */

/**
 * @param {Companion} companion
 * @returns {Methods}
 */
export function modeMethods(companion) {
  const { ctx } = companion;
  /** @type {Policy | undefined} */
  let policy;
  /** @param {Agent} agent */
  const sandboxOf = ({ session }) => ctx.get("sandboxPolicy").resolve({ session }).mode;

  /**
   * dsh leaves a subagent in the mode it was created with, even when it is revived later.
   * @param {Agent | undefined} agent
   */
  const align = (agent) => {
    if (policy && agent && sandboxOf(agent) !== policy.sandbox) {
      agent.session.append("sandbox/mode", { mode: policy.sandbox });
    }
  };
  ctx.on("subagent/start", ({ id }) => align(ctx.get("agents").get(id)));

  ctx.on("tools/pre-execute", async ({ name }, next) => {
    const decision = await next();
    if (decision.kind !== "allow" || !policy) return decision;
    if (Object.hasOwn(policy.asked, name)) return { kind: "ask", reason: policy.asked[name] };
    const asks = policy.mcpAsks;
    if (!asks || !isMcpTool(name)) return decision;
    const isPreapproved = asks.except.some(({ server, tool }) => mcpToolName(server, tool) === name);
    return isPreapproved ? decision : { kind: "ask", reason: asks.reason };
  });

  return {
    /** @param {Policy} next */
    mode(next) {
      const root = rootOf(companion);
      const planMode = serviceFor(ctx, root, "planMode");
      if (next.plan && !planMode) throw new Error("this agent has no plan mode");
      const presets = ctx.get("permissionPresets");
      const { sandbox } = presets.resolve(next.sandbox);
      if (sandbox !== next.sandbox) throw new Error(`its preset "${next.sandbox}" is redefined as "${sandbox}"`);
      presets.set(root.session, next.sandbox);
      planMode?.set(root, next.plan);
      if (!policy) {
        ctx.get("tools").guard((/** @type {{ name: string }} */ { name }) => {
          return policy && Object.hasOwn(policy.denied, name) ? policy.denied[name] : undefined;
        });
      }
      policy = next;
      ctx.get("agents").list().forEach(align);
    },
  };
}
