// dsh's stored sessions: first all their headers, which is quick, then what is in the ones that Rust wants.
import { statSync } from "node:fs";
import { userMessage } from "./entries.mjs";

/** @import { Companion, LogEvent, Methods, Untyped } from "./types.d.ts" */

/**
 * @param {Companion} companion
 * @returns {Methods}
 */
export function listMethods({ ctx }) {
  const store = () => ctx.get("sessionPersistence");
  return {
    async sessions() {
      /** @type {{ header: Untyped }[]} */
      const stored = await store().list();
      return stored
        .filter(({ header }) => header.cwd && !header.parentSession)
        .map(({ header }) => {
          // A log in an older format has another file name.
          const file = statSync(store().locate(header).path, { throwIfNoEntry: false });
          return { id: header.id, cwd: header.cwd, updated: Math.floor(file?.mtimeMs ?? header.createdAt) };
        });
    },

    /**
     * Null for a session that is empty or cannot be read.
     * @param {{ ids: string[] }} params
     */
    summaries: ({ ids }) => Promise.all(ids.map((id) => summary(store(), id).catch(() => null))),
  };
}

/**
 * @param {Untyped} store
 * @param {string} id
 */
async function summary(store, id) {
  const log = await store.open(id, "read");
  try {
    /** @type {{ events: LogEvent[] }} */
    const { events } = await log.read();
    const typed = events.findLast(({ type, data }) => type === "user/message" && data.source.kind === "user");
    if (!typed) return null;
    return {
      title: events.findLast(({ type }) => type === "session/title")?.data.title,
      ...userMessage(typed.data, false)[0].prompt,
    };
  } finally {
    await log.close();
  }
}
