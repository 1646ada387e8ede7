// The agent's files: those about to be written, for snapshots, and those it has read, for the next process.
import { rootOf } from "./services.mjs";

/** @import { Companion, Methods, Untyped } from "./types.d.ts" */

/**
 * @param {Companion} companion
 * @returns {Methods}
 */
export function fileMethods(companion) {
  const { ctx, channel } = companion;
  /** @type {WeakMap<object, string[]>} */
  const written = new WeakMap();
  for (const event of ["fs/write-intent", "fs/edit-intent"]) {
    /** @type {(target: unknown, execution: object, next: () => unknown) => Promise<unknown>} */
    const announce = async (target, execution, next) => {
      const path = ctx.get("fs").processPath(target);
      written.get(execution)?.push(path);
      await channel.request("writing", { path });
      return next();
    };
    // First in line: dsh's own listener answers without calling the next.
    ctx.on(event, announce, { prepend: true });
  }
  ctx.on("tools/execute", async (execution, next) => {
    written.set(execution, []);
    try {
      return await next();
    } finally {
      for (const path of written.get(execution) ?? []) await channel.request("written", { path });
    }
  });

  /** dsh refuses to edit a file that this process has not seen the agent read. @type {Map<string, Untyped[]>} */
  const observed = new Map();
  ctx.on("fs/observed", (target, observation, actor) => {
    if (actor?.agent && actor.agent === companion.root) observed.set(target.targetKey, [target, observation]);
  });
  return {
    read_files: () => [...observed.values()],

    /** @param {{ files: Untyped[][] }} params */
    restore_read_files({ files }) {
      for (const [target, observation] of files)
        ctx.emit("fs/observed", target, observation, { agent: rootOf(companion) });
    },
  };
}
