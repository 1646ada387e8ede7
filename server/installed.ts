// Finds the binary that the install script put in place for this copy of the plugin.
import { existsSync } from "node:fs";
import { binaryPath } from "./places.mjs";

export const RESTORE_BINARY =
  "Run `node scripts/install.mjs` in the plugin's folder and then `paseo plugin reload deepseek-harness`, " +
  "or remove the plugin and add it again.";

export function installedBinary(): string | undefined {
  const hash = recordedHash();
  const path = hash === undefined ? undefined : binaryPath(hash);
  return path !== undefined && existsSync(path) ? path : undefined;
}

function recordedHash(): string | undefined {
  // esbuild inlines the record, and lets a missing one pass only as a `require` directly inside `try`.
  try {
    return require("./installed.json").hash;
  } catch {
    return undefined;
  }
}
