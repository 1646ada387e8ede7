//! Which dsh to run, and whether it is new enough.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use semver::Version;
use tokio::process::Command;

use super::{Env, excerpt};
use crate::manifest::MANIFEST;
use crate::platform;
use crate::state::{Cache, State};

/// Well inside the 30 s that Paseo gives a status, and long enough for a virus scanner's first look at dsh.
const ANSWER_LIMIT: Duration = Duration::from_secs(15);
const INSTALL: &str = "Install it with `pipx install --force --pip-args=--pre deepseek-harness-runtime-bin`, or name \
                       another one in `agents.providers.deepseek-harness.command` in Paseo's config.json.";

#[derive(Clone, Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("`{program}` (DeepSeek Harness) was not found on PATH. {INSTALL}")]
    Missing { program: String },
    #[error("dsh {found} at {program} is too old: {oldest} or newer is needed. {INSTALL}", oldest = MANIFEST.oldest_dsh)]
    TooOld { program: String, found: Version },
    #[error("`{command}` failed ({cause}). {INSTALL}\n{output}")]
    Failed { command: String, cause: String, output: String },
    #[error("`{command}` did not answer in {} s. Run it in a terminal to see what it waits for.", ANSWER_LIMIT.as_secs())]
    Hung { command: String },
}

/// How the user wants dsh started.
#[derive(Clone, Debug)]
pub struct Launch {
    program: String,
    args: Vec<String>,
    profile: String,
    pub env: Env,
}

/// A dsh that is known to be supported: only [`Launch::dsh`] makes one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dsh {
    pub program: PathBuf,
    /// The user's own arguments, without `--profile`.
    pub args: Vec<String>,
    pub profile: String,
    pub version: Version,
    /// Always has `DSH_HOME`, which one of dsh's launchers insists on.
    pub env: Env,
}

impl Launch {
    /// `command` is Paseo's: empty or this program unless the user overrode it.
    pub fn new(command: &[String], env: Env) -> Self {
        let is_ours = |program: &str| Path::new(program).file_stem().is_some_and(|stem| stem == env!("CARGO_PKG_NAME"));
        let (program, given) = match command {
            [program, args @ ..] if !is_ours(program) => (program.clone(), args),
            _ => ("dsh".to_owned(), &[][..]),
        };
        let mut launch = Self { program, args: Vec::new(), profile: "acp".to_owned(), env };
        let mut given = given.iter();
        while let Some(arg) = given.next() {
            let profile =
                if arg == "--profile" { given.next().map(String::as_str) } else { arg.strip_prefix("--profile=") };
            match profile {
                Some(profile) => profile.clone_into(&mut launch.profile),
                None => launch.args.push(anchored(arg)),
            }
        }
        launch
    }

    /// Finds dsh and checks its version, which is asked only once for each installed file.
    pub async fn dsh(&self, state: &State) -> Result<Dsh, Unavailable> {
        let here = std::env::current_dir().unwrap_or_default();
        let program = which::which_in(&self.program, self.env.get("PATH"), here)
            .map_err(|_| Unavailable::Missing { program: self.program.clone() })?;
        let (args, profile, version) = (self.args.clone(), self.profile.clone(), MANIFEST.oldest_dsh.clone());
        let mut dsh = Dsh { program, args, profile, version, env: self.env.clone() }.with_home_set();
        if let Some(version) = dsh.version_cache(state).get(&dsh.program_stamp()) {
            dsh.version = version;
            return Ok(dsh);
        }
        let output = dsh.answer(dsh.bare_command(), "--version").await?;
        dsh.version = version_in(&output).ok_or_else(|| dsh.failed("--version", "it printed no version", &output))?;
        if dsh.version < MANIFEST.oldest_dsh {
            return Err(Unavailable::TooOld { program: dsh.program.display().to_string(), found: dsh.version });
        }
        dsh.version_cache(state).put(&dsh.program_stamp(), &dsh.version);
        Ok(dsh)
    }
}

impl Dsh {
    /// The same dsh with more variables, which may move its home.
    pub fn with_env<N: AsRef<str>, V: Into<String>>(mut self, variables: impl IntoIterator<Item = (N, V)>) -> Self {
        self.env.extend(variables);
        self.with_home_set()
    }

    pub(super) fn with_home_set(mut self) -> Self {
        let home = self.env.folder("DSH_HOME", ".dsh");
        self.env.set("DSH_HOME", home.to_string_lossy());
        self
    }

    pub fn home(&self) -> &Path {
        Path::new(self.env.get("DSH_HOME").unwrap_or_default())
    }

    /// The older of the two generations, which differ in key order, settings, presets and log format.
    pub fn is_0_1(&self) -> bool {
        (self.version.major, self.version.minor) == (0, 1)
    }

    /// dsh on its profile, with exactly this environment.
    pub fn command(&self) -> Command {
        let mut command = self.bare_command();
        command.args(["--profile", &self.profile]);
        command
    }

