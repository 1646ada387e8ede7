// A copy of the plugin folder with a Paseo home of its own, so that no test touches a developer's install.
import { spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const NEEDS_SHEBANG = { skip: process.platform === "win32" && "the fake binary is a script" };
export const readJson = (...parts) => JSON.parse(readFileSync(join(...parts), "utf8"));

export function stage(t) {
  const root = mkdtempSync(join(tmpdir(), "paseo dsh 项目-"));
  const plugin = join(root, "plugin");
  const home = join(root, "paseo");
  const cleanups = [];
  t.after(async () => {
    for (const cleanup of cleanups) await cleanup();
    rmSync(root, { recursive: true });
  });
  for (const name of ["index.server.ts", "server", "scripts"]) {
    cpSync(join(ROOT, name), join(plugin, name), {
      recursive: true,
      filter: (path) => !path.endsWith("installed.json"),
    });
  }

  /** Writes a program that runs the fake binary. Each `edition` has its own content hash. */
  function fakeBinary(edition = 0) {
    const path = join(root, `fake-${edition}`);
    const source = new URL("fake-binary.mjs", import.meta.url);
    writeFileSync(path, `#!${process.execPath}\nimport(${JSON.stringify(source)}); // ${edition}\n`, { mode: 0o755 });
    return path;
  }

  function script(name, args = [], env = {}) {
    const options = { env: { HOME: root, PATH: root, PASEO_HOME: home, ...env }, encoding: "utf8" };
    return spawnSync(process.execPath, [join(plugin, "scripts", name), ...args], options);
  }

  /** Bundles and evaluates the entry, as Paseo does at every start. */
  function load(paseoHome = home) {
    const { outputFiles } = buildSync({
      entryPoints: [join(plugin, "index.server.ts")],
      bundle: true,
      format: "cjs",
      platform: "node",
      target: "node20",
      external: ["zod"],
      write: false,
    });
    const module = { exports: {} };
    new Function("require", "module", outputFiles[0].text)(createRequire(import.meta.url), module);
    process.env.PASEO_HOME = paseoHome;
    const loaded = {};
    loaded.cleanup = module.exports.default({
      registerProvider: (provider) => Object.assign(loaded, { provider }),
      registerUsageSource: (usage) => Object.assign(loaded, { usage }),
    });
    cleanups.push(loaded.cleanup);
    return loaded;
  }

  return { root, plugin, home, state: join(home, "plugin-data", "deepseek-harness"), fakeBinary, script, load };
}
