// The binaries that the npm package carries, one folder for each platform.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { BINARY_NAME } from "../server/places.mjs";

export const PLUGIN_FOLDER = fileURLToPath(new URL("..", import.meta.url));
const PLATFORM = `${process.platform}-${process.arch}`;
export const NO_PREBUILT = `This package has no binary for ${PLATFORM}. Install from git, which builds one with Rust.`;

/**
 * This platform's binary, if the package has one.
 * @returns {string | undefined}
 */
export function prebuiltBinary() {
  const path = join(PLUGIN_FOLDER, "prebuilt", PLATFORM, BINARY_NAME);
  return existsSync(path) ? path : undefined;
}
