//! How the user has configured dsh's DeepSeek route, found out without booting dsh.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use url::Url;

use super::{BASE_VARIABLE, DEFAULT_VARIABLE, SETTINGS_FILE, STORE_FILE, Untold, is_variable_name};
use crate::dsh::Dsh;
use crate::dsh::dotenv::Dotenv;
use crate::dsh::user_file::{self, FileProblem};

const ROUTE_ROW: &str = "llm-deepseek";
const DEEPSEEK: &str = "https://api.deepseek.com";

/// Where dsh sends the key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    DeepSeek,
    /// Only the origin, since the rest of a URL can hold a secret.
    Other(String),
    /// A `!!js` expression, which only dsh can evaluate, or no URL at all.
    Unknown,
}

#[derive(Debug, PartialEq)]
pub(super) struct Route {
    pub variable: String,
    pub destination: Destination,
    /// The credentials file.
    pub store: PathBuf,
}

impl Route {
    pub async fn of(dsh: &Dsh) -> Result<Self, Untold> {
        // No dsh starts with a refused file, and this is where people put a gateway's URL by mistake.
        Dotenv::read(dsh.home())?.refusal(true).map_or(Ok(()), Err)?;
        if launcher_sets_base(dsh) {
            return Err(Untold(format!(
                "the command that starts dsh sets {BASE_VARIABLE}. Set it in the provider's `env` instead."
            )));
        }
        let rows = if is_stock(dsh) { None } else { Some(effective_rows(dsh).await?) };
        let config = |id| rows.as_ref().map_or(Ok(&Value::Null), |rows| config_of(rows, id));
        let store = file_of(config("credentials")?, dsh.home(), STORE_FILE)?;
        let settings = if dsh.is_0_1() { config("settings")? } else { &Value::Null };
        let settings = read_yaml(&file_of(settings, dsh.home(), SETTINGS_FILE)?)?;
        let (row, saved) = (config(ROUTE_ROW)?, &settings[ROUTE_ROW]);

        let setting = |name: &str| match (&saved[name], &row[name]) {
            (Value::Null, patched) => Ok(patched),
            // dsh 0.2 imports into one patch file, and a row in another may then replace the result.
            (saved, patched) if !dsh.is_0_1() && !row.is_null() && saved != patched => {
                Err(Untold(format!("{SETTINGS_FILE} and a patch file both configure `{ROUTE_ROW}`. Keep one of them.")))
            }
            (saved, _) => Ok(saved),
        };
        let variable = match setting("apiKeyEnv")? {
            Value::Null => DEFAULT_VARIABLE,
            Value::String(name) if is_variable_name(name) => name,
            _ => return Err(Untold(format!("`apiKeyEnv` of `{ROUTE_ROW}` is not a plain variable name."))),
        };
        let destination = match setting("baseURL")? {
            Value::Null => Destination::of(dsh.env.get(BASE_VARIABLE).unwrap_or(DEEPSEEK)),
            base => base.as_str().map_or(Destination::Unknown, Destination::of),
        };
        Ok(Self { variable: variable.to_owned(), destination, store })
    }
}

impl Destination {
    pub(in crate::dsh) fn of(base: &str) -> Self {
        let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        match url.map(|url| url.origin().ascii_serialization()) {
            Some(origin) if origin == DEEPSEEK => Self::DeepSeek,
            Some(origin) => Self::Other(origin),
            None => Self::Unknown,
        }
    }
}

impl From<FileProblem> for Untold {
    fn from(problem: FileProblem) -> Self {
        Self(problem.to_string())
    }
}

/// A wrapper script, or `env` in front of dsh, gives it variables that we do not have.
fn launcher_sets_base(dsh: &Dsh) -> bool {
    const LONGEST_SCRIPT: u64 = 64 << 10;
    let files = std::iter::once(dsh.program.as_path()).chain(dsh.args.iter().map(Path::new));
    let scripts = files.filter(|file| file.metadata().is_ok_and(|file| file.is_file() && file.len() <= LONGEST_SCRIPT));
    let texts = scripts.filter_map(|script| Some(String::from_utf8_lossy(&std::fs::read(script).ok()?).into_owned()));
    texts.chain(dsh.args.iter().cloned()).any(|text| text.contains(BASE_VARIABLE))
}

