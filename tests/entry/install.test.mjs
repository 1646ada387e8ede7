import assert from "node:assert/strict";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { describe, test } from "node:test";
import { NEEDS_SHEBANG, readJson, stage } from "./stage.mjs";

const recorded = (site) => readJson(site.plugin, "server", "installed.json");
const installed = (site) => join(site.state, "bin", recorded(site).hash, "paseo-dsh");

function install(site, args, env) {
  const run = site.script("install.mjs", args, env);
  assert.equal(run.status, 0, run.stderr);
}

function failure(site, args) {
  const run = site.script("install.mjs", args);
  assert.equal(run.status, 1);
  return run.stderr;
}

function prebuild(site, content) {
  const path = join(site.plugin, "prebuilt", `${process.platform}-${process.arch}`, "paseo-dsh");
  fs.mkdirSync(dirname(path), { recursive: true });
  fs.writeFileSync(path, content, { mode: 0o755 });
}

describe("the install script", NEEDS_SHEBANG, () => {
  test("puts the binary in an owner-only folder and records only its hash", (t) => {
    const site = stage(t);
    fs.mkdirSync(site.state, { recursive: true, mode: 0o755 });
    install(site, ["--binary", site.fakeBinary()]);
    assert.deepEqual(Object.keys(recorded(site)), ["hash"]);
    assert.deepEqual(fs.readFileSync(installed(site)), fs.readFileSync(site.fakeBinary()));
    assert.deepEqual(fs.readdirSync(dirname(installed(site))), ["paseo-dsh"]);
    assert.equal(fs.statSync(site.state).mode & 0o777, 0o700);
  });

  test("expands ~ in PASEO_HOME, and defaults to ~/.paseo", (t) => {
    const site = stage(t);
    for (const [PASEO_HOME, folder] of [
      ["~/elsewhere", "elsewhere"],
      ["", ".paseo"],
    ]) {
      install(site, ["--binary", site.fakeBinary()], { PASEO_HOME });
      assert.ok(fs.existsSync(join(site.root, folder, "plugin-data", "deepseek-harness", "bin", recorded(site).hash)));
    }
  });

  test("leaves an intact copy alone and repairs a damaged one", (t) => {
    const site = stage(t);
    const args = ["--binary", site.fakeBinary()];
    install(site, args);
    const { ino } = fs.statSync(installed(site));
    install(site, args);
    assert.equal(fs.statSync(installed(site)).ino, ino);
    fs.truncateSync(installed(site), 5);
    install(site, args);
    assert.deepEqual(fs.readFileSync(installed(site)), fs.readFileSync(site.fakeBinary()));
  });

  test("keeps the five most recently installed, and nothing of others is removed", (t) => {
    const site = stage(t);
    fs.mkdirSync(join(site.state, "bin", "notes"), { recursive: true });
    const hashes = [];
    for (const edition of [0, 1, 2, 3, 4, 0, 5]) {
      install(site, ["--binary", site.fakeBinary(edition)]);
      hashes[edition] = recorded(site).hash;
    }
    assert.deepEqual(fs.readdirSync(join(site.state, "bin")).sort(), [...hashes.toSpliced(1, 1), "notes"].sort());
  });

  test("refuses a binary that does not run, and keeps the earlier one", (t) => {
    const site = stage(t);
    install(site, ["--binary", site.fakeBinary()]);
    const before = recorded(site);
    prebuild(site, "#!/bin/sh\necho GLIBC_9 not found >&2; exit 1\n");
    assert.match(failure(site), /does not run here \(GLIBC_9 not found\)/);
    assert.deepEqual(recorded(site), before);
    assert.deepEqual(fs.readdirSync(join(site.state, "bin")), [before.hash]);
  });

  test("prefers the prebuilt binary to cargo", (t) => {
    const site = stage(t);
    fs.writeFileSync(join(site.plugin, "Cargo.toml"), "");
    prebuild(site, fs.readFileSync(site.fakeBinary()));
    install(site);
    assert.deepEqual(fs.readFileSync(installed(site)), fs.readFileSync(site.fakeBinary()));
  });

  test("finds cargo in rustup's folder and takes the binary that it names", (t) => {
    const site = stage(t);
    fs.writeFileSync(join(site.plugin, "Cargo.toml"), "");
    assert.match(failure(site), /install Rust/);

    const cargo = join(site.root, ".cargo", "bin", "cargo");
    fs.mkdirSync(dirname(cargo), { recursive: true });
    fs.writeFileSync(cargo, "#!/bin/sh\necho linker not found >&2; exit 101\n", { mode: 0o755 });
    assert.match(failure(site), /linker not found.*cargo build failed/s);

    const messages = [{ executable: null }, { executable: site.fakeBinary() }, { reason: "build-finished" }];
    fs.writeFileSync(cargo, `#!/bin/sh\necho '${messages.map((message) => JSON.stringify(message)).join("\n")}'\n`);
    install(site);
    assert.deepEqual(fs.readFileSync(installed(site)), fs.readFileSync(site.fakeBinary()));
  });

  test("names the platform that a package has no binary for, and a bad option", (t) => {
    const site = stage(t);
    assert.match(failure(site), new RegExp(`no binary for ${process.platform}-${process.arch}`));
    assert.match(failure(site, ["--binray"]), /--binray/);
    assert.match(failure(site, ["--binary", "no-such-file"]), /no-such-file/);
  });
});

describe("the npm launcher", NEEDS_SHEBANG, () => {
  test("passes on arguments, output and the exit code", (t) => {
    const site = stage(t);
    assert.match(site.script("paseo-dsh.mjs").stderr, /no binary for/);
    prebuild(site, '#!/bin/sh\nprintf "[%s]" "$@"; exit 7\n');
    const run = site.script("paseo-dsh.mjs", ["run", "a $b"]);
    assert.deepEqual([run.stdout, run.status], ["[run][a $b]", 7]);
    prebuild(site, "#!/bin/sh\nkill -TERM $$\n");
    assert.equal(site.script("paseo-dsh.mjs").status, 143);
  });
});
