// The binary as one launch sees it: started at first need, and again after it dies.
import type { Launch } from "./paseo.ts";
import { type Listener, Serve } from "./serve.ts";

/** What the binary answers to `plugin.connect`. */
export interface Terms {
  capabilities: string[];
  maxLineBytes: number;
}

interface Holder extends Listener {
  /** The capabilities that Paseo offered. */
  offered: readonly string[];
}

export class Backend {
  readonly launch: Launch;
  readonly #binary: string;
  #serve: Serve | undefined;
  #holder: Holder | undefined;
  #stopped: Promise<void> | undefined;

  constructor(binary: string, launch: Launch) {
    this.#binary = binary;
    this.launch = launch;
  }

  get isHeld(): boolean {
    return this.#holder !== undefined;
  }

  get isStopped(): boolean {
    return this.#stopped !== undefined;
  }

  request(type: string, fields?: object): Promise<unknown> {
    return this.#running().request(type, fields);
  }

  write(line: Buffer): void {
    this.#running().write(line);
  }

  /** Gives this process, and each one that replaces it, to a connection. */
  async hold(holder: Holder): Promise<Terms> {
    const serve = this.#running();
    this.#holder = holder;
    try {
      return await greet(serve, holder);
    } catch (error) {
      this.#holder = undefined;
      throw error;
    }
  }

  /** Final: a stopped backend starts nothing and reports nothing. */
  stop(): Promise<void> {
    this.#holder = undefined;
    this.#stopped ??= this.#serve?.stop() ?? Promise.resolve();
    return this.#stopped;
  }

  #running(): Serve {
    if (this.isStopped) throw new Error("The connection to DeepSeek Harness is closed. Reload the plugin.");
    if (this.#serve) return this.#serve;
    this.#serve = new Serve(this.#binary, this.launch, {
      event: (event) => this.#holder?.event(event),
      ended: (reason) => {
        this.#serve = undefined;
        this.#holder?.ended(reason);
      },
    });
    // The pipe keeps the order, so nothing needs to wait for this answer.
    if (this.#holder) greet(this.#serve, this.#holder).catch((error: Error) => console.error(error.message));
    return this.#serve;
  }
}

function greet(serve: Serve, holder: Holder): Promise<Terms> {
  return serve.request("plugin.connect", { capabilities: holder.offered }) as Promise<Terms>;
}
