//! Running other programs from the repository's root.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::Shell;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the repository")
}

pub fn at_root() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(root());
    Ok(sh)
}

/// On Windows npm is a `.cmd` file, which is only found by its full name.
pub fn npm() -> Result<PathBuf> {
    which::which("npm").context("npm is not on PATH; install Node.js 20 or newer")
}
