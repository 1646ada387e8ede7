//! The facts of `plugin-manifest.json`, compiled in.

use std::sync::LazyLock;

use semver::Version;
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub provider_id: String,
    pub provider_label: String,
    pub oldest_dsh: Version,
    pub tested_dsh: Vec<Version>,
    pub capabilities: Vec<String>,
}

pub static MANIFEST: LazyLock<Manifest> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../plugin-manifest.json")).expect("plugin-manifest.json is valid")
});
