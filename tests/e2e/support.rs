//! What the scenarios share.

use std::path::Path;
use std::sync::LazyLock;

use serde_json::{Value, json};
use testkit::{Dsh, Machine, Paseo, Plugin, Prompt, until};

pub static PLUGIN: LazyLock<Plugin> = LazyLock::new(|| Plugin::stage(Path::new(env!("CARGO_BIN_EXE_paseo-dsh"))));

/// Scenarios that run commands use this mode, because dsh runs none in the others without a sandbox backend.
pub const FULL: &str = "danger-full-access";
pub const PRO: &str = "deepseek-v4-pro";
/// A command that outlasts any test.
pub const SLEEP: &str = "sleep 4321";
/// A command that ends once the project has a file named `go`.
pub const UNTIL_GO: &str = "until [ -e go ]; do sleep 0.05; done";
pub const NOTHING: [&str; 0] = [];

/// Runs a scenario on a fresh machine, and then looks for broken rules, orphans and leaked keys.
pub fn check(dsh: Dsh, scenario: fn(&Machine)) {
    let machine = Machine::new(dsh, &PLUGIN);
    scenario(&machine);
    machine.audit();
}

/// Asserts that `text` holds each of `words`, in any case.
#[track_caller]
pub fn assert_mentions(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    for word in words {
        assert!(text.to_lowercase().contains(&word.to_lowercase()), "{word:?} is not in: {text:.3000}");
    }
}

/// Asserts that the model's newest request holds each of `present` and none of `absent`.
#[track_caller]
pub fn assert_model_saw(machine: &Machine, present: &[&str], absent: &[&str]) {
    let seen = machine.model.last().conversation();
    let end = &seen[seen.floor_char_boundary(seen.len().saturating_sub(2500))..];
    for text in present {
        assert!(seen.contains(text), "the model did not see {text:.100}; its request ends: {end}");
    }
    for text in absent {
        assert!(!seen.contains(text), "the model saw {text:.100}; its request ends: {end}");
    }
}

/// One field of each object in a JSON list.
pub fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().into_iter().flatten().filter_map(|entry| entry[field].as_str()).collect()
}

/// The object in a JSON list that has this id.
#[track_caller]
pub fn with_id<'a>(list: &'a Value, id: &str) -> &'a Value {
    let found = list.as_array().into_iter().flatten().find(|entry| entry["id"] == id);
    found.unwrap_or_else(|| panic!("{id} is not in {list}"))
}

/// The error of a set-up that cannot work, which the user may get at the open or at the first prompt.
#[track_caller]
pub fn first_error(paseo: &Paseo, config: Value) -> String {
    paseo.try_open(config).map_or_else(|refusal| refusal.0, |agent| agent.fails(Prompt::plain("Hello")))
}

/// Makes daemons started from now on park an agent after one idle second.
pub fn park_quickly(machine: &Machine) {
    machine.set_env("PASEO_DSH_IDLE_SECONDS", "1");
}

#[track_caller]
pub fn wait_until_parked(machine: &Machine) {
    until("every dsh to exit", || machine.dsh_processes().is_empty());
}

/// How many spares have ended their warm-up. Needs the debug log.
pub fn spares_warmed(machine: &Machine) -> usize {
    machine.log().matches(r#"warmed step="heap""#).count()
}

pub fn write_credentials(machine: &Machine, key: &str) -> std::path::PathBuf {
    machine.write(machine.dsh_home.join(".credentials.yaml"), format!("version: 1\nrefs:\n  DEEPSEEK_API_KEY: {key}\n"))
}

/// The user's own patch, which applies to every dsh profile. JSON is YAML.
pub fn write_patch(machine: &Machine, rows: Value) {
    machine.write(machine.dsh_home.join("cordis.patch.yml"), rows.to_string());
}

/// Gives the user a route `mine`, with one model `local-7b` at `url` and its key in `MINE_KEY`.
pub fn add_own_route(machine: &Machine, url: &str) {
    let models = [json!({"id": "local-7b"})];
    let mine = json!({"api": "openai-completions", "apiKeyEnv": "MINE_KEY", "baseURL": url, "models": models});
    write_patch(machine, json!([{"id": "llm-pi-ai", "config": {"providers": {"mine": mine}}}]));
}

/// A PNG of one pixel.
pub fn image(claimed_type: &str) -> Value {
    let data = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGNoaGgAAAMEAYFL09IQAAAAAElFTkSuQmCC";
    json!({"type": "image", "mimeType": claimed_type, "data": data})
}
