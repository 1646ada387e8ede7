// Relays what the root agent and its subagents do, as it happens.
import { contextOf, imagesOf, translator } from "./entries.mjs";
import { exportImages } from "./images.mjs";

/** @import { Companion, Entry, LogEvent } from "./types.d.ts" */

/** How often to say that tool arguments are still arriving. */
const WRITING_EVERY_MS = 5000;
/** A command can print faster than anyone could show, so only the end of its output is sent, now and then. */
const OUTPUT_EVERY_MS = 100;
const OUTPUT_CHARS = 8192;

/**
 * dsh contains what these listeners throw.
 * @param {Companion} companion
 */
export function relayEntries(companion) {
  const { ctx, channel } = companion;
  /** The parent of each running subagent. @type {Map<string, string>} */
  const parents = new Map();

  /** @type {Log} */
  const log = (sessionId, entry, time = Date.now()) => {
    if (sessionId === companion.root?.id) channel.log({ time, entry });
    else if (parents.has(sessionId)) channel.log({ subagent: sessionId, time, entry });
  };

  /**
   * Either event can come first, and a subagent that runs outside this process has no session here.
   * @param {string} id
   * @param {string | undefined} parent
   */
  const announce = (id, parent) => {
    if (!parent || parents.has(id)) return;
    const execution = companion.call.getStore();
    const call = execution?.agent?.id === parent ? (execution.rootCallId ?? execution.callId) : undefined;
    log(parent, { subagentStarted: { id, call } });
    parents.set(id, parent);
  };
  ctx.on("session/created", ({ id, header }) => announce(id, header.parentSession));
  ctx.on("subagent/start", ({ id }) =>
    announce(id, ctx.get("agents").get(id)?.session.header.parentSession ?? companion.call.getStore()?.agent?.id),
  );
  ctx.on("subagent/end", ({ id, stopReason }) => {
    log(parents.get(id) ?? "", { subagentEnded: { id, end: { kind: stopReason, error: {} } } });
    parents.delete(id);
  });

  /** @type {WeakMap<object, (event: LogEvent) => Entry[]>} */
  const translators = new WeakMap();
  ctx.on("session/event", (session, event) => {
    const translate =
      translators.get(session) ?? translator(companion.imageFolder, Boolean(session.header.parentSession));
    translators.set(session, translate);
    for (const entry of translate(event)) log(session.id, entry, event.time);
    if (event.type === "compaction/end") log(session.id, contextOf(ctx.get("sessionProjections").snapshot(session)));
  });
  ctx.on("tools/execute", async (_execution, next) => {
    const result = await next();
    await exportImages(companion, imagesOf(result?.content ?? []));
    return result;
  });

  relayStream(companion, log);
  ctx.get("appReady").onReady(() => relayCommandOutput(companion, log));
}

/** @typedef {(sessionId: string, entry: Entry, time?: number) => void} Log */

/**
 * @param {Companion} companion
 * @param {Log} log
 */
function relayStream({ ctx, channel }, log) {
  /** When each agent's current answer last showed a sign of life. @type {WeakMap<object, number>} */
  const heard = new WeakMap();
  /** The kind of text that each is writing. The first piece of a kind is not held. @type {WeakMap<object, string>} */
  const kinds = new WeakMap();
  ctx.on("agent/assistant-stream", ({ agent, frame: { type, chunk } }) => {
    const last = heard.get(agent) ?? 0;
    if (type === "start") {
      heard.delete(agent);
      kinds.delete(agent);
      log(agent.id, { requested: {} });
    } else if (chunk?.type === "text-delta" || chunk?.type === "reasoning-delta") {
      log(agent.id, { delta: { kind: chunk.type === "text-delta" ? "answer" : "reasoning", text: chunk.text } });
      if (kinds.get(agent) !== chunk.type) channel.flush();
      kinds.set(agent, chunk.type);
      heard.set(agent, Date.now());
    } else if (chunk?.type === "tool-call-delta" && Date.now() - last > WRITING_EVERY_MS) {
      log(agent.id, { writing: {} });
      heard.set(agent, Date.now());
    }
  });
}

/**
 * Only 0.2.1 lets a command's output be read while it runs.
 * @param {Companion} companion
 * @param {Log} log
 */
function relayCommandOutput({ ctx }, log) {
  const jobs = ctx.get("jobs");
  if (!jobs?.readAt) return;
  /** The readers of the jobs whose tool call is still open, by call. @type {Map<string, NodeJS.Timeout>} */
  const readers = new Map();
  ctx.on("session/event", (session, { type, data }) => {
    if (type === "tool/result") {
      clearInterval(readers.get(data.message.toolCallId));
      readers.delete(data.message.toolCallId);
    }
    const call = type === "job/registered" && data.toolCall?.callId;
    // A call made inside another tool has no card, and no result in the log.
    if (!call || call !== data.toolCall.rootCallId || readers.has(call)) return;
    let offset = 0;
    let unsent = "";
    const read = () => {
      try {
        /** @type {{ chunks: { text: string }[], next: number }} */
        const { chunks, next } = jobs.readAt(data.jobId, offset, data.owner);
        offset = next;
        // Both cuts are at white space, since Rust could not mask half a key.
        const all = unsent + chunks.map((chunk) => chunk.text).join("");
        const recent = all.length > OUTPUT_CHARS ? all.slice(-OUTPUT_CHARS).replace(/^\S*/, "") : all;
        const end = Math.max(...[" ", "\n", "\r"].map((space) => recent.lastIndexOf(space))) + 1;
        unsent = recent.slice(end);
        if (end > 0) log(session.id, { toolOutput: { call, text: recent.slice(0, end) } });
      } catch {
        // The job has ended and been removed.
        clearInterval(readers.get(call));
      }
    };
    readers.set(call, setInterval(read, OUTPUT_EVERY_MS).unref());
  });
}
