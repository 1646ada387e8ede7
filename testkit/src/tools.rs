//! The real components that tests need, installed once under `target/testkit`.

use std::env::consts::EXE_SUFFIX;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Once};

use serde_json::Value;

use crate::{Machine, Stock, files};

static MANIFEST: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../plugin-manifest.json")).expect("the manifest is JSON"));

/// A real dsh release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dsh {
    Oldest,
    Newest,
    /// A release that the plugin must refuse.
    TooOld,
}

impl Dsh {
    pub const SUPPORTED: [Dsh; 2] = [Dsh::Oldest, Dsh::Newest];

    pub fn version(self) -> &'static str {
        let tested = MANIFEST["testedDsh"].as_array().expect("the manifest lists the tested versions");
        let listed = match self {
            Dsh::Oldest => tested.first(),
            Dsh::Newest => tested.last(),
            Dsh::TooOld => return "0.1.2-rc.1",
        };
        listed.and_then(Value::as_str).expect("a tested version is a string")
    }

    /// The `dsh` command of this release. It exists once [`install`] has run.
    pub fn path(self) -> PathBuf {
        self.program("dsh")
    }

    fn folder(self) -> PathBuf {
        folder().join(format!("dsh-{}", self.version()))
    }

    fn program(self, name: &str) -> PathBuf {
        self.folder().join(if cfg!(windows) { "Scripts" } else { "bin" }).join(format!("{name}{EXE_SUFFIX}"))
    }
}

/// The repository's top folder.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is inside the repository")
}

/// The absolute path of Node, since a [`Machine`] has a PATH of its own.
pub fn node() -> PathBuf {
    which::which("node").expect("Node 20 or newer is on PATH")
}

/// Installs the Node packages and every dsh release, unless they are there. Any number of threads and processes may
/// call it at once.
pub fn install() {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        let _lock = lock();
        install_node_packages();
        [Dsh::Oldest, Dsh::Newest, Dsh::TooOld].into_iter().for_each(install_dsh);
    });
}

pub(crate) fn folder() -> PathBuf {
    root().join("target").join("testkit")
}

/// Where dsh unpacks its native code. Machines share it, because filling it takes seconds.
pub(crate) fn unpack_cache() -> PathBuf {
    folder().join("unpacked")
}

/// A command that runs one of the scripts in `testkit/host`.
pub(crate) fn host_script(name: &str) -> Command {
    let mut command = Command::new(node());
    command.arg(root().join("testkit").join("host").join(name));
    command
}

/// Keeps other processes out of [`folder`] until the file is dropped.
pub(crate) fn lock() -> File {
    fs::create_dir_all(unpack_cache()).expect("target/ is writable");
    let file = File::create(folder().join("lock")).expect("target/ is writable");
    file.lock().expect("the file system has locks");
    file
}

/// Runs `make` unless `stamp` says that it already ran for this `recipe`.
pub(crate) fn unless_stamped(stamp: &Path, recipe: &str, make: impl FnOnce()) {
    if fs::read_to_string(stamp).is_ok_and(|stamped| stamped == recipe) {
        return;
    }
    make();
    files::write(stamp, recipe);
}

#[track_caller]
pub(crate) fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&said));
}

fn install_node_packages() {
    let wanted = fs::read_to_string(root().join("package-lock.json")).expect("the repository has package-lock.json");
    unless_stamped(&root().join("node_modules").join(".testkit"), &wanted, || {
        eprintln!("Installing the Node packages");
        let npm = which::which("npm").expect("npm is on PATH");
        run(Command::new(npm).args(["ci", "--no-audit", "--no-fund"]).current_dir(root()));
    });
}

fn install_dsh(dsh: Dsh) {
    let folder = dsh.folder();
    // A Python environment holds its own absolute path, so one that was moved must be made again.
    unless_stamped(&folder.join("installed"), &folder.to_string_lossy(), || {
        eprintln!("Installing dsh {} under target/", dsh.version());
        let python = if cfg!(windows) { "python" } else { "python3" };
        run(Command::new(python).args(["-m", "venv", "--clear"]).arg(&folder));
        let wheel = format!("deepseek-harness-runtime-bin=={}", dsh.version().replace("-rc.", "rc"));
        run(Command::new(dsh.program("python")).args(["-m", "pip", "install", "--disable-pip-version-check", &wheel]));
        if dsh != Dsh::TooOld {
            // First boots that unpack at the same time can crash each other, so one goes ahead alone.
            let machine = Machine::bare(dsh);
            Stock::new_session(&machine).close();
        }
    });
}
