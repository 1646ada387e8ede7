//! Answers that are slow to get, kept under a fingerprint of what changes them.

use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{State, digest};

/// One cached value. A missing, corrupt or outdated file is a miss, and failing to write costs only time.
#[derive(Debug)]
pub struct Cache {
    path: PathBuf,
}

impl State {
    /// `subject` tells apart values of one kind that are in use side by side.
    pub fn cache(&self, kind: &str, subject: &str) -> Cache {
        Cache { path: self.path("cache").join(format!("{kind}-{}.json", &digest(subject)[..16])) }
    }
}

impl Cache {
    pub fn get<T: DeserializeOwned>(&self, fingerprint: &str) -> Option<T> {
        let (stored, value): (String, T) = serde_json::from_slice(&std::fs::read(&self.path).ok()?).ok()?;
        (stored == key(fingerprint)).then_some(value)
    }

    pub fn put(&self, fingerprint: &str, value: &impl Serialize) {
        let Ok(bytes) = serde_json::to_vec(&(key(fingerprint), value)) else { return };
        if let Err(error) = super::write(&self.path, &bytes) {
            tracing::warn!(%error, "not cached");
        }
    }

    pub fn clear(&self) {
        std::fs::remove_file(&self.path).ok();
    }
}

/// Another release may mean something else by the same fields.
fn key(fingerprint: &str) -> String {
    digest(format!("{} {fingerprint}", env!("CARGO_PKG_VERSION")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_intact_file_with_the_same_fingerprint_is_a_hit() {
        let folder = tempfile::tempdir().unwrap();
        let cache = State::at(folder.path().into()).cache("version", "dsh");
        cache.put("a", &7);
        assert_eq!((cache.get("a"), cache.get::<u8>("b")), (Some(7), None));
        std::fs::write(&cache.path, "[\"").unwrap();
        assert_eq!(cache.get::<u8>("a"), None);
        cache.put("a", &8);
        assert_eq!(cache.get("a"), Some(8));
    }
}
