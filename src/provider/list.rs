//! dsh's stored sessions, for Paseo's import.

use std::cmp::Reverse;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;

use crate::dsh::{Children, Fault, Header, Summary, mask};
use crate::paseo::SessionSummary;
use crate::session::Handle;
use crate::timeline::prompt;

/// Logs are read only until the limit is reached, this many at a time.
const BATCH: usize = 64;
const DESCRIPTION_CHARS: usize = 300;

/// Newest first.
pub(super) async fn sessions(
    children: &Arc<Children>,
    query: Option<&str>,
    cwd: Option<&Path>,
    limit: Option<usize>,
) -> Result<Vec<SessionSummary>, Fault> {
    let dsh = children.dsh().await?;
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let (folder, query, limit) =
        (cwd.map(real), query.unwrap_or_default().trim().to_lowercase(), limit.unwrap_or(usize::MAX));
    let mut headers = children.headers(&dsh).await?;
    headers.retain(|header| folder.as_ref().is_none_or(|folder| real(&header.cwd) == *folder));
    // A rewound session would open as its successor, which is listed itself.
    headers.retain(|header| children.state().record(&header.id).successor.is_none());
    headers.sort_by_key(|header| Reverse(header.updated));

    let mut sessions = Vec::new();
    for batch in headers.chunks(BATCH) {
        if sessions.len() >= limit {
            break;
        }
        for (Header { id, cwd, updated }, summary) in batch.iter().zip(children.summaries(&dsh, batch).await?) {
            let Some(Summary { title, texts, images }) = summary else { continue };
            let prompt = prompt::shown(&texts, images);
            let fields = [title.as_deref().unwrap_or_default(), &prompt, id];
            if fields.iter().any(|field| field.to_lowercase().contains(&query)) {
                let brief = |text: &str| mask(text, &dsh.env).chars().take(DESCRIPTION_CHARS).collect();
                sessions.push(SessionSummary {
                    persistence: Handle { session_id: id.clone(), home: None }.into(),
                    cwd: cwd.to_string_lossy().into_owned(),
                    title: title.as_deref().map(brief),
                    description: Some(brief(&prompt)),
                    updated_at: Timestamp::from_millisecond(*updated).ok(),
                });
            }
        }
    }
    sessions.truncate(limit);
    Ok(sessions)
}
