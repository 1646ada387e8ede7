//! What a child is booted from, and when two children are the same for a session.

use std::path::PathBuf;

use super::credentials::{self, SETTINGS_FILE, STORE_FILE};
use super::{Dsh, Env, Overlay};
use crate::platform;
use crate::state::digest;

#[derive(Clone, Debug)]
pub struct Recipe {
    pub dsh: Dsh,
    pub overlay: Overlay,
}

/// The state of each file that dsh reads at boot; `None` for one that is not there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Files {
    /// Those that a first boot creates.
    of_the_profile: Vec<Option<String>>,
    others: Vec<Option<String>>,
}

impl From<Dsh> for Recipe {
    fn from(dsh: Dsh) -> Self {
        Self { dsh, overlay: Overlay::default() }
    }
}

impl Recipe {
    /// For a child that only answers, and so has no business importing the user's settings.
    pub(super) fn for_a_question(dsh: &Dsh) -> Self {
        Self {
            dsh: dsh.clone(),
            overlay: Overlay { spares_settings: credentials::is_import_pending(dsh), ..Overlay::default() },
        }
    }

    /// The dsh whose credentials a child uses: the user's, even when the child has another home.
    pub fn keyholder(&self) -> Dsh {
        self.dsh.clone().with_env(self.overlay.credentials_home.iter().map(|home| ("DSH_HOME", home.to_string_lossy())))
    }

    /// For a child that any session with this recipe may adopt: it gets only those of the session's variables that
    /// cannot be set later.
    pub(super) fn for_spare(&self, launch: &Env) -> Self {
        let mut spare = self.clone();
        spare.dsh.env = launch.clone();
        spare.dsh.env.extend(self.boot_variables());
        spare
    }

    /// All that is fixed at boot, apart from the overlay and the files. It holds keys, so it stays in memory.
    pub(super) fn identity(&self) -> String {
        let Dsh { program, args, profile, version, .. } = &self.dsh;
        format!("{:?}", (program, args, profile, version, self.boot_variables().collect::<Vec<_>>()))
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        let overlay = |Self { overlay: it, .. }: &Self| {
            (
                it.tools,
                it.store.as_ref().map(|store| store.path().to_owned()),
                it.credentials_home.clone(),
                it.spares_settings,
            )
        };
        overlay(self) == overlay(other) && self.identity() == other.identity()
    }

    /// What the catalog depends on, with no secret in it: of keys, only which ones are set.
    pub(super) fn catalog_fingerprint(&self, files: &Files) -> String {
        let env = self.dsh.env.iter().filter(|(name, _)| is_fixed_at_boot(name) || Env::is_secret(name));
        let is_private = |name: &str| Env::is_secret(name) || name.to_ascii_uppercase().ends_with("_PROXY");
        let env = env.map(|(name, value)| (name, value.trim().is_empty(), (!is_private(name)).then_some(value)));
        format!("{:?}", (&self.dsh.args, &self.dsh.version, files, env.collect::<Vec<_>>()))
    }

    pub(super) fn files(&self) -> Files {
        let home = self.dsh.home();
        let secrets = self.overlay.credentials_home.as_deref().unwrap_or(home);
        // dsh rewrites some of these with the same content. Of files with keys, not even a hash is kept.
        let profile = self.profile_folder();
        let by_content = self.patches().into_iter().chain([profile.join("package.json")]);
        let (of_the_profile, patches): (Vec<_>, Vec<_>) = by_content.partition(|file| file.starts_with(&profile));
        let by_stamp =
            [home.join(SETTINGS_FILE), home.join(".agent-presets"), secrets.join(".env"), secrets.join(STORE_FILE)];
        let contents = |files: Vec<PathBuf>| files.into_iter().map(|file| std::fs::read(file).ok().map(digest));
        let stamps = by_stamp.iter().map(|file| file.metadata().ok().map(|file| platform::file_stamp(&file)));
        Files {
            of_the_profile: contents(of_the_profile).collect(),
            others: contents(patches).chain(stamps).chain([Some(self.dsh.program_stamp())]).collect(),
        }
    }

    pub(super) fn allows_a_spare(&self) -> bool {
        self.overlay.store.is_none() && !self.runs_users_code()
    }

    /// A user's expression or plugin, such as an MCP server, may keep the folder or environment that it saw at boot.
    pub(super) fn runs_users_code(&self) -> bool {
        self.configuration_mentions(&["!!js", "insert"])
    }

    /// Errs towards yes.
    pub(super) fn configuration_mentions(&self, words: &[&str]) -> bool {
        let configuration = self.configuration();
        words.iter().any(|word| configuration.contains(word))
    }

    /// The variables that the user's configuration names as holding a key.
    pub(super) fn key_variables(&self) -> Vec<String> {
        let configuration = self.configuration();
        let words = configuration.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        words.windows(2).filter(|pair| pair[0] == "apiKeyEnv").map(|pair| pair[1].to_owned()).collect()
    }

    /// The text of the user's patches and settings, without the lines that are comments.
    fn configuration(&self) -> String {
        let files = self.patches().into_iter().chain([self.dsh.home().join(SETTINGS_FILE)]);
        let bytes = files.filter_map(|file| std::fs::read(file).ok()).collect::<Vec<_>>().join(&b'\n');
        String::from_utf8_lossy(&bytes)
            .split_inclusive('\n')
            .filter(|line| !line.trim_start().starts_with('#'))
            .collect()
    }

    pub(super) fn profile_folder(&self) -> PathBuf {
        self.dsh.home().join("profiles").join(&self.dsh.profile)
    }

    fn patches(&self) -> Vec<PathBuf> {
        let args = &self.dsh.args;
        let given = args.iter().enumerate().filter_map(|(at, arg)| match arg.as_str() {
            "--patch" => args.get(at + 1).map(PathBuf::from),
            other => other.strip_prefix("--patch=").map(PathBuf::from),
        });
        let own = [self.dsh.home().to_owned(), self.profile_folder()].map(|folder| folder.join("cordis.patch.yml"));
        own.into_iter().chain(given).collect()
    }

    fn boot_variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.dsh.env.iter().filter(|(name, _)| is_fixed_at_boot(name))
    }
}

impl Files {
    /// A first boot creates the profile's files. Any other change during a boot may have come too late for it.
    pub(super) fn with_those_created(self, after: Self) -> Self {
        let pairs = self.of_the_profile.into_iter().zip(after.of_the_profile);
        Self { of_the_profile: pairs.map(|(before, after)| before.or(after)).collect(), others: self.others }
    }
}

/// Whether dsh, Node or the system reads this variable before the companion can change it.
fn is_fixed_at_boot(name: &str) -> bool {
    const PREFIXES: [&str; 8] = ["DSH_", "AI_GATEWAY_", "NODE_", "SSL_", "OPENSSL_", "LD_", "DYLD_", "LC_"];
    const NAMES: [&str; 7] = ["HOME", "USERPROFILE", "TMPDIR", "TMP", "TEMP", "TZ", "LANG"];
    let name = name.to_ascii_uppercase();
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || NAMES.contains(&name.as_str())
        || name.ends_with("_PROXY")
        || (name.starts_with("DEEPSEEK_") && name.ends_with("_URL"))
        // The others describe a login, and differ for each.
        || (name.starts_with("XDG_") && (name.ends_with("_HOME") || name.contains("_DIR")))
}
