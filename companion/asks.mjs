// Carries to Rust what the root agent must wait for: approvals, questions, plan reviews and one-off runs.
import { load } from "./services.mjs";

/** @import { Agent, Companion } from "./types.d.ts" */

/** @param {Companion} companion */
export function relayAsks(companion) {
  const { ctx, channel } = companion;

  ctx.on("approval/request", async ({ agent, callId: call, toolName: name, reason, signal }, next) => {
    if (agent !== companion.root || call === undefined) return next();
    const execution = companion.call.getStore();
    const approval = { call, name, reason, arguments: execution?.callId === call ? execution.arguments : undefined };
    const { kind } = await channel.request("ask", { ask: { approval } }, signal);
    if (kind === "allow") return "allowed-once";
    return kind === "deny" ? "rejected" : "cancelled";
  });

  ctx.on("user-questions/request", async ({ agent, questions, signal }, next) => {
    if (agent !== companion.root) return next();
    const [{ id, intent, detail, options }] = questions;
    const ask = intent?.kind === "plan-review" ? { planReview: { plan: detail } } : { questions: { questions } };
    const reply = await channel.request("ask", { ask }, signal);
    switch (reply.kind) {
      case "answers":
        return { answers: reply.answers };
      case "allow":
        return { answers: [{ id, selected: [intent.approve] }] };
      case "deny": {
        const { label } = options.find((/** @type {{ label: string }} */ { label }) => label !== intent.approve);
        return { answers: [{ id, selected: [label], custom: reply.feedback ?? undefined }] };
      }
      default:
        // dsh knows its own error by this name and code.
        throw Object.assign(new Error("The user dismissed the question."), {
          name: "UserQuestionError",
          code: "ASK_CANCELLED",
        });
    }
  });
}

/**
 * Registered on the agent, so that its subagents do not get it.
 * @param {Companion} companion
 * @param {Agent} agent
 * @param {{ name: string, description: string, parameters: object }} definition
 */
export async function offerPresetRun({ ctx, channel }, agent, definition) {
  const { defineTool } = await load(ctx, "dsh-tools");
  const tool = defineTool({
    ...definition,
    output: {
      schema: { type: "string" },
      render: (/** @type {unknown} */ _args, /** @type {string} */ text) => [{ type: "text", text }],
    },
    /**
     * @param {object} args
     * @param {{ callId: string, rootCallId?: string, signal: AbortSignal }} execution
     */
    async execute(args, { callId, rootCallId, signal }) {
      const presetRun = { ...args, call: rootCallId ?? callId };
      const reply = await channel.request("ask", { ask: { presetRun } }, signal);
      if (reply.kind !== "runAnswered") throw new Error(reply.error ?? "tool call aborted");
      return reply.text;
    },
  });
  agent.ctx.get("tools").register(tool);
}
