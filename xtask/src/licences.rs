//! The licences of the crates inside the binary: a check that we may ship them, and the notices they ask for.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::fs;

use anyhow::{Context, Result, ensure};
use cargo_metadata::{DependencyKind, MetadataCommand, Package};
use spdx::{Expression, ParseMode};

use crate::{platform, shell};

/// MPL-2.0 binds only the files under it, which we do not change, and the notices say where their source is.
const ALLOWED: &[&str] = &[
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "CDLA-Permissive-2.0",
    "ISC",
    "MIT",
    "MPL-2.0",
    "Unicode-3.0",
    "Zlib",
];

pub fn check() -> Result<()> {
    let crates = allowed_crates()?;
    println!("The licences of all {} crates in the binary are allowed.", crates.len());
    Ok(())
}

/// Lists the crates, then gives each distinct licence text once, with the crates that use it.
pub fn notices() -> Result<String> {
    let mut page = "paseo-dsh contains these crates, unchanged. The source of each is on crates.io.\n\n".to_owned();
    let mut users = BTreeMap::<String, BTreeSet<String>>::new();
    for package in allowed_crates()? {
        writeln!(page, "{} {}: {}", package.name, package.version, package.license.as_deref().unwrap_or_default())?;
        for text in licence_texts(&package)? {
            users.entry(text).or_default().insert(package.name.to_string());
        }
    }
    for (text, names) in users {
        write!(page, "\n==== {} ====\n\n{text}\n", Vec::from_iter(names).join(", "))?;
    }
    Ok(page)
}

fn allowed_crates() -> Result<Vec<Package>> {
    let crates = shipped_crates()?;
    let refused: Vec<_> = crates
        .iter()
        .filter(|package| !package.license.as_deref().is_some_and(is_allowed))
        .map(|package| format!("{} ({})", package.name, package.license.as_deref().unwrap_or("no licence")))
        .collect();
    ensure!(
        refused.is_empty(),
        "not allowed: {}; replace the crate or extend ALLOWED in {}",
        refused.join(", "),
        file!()
    );
    Ok(crates)
}

fn is_allowed(licence: &str) -> bool {
    Expression::parse_mode(licence, ParseMode::LAX).is_ok_and(|expression| {
        expression.evaluate(|term| term.license.id().is_some_and(|id| ALLOWED.contains(&id.name)))
    })
}

/// What the binary depends on, on any released platform, apart from build and test tools.
fn shipped_crates() -> Result<Vec<Package>> {
    let filters = platform::ALL.iter().map(|platform| format!("--filter-platform={}", platform.target));
    let options: Vec<_> = filters.chain(["--locked".to_owned()]).collect();
    let metadata = MetadataCommand::new().current_dir(shell::root()).other_options(options).exec()?;
    let graph = metadata.resolve.as_ref().context("cargo gave no dependency graph")?;

    let mut shipped = BTreeSet::new();
    let mut unvisited = vec![graph.root.as_ref().context("cargo named no root package")?];
    while let Some(id) = unvisited.pop() {
        for dependency in &graph[id].deps {
            let is_linked = dependency.dep_kinds.iter().any(|info| info.kind == DependencyKind::Normal);
            if is_linked && shipped.insert(&dependency.pkg) {
                unvisited.push(&dependency.pkg);
            }
        }
    }
    Ok(shipped.into_iter().map(|id| metadata[id].clone()).collect())
}

fn licence_texts(package: &Package) -> Result<Vec<String>> {
    let folder = package.manifest_path.parent().context("a manifest has a folder")?;
    let mut texts = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if ["LICEN", "COPYING", "COPYRIGHT", "NOTICE"].iter().any(|start| name.starts_with(start))
            && entry.path().is_file()
        {
            texts.push(String::from_utf8_lossy(&fs::read(entry.path())?).trim().to_owned());
        }
    }
    Ok(texts)
}

#[cfg(test)]
mod tests {
    use super::is_allowed;

    #[test]
    fn a_choice_needs_one_allowed_licence_and_a_combination_needs_all() {
        for licence in ["MIT", "MIT/Apache-2.0", "MIT OR LGPL-2.1-or-later", "(Unlicense OR MIT) AND ISC"] {
            assert!(is_allowed(licence), "{licence}");
        }
        for licence in ["GPL-3.0-only", "MIT AND GPL-3.0-only", "LicenseRef-ours", "ask us", ""] {
            assert!(!is_allowed(licence), "{licence}");
        }
    }
}
