// Safe access to dsh from inside it.

/** @import { Agent, Companion, Context, Untyped } from "./types.d.ts" */

/** @param {unknown} error */
export function warn(error) {
  process.stderr.write(`paseo-companion: ${error instanceof Error ? error.stack : error}\n`);
}

/**
 * A package of dsh's. A bare import would look beside this file.
 * @param {Context} ctx
 * @param {string} name
 * @returns {Promise<Untyped>}
 */
export function load(ctx, name) {
  return ctx.get("loader").import(`@deepseek-ai/${name}`);
}

/**
 * A service as `agent` sees it: a preset brings its own.
 * @param {Context} ctx
 * @param {Agent} agent
 * @param {string} name
 * @returns {Untyped}
 */
export function serviceFor(ctx, agent, name) {
  return ctx.get("agentPresets")?.serviceFor(agent, name) ?? ctx.get(name);
}

/**
 * @param {Companion} companion
 * @returns {Agent}
 */
export function rootOf({ root }) {
  if (!root) throw new Error("no session is attached");
  return root;
}

/**
 * Reads a session's log without taking its lock.
 * @template T
 * @param {Context} ctx
 * @param {string} sessionId
 * @param {(log: Untyped) => T} read
 * @param {"none" | "all"} [projectionMode]
 * @returns {Promise<T>}
 */
export async function withLog(ctx, sessionId, read, projectionMode = "none") {
  const log = await ctx.get("sessionQuery").observeSession(sessionId, { projectionMode });
  try {
    return read(log);
  } finally {
    log[Symbol.dispose]();
  }
}

/**
 * A row of dsh's configuration.
 * @param {Context} ctx
 * @param {string} id
 * @returns {Untyped}
 */
export function rowOf(ctx, id) {
  return [...ctx.get("loader").entries()].find(({ options }) => options.id === id);
}

/**
 * Whether a goal will give the agent another round.
 * @param {Context} ctx
 * @param {Agent} agent
 */
export function hasArmedGoal(ctx, agent) {
  const goal = ctx.get("goals")?.get(agent);
  return goal?.phase === "active" && goal.activation === "armed";
}

/**
 * The agent's background jobs that have not ended.
 * @param {Context} ctx
 * @param {Agent} agent
 * @returns {{ runsAgents: boolean, kill: () => void }[]}
 */
export function liveJobs(ctx, agent) {
  const jobs = ctx.get("jobs");
  // 0.1.5 knows the owner by its agent; 0.2.1, which added `readAt`, by its id.
  const owner = jobs?.readAt ? agent.id : agent;
  /** @type {{ id: string, kind: string, status: string }[]} */
  const owned = jobs?.list(owner) ?? [];
  return owned
    .filter(({ status }) => status === "running" || status === "stopping")
    .map(({ id, kind }) => ({
      runsAgents: kind === "subagent" || kind === "workflow",
      kill: () => jobs.kill(id, owner, "stopped by the user"),
    }));
}
