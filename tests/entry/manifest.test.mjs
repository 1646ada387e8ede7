import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT, readJson, stage } from "./stage.mjs";

test("the entry and Paseo's manifest use the names that the binary does", (t) => {
  const { provider, usage } = stage(t).load();
  const facts = readJson(ROOT, "plugin-manifest.json");
  assert.deepEqual([provider.id, provider.label], [facts.providerId, facts.providerLabel]);
  assert.deepEqual([usage.id, usage.label], ["deepseek", "DeepSeek"]);
  assert.equal(readJson(ROOT, "paseo-plugin.json").id, facts.providerId);
});

test("the npm package has the crate's version", () => {
  const [, version] = readFileSync(join(ROOT, "Cargo.toml"), "utf8").match(/^version = "(.*)"/m);
  assert.equal(readJson(ROOT, "package.json").version, version);
});

test("the icons follow Paseo's rules, since a bad one fails the load", (t) => {
  const { provider, usage } = stage(t).load();
  for (const { icon } of [provider, usage]) {
    const svg = readFileSync(join(ROOT, icon), "utf8");
    assert.ok(svg.startsWith("<svg") && svg.length <= 64 * 1024);
    assert.doesNotMatch(svg, /<(script|style|foreignObject)|\son\w+\s*=|javascript:|href/i);
  }
});
