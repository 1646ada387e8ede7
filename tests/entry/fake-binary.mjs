// Stands in for `paseo-dsh serve`. It answers the plugin's requests, and otherwise does what an input's `fake` says.
import { closeSync, writeSync } from "node:fs";

if (process.argv[2] === "--version") process.exit(0);

const inputs = [];
const say = (event) => process.stdout.write(`${JSON.stringify(event)}\n`);
const results = {
  "plugin.status": () => ({ available: true, pid: process.pid, args: process.argv.slice(2), env: process.env, inputs }),
  "plugin.catalog_key": ({ force }) => `key ${force}`,
  "plugin.connect": ({ capabilities }) => ({ capabilities, maxLineBytes: 2 ** 20 }),
  "plugin.usage_accounts": () => [{ key: "main", input: { dshHome: process.env.DSH_HOME } }],
};

function take(input) {
  inputs.push(input);
  if (process.env.FAKE_CRASH_ON === input.type) process.exit(3);
  if (input.type.startsWith("plugin.")) {
    const result = results[input.type]?.(input);
    return say({ type: "plugin.reply", requestId: input.requestId, ...(result ? { result } : { error: "no can do" }) });
  }
  const { raw, events = [], deaf } = input.fake ?? {};
  if (deaf) {
    process.stdin.destroy();
    closeSync(0);
    setInterval(() => {}, 1000);
  }
  if (raw) writeSync(1, raw);
  events.forEach(say);
}

let partial = "";
process.stdin.setEncoding("utf8").on("data", (text) => {
  const lines = (partial + text).split("\n");
  partial = lines.pop();
  for (const line of lines) take(JSON.parse(line));
});
