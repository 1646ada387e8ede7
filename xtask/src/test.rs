//! `cargo xtask test`: every check that a change must pass, the quick ones first.

use anyhow::{Result, ensure};
use xshell::cmd;

use crate::shell;

pub fn run() -> Result<()> {
    let sh = shell::at_root()?;
    let npm = shell::npm()?;
    testkit::tools::install();

    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "{npm} exec --no -- biome check --error-on-warnings").run()?;
    cmd!(sh, "{npm} exec --no -- tsc").run()?;
    cmd!(sh, "cargo clippy --locked --workspace --all-targets -- -D warnings").run()?;

    let node_tests = node_tests()?;
    cmd!(sh, "node --test --test-reporter=spec {node_tests...}").run()?;
    cmd!(sh, "cargo test --locked --workspace").run()?;
    Ok(())
}

/// Node 20 expands no patterns, and later versions search no folders.
fn node_tests() -> Result<Vec<std::path::PathBuf>> {
    let root = glob::Pattern::escape(&shell::root().to_string_lossy());
    let files = glob::glob(&format!("{root}/tests/**/*.test.mjs"))?.collect::<Result<Vec<_>, _>>()?;
    ensure!(!files.is_empty(), "found no *.test.mjs file under tests/");
    Ok(files)
}