/// Nothing of the user's changes dsh's own rows, so dsh need not be asked for them.
fn is_stock(dsh: &Dsh) -> bool {
    let profile = dsh.home().join("profiles/acp");
    let has_no_rows = |folder: &Path| {
        read_yaml(&folder.join("cordis.patch.yml")).is_ok_and(|rows| rows.is_null() || rows == json!([]))
    };
    let stock_bundles = json!(["@deepseek-ai/dsh-base", "@deepseek-ai/dsh-acp-app"]);
    let has_stock_bundles = read_yaml(&profile.join("package.json"))
        .is_ok_and(|package| package.is_null() || package["dsh"]["profile"]["bundles"] == stock_bundles);
    dsh.profile == "acp" && dsh.args.is_empty() && has_no_rows(dsh.home()) && has_no_rows(&profile) && has_stock_bundles
}

async fn effective_rows(dsh: &Dsh) -> Result<Value, Untold> {
    // dsh's own words are left out, as they quote the patch file.
    let command = format!("dsh --profile {} --dump-config", dsh.profile);
    let failed = |_| Untold(format!("`{command}` fails. Run it to see which patch file is at fault."));
    let dump = dsh.answer(dsh.command(), "--dump-config").await.map_err(failed)?;
    Ok(user_file::yaml(Path::new(&format!("the output of `{command}`")), &dump)?)
}

/// The configuration of a row that still runs dsh's own plugin.
fn config_of<'a>(rows: &'a Value, id: &str) -> Result<&'a Value, Untold> {
    let matching: Vec<_> = rows.as_array().into_iter().flatten().filter(|row| row["id"] == id).collect();
    let is_plain = |row: &Value| {
        row["name"].as_str().is_some_and(|name| name.starts_with(&format!("@deepseek-ai/dsh-{id}")))
            && matches!(row["disabled"], Value::Null | Value::Bool(false))
            && matches!(row["config"], Value::Null | Value::Object(_))
    };
    match matching[..] {
        [row] if is_plain(row) => Ok(&row["config"]),
        _ => Err(Untold(format!("a patch disables, replaces or computes dsh's `{id}` row."))),
    }
}

fn file_of(config: &Value, home: &Path, name: &str) -> Result<PathBuf, Untold> {
    let path = match (&config["path"], &config["dshHome"]) {
        (Value::Null, Value::Null) => Some(home.join(name)),
        (Value::Null, home) => home.as_str().map(|home| Path::new(home).join(name)),
        (path, _) => path.as_str().map(PathBuf::from),
    };
    path.filter(|path| path.is_absolute()).ok_or_else(|| Untold(format!("a patch gives {name} no absolute path.")))
}

fn read_yaml(path: &Path) -> Result<Value, FileProblem> {
    user_file::yaml(path, &user_file::text(path)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_deepseeks_own_origin_is_deepseek() {
        for base in ["https://api.deepseek.com", "https://API.deepseek.com:443/anthropic/"] {
            assert_eq!(Destination::of(base), Destination::DeepSeek);
        }
        for (base, origin) in [
            ("https://api.deepseek.com.example/v1", "https://api.deepseek.com.example"),
            ("https://api.deepseek.com:secret@example.com/secret", "https://example.com"),
            ("https://api.deepseek.com:8443", "https://api.deepseek.com:8443"),
        ] {
            assert_eq!(Destination::of(base), Destination::Other(origin.into()));
        }
        for base in ["", "api.deepseek.com", "process.env.BASE ?? 'https://api.deepseek.com'"] {
            assert_eq!(Destination::of(base), Destination::Unknown);
        }
    }

    #[test]
    fn a_row_that_is_not_plainly_dshs_is_untold() {
        let told = |rest: &str| {
            let text = format!("- id: credentials\n  name: '@deepseek-ai/dsh-credentials-local'\n  {rest}");
            let rows = user_file::yaml(Path::new("dump"), &text).unwrap();
            config_of(&rows, "credentials").and_then(|config| file_of(config, &std::env::temp_dir(), "file")).is_ok()
        };
        assert!(told("disabled: false") && told("config: {watch: false}"));
        for rest in ["disabled: true", "disabled: !!js a.b", "config: !!js a.b", "config: {path: !!js a.b}"] {
            assert!(!told(rest), "{rest}");
        }
    }
}
