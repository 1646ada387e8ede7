//! The parts of a prompt.

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Content {
    /// Typed text or, with a `mime_type`, an attachment.
    Text {
        text: String,
        mime_type: Option<String>,
        title: Option<String>,
        context_kind: Option<String>,
        external_resource: Option<ExternalResource>,
    },
    /// `data` is base64. The type that comes with it is a guess from a file name, so it is not read.
    Image {
        data: String,
    },
    /// `path` is on the daemon's machine.
    UploadedFile {
        file_name: String,
        mime_type: String,
        size: u64,
        path: String,
    },
    Review(Review),
    #[serde(alias = "github_issue")]
    ForgeIssue(ForgeItem),
    #[serde(alias = "github_pr")]
    ForgeChangeRequest(ForgeItem),
    #[serde(other)]
    Unknown,
}

impl Content {
    pub fn typed(text: String) -> Self {
        Self::Text { text, mime_type: None, title: None, context_kind: None, external_resource: None }
    }

    pub fn as_typed(&self) -> Option<&str> {
        if let Self::Text { text, mime_type: None, .. } = self { Some(text) } else { None }
    }
}

/// Where a text attachment came from, such as a ticket in a tracker.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExternalResource {
    pub provider_label: String,
    pub identifier: String,
    pub title: String,
    pub url: String,
}

/// An issue, a pull request or a merge request.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ForgeItem {
    pub forge: Option<String>,
    pub number: u64,
    pub title: String,
    pub url: String,
    pub body: Option<String>,
    pub project_path: Option<String>,
    pub base_ref_name: Option<String>,
    pub head_ref_name: Option<String>,
}

/// The user's comments on lines of a diff.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    pub cwd: String,
    pub mode: ReviewMode,
    pub base_ref: Option<String>,
    pub comments: Vec<ReviewComment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReviewMode {
    Uncommitted,
    Base,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReviewComment {
    pub file_path: String,
    pub side: ReviewSide,
    pub line_number: u64,
    pub body: String,
    pub context: ReviewContext,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReviewSide {
    Old,
    New,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReviewContext {
    pub hunk_header: String,
    pub target_line: ReviewLine,
    pub lines: Vec<ReviewLine>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReviewLine {
    pub old_line_number: Option<u64>,
    pub new_line_number: Option<u64>,
    #[serde(rename = "type")]
    pub change: LineChange,
    pub content: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LineChange {
    Add,
    Remove,
    Context,
}
