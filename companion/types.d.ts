// dsh publishes no types for what the companion uses. These name the shapes; real dsh checks them in the tests.

// biome-ignore lint/suspicious/noExplicitAny: the one place where dsh's untyped values enter
export type Untyped = any;

/** The cordis context that dsh hands to a plugin. */
export interface Context {
  baseUrl: string;
  get(service: string): Untyped;
  on(event: string, listener: (...args: Untyped[]) => unknown, options?: object): () => void;
  emit(event: string, ...args: unknown[]): void;
  plugin(plugin: unknown, config?: unknown): Promise<unknown>;
  provide(service: string, value: unknown): void;
  isolate(service: string): Context;
}

export interface Agent {
  id: string;
  ctx: Context;
  status: string;
  session: Untyped;

  steer(message: object): void;
  followup(message: object): void;
  cancel(cause: { kind: string }): void;
  whenIdle(): Promise<void>;
}

export interface LogEvent {
  type: string;
  seq: number;
  time: number;
  data: Untyped;
  surfaceOp?: string | { op: string };
}

/** A block of a message's content. */
export interface Block {
  type: string;
  text?: string;
  attachment?: { attachmentId: string; mediaType: string };
}

/** An `Entry` of src/dsh/event.rs: one key, which names its kind. */
export type Entry = Record<string, object>;

export interface Logged {
  subagent?: string | undefined;
  time: number;
  entry: Entry;
}

/** What the parts of the companion share. */
export interface Companion {
  ctx: Context;
  channel: import("./channel.mjs").Channel;
  /** The agent that this process serves, once it has one. */
  root?: Agent;
  /** The tool call that the current asynchronous code belongs to. */
  call: import("node:async_hooks").AsyncLocalStorage<Untyped>;
  /** Where images that tools return are put for Paseo to show. */
  imageFolder: string;
  /** A private folder for the copy of the shipped presets that 0.1.5 needs. */
  presetCopy: string;
}

/** `_dsh/*` methods by name. */
export type Methods = Record<string, (params: Untyped) => unknown>;
