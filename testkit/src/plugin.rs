//! The plugin as Paseo has it after an install: a bundled entry, and a binary in the state folder.

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::files::{self, files_under};
use crate::tools;

/// What the entry and its install script are made of.
const SOURCES: [&str; 6] = ["paseo-plugin.json", "package.json", "index.server.ts", "icon.svg", "server", "scripts"];

#[derive(Clone, Debug)]
pub struct Plugin {
    /// The output of `testkit/host/compile.mjs`.
    pub(crate) compiled: PathBuf,
    /// The `bin` folder that the install script filled.
    pub(crate) binaries: PathBuf,
    binary: PathBuf,
}

impl Plugin {
    /// Installs a copy of this repository's entry with `binary`. The copy keeps a developer's own install intact.
    pub fn stage(binary: &Path) -> Plugin {
        tools::install();
        let _lock = tools::lock();
        let profile = binary.parent().and_then(Path::file_name).expect("cargo puts a binary in its profile's folder");
        let stage = tools::folder().join("plugin").join(profile);
        let (folder, paseo_home) = (stage.join("checkout"), stage.join("paseo-home"));
        fs::remove_dir_all(&folder).ok();
        for source in SOURCES.iter().flat_map(|name| files_under(&tools::root().join(name))) {
            let relative = source.strip_prefix(tools::root()).expect("it was found there");
            files::write(&folder.join(relative), fs::read(&source).expect("the repository is readable"));
        }
        let mut install = Command::new(tools::node());
        install.args(["scripts/install.mjs", "--binary"]).arg(binary);
        tools::run(install.env("PASEO_HOME", &paseo_home).current_dir(&folder));
        Plugin::installed(&folder, &paseo_home)
    }

    /// Compiles the plugin in `folder`, whose install script has run with this `PASEO_HOME`. Panics if Paseo would
    /// refuse it.
    pub fn installed(folder: &Path, paseo_home: &Path) -> Plugin {
        tools::install();
        let compiled = paseo_home.join("compiled");
        tools::run(tools::host_script("compile.mjs").arg(folder).arg(&compiled));
        let record = fs::read(folder.join("server").join("installed.json")).expect("the install script has run");
        let record: Value = serde_json::from_slice(&record).expect("the install script writes JSON");
        let binaries = state_folder(paseo_home).join("bin");
        let hash = record["hash"].as_str().expect("the record names the binary");
        let binary = binaries.join(hash).join(format!("paseo-dsh{EXE_SUFFIX}"));
        Plugin { compiled, binaries, binary }
    }

    pub fn binary(&self) -> &Path {
        &self.binary
    }
}

pub(crate) fn state_folder(paseo_home: &Path) -> PathBuf {
    paseo_home.join("plugin-data").join("deepseek-harness")
}
