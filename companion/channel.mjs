// Owns stdio: serves `_dsh/*` and passes every other message to and from dsh's own ACP bridge.
import { warn } from "./services.mjs";

/** @import { Logged, Methods, Untyped } from "./types.d.ts" */

const PREFIX = "_dsh/";
/** Each line wakes Rust and then Paseo, which takes time from dsh on a small machine. */
const BATCH_MS = 40;

export class Channel {
  /** @type {Methods} */
  #methods = {};
  /** @type {Map<string, (reply: Untyped) => void>} */
  #waiting = new Map();
  /** @type {Logged[]} */
  #entries = [];
  /** @type {NodeJS.Timeout | undefined} */
  #due;
  /** @type {{ readable: ReadableStream, writable: WritableStream } | undefined} */
  #streams;
  #requests = 0;
  #booted;

  /** @param {Promise<unknown>} booted Input waits for this: the bridge would answer while other rows still load. */
  constructor(booted) {
    this.#booted = booted;
  }

  /** @param {Methods} methods */
  serve(methods) {
    this.#methods = methods;
  }

  bridgeStreams() {
    this.#streams ??= {
      readable: new ReadableStream({ start: (bridge) => void this.#read(bridge).catch(warn) }),
      writable: new WritableStream({
        // Entries say all that these updates would.
        write: (message) => (message.method === "session/update" ? undefined : this.#write(message)),
      }),
    };
    return this.#streams;
  }

  /**
   * Entries that come close together share a line, which still keeps its place among the other messages.
   * @param {Logged} logged
   */
  log(logged) {
    if (this.#entries.push(logged) === 1) this.#due = setTimeout(() => this.flush(), BATCH_MS);
  }

  flush() {
    clearTimeout(this.#due);
    if (this.#entries.length > 0) this.notify("entries", { entries: this.#entries.splice(0) });
  }

  /**
   * @param {string} method
   * @param {object} params
   */
  notify(method, params) {
    this.#write({ method: PREFIX + method, params });
  }

  /**
   * @param {string} method
   * @param {object} params
   * @param {AbortSignal} [signal]
   * @returns {Promise<Untyped>}
   */
  request(method, params, signal) {
    this.flush();
    return this.#request(method, params, signal);
  }

  /**
   * A request that does not wait behind the held entries, unless one of them starts a message.
   * @param {string} method
   * @param {object} params
   * @returns {Promise<Untyped>}
   */
  requestAhead(method, params) {
    if (this.#entries.some(({ entry }) => "prompt" in entry || "commandRun" in entry)) this.flush();
    return this.#request(method, params);
  }

  /**
   * @param {string} method
   * @param {object} params Gains the `serial` by which a withdrawal names the request.
   * @param {AbortSignal} [signal]
   * @returns {Promise<Untyped>}
   */
  #request(method, params, signal) {
    const serial = ++this.#requests;
    const id = PREFIX + serial; // The bridge's own ids are numbers.
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const withdraw = () => {
        this.#waiting.delete(id);
        this.notify("withdraw", { serial });
        reject(signal?.reason);
      };
      signal?.addEventListener("abort", withdraw, { once: true });
      this.#waiting.set(id, ({ result, error }) => {
        this.#waiting.delete(id);
        signal?.removeEventListener("abort", withdraw);
        if (error) reject(new Error(error.message));
        else resolve(result);
      });
      writeLine({ id, method: PREFIX + method, params: { serial, ...params } });
    });
  }

  /** @param {object} message */
  #write(message) {
    this.flush();
    writeLine(message);
  }

  /** @param {ReadableStreamDefaultController} bridge */
  async #read(bridge) {
    // When the parent dies, the end of stdin shuts dsh down in order; a write error must not get there first.
    process.stdout.on("error", () => {});
    process.stderr.on("error", () => {});
    await this.#booted;
    let line = "";
    try {
      // Not node:readline, which may also split at U+2028.
      for await (const chunk of process.stdin.setEncoding("utf8")) {
        const [first, ...rest] = chunk.split("\n");
        line += first;
        for (const next of rest) {
          this.#route(line, bridge).catch(warn);
          line = next;
        }
      }
    } finally {
      bridge.close();
    }
  }

  /**
   * @param {string} line
   * @param {ReadableStreamDefaultController} bridge
   */
  async #route(line, bridge) {
    const message = JSON.parse(line);
    const { id, method, params } = message;
    if (!String(method ?? id).startsWith(PREFIX)) return bridge.enqueue(message);
    if (!method) return this.#waiting.get(id)?.(message);
    try {
      const result = await this.#methods[method.slice(PREFIX.length)](params);
      this.#write({ id, result: result ?? null });
    } catch (/** @type {Untyped} */ error) {
      this.#write({ id, error: { code: -32603, message: String(error?.message ?? error) } });
    }
  }
}

/** @param {object} message */
function writeLine(message) {
  // The first newline ends whatever another plugin may have printed.
  process.stdout.write(`\n${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
}
