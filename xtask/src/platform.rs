//! The platforms that the npm package has a binary for.

use std::env::consts::{ARCH, OS};

use anyhow::{Context, Result};

pub struct Platform {
    /// Node's `<process.platform>-<process.arch>`, which names the binary's folder in the package.
    pub name: &'static str,
    pub target: &'static str,
    /// Rust's name for the system.
    pub os: &'static str,
}

pub const ALL: &[Platform] = &[
    Platform { name: "linux-x64", target: "x86_64-unknown-linux-gnu", os: "linux" },
    Platform { name: "linux-arm64", target: "aarch64-unknown-linux-gnu", os: "linux" },
    Platform { name: "darwin-x64", target: "x86_64-apple-darwin", os: "macos" },
    Platform { name: "darwin-arm64", target: "aarch64-apple-darwin", os: "macos" },
    Platform { name: "win32-x64", target: "x86_64-pc-windows-msvc", os: "windows" },
];

impl Platform {
    pub fn host() -> Result<&'static Platform> {
        let host = ALL.iter().find(|platform| platform.os == OS && platform.target.starts_with(ARCH));
        host.with_context(|| format!("the package has no binary for {OS} on {ARCH}; add the platform to {}", file!()))
    }

    pub fn binary_name(&self) -> &'static str {
        if self.os == "windows" { "paseo-dsh.exe" } else { "paseo-dsh" }
    }
}
