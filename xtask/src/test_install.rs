//! `cargo xtask test-install`: installs the plugin outside the checkout by each route, in Paseo's steps, and uses it.

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::script::{say, write};
use testkit::{Agent, Dsh, Machine, Paseo, Plugin, Running, tools};
use xshell::{Cmd, Shell, cmd};

use crate::{package, shell};

const NEXT_VERSION: &str = "99.0.0";

pub fn run() -> Result<()> {
    tools::install();
    from_npm().context("the install from the npm package")?;
    from_git().context("the install from git")?;
    println!("Both install routes work.");
    Ok(())
}

fn from_npm() -> Result<()> {
    let tarball = package::run(&package::Options::default())?;
    let (sh, npm, home) = (Shell::new()?, shell::npm()?, PaseoHome::new()?);
    let staging = sh.create_dir(home.staging())?;
    cmd!(sh, "{npm} install --prefix {staging} --omit=dev --ignore-scripts --offline {tarball}").run()?;

    let only_node = sh.create_dir(home.scratch.path().join("only-node"))?;
    let node = format!("node{EXE_SUFFIX}");
    testkit::symlink(&tools::node(), &only_node.join(&node));
    let without_cargo = [("PATH", only_node.as_path()), ("CARGO_HOME", only_node.as_path())];
    let plugin = home.install("first", "node_modules/paseo-dsh", |build| build.envs(without_cargo))?;

    for dsh in Dsh::SUPPORTED {
        let machine = home.machine(dsh, &plugin);
        do_a_task(&machine, &machine.start_paseo().open(json!({})), "npm")?;

        testkit::symlink(&tools::node(), &machine.bin.join(&node));
        let mut npx = machine.command(&npm);
        npx.args(["exec", "--no", "--offline", "--no-update-notifier", "--", "paseo-dsh", "doctor"]);
        let doctor = Running::start(npx.current_dir(home.folder("first")), "").finish();
        ensure!(doctor.code == Some(0) && doctor.stdout.contains(dsh.version()), "npx paseo-dsh doctor: {doctor:#?}");
        machine.audit();
    }
    Ok(())
}

/// One conversation goes on through an install, an update that fails, one that works, and a rollback.
fn from_git() -> Result<()> {
    let (sh, home) = (Shell::new()?, PaseoHome::new()?);
    let (url, version) = publish_releases(&home.scratch.path().join("origin"))?;
    // An unoptimised build into a lasting folder takes the same steps as a user's, in far less time.
    let target = shell::root().join("target/test-install");
    let quickly = [("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0"), ("CARGO_PROFILE_RELEASE_LTO", "off")];
    let install = |name: &str, tag: &str| {
        let checkout = home.staging().join("checkout");
        cmd!(sh, "git -c advice.detachedHead=false clone --quiet --branch {tag} {url} {checkout}").run()?;
        home.install(name, "checkout", |build| build.envs(quickly).env("CARGO_TARGET_DIR", &target))
    };

    let machine = home.machine(Dsh::Newest, &install("first", "current")?);
    let paseo = machine.start_paseo();
    let agent = paseo.open(json!({}));
    do_a_task(&machine, &agent, "installed")?;

    println!("The next build is meant to fail.");
    ensure!(install("broken", "broken").is_err(), "a release that does not build was installed");
    install("second", "next")?;
    do_a_task(&machine, &agent, "updating")?;
    ensure_serving(&machine, &version)?;

    // The new plugin starts while the old one is still there, and only then is the old folder deleted.
    let switch = |old: Paseo, agent: Agent, old_folder: &str, version: &str| -> Result<(Paseo, Agent)> {
        let (persistence, said) = (agent.persistence(), agent.said());
        let paseo = machine.start_paseo();
        old.stop();
        sh.remove_path(home.folder(old_folder))?;
        let agent = paseo.reopen(&persistence, json!({}));
        ensure!(agent.said() == said, "version {version} shows {:?} in place of {said:?}", agent.said());
        do_a_task(&machine, &agent, version)?;
        ensure_serving(&machine, version)?;
        Ok((paseo, agent))
    };
    let (paseo, agent) = switch(paseo, agent, "first", NEXT_VERSION)?;
    install("third", "current")?;
    switch(paseo, agent, "second", &version)?;

    let (checkout, root) = (home.folder("third").join("checkout"), home.scratch.path().join("cargo"));
    cmd!(sh, "cargo install --quiet --locked --path {checkout} --root {root} --target-dir {target}")
        .envs(quickly)
        .run()?;
    let mut status = machine.command(root.join("bin").join("paseo-dsh"));
    let status = Running::start(status.arg("status"), "").finish();
    ensure!(status.code == Some(0) && status.stdout.contains(machine.dsh.version()), "paseo-dsh status: {status:#?}");
    machine.audit();
    Ok(())
}

