// The agent's files: those about to be written, for snapshots, and those it has read, for the next process.
import { warn } from "./services.mjs";

/** @import { Agent, Companion, Context, Methods, Untyped } from "./types.d.ts" */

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
      await channel.requestAhead("writing", { path });
      return next();
    };
    // First in line: dsh's own listener answers without calling the next.
    ctx.on(event, announce, { prepend: true });
  }
  /** Rust looks at a written file while dsh logs the result, and the next tool waits for that. */
  let recorded = Promise.resolve();
  ctx.on("tools/execute", async (execution, next) => {
    written.set(execution, []);
    await recorded;
    try {
      return await next();
    } finally {
      for (const path of written.get(execution) ?? []) {
        const request = channel.requestAhead("written", { path }).catch(warn);
        recorded = recorded.then(() => request);
      }
    }
  });

  /** dsh refuses to edit a file that this process has not seen the agent read. @type {Map<string, Untyped[]>} */
  const observed = new Map();
  ctx.on("fs/observed", (target, observation, actor) => {
    if (actor?.agent && actor.agent === companion.root) observed.set(target.targetKey, [target, observation]);
  });
  return { read_files: () => JSON.stringify([...observed.values()]) };
}

/**
 * @param {Context} ctx
 * @param {Agent} agent
 * @param {string} readFiles What `read_files` gave in an earlier process.
 */
export function restoreReadFiles(ctx, agent, readFiles) {
  for (const [target, observation] of JSON.parse(readFiles)) ctx.emit("fs/observed", target, observation, { agent });
}
