// Starts and stops the root agent's work.
import { setTimeout } from "node:timers/promises";
import { liveJobs, rootOf, warn } from "./services.mjs";

/** @import { Activity } from "./activity.mjs" */
/** @import { Agent, Companion, Methods } from "./types.d.ts" */

/**
 * Each method reports the activity before it answers, so that Rust never takes the old one for the end of a turn.
 * @param {Companion} companion
 * @param {Activity} activity
 * @returns {Methods}
 */
export function turnMethods(companion, activity) {
  const { ctx, channel } = companion;
  return {
    /** @param {{ id: string, parts: object[], steer: boolean }} params */
    async send({ id, parts, steer }) {
      const root = rootOf(companion);
      const content = await ctx.get("attachments").admitPromptContent(parts);
      const message = { id, role: "user", content, source: { kind: "user" } };
      if (steer) root.steer(message);
      else root.followup(message);
      await activity.report(true);
    },

    /**
     * Answers once the command has started. Its result is an entry.
     * @param {{ line: string }} params
     */
    async command({ line }) {
      const running = new AbortController();
      /** @param {string} text */
      const fail = (text) => channel.log({ time: Date.now(), entry: { commandDone: { failed: true, text } } });
      /** @type {Promise<unknown>} */
      const execution = ctx.get("commands").execute(rootOf(companion), line, [], running.signal);
      const ended = execution
        .then((done) => done ?? fail("dsh has no such command."), warn)
        .then(() => activity.commands.delete(running));
      activity.commands.set(running, ended);
      ended.then(() => activity.report()).catch(warn);
      await activity.report(true);
    },

    /** ACP's own cancel leaves subagents running, and lets a goal start its next round. */
    async stop() {
      const root = rootOf(companion);
      const cancel = () => root.cancel({ kind: "user" });
      const goal = ctx.get("goals")?.get(root);
      if (goal?.phase === "active") ctx.get("goals").pause(root, { id: goal.id, revision: goal.revision });
      for (const command of activity.commands.keys()) command.abort();
      // Each subagent that ends wakes the root, and those turns must not reach the model.
      const allowSteps = root.ctx.on("agent/pre-step", () => {
        cancel();
        return { kind: "reject" };
      });
      try {
        cancel();
        for (const job of liveJobs(ctx, root)) if (job.runsAgents) job.kill();
        await endSubagents(companion, root);
        while (activity.subagents(root) > 0) await setTimeout(10);
        cancel();
        await Promise.all([root.whenIdle(), ...activity.commands.values()]);
      } finally {
        allowSteps();
      }
      await activity.report(true);
    },
  };
}

/**
 * @param {Companion} companion
 * @param {Agent} parent
 */
function endSubagents({ ctx }, parent) {
  const subagents = ctx.get("subagents");
  /** @type {Agent[]} */
  const agents = ctx.get("agents").list();
  const children = agents.filter(({ session }) => session.header.parentSession === parent.id).map(({ id }) => id);
  // The first is 0.2.1's name, the second 0.1.5's.
  return (subagents?.drainChildren ?? subagents?.drainContinuableChildren)?.call(subagents, parent, children);
}
