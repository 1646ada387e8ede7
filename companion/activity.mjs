// Reports what is at work in this process whenever that changes. Rust takes the bounds of a turn from it.
import { warn } from "./services.mjs";

/** @import { Companion } from "./types.d.ts" */

/** dsh can disarm a goal without an event. */
const GOAL_POLL_MS = 250;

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

  /** Sends a change at once, except that rest is reported only when the log is on disk, safe from a kill. */
  async report() {
    const { ctx, channel, root } = this.#companion;
    if (!root || ctx.get("agents")?.get(root.id) !== root) return;
    const now = () => {
      const goal = ctx.get("goals")?.get(root);
      return {
        running: root.status !== "idle" || this.commands.size > 0,
        subagents: this.#subagents.size,
        goal: goal?.phase === "active" && goal.activation === "armed",
      };
    };
    if (!Object.values(now()).some(Boolean)) await ctx.get("sessions").flush(root.session).catch(warn);
    const activity = now();
    clearTimeout(this.#poll);
    if (activity.goal && !activity.running) {
      this.#poll = setTimeout(() => this.report().catch(warn), GOAL_POLL_MS).unref();
    }
    if (JSON.stringify(activity) === this.#reported) return;
    this.#reported = JSON.stringify(activity);
    channel.notify("activity", activity);
  }
}
