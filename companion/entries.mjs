// dsh's log events as the entries of src/dsh/event.rs, for live events and history alike.
import { imagePath } from "./images.mjs";

/** @import { Block, Entry, LogEvent, Untyped } from "./types.d.ts" */

/**
 * Translates the events of one session, which must come in order.
 * @param {string} imageFolder
 * @param {boolean} isSubagent
 * @returns {(event: LogEvent) => Entry[]}
 */
export function translator(imageFolder, isSubagent) {
  /** @type {Set<string>} */
  const reads = new Set();
  /** @type {(event: LogEvent) => Entry[]} */
  const translate = ({ type, data, surfaceOp }) => {
    // A replacement changes what the model sees, not what happened.
    if (typeof surfaceOp === "object") return [];
    switch (type) {
      case "user/message":
        return userMessage(data, isSubagent);
      case "assistant/message": {
        const { content, source } = data.message;
        const message = { reasoning: textsOf(content, "reasoning").join(""), text: textsOf(content).join("") };
        const used = data.usage && { context: { used: data.usage.totalTokens } };
        return [{ message }, ...spent(source, data.usage), ...(used ? [used] : [])];
      }
      case "tool/call":
        if (data.name === "read") reads.add(data.callId);
        return [{ toolCall: { id: data.callId, name: data.name, arguments: parsed(data.arguments) } }];
      case "tool/result": {
        const { toolCallId: call, content, isError } = resultOf(data);
        const images = imagesOf(content).map((image) => imagePath(imageFolder, image));
        const meta = reads.delete(call) ? undefined : data.meta;
        return [{ toolResult: { call, text: textsOf(content).join("\n"), failed: isError, meta, images } }];
      }
      case "llm/retry":
        return [
          { retry: { attempt: data.retry, attempts: data.maxRetries, delayMs: data.delayMs, failure: data.failure } },
        ];
      case "request/context":
        return [{ context: { size: data.contextWindow } }];
      case "todo/write":
        return [{ todos: { items: data.todos } }];
      case "compaction/start":
        return [{ compactionStarted: { manual: "sourceCommandId" in data } }];
      case "compaction/summary":
        return spent(data, data.usage);
      case "compaction/end":
        return [{ compactionEnded: { error: data.error } }];
      case "goal/change": {
        const { objective, maxGoalRounds: maxRounds, blockedReason } = data.goal ?? {};
        const goal = data.goal && { objective, maxRounds, blocker: blockedReason?.message };
        return [{ goal: { operation: data.operation, goal } }];
      }
      case "command/run":
        return [{ commandRun: { id: data.commandId, line: `/${data.name}${data.args ?? ""}` } }];
      case "command/done":
        return [{ commandDone: { failed: data.kind === "error", text: data.text } }];
      case "turn/end":
        return [{ turnEnded: data.reason }];
      default:
        return [];
    }
  };
  return (event) => {
    try {
      return translate(event);
    } catch {
      // No such entry exists, so Rust learns that something was lost.
      return [{ unreadable: {} }];
    }
  };
}

/**
 * dsh also logs its own words to the model as user messages.
 * @param {Untyped} message
 * @param {boolean} isSubagent A subagent takes its prompts from its parent.
 * @returns {Entry[]}
 */
export function userMessage({ id, content, source }, isSubagent) {
  if (source.kind === "user" || (isSubagent && source.kind === "agent-message")) {
    return [{ prompt: { id, texts: textsOf(content), images: imagesOf(content).length } }];
  }
  if (source.kind === "goal") return [{ goalRound: { round: source.round } }];
  if (!source.summary) return [];
  // 0.1.5 gives every plugin's notice the kind `plugin`.
  const origin = source.plugin ?? source.kind;
  const kind = ["job", "subagent"].find((word) => origin.includes(word)) ?? "other";
  return [{ notice: { source: kind, summary: source.summary } }];
}

/**
 * 0.1.5 wraps a tool's result in a block; 0.2.1 puts it on the message.
 * @param {Untyped} data
 * @returns {{ toolCallId: string, content: Block[], isError?: boolean }}
 */
export function resultOf({ message }) {
  return message.toolCallId === undefined ? message.content[0] : message;
}

/** @param {Block[]} content */
export function imagesOf(content) {
  return content.flatMap(({ type, attachment }) => (type === "image" && attachment ? [attachment] : []));
}

/**
 * How full the context is. The log does not say so after a compaction.
 * @param {Untyped} projections
 * @returns {Entry}
 */
export function contextOf({ values }) {
  return { context: { used: values.contextPressure?.projectedTokens, size: values.contextPressure?.contextWindow } };
}

/** @param {Block[]} content */
function textsOf(content, kind = "text") {
  return content.flatMap(({ type, text }) => (type === kind && text ? [text] : []));
}

/**
 * @param {{ provider: string, model: string }} source
 * @param {Record<string, number> | undefined} usage
 * @returns {Entry[]}
 */
function spent({ provider: route, model }, usage) {
  if (!usage) return [];
  const input = usage.inputTokens + (usage.cacheWriteTokens ?? 0);
  return [{ spent: { route, model, tokens: { input, cached: usage.cacheReadTokens, output: usage.outputTokens } } }];
}

/**
 * @param {string} json
 * @returns {unknown}
 */
export function parsed(json) {
  try {
    return JSON.parse(json);
  } catch {
    return json;
  }
}
