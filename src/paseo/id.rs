//! Identifiers, which Paseo refuses when empty.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Id(Arc<str>);

impl Id {
    pub fn new(text: &str) -> Option<Self> {
        (!text.is_empty()).then(|| Self(text.into()))
    }

    /// For the ids written in our own source.
    pub fn fixed(text: &'static str) -> Self {
        Self::new(text).expect("a literal id is not empty")
    }

    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().to_string().into())
    }
}

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::new(&text).ok_or("an id is empty")
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Numbered ids under one prefix, so that pure code can make ids that are never used again.
#[derive(Debug)]
pub struct Ids {
    prefix: String,
    count: u64,
}

impl Ids {
    pub fn under(prefix: &str) -> Self {
        Self { prefix: prefix.to_owned(), count: 0 }
    }

    pub fn random() -> Self {
        Self::under(&uuid::Uuid::new_v4().simple().to_string()[..12])
    }

    pub fn fresh(&mut self) -> Id {
        self.count += 1;
        Id(format!("{}-{}", self.prefix, self.count).into())
    }
}
