//! `cargo xtask package`: the npm package, whose prebuilt binaries spare its users a compiler.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};
use xshell::{Shell, cmd};

use crate::platform::{self, Platform};
use crate::{licences, shell};

const OLDEST_GLIBC: &str = "2.17";
/// Zig links against any version of glibc, whichever this machine has.
const ZIG_PACKAGES: &[&str] = &["cargo-zigbuild==0.24.1", "ziglang==0.17.1"];
const FILES: &[&str] = &["LICENSE", "OVERVIEW.md", "README.md", "icon.svg", "index.server.ts", "paseo-plugin.json"];
const FOLDERS: &[&str] = &["scripts", "server"];
/// Names the binary of whoever ran the install script in this checkout.
const INSTALL_RECORD: &str = "server/installed.json";

#[derive(clap::Args, Default)]
pub struct Options {
    /// Build nothing, and pack the binaries of all platforms from <DIR>/<platform>/
    #[arg(long, value_name = "DIR")]
    prebuilt: Option<PathBuf>,
}

/// Returns the tarball. Its unpacked content stays beside it, in `paseo-dsh/`.
pub fn run(options: &Options) -> Result<PathBuf> {
    let sh = shell::at_root()?;
    let notices = licences::notices()?;
    let binaries = match &options.prebuilt {
        Some(folder) => collect(&std::path::absolute(folder)?)?,
        None => {
            let host = Platform::host()?;
            vec![(host, build(&sh, host)?)]
        }
    };

    let output = shell::root().join("target/package-npm");
    let stage = output.join("paseo-dsh");
    sh.remove_path(&output)?;
    stage_plugin(&sh, &stage)?;
    sh.write_file(stage.join("THIRD-PARTY-LICENSES"), notices)?;
    for (platform, binary) in &binaries {
        let copy = sh.create_dir(stage.join("prebuilt").join(platform.name))?.join(platform.binary_name());
        sh.copy_file(binary, &copy)?;
        // A binary that came through a CI artifact has lost its mode.
        #[cfg(unix)]
        fs::set_permissions(&copy, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    }

    let npm = shell::npm()?;
    sh.change_dir(&stage);
    let tarball = output.join(cmd!(sh, "{npm} pack --silent --pack-destination {output}").read()?);
    let names: Vec<_> = binaries.iter().map(|(platform, _)| platform.name).collect();
    println!("Packed {} for {}.", tarball.display(), names.join(", "));
    Ok(tarball)
}

fn collect(folder: &Path) -> Result<Vec<(&'static Platform, PathBuf)>> {
    let find = |platform: &'static Platform| {
        let binary = folder.join(platform.name).join(platform.binary_name());
        ensure!(
            binary.is_file(),
            "{} is missing; build it with `cargo xtask package` on that platform",
            binary.display()
        );
        Ok((platform, binary))
    };
    platform::ALL.iter().map(find).collect()
}

fn build(sh: &Shell, platform: &Platform) -> Result<PathBuf> {
    let target = platform.target;
    let target_dir = shell::root().join("target");
    let args = ["--release", "--locked", "--bin", "paseo-dsh", "--target-dir"];
    if platform.os == "linux" {
        let zig = install_zig(sh)?;
        cmd!(sh, "{zig}/cargo-zigbuild zigbuild {args...} {target_dir} --target {target}.{OLDEST_GLIBC}")
            .env("CARGO_ZIGBUILD_PYTHON_PATH", zig.join("python"))
            .run()?;
    } else {
        cmd!(sh, "cargo build {args...} {target_dir} --target {target}").run()?;
    }
    Ok(target_dir.join(target).join("release").join(platform.binary_name()))
}

/// Returns the folder of its programs.
fn install_zig(sh: &Shell) -> Result<PathBuf> {
    let venv = shell::root().join("target/zig");
    if !venv.join("bin/pip").exists() {
        cmd!(sh, "python3 -m venv {venv}").run()?;
    }
    cmd!(sh, "{venv}/bin/python -m pip install --quiet --disable-pip-version-check {ZIG_PACKAGES...}").run()?;
    Ok(venv.join("bin"))
}

fn stage_plugin(sh: &Shell, stage: &Path) -> Result<()> {
    for folder in FOLDERS {
        let copy = sh.create_dir(stage.join(folder))?;
        for file in sh.read_dir(folder)? {
            sh.copy_file(file, &copy)?;
        }
    }
    sh.remove_path(stage.join(INSTALL_RECORD))?;
    for file in FILES {
        sh.copy_file(file, stage)?;
    }

    // The checkout's own package stays private, so that nobody publishes it without binaries.
    let mut manifest: Map<String, Value> =
        serde_json::from_str(&sh.read_file("package.json")?).context("package.json is not a JSON object")?;
    manifest.retain(|key, _| !["private", "devDependencies", "scripts"].contains(&key.as_str()));
    manifest.insert("bin".to_owned(), json!({ "paseo-dsh": "scripts/paseo-dsh.mjs" }));
    Ok(fs::write(stage.join("package.json"), serde_json::to_string_pretty(&manifest)?)?)
}
