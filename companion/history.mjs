// A stored conversation as the entries that it gave when it was live, its subagents included.
import { contextOf, imagesOf, parsed, resultOf, translator } from "./entries.mjs";
import { exportImages } from "./images.mjs";
import { warn, withLog } from "./services.mjs";

/** @import { Companion, LogEvent, Logged, Methods, Untyped } from "./types.d.ts" */

/** Roughly the bytes that a page takes in memory. Neither side then holds a long conversation twice. */
const PAGE_SIZE = 256 * 1024;
const MEMBER_SIZE = 100;

/**
 * @param {Companion} companion
 * @returns {Methods}
 */
export function historyMethods(companion) {
  const { ctx } = companion;
  /** @type {Map<number, AsyncGenerator<Logged[]>>} */
  const readers = new Map();
  let cursors = 0;
  return {
    /** @param {{ sessionId: string, replay: boolean }} params */
    async stored({ sessionId, replay }) {
      /** @type {{ header: Untyped, events: LogEvent[] }} */
      const { header, events } = await withLog(ctx, sessionId, ({ header, events }) => ({ header, events }));
      if (header.parentSession) throw new Error(`session "${sessionId}" belongs to a subagent`);
      const last = (/** @type {string} */ type) => events.findLast((event) => event.type === type)?.data;
      if (replay) readers.set(++cursors, replayRoot(companion, sessionId, events));
      return {
        title: last("session/title")?.title,
        sandbox: last("sandbox/mode")?.mode,
        plan: last("plan/mode")?.active ?? false,
        preset: last("agent-preset/selected")?.agentPreset ?? header.agentPreset,
        model: last("request/header")?.header.config,
        hasTurns: last("turn/start") !== undefined,
        cursor: replay ? cursors : undefined,
      };
    },

    /**
     * The next entries; none at the end.
     * @param {{ cursor: number }} params
     */
    async history({ cursor }) {
      const page = [];
      for (let size = 0; size < PAGE_SIZE; ) {
        const next = await readers.get(cursor)?.next();
        if (!next || next.done) break;
        page.push(...next.value);
        size += sizeOf(next.value);
      }
      if (page.length === 0) readers.delete(cursor);
      return page;
    },
  };
}

/**
 * @param {Companion} companion
 * @param {string} sessionId
 * @param {LogEvent[]} events
 * @returns {AsyncGenerator<Logged[]>}
 */
async function* replayRoot(companion, sessionId, events) {
  yield* replay(companion, undefined, events);
  const latest = events.findLast(({ type }) => type === "compaction/end" || type === "assistant/message");
  if (latest?.type !== "compaction/end") return;
  const entry = await withLog(companion.ctx, sessionId, ({ projections }) => contextOf(projections), "all");
  yield [{ time: latest.time, entry }];
}

/**
 * @param {Companion} companion
 * @param {string | undefined} subagent
 * @param {LogEvent[]} events
 * @returns {AsyncGenerator<Logged[]>}
 */
async function* replay(companion, subagent, events) {
  const translate = translator(companion.imageFolder, subagent !== undefined);
  /** The calls of the latest step that no subagent has claimed. @type {Untyped[]} */
  let calls = [];
  for (const event of events) {
    const { type, data, time } = event;
    if (type === "assistant/message") calls = [];
    if (type === "tool/call") calls.push(data);
    const images = type === "tool/result" ? imagesOf(resultOf(data).content) : [];
    if (images.length > 0) await exportImages(companion, images);
    const entries = translate(event);
    if (entries.length > 0) yield entries.map((entry) => ({ subagent, time, entry }));
    if (type !== "subagent/catalog") continue;

    // The log does not name the call that started a subagent, but its label is that call's description.
    const { childId: id, label } = data;
    const named = calls.find((call) => /** @type {Untyped} */ (parsed(call.arguments))?.description === label);
    const call = (named ?? calls.at(-1))?.callId;
    calls = calls.filter((call) => call !== named);
    /** A fork's log begins with its parent's. @type {LogEvent[] | undefined} */
    const own = await withLog(companion.ctx, id, (log) => log.events.slice(log.inheritedEventCount)).catch(warn);
    if (!own) continue;
    yield [{ subagent, time, entry: { subagentStarted: { id, call, label } } }];
    yield* replay(companion, id, own);
    const end = own.findLast(({ type }) => type === "turn/end")?.data.reason ?? { kind: "interrupted" };
    yield [{ subagent, time: own.at(-1)?.time ?? time, entry: { subagentEnded: { id, end } } }];
  }
}

/**
 * Without the cost of serialising it. In Rust's memory, a member costs far more than its text.
 * @param {unknown} value
 * @returns {number}
 */
function sizeOf(value) {
  if (typeof value === "string") return value.length;
  return Object.values(value ?? {}).reduce((size, member) => size + MEMBER_SIZE + sizeOf(member), 0);
}
