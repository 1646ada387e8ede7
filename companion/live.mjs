// Relays what the root agent and its subagents do, as it happens.
import { contextOf, imagesOf, translator } from "./entries.mjs";
import { exportImages } from "./images.mjs";

/** @import { Companion, Entry, LogEvent, Untyped } from "./types.d.ts" */

/** How often to say that tool arguments are still arriving. */
const WRITING_EVERY_MS = 5000;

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
    const translate = translators.get(session) ?? translator(companion.imageFolder);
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
  ctx.on("agent/assistant-stream", ({ agent, frame: { type, chunk } }) => {
    const last = heard.get(agent) ?? 0;
    if (type === "start") {
      heard.delete(agent);
      log(agent.id, { requested: {} });
    } else if (chunk?.type === "text-delta" || chunk?.type === "reasoning-delta") {
      log(agent.id, { delta: { kind: chunk.type === "text-delta" ? "answer" : "reasoning", text: chunk.text } });
      if (last === 0) channel.flush();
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
  /** Jobs whose tool call is still open. @type {Map<string, { call: string, offset: number }>} */
  const watched = new Map();
  ctx.on("session/event", (_session, { type, data }) => {
    if (type === "job/registered" && data.toolCall) watched.set(data.jobId, { call: data.toolCall.callId, offset: 0 });
    if (type !== "tool/result") return;
    for (const [id, { call }] of watched) if (call === data.message.toolCallId) watched.delete(id);
  });
  jobs?.events?.subscribe({ owners: "all" }, (/** @type {Untyped} */ { type, id, owner }) => {
    const job = watched.get(id);
    if (type !== "output" || !job) return;
    /** @type {{ chunks: { text: string }[], next: number }} */
    const { chunks, next } = jobs.readAt(id, job.offset, owner);
    job.offset = next;
    log(owner, { toolOutput: { call: job.call, text: chunks.map(({ text }) => text).join("") } });
  });
}
