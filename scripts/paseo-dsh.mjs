#!/usr/bin/env node
// The npm package's command: runs this platform's binary as if it had been called directly.
import { spawn } from "node:child_process";
import { constants } from "node:os";
import { NO_PREBUILT, prebuiltBinary } from "./prebuilt.mjs";

const binary = prebuiltBinary();
if (!binary) {
  console.error(`paseo-dsh: ${NO_PREBUILT}`);
  process.exit(1);
}

const child = spawn(binary, process.argv.slice(2), { stdio: "inherit" });
// A terminal sends Ctrl-C to the binary as well, so passing it on would count as a second press.
process.on("SIGINT", () => {});
process.on("SIGTERM", () => child.kill("SIGTERM"));
child.on("error", (error) => {
  console.error(`paseo-dsh: ${error.message}. Install the package again.`);
  process.exit(1);
});
child.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : (code ?? 1)));
