// One `paseo-dsh serve` process, from spawn to exit.
import { type ChildProcess, spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { RESTORE_BINARY } from "./installed.ts";
import { encodeLine, splitLines } from "./lines.ts";
import type { Event, Launch } from "./paseo.ts";
import { stateFolder } from "./places.mjs";

/** Paseo allows 2 s for the whole of a plugin's shutdown. The binary carries on stopping its children after that. */
const EXIT_WAIT_MS = 1500;
/** How long to keep reading after the exit, in case an orphan holds the pipe open. */
const DRAIN_MS = 500;

export interface Listener {
  event(event: Event): void;
  /** Called once, after the last event. */
  ended(reason: string): void;
}

export class Serve {
  readonly #child: ChildProcess;
  readonly #listener: Listener;
  readonly #ended: Promise<void>;
  readonly #replies = new Map<string, (reply: Pick<Event, "result" | "error">) => void>();
  #requests = 0;
  #stopping = false;

  constructor(binary: string, launch: Launch, listener: Listener) {
    const args = ["serve", "--state", stateFolder(), "--", launch.command, ...launch.args];
    const child = spawn(binary, args, { env: launch.env, stdio: ["pipe", "pipe", "inherit"], windowsHide: true });
    this.#child = child;
    this.#listener = listener;
    this.#ended = new Promise<string>((resolve) => {
      child.on("error", (error: NodeJS.ErrnoException) =>
        resolve(`Could not start ${binary} (${error.code}). ${RESTORE_BINARY}`),
      );
      child.on("close", (code, signal) =>
        resolve(
          `paseo-dsh stopped (${signal ?? `exit code ${code}`}) and starts again at the next request. ` +
            "See `paseo plugin logs deepseek-harness` for the cause.",
        ),
      );
    }).then((reason) => this.#end(reason));
    child.on("exit", () => setTimeout(() => child.stdout?.destroy(), DRAIN_MS).unref());
    // A broken pipe means that the process is ending, which `close` reports. A failed spawn may have no pipes at all.
    child.stdin?.on("error", () => {});
    child.stdout?.on("error", () => {});
    child.stdout?.on(
      "data",
      splitLines((line) => this.#read(line)),
    );
  }

  write(line: Buffer): void {
    this.#child.stdin?.write(line);
  }

  /** Makes one of the plugin's own requests, whose replies Paseo never sees. */
  request(type: string, fields: object = {}): Promise<unknown> {
    const requestId = `plugin-${++this.#requests}`;
    return new Promise((resolve, reject) => {
      this.write(encodeLine({ ...fields, type, requestId }));
      this.#replies.set(requestId, ({ result, error }) =>
        error === undefined ? resolve(result) : reject(new Error(String(error))),
      );
    });
  }

  /** Ends stdin once the plugin's own requests are answered, and waits briefly for the exit. */
  async stop(): Promise<void> {
    this.#stopping = true;
    this.#endInputIfDone();
    await Promise.race([this.#ended, sleep(EXIT_WAIT_MS, undefined, { ref: false })]);
  }

  #read(line: Buffer): void {
    const event = parseEvent(line);
    if (!event) {
      console.error(`paseo-dsh: ignored ${line.length} bytes of output that are not an event`);
    } else if (event.type === "plugin.reply") {
      const requestId = event.requestId ?? "";
      this.#replies.get(requestId)?.(event);
      this.#replies.delete(requestId);
      this.#endInputIfDone();
    } else {
      this.#listener.event(event);
    }
  }

  #endInputIfDone(): void {
    if (this.#stopping && this.#replies.size === 0) this.#child.stdin?.end();
  }

  #end(reason: string): void {
    for (const reply of this.#replies.values()) reply({ error: reason });
    this.#replies.clear();
    this.#listener.ended(reason);
  }
}

function parseEvent(line: Buffer): Event | undefined {
  try {
    const event = JSON.parse(line.toString());
    return typeof event?.type === "string" ? event : undefined;
  } catch {
    return undefined;
  }
}
