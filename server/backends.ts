// Keeps one backend for each launch, so that a status costs a round trip and no spawn.
import { isDeepStrictEqual } from "node:util";
import { Backend } from "./backend.ts";
import { RESTORE_BINARY } from "./installed.ts";
import type { Launch } from "./paseo.ts";

export class Backends {
  readonly #binary: string | undefined;
  #all: Backend[] = [];
  #lastLaunch: Launch | undefined;
  #stopped = false;

  constructor(binary: string | undefined) {
    this.#binary = binary;
  }

  get lastLaunch(): Launch | undefined {
    return this.#lastLaunch;
  }

  /** Any backend of this launch. */
  for(launch: Launch | undefined): Backend {
    return this.#pick(launch, () => true);
  }

  /** A backend of this launch that no connection holds: each connection has a process to itself. */
  unheld(launch: Launch | undefined): Backend {
    return this.#pick(launch, (backend) => !backend.isHeld);
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await Promise.all(this.#all.map((backend) => backend.stop()));
  }

  #pick(launch: Launch | undefined, suits: (backend: Backend) => boolean): Backend {
    // Paseo gives no launch to a provider without a command, and the entry registers none without a binary.
    if (!this.#binary || !launch) throw new Error(`The paseo-dsh binary is not installed. ${RESTORE_BINARY}`);
    if (this.#stopped) throw new Error("The DeepSeek Harness plugin has been stopped.");
    this.#lastLaunch = launch;

    const matches = (backend: Backend): boolean => isDeepStrictEqual(backend.launch, launch);
    for (const backend of this.#all) {
      if (!backend.isHeld && !matches(backend)) void backend.stop();
    }
    this.#all = this.#all.filter((backend) => !backend.isStopped);

    let backend = this.#all.find((known) => matches(known) && suits(known));
    if (!backend) {
      backend = new Backend(this.#binary, launch);
      this.#all.push(backend);
    }
    return backend;
  }
}
