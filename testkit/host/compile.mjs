// Does what Paseo does to a plugin folder before it runs it, and fails where Paseo would.
// Usage: node compile.mjs PLUGIN_FOLDER OUT_FOLDER
// Writes the entry's bundle and the contract's validators, which would otherwise be compiled at each daemon start.
import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Ajv2020 } from "ajv/dist/2020.js";
import standaloneCode from "ajv/dist/standalone/index.js";
import { build } from "esbuild";

const CONTRACT = new URL("../../fixtures/paseo-contract.schema.json", import.meta.url);
const CHECKED = ["Event", "Status", "UsageAccount", "UsageReport"];
const [folder, out] = process.argv.slice(2);

const ajv = new Ajv2020({ discriminator: true, allowUnionTypes: true, code: { source: true } });
ajv.addSchema(JSON.parse(readFileSync(CONTRACT, "utf8")), "contract");
const manifest = JSON.parse(readFileSync(join(folder, "paseo-plugin.json"), "utf8"));
if (!ajv.validate("contract#/$defs/Manifest", manifest)) throw new Error(`paseo-plugin.json: ${ajv.errorsText()}`);

const { metafile, outputFiles } = await build({
  absWorkingDir: folder,
  entryPoints: ["index.server.ts"],
  bundle: true,
  format: "cjs",
  platform: "node",
  target: "node20",
  external: ["zod", "@getpaseo/*"],
  metafile: true,
  write: false,
});
const stray = Object.keys(metafile.inputs).filter((file) => !/^(index\.server\.ts$|server\/|shared\/)/.test(file));
if (stray.length > 0) throw new Error(`Paseo does not let the entry import ${stray.join(", ")}`);

mkdirSync(out, { recursive: true });
publish("bundle.cjs", outputFiles[0].text);
publish(
  "contract.cjs",
  standaloneCode(ajv, Object.fromEntries(CHECKED.map((name) => [name, `contract#/$defs/${name}`]))),
);
publish("folder", folder);

/**
 * Replaces a file in one step, since another test run may be reading it.
 * @param {string} name
 * @param {string} content
 * @returns {void}
 */
function publish(name, content) {
  writeFileSync(join(out, `${name}.new`), content);
  renameSync(join(out, `${name}.new`), join(out, name));
}
