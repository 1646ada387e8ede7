//! Reads the small files in which the user configures dsh. They hold keys, so no message quotes them.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;
use serde_saphyr::MergeKeyPolicy;

use crate::platform;

const LIMIT_MIB: u64 = 1;
pub(super) const CR_ENDINGS: &str = "ends its lines with CR, which dsh reads as one line. Save it with LF.";

#[derive(Clone, Debug, thiserror::Error)]
#[error("{} {problem}", path.display())]
pub struct FileProblem {
    path: PathBuf,
    /// The rest of a sentence whose subject is the file, then the remedy.
    problem: String,
}

impl FileProblem {
    pub(super) fn new(path: &Path, problem: impl Into<String>) -> Self {
        Self { path: path.to_owned(), problem: problem.into() }
    }
}

/// Decodes as dsh does. What is missing or no regular file reads as empty, and a pipe is never waited for.
pub(super) fn text(path: &Path) -> Result<String, FileProblem> {
    let unreadable = |error: io::Error| FileProblem::new(path, format!("is unreadable: {error}. Check its owner."));
    let mut bytes = Vec::new();
    if path.is_file() {
        let file = File::open(path).map_err(unreadable)?;
        file.take((LIMIT_MIB << 20) + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    }
    if bytes.len() as u64 > LIMIT_MIB << 20 {
        return Err(FileProblem::new(path, format!("is over the limit of {LIMIT_MIB} MiB. Make it smaller.")));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub(super) fn is_open_to_others(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| platform::permission_bits(&file) & 0o077 != 0)
}

/// The remedy for [`is_open_to_others`], with the path as one word for a shell.
pub(super) fn chmod(path: &Path) -> String {
    let path = path.to_string_lossy();
    let is_word = path.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    let word = if is_word { path.into_owned() } else { format!("'{}'", path.replace('\'', r"'\''")) };
    format!("Run `chmod 600 {word}`.")
}

/// UTF-16 read as UTF-8 has a zero beside each Latin letter.
pub(super) fn wrong_encoding(path: &Path, text: &str) -> Option<FileProblem> {
    text.contains('\0').then(|| FileProblem::new(path, "is in UTF-16 or is not text. Save it as UTF-8."))
}

pub(super) fn has_cr_endings(text: &str) -> bool {
    text.lines().any(|line| line.trim().contains('\r'))
}

/// Plain YAML 1.2, as dsh reads it. Tags are dropped, so a `!!js` expression reads as its source text.
pub(super) fn yaml(path: &Path, text: &str) -> Result<Value, FileProblem> {
    wrong_encoding(path, text).map_or(Ok(()), Err)?;
    if has_cr_endings(text) {
        return Err(FileProblem::new(path, CR_ENDINGS));
    }
    let options = serde_saphyr::options! {
        strict_booleans: true,
        allow_numeric_underscores: false,
        merge_keys: MergeKeyPolicy::AsOrdinary,
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let place = error.location().map(|at| format!(" at line {}, column {}", at.line(), at.column()));
        let place = place.unwrap_or_default();
        FileProblem::new(path, format!("is not valid YAML{place}. Check the indentation, quotes and repeated names."))
    })
}
