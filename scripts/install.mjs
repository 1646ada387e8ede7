// Puts the binary in the state folder and records which one it is for the entry. Paseo runs this as `build`.
// The binary cannot stay here: Paseo renames this folder afterwards, and never tells the entry where it went.
import { spawnSync } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { parseArgs } from "node:util";
import { binariesFolder, binaryPath, stateFolder } from "../server/places.mjs";
import { NO_PREBUILT, PLUGIN_FOLDER, prebuiltBinary } from "./prebuilt.mjs";

const USAGE = "Usage: node scripts/install.mjs [--binary PATH]";
/** The running plugin still needs its binary while an update installs, and after an update that fails. */
const BINARIES_KEPT = 5;
const HASH_LENGTH = 16;

try {
  const { values } = parseArgs({ options: { binary: { type: "string" }, help: { type: "boolean" } } });
  console.log(values.help ? USAGE : `Installed ${install(values.binary ?? prebuiltBinary() ?? buildWithCargo())}`);
} catch (error) {
  console.error(`Could not install paseo-dsh: ${error instanceof Error ? error.message : error}`);
  process.exitCode = 1;
}

/**
 * @param {string} source
 * @returns {string} Where the binary now is.
 */
function install(source) {
  const content = fs.readFileSync(source);
  const hash = createHash("sha256").update(content).digest("hex").slice(0, HASH_LENGTH);
  const path = binaryPath(hash);

  fs.mkdirSync(stateFolder(), { recursive: true });
  fs.chmodSync(stateFolder(), 0o700);
  fs.mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  // Windows refuses to replace a running program, so an intact copy is left alone.
  const isInstalled = fs.existsSync(path) && fs.readFileSync(path).equals(content);
  if (isInstalled) fs.chmodSync(path, 0o700);
  else writeAtomically(path, content, 0o700);

  const fault = startFault(path);
  if (fault) {
    if (!isInstalled) fs.rmSync(dirname(path), { recursive: true });
    throw new Error(`${source} does not run here (${fault}). Install from git, which builds a binary with Rust.`);
  }
  writeAtomically(join(PLUGIN_FOLDER, "server", "installed.json"), `${JSON.stringify({ hash })}\n`, 0o644);
  prune(hash);
  return path;
}

/** @returns {string} The binary that cargo made. */
function buildWithCargo() {
  if (!fs.existsSync(join(PLUGIN_FOLDER, "Cargo.toml"))) throw new Error(NO_PREBUILT);
  // A daemon started from the desktop has not read the shell profile that puts rustup's folder on PATH.
  const rustup = join(process.env.CARGO_HOME || join(homedir(), ".cargo"), "bin");
  process.env.PATH = [process.env.PATH, rustup].filter(Boolean).join(delimiter);

  const args = ["build", "--release", "--locked", "--bin", "paseo-dsh", "--message-format=json-render-diagnostics"];
  const cargo = spawnSync("cargo", args, {
    cwd: PLUGIN_FOLDER,
    encoding: "utf8",
    maxBuffer: Number.POSITIVE_INFINITY,
    stdio: ["ignore", "pipe", "inherit"],
  });
  if (cargo.error)
    throw new Error(`${cargo.error.message}. Building needs cargo: install Rust from https://rustup.rs.`);
  if (cargo.status !== 0) throw new Error("cargo build failed. Its output is above.");
  const messages = cargo.stdout.split("\n").filter((line) => line.startsWith("{"));
  const executable = messages.map((line) => JSON.parse(line).executable).findLast(Boolean);
  if (!executable) throw new Error("cargo build named no binary.");
  return executable;
}

/**
 * Catches a binary for another processor or C library now, while Paseo can still keep the old plugin.
 * @param {string} path
 * @returns {string | undefined}
 */
function startFault(path) {
  const run = spawnSync(path, ["--version"], { encoding: "utf8", timeout: 60_000 });
  if (run.status === 0) return undefined;
  return run.error?.message ?? (run.stderr.trim() || run.signal || `exit code ${run.status}`);
}

/**
 * @param {string} path
 * @param {Buffer | string} content
 * @param {number} mode
 * @returns {void}
 */
function writeAtomically(path, content, mode) {
  const draft = `${path}.${randomUUID()}`;
  try {
    fs.writeFileSync(draft, content, { mode, flush: true });
    fs.renameSync(draft, path);
  } finally {
    fs.rmSync(draft, { force: true });
  }
}

/**
 * Keeps the binaries that were installed most recently.
 * @param {string} current The hash of the one just installed.
 * @returns {void}
 */
function prune(current) {
  const now = new Date();
  fs.utimesSync(join(binariesFolder(), current), now, now);
  const others = fs
    .readdirSync(binariesFolder())
    .filter((name) => name !== current && name.length === HASH_LENGTH && /^[0-9a-f]+$/.test(name))
    .map((name) => join(binariesFolder(), name))
    .map((folder) => ({ folder, installed: fs.statSync(folder, { throwIfNoEntry: false })?.mtimeMs ?? 0 }))
    .sort((a, b) => b.installed - a.installed);
  for (const { folder } of others.slice(BINARIES_KEPT - 1)) {
    try {
      fs.rmSync(folder, { recursive: true, force: true });
    } catch {
      console.error(`Left the old binary in ${folder}, which could not be removed. It may be running.`);
    }
  }
}