/// Makes a repository of the working tree, with the tags `current`, `next` and `broken`. Returns its URL and the
/// version of `current`.
fn publish_releases(origin: &Path) -> Result<(String, String)> {
    let sh = shell::at_root()?;
    let files = cmd!(sh, "git ls-files -z --cached --others --exclude-standard").read()?;
    for file in files.split_terminator('\0').filter(|file| sh.path_exists(file)) {
        let copy = origin.join(file);
        sh.create_dir(copy.parent().unwrap_or(origin))?;
        sh.copy_file(file, copy)?;
    }
    sh.change_dir(origin);
    cmd!(sh, "git init --quiet").run()?;
    let release = |tag: &str| -> Result<()> {
        let settings =
            ["user.name=test", "user.email=test@example.invalid", "commit.gpgSign=false", "tag.gpgSign=false"];
        let git = || sh.cmd("git").args(settings.iter().flat_map(|setting| ["-c", setting])).quiet();
        git().args(["add", "--all"]).run()?;
        git().args(["commit", "--quiet", "--no-verify", "--message", tag]).run()?;
        Ok(git().args(["tag", tag]).run()?)
    };
    release("current")?;

    let package: Value = serde_json::from_str(&sh.read_file("package.json")?)?;
    let version = package["version"].as_str().context("package.json has no version")?;
    let [current, next] =
        [version, NEXT_VERSION].map(|version| format!("name = \"paseo-dsh\"\nversion = \"{version}\""));
    for file in ["Cargo.toml", "Cargo.lock"] {
        sh.write_file(file, sh.read_file(file)?.replace(&current, &next))?;
    }
    release("next")?;

    sh.write_file("src/lib.rs", "compile_error!(\"this release is broken on purpose\");")?;
    release("broken")?;
    Ok((format!("file://{}", origin.display()), version.to_owned()))
}

fn do_a_task(machine: &Machine, agent: &Agent, word: &str) -> Result<()> {
    let file = format!("{word}.txt");
    agent.run([write(&file, word), say(word)]);
    ensure!(machine.read(&file) == word && agent.said().last().is_some_and(|said| said == word), "{word} was not done");
    Ok(())
}

/// Asks the file behind the running process, which also shows that it is still there for a restart.
fn ensure_serving(machine: &Machine, version: &str) -> Result<()> {
    let sh = Shell::new()?;
    let found = sh.cmd(&machine.binary_process().argv[0]).arg("--version").read()?;
    ensure!(found.ends_with(version), "{found} is serving in place of {version}");
    Ok(())
}

struct PaseoHome {
    scratch: TempDir,
    path: PathBuf,
}

impl PaseoHome {
    fn new() -> Result<PaseoHome> {
        let scratch = tempfile::Builder::new().prefix("paseo-dsh-install-").tempdir()?;
        let path = scratch.path().join("paseo home 项目");
        Ok(PaseoHome { scratch, path })
    }

    fn staging(&self) -> PathBuf {
        self.folder("staging")
    }

    fn folder(&self, name: &str) -> PathBuf {
        self.path.join("plugins").join("deepseek-harness").join(name)
    }

    /// Runs `build` on the plugin at `inside` the staging folder, renames that folder and bundles the entry. Every
    /// daemon that starts on this home from then on loads it.
    fn install(&self, name: &str, inside: &str, prepare: impl Fn(Cmd<'_>) -> Cmd<'_>) -> Result<Plugin> {
        let sh = Shell::new()?;
        sh.change_dir(self.staging().join(inside));
        sh.set_var("PASEO_HOME", &self.path);
        let mut manifest: Value = serde_json::from_str(&sh.read_file("paseo-plugin.json")?)?;
        for argv in serde_json::from_value::<Vec<Vec<String>>>(manifest["build"].take())? {
            let (program, args) = argv.split_first().context("a build command is empty")?;
            if let Err(error) = prepare(sh.cmd(program).args(args)).run() {
                fs::remove_dir_all(self.staging())?;
                return Err(error.into());
            }
        }
        fs::rename(self.staging(), self.folder(name))?;
        Ok(Plugin::installed(&self.folder(name).join(inside), &self.path))
    }

    fn machine(&self, dsh: Dsh, plugin: &Plugin) -> Machine {
        let machine = Machine::new(dsh, plugin);
        machine.set_env("PASEO_HOME", &self.path);
        machine
    }
}
