// Agent presets. 0.1.5 keeps them as folders; 0.2.1 has a registry, and ships them in the web profile's bundle.
import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { load } from "./services.mjs";

/** @import { Agent, Context, Untyped } from "./types.d.ts" */

/**
 * Gives a process that has the preset rows the presets that dsh ships.
 * @param {Context} ctx
 * @param {string} copy The folder that the overlay names as 0.1.5's preset root.
 */
export async function mountPresets(ctx, copy) {
  const registry = ctx.get("agentPresets");
  if (!registry.register) return copyShipped(ctx, copy);
  const taken = userDefinitions(ctx).map(({ id }) => id);
  unregistered = (await shippedDefinitions(ctx)).filter(({ id }) => !taken.includes(id));
}

/** Registering a preset loads its plugins, so each waits until it is wanted. @type {Untyped[]} */
let unregistered = [];
/** @type {Map<string, Promise<unknown>>} */
const registrations = new Map();

/**
 * @param {Context} ctx
 * @param {string} id
 * @returns {Promise<Untyped>}
 */
async function registryWith(ctx, id) {
  const registry = ctx.get("agentPresets");
  const definition = unregistered.find((definition) => definition.id === id);
  if (definition && !registrations.has(id)) registrations.set(id, registry.register(definition));
  await registrations.get(id);
  return registry;
}

/**
 * @param {Context} ctx
 * @param {Agent} agent
 * @param {string} id
 */
export async function usePreset(ctx, agent, id) {
  const registry = await registryWith(ctx, id);
  const isLogged = ctx.get("sessionProjections").stateOf(agent.session, "agentPreset") === id;
  await (isLogged ? registry.recompose(agent.ctx, id) : registry.select(agent, id));
}

/**
 * The key under which dsh finds a preset's commands and skills when it has no agent.
 * @param {Context} ctx
 * @param {string} id
 * @returns {Promise<unknown>}
 */
export async function scopeOf(ctx, id) {
  const registry = await registryWith(ctx, id);
  return registry.acquireScope ? (await registry.acquireScope(id)).key : registry.standingKeyFor(id);
}

/**
 * Works without the preset rows.
 * @param {Context} ctx
 * @param {string} copy A folder that this may fill.
 */
export async function listPresets(ctx, copy) {
  /** @type {{ id: string, name?: string, description?: string, broken?: unknown, path?: string, plugins?: unknown }[]} */
  let presets;
  if (ctx.get("profileContext")) {
    presets = [...userDefinitions(ctx), ...(await shippedDefinitions(ctx))];
  } else {
    await copyShipped(ctx, copy);
    const { discoverPresets } = await load(ctx, "dsh-agent-presets");
    const own = join(process.env.DSH_HOME ?? "", ".agent-presets");
    const roots = [
      { path: copy, trust: "system" },
      { path: own, trust: "user" },
    ];
    presets = await discoverPresets(roots, ctx.baseUrl);
  }
  return presets
    .filter(({ id, broken }, at) => !broken && presets.findIndex((other) => other.id === id) === at)
    .map(({ id, name, description, path, plugins }) => {
      const definition = path ? readFileSync(path, "utf8") : JSON.stringify(plugins ?? []);
      return { id, name, description, canPlan: definition.includes("@deepseek-ai/dsh-plan-mode") };
    });
}

/**
 * @param {Context} ctx
 * @returns {Untyped[]}
 */
function userDefinitions(ctx) {
  return [...ctx.get("loader").entries()]
    .filter(({ options }) => options.name === "@deepseek-ai/dsh-agent-preset" && options.disabled !== true)
    .map(({ options }) => options.config)
    .filter((definition) => definition?.id);
}

/**
 * @param {Context} ctx
 * @returns {Promise<Untyped[]>}
 */
async function shippedDefinitions(ctx) {
  const { loadOverlayPatches } = await load(ctx, "dsh-app-boot");
  const { resolve } = createRequire(ctx.get("profileContext").installAnchor);
  const folder = dirname(resolve("@deepseek-ai/dsh-web-app/presets/standard.patch.yml"));
  return readdirSync(folder)
    .filter((file) => file.endsWith(".patch.yml"))
    .map((file) => loadOverlayPatches("dsh", join(folder, file))[0].insert[0].config);
}

/**
 * A packed 0.1.5 cannot scan the folder inside itself, and `fs.cp` cannot read it.
 * @param {Context} ctx
 * @param {string} copy
 */
async function copyShipped(ctx, copy) {
  /** @type {(from: string, to: string) => void} */
  const copyTree = (from, to) => {
    if (statSync(from).isFile()) return writeFileSync(to, readFileSync(from));
    mkdirSync(to, { recursive: true });
    for (const name of readdirSync(from)) copyTree(join(from, name), join(to, name));
  };
  // A second copy would look like an edit to a preset in use.
  if (statSync(copy, { throwIfNoEntry: false })) return;
  const { SHIPPED_PRESET_ROOT } = await load(ctx, "dsh-agent-presets");
  copyTree(SHIPPED_PRESET_ROOT, copy);
}
