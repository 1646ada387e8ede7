// Paseo's way into the plugin. It registers the provider and the usage source, and relays both to the binary.
import { z } from "zod";
import { Backends } from "./server/backends.ts";
import { connect } from "./server/connection.ts";
import { installedBinary } from "./server/installed.ts";
import type { Launch, Server } from "./server/paseo.ts";

const ICON = "icon.svg";

export default function register(server: Server): () => Promise<void> {
  const binary = installedBinary();
  const backends = new Backends(binary);
  const ask = async (launch: Launch | undefined, type: string, fields?: object): Promise<unknown> =>
    backends.for(launch).request(type, fields);

  server.registerProvider({
    id: "deepseek-harness",
    label: "DeepSeek Harness",
    description: "DeepSeek's coding agent, dsh",
    icon: ICON,
    // Paseo runs this command with --version before every call, which the binary answers far sooner than dsh.
    ...(binary === undefined ? {} : { command: [binary] }),
    status: ({ launch }) =>
      ask(launch, "plugin.status").catch((error: Error) => ({ available: false, diagnostic: error.message })),
    // Without a key Paseo goes on to ask for the status, which explains the fault.
    getCatalogCacheKey: ({ launch, force }) => ask(launch, "plugin.catalog_key", { force }).catch(() => undefined),
    connect: async ({ launch, capabilities }) => connect(backends.unheld(launch), capabilities),
  });

  // Usage calls carry no launch, so they borrow the last one that Paseo gave.
  server.registerUsageSource({
    id: "deepseek",
    label: "DeepSeek",
    icon: ICON,
    input: z.object({ dshHome: z.string() }),
    discover: async (scope) =>
      backends.lastLaunch ? ask(backends.lastLaunch, "plugin.usage_accounts", { scope }) : [],
    async fetch(input) {
      if (!backends.lastLaunch) throw new Error("DeepSeek Harness has not started yet. Refresh the provider list.");
      return ask(backends.lastLaunch, "plugin.usage_report", { input });
    },
  });

  return () => backends.stop();
}
