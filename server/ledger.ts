// What the binary owes Paseo. Paseo never reconnects, so if the binary dies the entry settles these debts itself.
import type { Event, Input, TimelineItem } from "./paseo.ts";

interface Session {
  isChild: boolean;
  /** False for a subagent that has finished, whose outcome a crash must not change. */
  isLive: boolean;
  permissions: Set<string>;
  runningCalls: Map<string, TimelineItem>;
}

export class Ledger {
  readonly #unanswered = new Map<string, Input>();
  readonly #sessions = new Map<string, Session>();
  /** Why each session that died with a binary did so, until Paseo closes it. */
  readonly #lost = new Map<string, string>();

  sent(input: Input): void {
    const key = answerKey(input.requestId, input.sessionId, input.prompt?.clientMessageId);
    if (key === undefined) return;
    // Only the ids are kept, as a prompt may be megabytes long.
    const { type, requestId, sessionId, prompt } = input;
    const ids = { type, requestId, sessionId, prompt: prompt && { clientMessageId: prompt.clientMessageId } };
    this.#unanswered.set(key, ids);
  }

  received(event: Event): void {
    const key = answerKey(event.requestId, event.sessionId, event.clientMessageId);
    // An open is answered by `session.ready`, though `session.opened` may carry its id too.
    if (key !== undefined && event.type !== "session.opened") {
      const input = this.#unanswered.get(key);
      this.#unanswered.delete(key);
      if (event.type === "request.failed" && input?.type === "session.open")
        this.#sessions.delete(input.sessionId ?? "");
    }
    if (event.sessionId !== undefined) this.#follow(event.sessionId, event);
  }

  /** The events that end everything a dead binary left open. */
  settle(reason: string): Event[] {
    const answers = [...this.#unanswered.values()].flatMap((input) => answerForLost(input, reason));
    const closed = new Set(answers.filter(({ type }) => type === "session.closed").map(({ sessionId }) => sessionId));
    const endings: Event[] = [];
    const failures: Event[] = [];
    // A child opens after its parent, so the reverse order ends it while the parent is still there.
    for (const [sessionId, session] of [...this.#sessions].reverse()) {
      for (const permissionId of session.permissions) {
        endings.push({ type: "session.permission_resolved", sessionId, permissionId });
      }
      for (const call of session.runningCalls.values()) {
        endings.push({ type: "timeline.item", sessionId, item: { ...call, status: "failed", error: reason } });
      }
      if (!session.isLive || closed.has(sessionId)) continue;
      const failure = { type: "session.runtime_failed", sessionId, error: { message: reason } };
      if (session.isChild) {
        endings.push(failure);
      } else {
        failures.push(failure);
        this.#lost.set(sessionId, reason);
      }
    }
    this.#unanswered.clear();
    this.#sessions.clear();
    return [...endings, ...answers, ...failures];
  }

  /** The answer to an input for a session that died with an earlier binary, which the next one never knew. */
  answerIfLost(input: Input): Event[] | undefined {
    const sessionId = input.sessionId ?? "";
    const reason = this.#lost.get(sessionId);
    if (reason === undefined) return undefined;
    if (input.type === "session.close") this.#lost.delete(sessionId);
    return answerForLost(input, reason);
  }

  #follow(sessionId: string, event: Event): void {
    if (event.type === "session.opened") {
      const isChild = event.parentSessionId !== undefined;
      this.#sessions.set(sessionId, { isChild, isLive: true, permissions: new Set(), runningCalls: new Map() });
    }
    const session = this.#sessions.get(sessionId);
    if (!session) return;
    switch (event.type) {
      case "session.closed":
      case "session.runtime_failed":
        this.#sessions.delete(sessionId);
        break;
      case "session.turn":
        session.isLive = !session.isChild || event.state === "started";
        break;
      case "session.permission":
        if (event.request) session.permissions.add(event.request.id);
        break;
      case "session.permission_resolved":
        session.permissions.delete(event.permissionId ?? "");
        break;
      case "timeline.item":
        if (event.item?.callId === undefined) break;
        if (event.item.status === "running") session.runningCalls.set(event.item.callId, event.item);
        else session.runningCalls.delete(event.item.callId);
        break;
    }
  }
}

/** The event that fails a request or a prompt. Other inputs have none. */
export function refusal({ requestId, sessionId, prompt }: Input, message: string): Event | undefined {
  const error = { message };
  if (requestId !== undefined) return { type: "request.failed", requestId, error };
  if (!prompt) return undefined;
  const { clientMessageId } = prompt;
  return { type: "session.prompt_result", sessionId, clientMessageId, result: { type: "failed", error } };
}

function answerForLost(input: Input, reason: string): Event[] {
  const { requestId, sessionId, permissionId } = input;
  const completed = { type: "request.completed", requestId };
  switch (input.type) {
    // A dead session is as stopped and as closed as it can be, and a failure here would block Paseo's reload.
    case "session.close":
      return [{ type: "session.closed", sessionId }, completed];
    case "session.interrupt":
      return [completed];
    case "session.permission":
      return [{ type: "session.permission_resolved", sessionId, permissionId }];
    default: {
      const event = refusal(input, reason);
      return event ? [event] : [];
    }
  }
}

/** Pairs an input with its answer: a request by its id, a prompt by its session and message. */
function answerKey(requestId?: string, sessionId?: string, clientMessageId?: string): string | undefined {
  if (requestId !== undefined) return JSON.stringify([requestId]);
  return clientMessageId === undefined ? undefined : JSON.stringify([sessionId, clientMessageId]);
}
