import assert from "node:assert/strict";
import { renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Ajv2020 } from "ajv/dist/2020.js";
import { NEEDS_SHEBANG, ROOT, readJson, stage } from "./stage.mjs";

const OPTIONS = { ...NEEDS_SHEBANG, timeout: 120_000 };
const launch = (env = {}) => ({ command: "/bin/my dsh", args: ["--profile", "acp"], env });
const opened = (sessionId, more) => ({ type: "session.opened", sessionId, ...more });
const turn = (sessionId, state) => ({ type: "session.turn", sessionId, state });
const prompt = (sessionId, clientMessageId, more) => ({
  type: "session.prompt",
  sessionId,
  prompt: { clientMessageId, ...more },
});
const outline = (event) =>
  [event.type, event.sessionId, event.requestId, event.clientMessageId, event.permissionId, event.item?.callId]
    .concat(event.result?.type, event.item?.status)
    .filter(Boolean)
    .join(" ");

const contract = new Ajv2020({ discriminator: true, allowUnionTypes: true });
contract.addSchema(readJson(ROOT, "fixtures", "paseo-contract.schema.json"), "contract");

/** Outlines events that the entry made itself, which must fit Paseo's contract as the binary's do. */
function checked(events) {
  for (const event of events) assert.ok(contract.validate("contract#/$defs/Event", event), contract.errorsText());
  return events.map(outline);
}

function isAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

async function until(condition) {
  const signal = AbortSignal.timeout(60_000);
  while (!condition()) await sleep(5, undefined, { signal });
}

function start(t) {
  const site = stage(t);
  assert.equal(site.script("install.mjs", ["--binary", site.fakeBinary()]).status, 0);
  const plugin = site.load();
  return { site, ...plugin, status: (env) => plugin.provider.status({ launch: launch(env) }) };
}

async function connected(t) {
  const plugin = start(t);
  const connection = await plugin.provider.connect({ launch: launch(), capabilities: ["permission"] });
  const events = [];
  connection.onEvent((event) => events.push(event));
  return {
    ...plugin,
    connection,
    events,
    /** Has the binary emit `said` in answer to `input`, and forgets them once they are relayed. */
    async play(input, ...said) {
      await connection.send({ ...input, fake: { events: said } });
      await plugin.status();
      assert.deepEqual(events.splice(0), said);
    },
    async crash() {
      process.kill((await plugin.status()).pid, "SIGKILL");
      await until(() => events.length > 0);
      return events.splice(0);
    },
  };
}

describe("processes", OPTIONS, () => {
  test("one serves status, cache key and the connection of a launch", async (t) => {
    const { provider, site, status } = start(t);
    const first = await status({ A: "1", B: "2" });
    assert.deepEqual(first.args, ["serve", "--state", site.state, "--", "/bin/my dsh", "--profile", "acp"]);
    assert.deepEqual([first.env.A, first.env.PASEO_HOME], ["1", undefined]);
    const same = launch({ B: "2", A: "1" });
    assert.equal(await provider.getCatalogCacheKey({ launch: same, force: true }), "key true");
    const connection = await provider.connect({ launch: same, capabilities: ["permission"] });
    assert.deepEqual([connection.version, connection.capabilities], [1, ["permission"]]);
    const { pid, inputs } = await status(same.env);
    assert.equal(pid, first.pid);
    assert.equal(inputs.length, 4);
  });

  test("a new launch stops an unheld one after its answers, and spares a held one", async (t) => {
    const { status } = await connected(t);
    const held = await status();
    const [unheld, newest] = await Promise.all([status({ A: "1" }), status({ A: "2" })]);
    assert.ok(unheld.available);
    await until(() => !isAlive(unheld.pid));
    assert.ok(isAlive(newest.pid));
    assert.equal((await status()).pid, held.pid);
  });

  test("each connection has its own, which ends when it closes", async (t) => {
    const { provider, connection, status, events } = await connected(t);
    const { pid } = await status();
    const second = await provider.connect({ launch: launch(), capabilities: [] });
    await connection.send({ type: "catalog", requestId: "pending" });
    await connection.close();
    await until(() => !isAlive(pid));
    assert.deepEqual(events, []);
    await assert.rejects(connection.send({ type: "catalog", requestId: "late" }), /closed/);
    await second.send({ type: "catalog", requestId: "mine" });
    assert.ok((await status()).inputs.some(({ requestId }) => requestId === "mine"));
  });

  test("cleanup ends them all and starts no more", async (t) => {
    const { cleanup, status } = await connected(t);
    const pids = [(await status()).pid, (await status({ A: "1" })).pid];
    await cleanup();
    await until(() => !pids.some(isAlive));
    assert.match((await status()).diagnostic, /stopped/);
  });

  test("usage goes to the last launch, and there is none before the first", async (t) => {
    const { usage, status } = start(t);
    assert.deepEqual(await usage.discover({ kind: "global" }), []);
    await status({ DSH_HOME: "/old" });
    await status({ DSH_HOME: "/new" });
    const [{ input }] = await usage.discover({ kind: "global" });
    assert.deepEqual(await usage.input.parseAsync(input), { dshHome: "/new" });
    await assert.rejects(usage.fetch(input), /no can do/);
  });
});

