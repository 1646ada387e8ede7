//! A process environment.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::platform::{ENV_IGNORES_CASE, HOME_VARIABLE};

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Env(BTreeMap<String, String>);

impl Env {
    /// Variables that are not Unicode are left out, as Node cannot hold them either.
    pub fn of_this_process() -> Self {
        std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(self.spelling(name)).map(String::as_str)
    }

    /// The trimmed value, unless it is blank.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name).map(str::trim).filter(|value| !value.is_empty())
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(self.spelling(name).to_owned(), value.into());
    }

    pub fn unset(&mut self, name: &str) {
        let name = self.spelling(name).to_owned();
        self.0.remove(&name);
    }

    /// The names that have another value in `other`, or that only one of the two has.
    pub fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let added = other.0.keys().filter(|name| self.get(name).is_none());
        self.0.keys().filter(|name| self.get(name) != other.get(name)).chain(added).map(String::as_str)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// The absolute folder that a variable names, where `~` is the home folder; else `~/<default>`.
    pub fn folder(&self, name: &str, default: &str) -> PathBuf {
        let home = || self.text(HOME_VARIABLE).map(PathBuf::from);
        let home = || home().or_else(std::env::home_dir).unwrap_or_default();
        let path = match self.text(name).map(Path::new) {
            None => home().join(default),
            Some(path) => path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| home().join(rest)),
        };
        std::path::absolute(&path).unwrap_or(path).components().collect()
    }

    /// dsh's own rule for which variables are secret.
    pub fn is_secret(name: &str) -> bool {
        let name = name.to_ascii_uppercase();
        ["KEY", "PASSWORD", "SECRET", "TOKEN"].iter().any(|word| name.contains(word))
    }

    fn spelling<'a>(&'a self, name: &'a str) -> &'a str {
        let same = |known: &&String| known.eq_ignore_ascii_case(name);
        if ENV_IGNORES_CASE { self.0.keys().find(same).map_or(name, String::as_str) } else { name }
    }
}

impl<N: AsRef<str>, V: Into<String>> Extend<(N, V)> for Env {
    fn extend<I: IntoIterator<Item = (N, V)>>(&mut self, variables: I) {
        variables.into_iter().for_each(|(name, value)| self.set(name.as_ref(), value));
    }
}

impl<N: AsRef<str>, V: Into<String>> FromIterator<(N, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        let mut env = Self::default();
        env.extend(variables);
        env
    }
}

/// Names only: the values hold keys.
impl fmt::Debug for Env {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_folder_variable_as_people_write_it() {
        for (value, expected) in [(" ", "/h/.dsh"), ("~", "/h"), (" ~/a b/ ", "/h/a b"), ("/x/./y/", "/x/y")] {
            let env = Env::from_iter([("HOME", "/h"), ("DSH_HOME", value)]);
            assert_eq!(env.folder("DSH_HOME", ".dsh").to_str(), Some(expected));
        }
    }
}
