// Paseo's connection to the provider. It lasts longer than any one process behind it.
import type { Backend } from "./backend.ts";
import { Ledger, refusal } from "./ledger.ts";
import { encodeLine } from "./lines.ts";
import type { Connection, Event, Input } from "./paseo.ts";

export async function connect(backend: Backend, offered: readonly string[]): Promise<Connection> {
  const ledger = new Ledger();
  const listeners = new Set<(event: Event) => void>();

  function emit(...events: Event[]): void {
    for (const event of events) {
      for (const listener of listeners) {
        // An exception that reached the pipe's handler would end the plugin, and Paseo does not restart it.
        try {
          listener(event);
        } catch (error) {
          console.error(`paseo-dsh: Paseo failed to take a ${event.type} event:`, error);
        }
      }
    }
  }

  const { capabilities, maxLineBytes } = await backend.hold({
    offered,
    event(event) {
      ledger.received(event);
      emit(event);
    },
    ended: (reason) => emit(...ledger.settle(reason)),
  });

  async function send(input: Input): Promise<void> {
    const answer = ledger.answerIfLost(input);
    if (answer) return emit(...answer);

    const line = encodeLine(input);
    const bytes = line.length - "\n".length;
    if (bytes > maxLineBytes) {
      const limit = `${maxLineBytes} bytes (${maxLineBytes / 2 ** 20} MiB)`;
      const message = `This input is ${bytes} bytes and the limit is ${limit}. Send less text or smaller attachments.`;
      const event = refusal(input, message);
      if (!event) throw new Error(message);
      return emit(event);
    }
    backend.write(line);
    ledger.sent(input);
  }

  return {
    version: 1,
    capabilities,
    send,
    onEvent(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
    close: () => backend.stop(),
  };
}
