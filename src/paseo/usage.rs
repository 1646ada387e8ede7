//! The cards of Paseo's Usage panel.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UsageAccount {
    /// At most 128 letters, digits, `.`, `_` or `-`.
    pub key: String,
    pub label: &'static str,
    pub harness: &'static str,
    pub input: UsageInput,
}

/// Paseo stores this and hands it back for each report, so it holds no secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UsageInput {
    pub dsh_home: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum UsageReport {
    /// A prepaid balance has no quota windows. Its amounts are text, because Paseo's own units lack the yuan.
    Available {
        windows: [(); 0],
        details: Vec<UsageDetail>,
    },
    Unavailable {
        problem: UsageProblem,
    },
    Error {
        error: String,
    },
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UsageDetail {
    pub id: String,
    pub label: &'static str,
    pub value: String,
    pub tone: Option<UsageTone>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum UsageTone {
    Ok,
    Danger,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum UsageProblem {
    /// Paseo tells the user to run the command `refreshed_by`.
    Rejected {
        status: u16,
        refreshed_by: &'static str,
    },
    NoQuota {
        detail: String,
    },
}
