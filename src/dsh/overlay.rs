//! The rows that we lay over the user's dsh configuration. They are data, written as JSON, so no text can escape them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::Dsh;
use super::credentials::STORE_FILE;
use crate::state::Scratch;

/// The rows through which the acp profile has tools of its own.
const TOOL_ROWS: [&str; 18] = [
    "tool-bash",
    "tool-pwsh",
    "tool-jobs",
    "tool-fs",
    "tool-fs-search",
    "skill-filesystem",
    "tool-skill",
    "command-goal",
    "tool-goal",
    "plan-mode",
    "tool-subagent-control",
    "tool-subagent-list-agents",
    "tool-subagent",
    "tool-subagent-fork",
    "tool-workflow",
    "agent-instructions",
    "tool-todo",
    "tool-web",
];
const COMPACTION_ROWS: [&str; 3] = ["compaction-basic", "command-compact", "tool-result-pruner"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tools {
    #[default]
    Profile,
    Presets,
    McpOnly,
}

#[derive(Clone, Debug, Default)]
pub struct Overlay {
    pub tools: Tools,
    /// Keeps the conversation here and out of the user's history.
    pub store: Option<Arc<Scratch>>,
    /// The home whose credentials to use, when the child has another.
    pub credentials_home: Option<PathBuf>,
    /// Keeps dsh 0.2 from importing and renaming `settings.yaml`. Not for a child that runs a turn.
    pub spares_settings: bool,
}

impl Overlay {
    /// `preset_copy` is a folder that the companion may fill.
    pub(super) fn rows(&self, dsh: &Dsh, companion: &Path, preset_copy: &Path) -> Value {
        // Node's loader takes `C:` for a URL scheme.
        let companion = url::Url::from_file_path(companion).map(String::from).unwrap_or_default();
        let mut inserted = vec![json!({"id": "paseo-companion", "name": companion})];
        let mut rows = vec![json!({"id": "acp", "inject": ["acpAppStartup", "paseoCompanion"]})];
        let mut disabled = Vec::new();
        if self.tools != Tools::Profile {
            disabled.extend(TOOL_ROWS);
            disabled.extend(if dsh.is_0_1() {
                &["workflow-worker-thread", "tool-ralph"][..]
            } else {
                &["workflow-ptc"]
            });
        }
        match self.tools {
            Tools::Profile => {}
            Tools::Presets => {
                disabled.extend(COMPACTION_ROWS);
                inserted.extend(preset_rows(dsh, preset_copy));
            }
            Tools::McpOnly => disabled.extend((!dsh.is_0_1()).then_some("tool-working-directory")),
        }
        rows.extend(self.storage_rows());
        rows.extend(disabled.into_iter().map(|id| json!({"id": id, "disabled": true})));
        rows.insert(0, json!({"insert": inserted}));
        rows.into()
    }

    /// The rows that say which of the user's files a child uses. They need no companion.
    pub(super) fn storage_rows(&self) -> Vec<Value> {
        let mut rows = Vec::from_iter(self.spares_settings.then(|| json!({"id": "settings", "disabled": true})));
        if let Some(store) = self.store.as_deref().map(Scratch::path) {
            rows.push(json!({"id": "session-persistence-jsonl", "config": {"root": text(&store.join("sessions"))}}));
            rows.push(json!({"id": "storage-json", "config": {"root": text(&store.join("storages"))}}));
            rows.push(json!({"id": "attachment-local", "config": {"dshHome": text(store)}}));
        }
        if let Some(home) = &self.credentials_home {
            rows.push(json!({"id": "credentials", "config": {"path": text(&home.join(STORE_FILE))}}));
        }
        rows
    }
}

fn preset_rows(dsh: &Dsh, copy: &Path) -> [Value; 4] {
    let row =
        |name: &str| json!({"id": format!("paseo-{}", name.replace('/', "-")), "name": format!("@deepseek-ai/{name}")});
    let (runtime, mut registry, config) = if dsh.is_0_1() {
        let roots = [json!({"path": text(copy), "trust": "system"})];
        let config = json!({"default": "standard", "includeShippedRoot": false, "roots": roots});
        (row("dsh-code-runtime-worker-thread"), row("dsh-agent-presets"), config)
    } else {
        (row("dsh-tool-cordis/host"), row("dsh-agent-preset-registry"), json!({"default": "standard"}))
    };
    registry["config"] = config;
    [row("dsh-tool-subagent/model-selection-settings"), row("dsh-cordis-host-runner"), runtime, registry]
}

/// `json!` panics on a path that is not Unicode.
pub(super) fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