    fn bare_command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args).env_clear().envs(self.env.iter());
        platform::lead_own_tree(&mut command);
        command
    }

    /// What `command` prints for a `flag` that makes dsh answer and exit.
    pub(super) async fn answer(&self, mut command: Command, flag: &str) -> Result<String, Unavailable> {
        command.arg(flag).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let child = command.spawn().map_err(|error| self.failed(flag, error, ""))?;
        let pid = child.id();
        // Dropping this kills the process, after which Windows could not find its tree.
        let mut output = std::pin::pin!(child.wait_with_output());
        let Ok(done) = tokio::time::timeout(ANSWER_LIMIT, &mut output).await else {
            pid.into_iter().for_each(platform::kill_tree);
            return Err(Unavailable::Hung { command: format!("{} {flag}", self.program.display()) });
        };
        let done = done.map_err(|error| self.failed(flag, error, ""))?;
        let [stdout, stderr] = [&done.stdout, &done.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        if !done.status.success() {
            return Err(self.failed(flag, done.status, &format!("{stderr}\n{stdout}")));
        }
        Ok(if stdout.trim().is_empty() { stderr } else { stdout }.into_owned())
    }

    fn failed(&self, flag: &str, cause: impl ToString, output: &str) -> Unavailable {
        let command = format!("{} {flag}", self.program.display());
        Unavailable::Failed { command, cause: cause.to_string(), output: excerpt(output, &self.env) }
    }

    /// Changes when the program, or a script among its arguments, is replaced.
    pub(super) fn program_stamp(&self) -> String {
        let files = std::iter::once(self.program.as_path()).chain(self.args.iter().map(Path::new));
        let stamps = files.filter_map(|file| file.metadata().ok().filter(|file| file.is_file()));
        stamps.map(|file| platform::file_stamp(&file)).collect::<Vec<_>>().join(" ")
    }

    /// A version manager's shim stays the same across upgrades, so a boot that finds another version calls this.
    pub fn forget_version(&self, state: &State) {
        self.version_cache(state).clear();
    }

    fn version_cache(&self, state: &State) -> Cache {
        state.cache("version", &format!("{:?}", (&self.program, &self.args)))
    }
}

impl fmt::Display for Dsh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dsh {} at {}", self.version, self.program.display())?;
        let is_untested = MANIFEST.tested_dsh.iter().all(|tested| *tested < self.version);
        f.write_str(if is_untested { ", which is newer than any that this plugin was tested with" } else { "" })
    }
}

/// dsh runs in other folders than ours, where a relative path would name nothing, or a file of the project's.
fn anchored(arg: &str) -> String {
    let (flag, path) = arg.strip_prefix("--patch=").map_or(("", arg), |path| ("--patch=", path));
    let file = std::path::absolute(path).ok().filter(|file| path.contains(['.', '/', '\\']) && file.is_file());
    file.map_or_else(|| arg.to_owned(), |file| format!("{flag}{}", file.display()))
}

/// A line that is only a version outranks one mentioned in a launcher's chatter.
fn version_in(output: &str) -> Option<Version> {
    let output = anstream::adapter::strip_str(output).to_string();
    let parse = |word: &str| Version::parse(word.trim().trim_start_matches('v')).ok();
    output.lines().find_map(parse).or_else(|| output.split([' ', '\n', '/', '@', '(', ')', ',']).find_map(parse))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn prereleases_compare_by_precedence() {
        let supported = |text| version_in(text).map(|version| version >= MANIFEST.oldest_dsh);
        for text in ["0.1.5-rc.1\r\n", "0.1.5-rc.10", "dsh v0.1.5", "dsh/0.2.1-rc.2 linux", "\x1b[1m1.0.0\x1b[0m"] {
            assert_eq!(supported(text), Some(true), "{text}");
        }
        for text in ["0.1.5-alpha.9", "0.1.4", "Now using node v24.1.0\n0.1.2-rc.1\n"] {
            assert_eq!(supported(text), Some(false), "{text}");
        }
        assert_eq!(supported("usage: dsh"), None);
    }

    #[test]
    fn an_override_keeps_its_arguments_and_profile() {
        let parsed = |command: &str| {
            let command: Vec<_> = command.split(' ').map(String::from).collect();
            let Launch { program, args, profile, .. } = Launch::new(&command, Env::default());
            format!("{program} {args:?} {profile}")
        };
        assert_eq!(parsed("/state/bin/paseo-dsh"), "dsh [] acp");
        assert_eq!(parsed("npx dsh --profile mine --patch p"), r#"npx ["dsh", "--patch", "p"] mine"#);
        assert_eq!(parsed("/opt/dsh --profile=acp"), "/opt/dsh [] acp");
    }

    #[test]
    fn a_relative_file_among_the_arguments_is_ours_not_the_projects() {
        let file = std::path::absolute("Cargo.toml").unwrap().display().to_string();
        assert_eq!(
            ["Cargo.toml", "--patch=Cargo.toml", "LICENSE"].map(anchored),
            [file.clone(), format!("--patch={file}"), "LICENSE".into()]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_version_is_found_after_any_chatter(chatter in "\\PC{0,60}", patch in 0..99_u64) {
            let found = version_in(&format!("> {chatter}\n0.2.{patch}-rc.1\n"));
            prop_assert_eq!(found.map(|version| version.patch), Some(patch));
        }
    }
}
