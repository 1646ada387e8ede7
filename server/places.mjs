// Where the binary lives. The install script and the entry must agree on it, and Paseo tells neither.
import { homedir } from "node:os";
import { join, resolve } from "node:path";

export const BINARY_NAME = process.platform === "win32" ? "paseo-dsh.exe" : "paseo-dsh";

/**
 * The plugin's state folder, which outlives updates.
 * @returns {string}
 */
export function stateFolder() {
  const home = (process.env.PASEO_HOME?.trim() || "~/.paseo").replace(/^~(?=$|[\\/])/, () => homedir());
  return resolve(home, "plugin-data", "deepseek-harness");
}

/**
 * The folder that holds one subfolder for each installed binary.
 * @returns {string}
 */
export function binariesFolder() {
  return join(stateFolder(), "bin");
}

/**
 * @param {string} hash The binary's content hash.
 * @returns {string}
 */
export function binaryPath(hash) {
  return join(binariesFolder(), hash, BINARY_NAME);
}
