// The process in which Paseo runs a plugin, driven by testkit's `Paseo` with one JSON object a line.
// Usage: node plugin-process.mjs COMPILED_FOLDER
// In:  {id, call, ...arguments}.  Out: {id, result}, {id, error}, {event} and {violation}.
import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, isAbsolute, join } from "node:path";

/** @typedef {{ override: string[] | null, env: Record<string, string> }} Settings The daemon's, for this provider. */

const [compiled] = process.argv.slice(2);
const require = createRequire(import.meta.url);
const write = process.stdout.write.bind(process.stdout);
// Paseo sends a plugin's stdout to its log.
process.stdout.write = process.stderr.write.bind(process.stderr);

const contract = evaluate("contract.cjs");
/** @type {any} */
let provider;
/** @type {any} */
let usageSource;
/** @type {any} */
let connection;
const cleanUp = evaluate("bundle.cjs").default({
  registerProvider: (/** @type {object} */ registration) => {
    provider = withValidIcon(registration);
  },
  registerUsageSource: (/** @type {object} */ registration) => {
    usageSource = withValidIcon(registration);
  },
});
if (typeof cleanUp !== "function") throw new Error("The entry must return its cleanup function.");

/** @type {Record<string, (request: any) => unknown>} */
const calls = {
  registered: () => ({ provider: provider.id, label: provider.label, usageSource: usageSource.id }),
  status: async ({ settings }) => checked("Status", await provider.status({ launch: await launch(settings) })),
  catalogKey: async ({ settings, force }) =>
    provider.getCatalogCacheKey({ scope: "global", force, launch: await launch(settings) }),
  async connect({ settings, capabilities }) {
    connection = await provider.connect({ launch: await launch(settings), versions: [1], capabilities });
    connection.onEvent((/** @type {unknown} */ event) => tell({ event: checked("Event", event) }));
    return { version: connection.version, capabilities: connection.capabilities };
  },
  send: ({ input }) => connection.send(input),
  discover: async ({ scope }) =>
    (await usageSource.discover(scope)).map((/** @type {unknown} */ account) => checked("UsageAccount", account)),
  fetch: async ({ input }) =>
    checked("UsageReport", await usageSource.fetch(await usageSource.input.parseAsync(input))),
  async stop() {
    await cleanUp();
    await connection?.close();
  },
};

// Node's readline would also split at U+2028, which JSON allows inside a string.
let unfinished = "";
process.stdin.setEncoding("utf8").on("end", () => process.exit(0));
process.stdin.on("data", (/** @type {string} */ chunk) => {
  const [first, ...rest] = chunk.split("\n");
  const lines = [unfinished + first, ...rest];
  unfinished = lines.pop() ?? "";
  for (const line of lines) answer(JSON.parse(line));
});

/**
 * @param {{ id: number, call: string }} request
 * @returns {Promise<void>}
 */
async function answer(request) {
  try {
    tell({ id: request.id, result: await calls[request.call](request) });
  } catch (error) {
    tell({ id: request.id, error: error instanceof Error ? error.message : String(error) });
  }
}

/**
 * @param {object} message
 * @returns {void}
 */
function tell(message) {
  write(`${JSON.stringify(message)}\n`);
}

/**
 * Runs CommonJS from a string, as Paseo does, so that it cannot learn where it came from.
 * @param {string} name
 * @returns {any} Its exports.
 */
function evaluate(name) {
  const module = { exports: {} };
  const run = new Function("require", "module", "exports", readFileSync(join(compiled, name), "utf8"));
  run((/** @type {string} */ id) => require(id), module, module.exports);
  return module.exports;
}

/**
 * @template T
 * @param {string} definition
 * @param {T} value
 * @returns {T}
 */
function checked(definition, value) {
  const validate = contract[definition];
  if (!validate(value)) {
    const [{ instancePath, message, params }] = validate.errors;
    const shown = JSON.stringify(value)?.slice(0, 500).toWellFormed();
    tell({ violation: `${definition}${instancePath} ${message} ${JSON.stringify(params)} in ${shown}` });
  }
  return value;
}

/**
 * @param {{ icon?: string }} registration
 * @returns {object}
 */
function withValidIcon(registration) {
  if (registration.icon === undefined) return registration;
  const svg = readFileSync(join(readFileSync(join(compiled, "folder"), "utf8"), registration.icon), "utf8");
  const forbidden = /<(script|style|foreignObject)|\son\w+=|javascript:|href=["'][^#]/i;
  if (!svg.startsWith("<svg") || svg.length > 65_536 || forbidden.test(svg))
    throw new Error("Paseo refuses this icon.");
  return registration;
}

/**
 * Finds the provider's command and runs it with --version, as Paseo does before each call that takes a launch.
 * @param {Settings} settings
 * @returns {Promise<object | undefined>}
 */
async function launch({ override, env }) {
  if (!provider.command) return undefined;
  const [name, ...args] = override ?? provider.command;
  const candidates = isAbsolute(name) ? [name] : env.PATH.split(delimiter).map((folder) => join(folder, name));
  const command = candidates.find((path) => existsSync(path));
  if (!command) throw new Error(`${name} not found on PATH`);
  await new Promise((resolve) => execFile(command, ["--version"], { env, timeout: 2000 }, resolve));
  return { command, args, env };
}