describe("the pipe", OPTIONS, () => {
  test("carries long lines and line separators whole, and skips what is no event", async (t) => {
    const { play, connection, status, events } = await connected(t);
    await play({ type: "x" }, { type: "long", text: "项\u2028😀\r".repeat(50_000) }, { type: "short" });
    t.mock.method(console, "error", () => {});
    await connection.send({ type: "x", text: "half \ud83d", fake: { raw: 'noise\nnull\n{"type":"after"}\n' } });
    assert.equal((await status()).inputs.at(-2).text, "half \ud83d", "it goes as an escape, which the binary mends");
    assert.deepEqual(events, [{ type: "after" }]);
  });

  test("refuses an input over the limit, and only that one", async (t) => {
    const { connection, events, status } = await connected(t);
    const room = 2 ** 20 - JSON.stringify({ type: "catalog", requestId: "a", cwd: "" }).length;
    await connection.send({ type: "catalog", requestId: "a", cwd: "x".repeat(room) });
    await connection.send({ type: "catalog", requestId: "b", cwd: "x".repeat(room + 1) });
    await connection.send(prompt("s", "m", { text: "项".repeat(400_000) }));
    await assert.rejects(connection.send({ type: "session.permission", response: "x".repeat(2 ** 20) }), /1 MiB/);
    assert.deepEqual(checked(events), ["request.failed b", "session.prompt_result s m failed"]);
    assert.match(events[0].error.message, /1048576 bytes \(1 MiB\)/);
    const types = (await status()).inputs.map(({ type }) => type);
    assert.deepEqual(types, ["plugin.connect", "catalog", "plugin.status"]);
  });

  test("survives a listener that throws", async (t) => {
    const { connection, play } = await connected(t);
    const logged = t.mock.method(console, "error", () => {});
    const unsubscribe = connection.onEvent(() => assert.fail("a fault in the host"));
    await play({ type: "x" }, { type: "one" }, { type: "two" });
    unsubscribe();
    await play({ type: "x" }, { type: "three" });
    assert.equal(logged.mock.callCount(), 2);
  });
});

