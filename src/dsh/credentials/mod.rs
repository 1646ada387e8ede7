//! The DeepSeek key that dsh would use, where it comes from and where it would go. Every file is only read.

mod route;
mod store;

use std::fmt;
use std::path::{Path, PathBuf};

use secrecy::SecretString;

pub use self::route::Destination;
use self::route::Route;
use self::store::Store;
use super::dotenv::Dotenv;
use super::user_file::{self, FileProblem};
use super::{Dsh, Recipe};

pub(super) const DEFAULT_VARIABLE: &str = "DEEPSEEK_API_KEY";
pub const BASE_VARIABLE: &str = "DEEPSEEK_BASE_URL";
const KEY_SUFFIX: &str = "API_KEY";
pub const STORE_FILE: &str = ".credentials.yaml";
pub const SETTINGS_FILE: &str = "settings.yaml";

#[derive(Debug)]
pub struct Credentials {
    /// The name under which dsh looks for the key.
    pub variable: String,
    pub destination: Destination,
    pub key: Result<Key, NoKey>,
    /// dsh holds a sign-in to a DeepSeek account, which needs no key.
    pub is_signed_in: bool,
}

#[derive(Debug)]
pub struct Key {
    pub secret: SecretString,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Environment,
    File(PathBuf),
}

#[derive(Debug, thiserror::Error)]
pub enum NoKey {
    #[error(
        "{variable} is not set. Add the line `{variable}=<your key>` to {}, or save the key on the Models page of \
         `dsh web`.", dotenv.display()
    )]
    Unset { variable: String, dotenv: PathBuf },
    #[error(
        "{variable} in {place} is blank or has characters that no key has. Paste the key alone, or remove it there."
    )]
    Unusable { variable: String, place: Source },
    #[error("{variable} cannot be read: {problem}")]
    File { variable: String, problem: FileProblem },
}

/// dsh's configuration does not show which key it uses.
#[derive(Debug, thiserror::Error)]
#[error("Cannot tell which key dsh uses ({DEFAULT_VARIABLE} by default): {0}")]
pub struct Untold(String);

/// `project` is the folder whose `.env` dsh has loaded, if any.
pub async fn resolve(dsh: &Dsh, project: Option<&Path>) -> Result<Credentials, Untold> {
    let Route { variable, destination, store } = Route::of(dsh).await?;
    let store = Store::read(&store, dsh.is_0_1());
    let is_signed_in = !dsh.is_0_1() && store.as_ref().is_ok_and(Store::has_sign_in);
    let key = match find(dsh, &variable, store, project) {
        Ok(Some((value, source))) => match usable(&value) {
            Some(secret) => Ok(Key { secret, source }),
            None => Err(NoKey::Unusable { variable: variable.clone(), place: source }),
        },
        Ok(None) => Err(NoKey::Unset { variable: variable.clone(), dotenv: dsh.home().join(".env") }),
        Err(problem) => Err(NoKey::File { variable: variable.clone(), problem }),
    };
    Ok(Credentials { variable, destination, key, is_signed_in })
}

/// Where to replace the key in use, or why there is none and what to do.
pub fn advice(resolved: Result<Credentials, Untold>) -> String {
    resolved.map_or_else(|untold| untold.to_string(), |credentials| credentials.advice())
}

/// Every API key within an agent's reach that can be told without asking dsh, in use or not.
pub(super) fn known_keys(dsh: &Dsh, project: &Path) -> Vec<String> {
    let named = Recipe::from(dsh.clone()).key_variables();
    let holds_a_key = |name: &str| name.to_ascii_uppercase().ends_with(KEY_SUFFIX) || named.iter().any(|it| it == name);
    let inherited = dsh.env.iter().filter(|(name, _)| holds_a_key(name)).map(|(_, key)| key.to_owned());
    let stored = store::secrets_in(&dsh.home().join(STORE_FILE));
    let files = [project, dsh.home()].into_iter().filter_map(|folder| Dotenv::read(folder).ok());
    let keys = inherited.chain(stored).chain(files.flat_map(|file| file.likely_values(holds_a_key)));
    keys.map(|key| key.trim().to_owned()).collect()
}

