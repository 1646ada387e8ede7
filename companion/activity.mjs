// Reports what is at work in this process whenever that changes. Rust takes the bounds of a turn from it.
import { hasArmedGoal, liveJobs, warn } from "./services.mjs";

/** @import { Agent, Companion } from "./types.d.ts" */

/** dsh can disarm a goal, or end a job, without an event that both versions have. */
const POLL_MS = 250;
const RUNNING = { running: true, subagents: 0, goal: false };

export class Activity {
  /** The slash commands that are running. @type {Map<AbortController, Promise<unknown>>} */
  commands = new Map();
  /**
   * Counted from start to end: an ending subagent is gone from dsh's lists before its notice wakes the parent.
   * @type {Set<string>}
   */
  #subagents = new Set();
  #reported = "";
  /** @type {NodeJS.Timeout | undefined} */
  #poll;
  #companion;

  /** @param {Companion} companion */
  constructor(companion) {
    this.#companion = companion;
    const { ctx } = companion;
    const soon = () => void setImmediate(() => this.report().catch(warn));
    ctx.on("agent/status", ({ status }) => (status === "idle" ? soon() : void this.report().catch(warn)));
    ctx.on("session/event", (_session, { type }) => type === "goal/change" && soon());
    ctx.on("subagent/start", ({ runId }) => {
      this.#subagents.add(runId);
      soon();
    });
    ctx.on("subagent/end", ({ runId }) => {
      this.#subagents.delete(runId);
      soon();
    });
  }

  /**
   * A workflow in the background counts too, also between two of its agents.
   * @param {Agent} root
   */
  subagents(root) {
    return this.#subagents.size || liveJobs(this.#companion.ctx, root).filter((job) => job.runsAgents).length;
  }

  /**
   * Sends a change at once, except that rest is reported only when the log is on disk, safe from a kill.
   * @param {boolean} [always] Whether to send it even if it is no change.
   */
  async report(always = false) {
    const { ctx, channel, root } = this.#companion;
    if (!root || ctx.get("agents")?.get(root.id) !== root) return;
    // A running agent holds the turn by itself, and looking further would delay its first request.
    const now = () =>
      root.status !== "idle" || this.commands.size > 0
        ? RUNNING
        : { running: false, subagents: this.subagents(root), goal: hasArmedGoal(ctx, root) };
    if (!Object.values(now()).some(Boolean)) await ctx.get("sessions").flush(root.session).catch(warn);
    const activity = now();
    clearTimeout(this.#poll);
    if (activity.goal || activity.subagents > 0) {
      this.#poll = setTimeout(() => this.report().catch(warn), POLL_MS).unref();
    }
    if (!always && JSON.stringify(activity) === this.#reported) return;
    this.#reported = JSON.stringify(activity);
    channel.notify("activity", activity);
  }
}