describe("when the binary dies", OPTIONS, () => {
  test("everything that was open is ended, and nothing else", async (t) => {
    const { play, crash } = await connected(t);
    const card = { type: "tool_call", id: "card", name: "bash", detail: { type: "shell", command: "ls" }, error: null };
    const call = (callId, status) => ({ type: "timeline.item", sessionId: "root", item: { ...card, callId, status } });
    const ask = (id) => ({ type: "session.permission", sessionId: "root", request: { id } });
    await play(
      { type: "session.open", requestId: "open", sessionId: "root" },
      opened("root", { requestId: "open" }),
      { type: "session.ready", sessionId: "root", requestId: "open" },
      opened("gone"),
      { type: "session.closed", sessionId: "gone" },
    );
    await play(
      prompt("root", "answered"),
      { type: "session.prompt_result", sessionId: "root", clientMessageId: "answered" },
      opened("child", { parentSessionId: "root" }),
      opened("grandchild", { parentSessionId: "child" }),
      opened("finished", { parentSessionId: "root" }),
      turn("finished", "completed"),
      turn("root", "completed"),
      call("done", "running"),
      call("done", "completed"),
      call("busy", "running"),
      ask("granted"),
      { type: "session.permission_resolved", sessionId: "root", permissionId: "granted" },
      ask("waiting"),
    );
    await play(prompt("root", "unanswered"));
    await play({ type: "catalog", requestId: "models" });
    await play({ type: "session.open", requestId: "slow", sessionId: "half" }, opened("half", { requestId: "slow" }));
    await play({ type: "session.close", requestId: "bye", sessionId: "closing" }, opened("closing"));
    await play({ type: "session.open", requestId: "bad", sessionId: "refused" }, opened("refused"), {
      type: "request.failed",
      requestId: "bad",
    });

    const events = await crash();
    assert.deepEqual(checked(events), [
      "session.runtime_failed grandchild",
      "session.runtime_failed child",
      "session.permission_resolved root waiting",
      "timeline.item root busy failed",
      "session.prompt_result root unanswered failed",
      "request.failed models",
      "request.failed slow",
      "session.closed closing",
      "request.completed bye",
      "session.runtime_failed half",
      "session.runtime_failed root",
    ]);
    assert.match(events.at(-1).error.message, /SIGKILL/);
  });

  test("the entry answers for lost sessions, and the next input starts a connected binary", async (t) => {
    const { play, crash, connection, events, status } = await connected(t);
    await play({ type: "x" }, opened("s"));
    await crash();
    await connection.send(prompt("s", "m"));
    await connection.send({ type: "session.configure", sessionId: "s", requestId: "mode" });
    await connection.send({ type: "session.permission", sessionId: "s", permissionId: "p" });
    await connection.send({ type: "session.interrupt", sessionId: "s", requestId: "stop" });
    await connection.send({ type: "session.close", sessionId: "s", requestId: "close" });
    assert.deepEqual(checked(events.splice(0)), [
      "session.prompt_result s m failed",
      "request.failed mode",
      "session.permission_resolved s p",
      "request.completed stop",
      "session.closed s",
      "request.completed close",
    ]);

    await play({ type: "session.open", sessionId: "next" }, opened("next"));
    const [greeting, next] = (await status()).inputs;
    assert.deepEqual(
      [greeting.type, greeting.capabilities, next.sessionId],
      ["plugin.connect", ["permission"], "next"],
    );
    assert.deepEqual((await crash()).map(outline), ["session.runtime_failed next"]);
  });

  test("a broken pipe and a half-written event do no harm", async (t) => {
    const { connection, events, status } = await connected(t);
    const { pid } = await status();
    await connection.send({ type: "x", fake: { deaf: true, raw: '{"type":"deaf"}\n{"type":"half"}' } });
    await until(() => events.length > 0);
    await connection.send({ type: "catalog", requestId: "unheard" });
    process.kill(pid, "SIGKILL");
    await until(() => events.length > 1);
    assert.deepEqual(events.map(outline), ["deaf", "request.failed unheard"]);
  });

  test("the plugin's own requests fail with the cause", async (t) => {
    const { provider, status } = start(t);
    const { available, diagnostic } = await status({ FAKE_CRASH_ON: "plugin.status" });
    assert.ok(!available && diagnostic.includes("exit code 3"));
    assert.equal(
      await provider.getCatalogCacheKey({ launch: launch({ FAKE_CRASH_ON: "plugin.catalog_key" }) }),
      undefined,
    );
    const env = { FAKE_CRASH_ON: "plugin.connect" };
    await assert.rejects(provider.connect({ launch: launch(env), capabilities: [] }), /exit code 3/);
    assert.ok((await status(env)).available);
  });
});

describe("a missing binary", OPTIONS, () => {
  async function assertRestorable({ provider, usage }) {
    assert.equal("command" in provider, false);
    const { available, diagnostic } = await provider.status({});
    assert.ok(!available && diagnostic.includes("node scripts/install.mjs"));
    await assert.rejects(provider.connect({ capabilities: [] }), /not installed/);
    assert.deepEqual(await usage.discover({ kind: "global" }), []);
  }

  test("that was never installed registers no command", (t) => assertRestorable(stage(t).load()));

  test("that was deleted fails inputs, and registers no command at the next load", async (t) => {
    const { site, play, crash, connection, events } = await connected(t);
    await play({ type: "x" }, opened("s"));
    await crash();
    rmSync(join(site.state, "bin"), { recursive: true });
    t.mock.method(console, "error", () => {});
    await connection.send({ type: "catalog", requestId: "models" });
    await until(() => events.length > 0);
    assert.match(events[0].error.message, /ENOENT.*scripts\/install\.mjs/);
    await assertRestorable(site.load());
  });

  test("is found again when the Paseo home has moved", async (t) => {
    const { site } = start(t);
    const moved = join(site.root, "moved");
    renameSync(site.home, moved);
    assert.ok(site.load(moved).provider.command[0].startsWith(moved));
  });
});
