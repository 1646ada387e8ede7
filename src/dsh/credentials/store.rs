//! `.credentials.yaml`, accepted or refused by dsh's rules.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::{Found, Source, is_variable_name};
use crate::dsh::user_file::{self, FileProblem};

const SIGN_IN_RECORD: &str = "deepseek-account-platform/default";
const LAYOUT: &str = "Write `version: 1`, then `refs:`, and under it an indented `NAME: value` line for each key.";

pub(super) struct Store {
    path: PathBuf,
    document: Value,
}

impl Store {
    /// dsh 0.1 `is_strict`: it refuses sections that it does not know.
    pub fn read(path: &Path, is_strict: bool) -> Result<Self, FileProblem> {
        if path.exists() && !path.is_file() {
            return Err(FileProblem::new(path, "is not a file. Move it away."));
        }
        if user_file::is_open_to_others(path) {
            let problem = format!("is open to other users, so dsh refuses it. {}", user_file::chmod(path));
            return Err(FileProblem::new(path, problem));
        }
        Self::parse(path, &user_file::text(path)?, is_strict)
    }

    fn parse(path: &Path, text: &str, is_strict: bool) -> Result<Self, FileProblem> {
        let refused = |fault| FileProblem::new(path, format!("{fault}, so dsh refuses it. {LAYOUT}"));
        let mut document = user_file::yaml(path, text)?;
        let top = section(&document).ok_or_else(|| refused("is not a list of names and values"))?;
        if top.is_empty() || !top.contains_key("version") {
            // dsh converts the old flat layout by indenting its text, which these marks do not survive.
            let is_marked = |line: &str| ["%", "---", "...", "\u{feff}"].iter().any(|mark| line.starts_with(mark));
            if !top.is_empty() && (text.lines().any(is_marked) || top.values().any(Value::is_object)) {
                return Err(refused("has no `version`"));
            }
            document = json!({ "version": 1, "refs": top });
        }
        match fault(&document, is_strict) {
            Some(fault) => Err(refused(fault)),
            None => Ok(Self { path: path.to_owned(), document }),
        }
    }

    pub fn get(&self, variable: &str) -> Found {
        Some((self.document["refs"][variable].as_str()?.to_owned(), Source::File(self.path.clone())))
    }

    pub fn has_sign_in(&self) -> bool {
        self.document["records"][SIGN_IN_RECORD]["kind"] == "grant"
    }
}

/// Every key and the sign-in's token, in either layout, and also if dsh would refuse the file.
pub(super) fn secrets_in(path: &Path) -> Vec<String> {
    let document = user_file::text(path).and_then(|text| user_file::yaml(path, &text)).unwrap_or_default();
    let keys = [&document, &document["refs"]].into_iter().filter_map(Value::as_object).flat_map(Map::values);
    let token = &document["records"][SIGN_IN_RECORD]["payload"]["token"];
    keys.chain([token]).filter_map(Value::as_str).map(String::from).collect()
}

/// No name is given back, because a misplaced key may stand where a name should.
fn fault(document: &Value, is_strict: bool) -> Option<&'static str> {
    let (Some(refs), Some(records)) = (section(&document["refs"]), section(&document["records"])) else {
        return Some("has no `NAME: value` lines under `refs` or `records` (a space must follow the colon)");
    };
    let is_known = |name: &String| ["version", "refs", "records"].contains(&name.as_str());
    let is_record = |(name, record): (&String, &Value)| {
        let is_grant = record["kind"] == "grant" && record.get("payload").is_some();
        name.contains('/') && (is_grant || record["kind"] == "api-key")
    };
    if document["version"].as_f64() != Some(1.0) {
        Some("has a `version` other than the number 1")
    } else if is_strict && !section(document)?.keys().all(is_known) {
        Some("has an unindented name other than `version`, `refs` and `records`")
    } else if !refs.keys().all(|name| is_variable_name(name)) {
        Some("has a name with more than letters, digits and `_`")
    } else if !refs.values().all(|value| value.as_str().is_some_and(|text| !text.is_empty())) {
        Some("has a value that is empty or not text")
    } else if !records.iter().all(is_record) {
        Some("has a damaged entry under `records`")
    } else {
        None
    }
}

fn section(value: &Value) -> Option<Map<String, Value>> {
    if value.is_null() { Some(Map::new()) } else { value.as_object().cloned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key_in(text: &str, is_strict: bool) -> Result<Option<String>, String> {
        let store = Store::parse(Path::new("file"), text, is_strict).map_err(|problem| problem.to_string())?;
        Ok(store.get("K").map(|(value, _)| value))
    }

    #[test]
    fn both_layouts_give_the_key() {
        for text in [
            "version: 1\nrefs:\n  K: sk\n  OTHER: no\nrecords:\n",
            "\u{feff}---\r\nversion: 1\r\nrefs:\r\n  K: \"sk\" # mine\r\n",
            r#"{"version": 1, "refs": {"K": "sk"}}"#,
            "K: sk",
        ] {
            assert_eq!(key_in(text, true), Ok(Some("sk".into())), "{text:?}");
        }
        for text in ["", "# nothing yet\n", "{}", "version: 1\nrefs:\n"] {
            assert_eq!(key_in(text, true), Ok(None), "{text:?}");
        }
    }

    #[test]
    fn a_refusal_names_the_cause_and_quotes_nothing() {
        for (text, cause) in [
            ("version: 1\nrefs:\n  K: secret\n bad: [\n", "line 4"),
            ("version: 1\nrefs:\n  K: secret\n  K: secret\n", "line 4"),
            ("version: 1\nrefs:\n  K:secret\n", "a space must follow"),
            ("version: 2\nrefs:\n  K: secret\n", "number 1"),
            ("refs:\n  K: secret\n", "no `version`"),
            ("---\nK: secret\n", "no `version`"),
            ("K=secret\n", "not a list"),
            ("version: 1\nrefs:\n  K: secret\n  B: ''\n", "empty"),
            ("version: 1\nrefs:\n  sk-secret: K\n", "letters"),
            ("version: 1\nrecords:\n  a/b: secret\n", "records"),
            ("version: 1\rrefs:\r  K: secret\r", "with CR"),
            ("version: 1\nrefs:\n  <<: {K: secret}\n", "letters"),
            ("K\0:\0", "UTF-16"),
        ] {
            let message = key_in(text, false).unwrap_err();
            assert!(message.contains(cause) && !message.contains("secret"), "{text:?}: {message}");
        }
    }

    #[test]
    fn only_the_older_dsh_refuses_an_unknown_section() {
        let text = "version: 1\nnote: x\nrefs:\n  K: sk\n";
        assert!(key_in(text, true).is_err());
        assert_eq!(key_in(text, false), Ok(Some("sk".into())));
    }
}
