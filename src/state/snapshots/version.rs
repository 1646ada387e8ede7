//! What is at a path now.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::store::{FILE_MIB, MIB};
use crate::platform;
use crate::state::digest;

/// How many links to nothing are followed in a row. They may form a loop.
const MOST_LINKS: u8 = 4;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Version {
    Absent,
    File {
        sha256: String,
        mode: u32,
    },
    /// Something that cannot be copied. The stamp still tells whether it has changed.
    Unread {
        reason: String,
        stamp: String,
    },
}

impl Version {
    pub fn of(path: &Path) -> Self {
        Self::read(path).0
    }

    /// With the bytes, if it is a `File`. A link is not followed.
    pub fn read(path: &Path) -> (Self, Vec<u8>) {
        let unread = |error: io::Error, stamp| (Self::Unread { reason: error.to_string(), stamp }, Vec::new());
        match path.symlink_metadata() {
            Ok(file) => match contents(path, &file) {
                Ok(bytes) => (Self::File { sha256: digest(&bytes), mode: platform::permission_bits(&file) }, bytes),
                Err(error) => unread(error, platform::file_stamp(&file)),
            },
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                (Self::Absent, Vec::new())
            }
            Err(error) => unread(error, String::new()),
        }
    }
}

fn contents(path: &Path, file: &Metadata) -> io::Result<Vec<u8>> {
    // Opening a pipe would wait for ever.
    if !file.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if file.len() > FILE_MIB * MIB {
        return Err(io::Error::other(format!("it is larger than {FILE_MIB} MiB")));
    }
    let mut bytes = Vec::with_capacity(file.len() as usize);
    File::open(path)?.take(FILE_MIB * MIB + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Where a write to `path` lands, with no link in it, even if the file or its folders are not there yet.
pub fn resolve(path: &Path) -> PathBuf {
    follow(path, MOST_LINKS)
}

/// As [`resolve`], but a link at the very end is the place itself.
pub fn resolve_folder(path: &Path) -> PathBuf {
    follow_folder(path, MOST_LINKS)
}

fn follow(path: &Path, links: u8) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let place = follow_folder(path, links);
        match place.read_link() {
            Ok(target) if links > 0 => follow(&place.with_file_name("").join(target), links - 1),
            _ => place,
        }
    })
}

fn follow_folder(path: &Path, links: u8) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => follow(folder, links).join(name),
        _ => path.to_owned(),
    }
}
