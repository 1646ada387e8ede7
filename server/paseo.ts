// The parts of Paseo's plugin contract that the entry reads. Whatever it only passes on is `unknown`.
import type { ZodType } from "zod";

export interface Server {
  registerProvider(provider: Provider): void;
  registerUsageSource(source: UsageSource): void;
}

export interface Launch {
  command: string;
  args: readonly string[];
  env: Readonly<Record<string, string>>;
}

interface Provider {
  id: string;
  label: string;
  description: string;
  icon: string;
  command?: string[];
  status(request: { launch?: Launch }): Promise<unknown>;
  getCatalogCacheKey(request: { launch?: Launch; force?: boolean }): Promise<unknown>;
  connect(request: { launch?: Launch; capabilities: readonly string[] }): Promise<Connection>;
}

interface UsageSource {
  id: string;
  label: string;
  icon: string;
  input: ZodType;
  discover(scope: unknown): Promise<unknown>;
  fetch(input: unknown): Promise<unknown>;
}

export interface Connection {
  version: 1;
  capabilities: string[];
  send(input: Input): Promise<void>;
  onEvent(listener: (event: Event) => void): () => void;
  close(): Promise<void>;
}

export interface Input {
  type: string;
  requestId?: string;
  sessionId?: string;
  prompt?: { clientMessageId: string };
  permissionId?: string;
}

export interface Event {
  type: string;
  requestId?: string;
  sessionId?: string;
  parentSessionId?: string;
  clientMessageId?: string;
  permissionId?: string;
  request?: { id: string };
  item?: TimelineItem;
  state?: string;
  result?: unknown;
  error?: unknown;
}

export interface TimelineItem {
  callId?: string;
  status?: string;
  error?: unknown;
}
