// A dsh plugin for `cargo xtask record`: writes down the root agent's tool calls, and plays the user.
import { appendFileSync } from "node:fs";

/** @typedef {Record<string, any>} Untyped dsh's services have no published types. */

export const name = "recorder";

/**
 * @param {Untyped} ctx
 * @param {{ file: string }} config
 */
export function apply(ctx, { file }) {
  /** @type {Map<string, Untyped>} */
  const calls = new Map();
  ctx.on("session/event", (/** @type {Untyped} */ session, /** @type {Untyped} */ { type, data }) => {
    if (session.header.parentSession) return;
    if (type === "tool/call") calls.set(data.callId, data);
    if (type !== "tool/result") return;
    const { toolCallId, content, isError } = data.message.toolCallId ? data.message : data.message.content[0];
    const call = calls.get(toolCallId);
    if (!call) return;
    const text = content.flatMap((/** @type {Untyped} */ block) => block.text ?? []).join("\n");
    // The companion leaves out a read's `meta` too.
    const meta = call.name === "read" ? undefined : data.meta;
    const line = { name: call.name, arguments: JSON.parse(call.arguments), text, failed: Boolean(isError), meta };
    appendFileSync(file, `${JSON.stringify(line)}\n`);
  });

  ctx.on("user-questions/request", (/** @type {Untyped} */ { questions }) => ({
    answers: questions.map((/** @type {Untyped} */ { id, options }) =>
      options ? { id, selected: [options[0].label] } : { id, selected: [], custom: "For speed" },
    ),
  }));

  // The script names the outcome that it wants as the reason for asking.
  ctx.on("approval/request", (/** @type {Untyped} */ { reason }) => reason.split(" ").at(-1), { prepend: true });

  ctx.on("tools/execute", (/** @type {Untyped} */ execution, /** @type {() => unknown} */ next) => {
    if (execution.arguments.command?.endsWith("# stopped"))
      setTimeout(() => execution.agent.cancel({ kind: "user" }), 500);
    return next();
  });
}