/// All that is wrong with the files that can hold a key, even if dsh finds one elsewhere.
pub fn file_problems(dsh: &Dsh, project: &Path, credentials: Option<&Credentials>) -> Vec<String> {
    let variable = credentials.map_or(DEFAULT_VARIABLE, |credentials| &credentials.variable);
    let check = |folder: &Path| {
        let file = Dotenv::read(folder)?;
        file.refusal(folder == dsh.home()).map_or(Ok(()), Err)?;
        match file.get(variable)? {
            None => file.overlooked(variable).map_or(Ok(()), Err),
            Some(key) if key.is_empty() || !user_file::is_open_to_others(&file.path) => Ok(()),
            Some(_) => {
                let problem = format!("holds a key and is open to other users. {}", user_file::chmod(&file.path));
                Err(FileProblem::new(&file.path, problem))
            }
        }
    };
    let folders = [dsh.home()].into_iter().chain((project != dsh.home()).then_some(project));
    let dotenvs = folders.filter_map(|folder| Some(check(folder).err()?.to_string()));
    file_problem(dsh).into_iter().chain(dotenvs).collect()
}

/// Why dsh would refuse the `.credentials.yaml` in its home, and the remedy.
pub fn file_problem(dsh: &Dsh) -> Option<String> {
    Store::read(&dsh.home().join(STORE_FILE), dsh.is_0_1()).err().map(|problem| problem.to_string())
}

/// The next boot would move `settings.yaml` into its own profile and rename the file.
pub fn is_import_pending(dsh: &Dsh) -> bool {
    !dsh.is_0_1() && dsh.home().join(SETTINGS_FILE).exists()
}

impl Credentials {
    /// Agents then default to the account's route.
    pub fn uses_account(&self) -> bool {
        self.is_signed_in && self.key.is_err()
    }

    /// What pays for requests, in words.
    pub fn in_use(&self) -> Option<String> {
        let key = self.key.as_ref().ok().map(|key| format!("{} from {}", self.variable, key.source));
        key.or_else(|| self.is_signed_in.then(|| "dsh's signed-in account".to_owned()))
    }

    pub fn advice(&self) -> String {
        match &self.key {
            Ok(key) => format!("The key in use is {} from {}. Replace it there.", self.variable, key.source),
            Err(_) if self.is_signed_in => format!(
                "dsh is signed in to a DeepSeek account and has no {}. Sign in again in `dsh web`, or set that key.",
                self.variable
            ),
            Err(no_key) => no_key.to_string(),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Environment => f.write_str("the environment"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

/// dsh trims a key, and takes only what an HTTP header can carry.
pub(super) fn usable(value: &str) -> Option<SecretString> {
    let key = value.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    (!key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic())).then(|| key.into())
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
}

type Found = Option<(String, Source)>;

fn find(
    dsh: &Dsh,
    variable: &str,
    store: Result<Store, FileProblem>,
    project: Option<&Path>,
) -> Result<Found, FileProblem> {
    let inherited = dsh.env.get(variable).map(|value| (value.to_owned(), Source::Environment));
    let is_filled = |(value, _): &(String, Source)| !value.is_empty();
    let store = match store {
        Ok(store) => store,
        Err(problem) if dsh.is_0_1() => return Err(problem),
        // dsh 0.2 starts without the file, and then an empty variable hides the `.env` files too.
        Err(problem) => {
            let found = if inherited.is_some() { inherited } else { in_dotenv(dsh, variable, project)? };
            return found.filter(is_filled).map(Some).ok_or(problem);
        }
    };
    let (inherited, stored) = (inherited.filter(is_filled), store.get(variable));
    match if dsh.is_0_1() { inherited.or(stored) } else { stored.or(inherited) } {
        Some(found) => Ok(Some(found)),
        None => in_dotenv(dsh, variable, project),
    }
}

/// The first file that assigns the variable decides, even with an empty value.
fn in_dotenv(dsh: &Dsh, variable: &str, project: Option<&Path>) -> Result<Found, FileProblem> {
    let mut unseen = None;
    for folder in project.into_iter().chain([dsh.home()]) {
        let file = Dotenv::read(folder)?;
        // Agents start without a project's file that dsh refuses.
        if let Some(problem) = file.refusal(folder == dsh.home()) {
            unseen = unseen.or(file.get(variable).is_ok_and(|key| key.is_some()).then_some(problem));
            continue;
        }
        match file.get(variable)? {
            Some(value) if value.is_empty() && folder == dsh.home() => break,
            Some(value) => return Ok(Some((value, Source::File(file.path)))),
            None => unseen = unseen.or_else(|| file.overlooked(variable)),
        }
    }
    unseen.map_or(Ok(None), Err)
}
