//! What the demo, the benchmark and the soak run: which build of the binary, on which dsh.

use std::env::consts::EXE_SUFFIX;

use anyhow::Result;
use testkit::{Dsh, Plugin};
use xshell::cmd;

use crate::shell;

#[derive(clap::Args)]
pub struct Subject {
    /// Use only this dsh: "oldest", "newest" or its version
    #[arg(long, value_parser = supported_dsh)]
    dsh: Option<Dsh>,
    /// Use the debug build, which compiles sooner and runs slower
    #[arg(long)]
    pub debug: bool,
}

impl Subject {
    /// Oldest first.
    pub fn versions(&self) -> Vec<Dsh> {
        self.dsh.map_or(Dsh::SUPPORTED.into(), |dsh| vec![dsh])
    }

    /// Builds the binary and installs the plugin with it under target/.
    pub fn build(&self) -> Result<Plugin> {
        let (profile, folder) = if self.debug { ("dev", "debug") } else { ("release", "release") };
        let target = shell::root().join("target");
        let sh = shell::at_root()?;
        cmd!(sh, "cargo build --locked --bin paseo-dsh --profile {profile} --target-dir {target}").quiet().run()?;
        Ok(Plugin::stage(&target.join(folder).join(format!("paseo-dsh{EXE_SUFFIX}"))))
    }
}

fn supported_dsh(name: &str) -> Result<Dsh, String> {
    let [oldest, newest] = Dsh::SUPPORTED.map(Dsh::version);
    match name {
        _ if name == "oldest" || name == oldest => Ok(Dsh::Oldest),
        _ if name == "newest" || name == newest => Ok(Dsh::Newest),
        _ => Err(format!("choose {oldest} (oldest) or {newest} (newest)")),
    }
}
