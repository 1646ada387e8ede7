// Stores a copy of a conversation that ends just before one of its messages.
import { randomUUID } from "node:crypto";
import { rootOf, withLog } from "./services.mjs";

/** @import { Companion, LogEvent, Methods } from "./types.d.ts" */

/**
 * @param {Companion} companion
 * @returns {Methods}
 */
export function forkMethods(companion) {
  const { ctx } = companion;
  return {
    /**
     * The copy's id, or null if the conversation has no such message.
     * @param {{ messageId: string, sandbox: string, plan: boolean }} params
     */
    async fork({ messageId, sandbox, plan }) {
      const root = rootOf(companion);
      /** @type {LogEvent[]} */
      const events = await withLog(ctx, root.id, (log) => log.events);
      const message = events.findIndex(
        ({ type, data }) =>
          (type === "user/message" && data.id === messageId) ||
          (type === "command/run" && data.commandId === messageId),
      );
      if (message < 0) return null;
      const sessionId = randomUUID();
      const seed = before(events.slice(0, message), messageId).map((event) =>
        // 0.2.1 takes a log whose upload marks name another session for a corrupt one.
        event.type === "session-log-deepseek/delivery-accepted"
          ? { ...event, data: { ...event.data, sessionId } }
          : event,
      );
      // With a `parentSession`, ACP would neither list nor resume it.
      const { cwd, agentPreset } = root.session.header;
      const meta = { cwd, agentPreset, isSeeded: true };
      const copy = await ctx
        .get("agents")
        .create({ sessionId, seed, inheritedEventCount: seed.length, meta, agentOptions: {} });
      try {
        const { session, inbox } = copy.agent;
        inbox.clear();
        // The mode is in the log, so it went back with it.
        ctx.get("permissionPresets").set(session, sandbox);
        if ((seed.findLast(({ type }) => type === "plan/mode")?.data.active ?? false) !== plan) {
          session.append("plan/mode", { active: plan });
        }
        await ctx.get("sessions").flush(session);
      } finally {
        await copy.dispose();
      }
      return sessionId;
    },
  };
}

/**
 * The log without a trace of the message. If it joined a running turn, the part of that turn before it stays.
 * @param {LogEvent[]} events All before the message's own event.
 * @param {string} messageId
 * @returns {LogEvent[]}
 */
function before(events, messageId) {
  const spliced = events.findIndex(
    ({ type, data }) =>
      type === "agent/inbox/spliced" && data.inserted?.some((/** @type {{ id: string }} */ { id }) => id === messageId),
  );
  // A command does not go through the inbox.
  const queued = spliced < 0 ? events.length : spliced;
  const boundary = events.slice(0, queued).findLast(({ type }) => type === "turn/start" || type === "turn/end");
  if (boundary?.type !== "turn/start") return events.slice(0, queued);
  const { time, data } = /** @type {LogEvent} */ (events.findLast(({ type }) => type === "step/start"));
  return [
    ...events,
    { type: "step/end", seq: events.length, time, data },
    { type: "turn/end", seq: events.length + 1, time, data: { turn: data.turn, reason: { kind: "completed" } } },
  ];
}
