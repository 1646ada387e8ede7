//! What an agent may do without asking.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// dsh's plan mode over `ReadOnly`: by itself it only instructs the model.
    Plan,
    ReadOnly,
    WorkspaceWrite,
    DangerFullAccess,
}

impl Mode {
    pub const ALL: [Self; 4] = [Self::ReadOnly, Self::WorkspaceWrite, Self::DangerFullAccess, Self::Plan];

    pub fn id(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::ReadOnly => "read-only",
            Self::WorkspaceWrite => "workspace-write",
            Self::DangerFullAccess => "danger-full-access",
        }
    }

    /// The mode of dsh's sandbox.
    pub fn sandbox(self) -> Self {
        if self == Self::Plan { Self::ReadOnly } else { self }
    }

    pub fn grants_more_than(self, other: Self) -> bool {
        self.sandbox() as u8 > other.sandbox() as u8
    }
}

#[derive(Debug, thiserror::Error)]
#[error("There is no mode \"{0}\". Choose one of: {known}.", known = Mode::ALL.map(Mode::id).join(", "))]
pub struct UnknownMode(String);

impl std::str::FromStr for Mode {
    type Err = UnknownMode;

    fn from_str(id: &str) -> Result<Self, UnknownMode> {
        Self::ALL.into_iter().find(|mode| mode.id() == id).ok_or_else(|| UnknownMode(id.to_owned()))
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.id())
    }
}
