//! One user's computer: a home, a project, a dsh on PATH and a model to talk to.

use std::collections::BTreeMap;
use std::env::{self, consts::EXE_SUFFIX};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tempfile::TempDir;

use crate::files::{self, files_under, set_mode, symlink};
use crate::plugin::state_folder;
use crate::wait::{until, within};
use crate::{Dsh, Finished, Model, Paseo, Plugin, Process, Running, Signal, tools};

/// The made-up key in a new machine's environment.
pub const API_KEY: &str = "sk-7e577e577e577e577e577e577e570001";
/// A second made-up DeepSeek key.
pub const OTHER_KEY: &str = "sk-7e577e577e577e577e577e577e570002";
/// A made-up key for a gateway.
pub const GATEWAY_KEY: &str = "gw-7e577e577e577e577e577e577e570003";

pub(crate) fn leaks_a_key(text: &str) -> bool {
    [API_KEY, OTHER_KEY, GATEWAY_KEY].iter().any(|key| text.contains(key))
}

/// Dropping it ends its processes and deletes its files.
pub struct Machine {
    pub dsh: Dsh,
    pub model: Model,
    pub home: PathBuf,
    /// The agents' folder. Its name has a space and CJK characters.
    pub project: PathBuf,
    /// `~/.dsh`.
    pub dsh_home: PathBuf,
    /// The plugin's own folder under `~/.paseo`.
    pub state: PathBuf,
    /// The first folder on PATH.
    pub bin: PathBuf,
    plugin: Option<Plugin>,
    env: Mutex<BTreeMap<String, String>>,
    /// The rules that the plugin broke, in any of this machine's daemons.
    pub(crate) violations: Arc<Mutex<Vec<String>>>,
    root: TempDir,
}

impl Machine {
    pub fn new(dsh: Dsh, plugin: &Plugin) -> Machine {
        tools::install();
        let mut machine = Machine::bare(dsh);
        fs::create_dir_all(&machine.state).expect("the scratch folder is writable");
        set_mode(&machine.state, 0o700);
        symlink(&plugin.binaries, &machine.state.join("bin"));
        machine.plugin = Some(plugin.clone());
        machine
    }

    /// A machine without the plugin, whose tools the caller has installed.
    pub fn bare(dsh: Dsh) -> Machine {
        let root = files::scratch("machine-");
        let [home, project, bin] = ["home", "my project 项目", "bin"].map(|name| root.path().join(name));
        let dsh_home = home.join(".dsh");
        for folder in [&dsh_home, &home.join(".cache"), &project, &bin] {
            fs::create_dir_all(folder).expect("the scratch folder is writable");
        }
        symlink(&tools::unpack_cache(), &home.join(".cache").join("pkg"));
        symlink(&dsh.path(), &bin.join(format!("dsh{EXE_SUFFIX}")));
        let state = state_folder(&home.join(".paseo"));
        let (model, env, violations) = (Model::start(), Mutex::default(), Arc::default());
        let machine = Machine { dsh, model, home, project, dsh_home, state, bin, plugin: None, env, violations, root };
        machine.set_starting_env();
        machine
    }

    fn set_starting_env(&self) {
        let system = if cfg!(windows) { env::var("PATH").unwrap_or_default() } else { "/usr/bin:/bin".into() };
        let folders = [self.bin.clone()].into_iter().chain(env::split_paths(&system));
        self.set_env("PATH", env::join_paths(folders).expect("no folder holds the separator"));
        self.set_env("HOME", &self.home);
        self.set_env("DSH_TELEMETRY_DISABLED", "1");
        self.set_env("DEEPSEEK_API_KEY", API_KEY);
        self.set_env("DEEPSEEK_BASE_URL", self.model.url());
        // The model forwards nothing, so a request meant for the internet ends there and `audit` reports it.
        self.set_env("HTTPS_PROXY", self.model.url());
        if cfg!(windows) {
            self.set_env("USERPROFILE", &self.home);
            for name in ["SystemRoot", "ComSpec", "PATHEXT", "TEMP", "TMP"] {
                self.set_env(name, env::var(name).unwrap_or_default());
            }
        }
    }

    /// Sets a variable for daemons and commands started from now on.
    pub fn set_env(&self, name: &str, value: impl AsRef<OsStr>) {
        self.locked_env().insert(name.into(), value.as_ref().to_string_lossy().into_owned());
    }

    pub fn unset_env(&self, name: &str) {
        self.locked_env().remove(name);
    }

    pub fn env(&self) -> BTreeMap<String, String> {
        self.locked_env().clone()
    }

    fn locked_env(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.env.lock().expect("no holder of the lock panics")
    }

    /// A place for a test's own files, outside the home and the project.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Writes an owner-only file and the folders above it. A relative `path` is in the project.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project.join(path);
        files::write(&path, content);
        set_mode(&path, 0o600);
        path
    }

    /// The text of a file. A relative `path` is in the project.
    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.project.join(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
    }

    /// The project's regular files, as sorted relative paths.
    pub fn project_files(&self) -> Vec<String> {
        let files = files_under(&self.project);
        let relative = files.iter().filter_map(|path| path.strip_prefix(&self.project).ok());
        relative.map(|path| path.to_string_lossy().replace('\\', "/")).collect()
    }

    /// Puts a shell script on PATH, in place of any program of that name.
    pub fn install_script(&self, name: &str, shell: &str) -> PathBuf {
        let path = self.bin.join(name);
        let source = self.path("script");
        files::write(&source, format!("#!/bin/sh\n{shell}\n"));
        set_mode(&source, 0o755);
        // It may be a link to the real dsh, which must not be written through.
        fs::remove_file(&path).ok();
        // A file that this process wrote can be "busy" while another test thread forks, so `cp` writes it.
        tools::run(Command::new("cp").arg(&source).arg(&path));
        path
    }

    /// Makes the `dsh` on PATH run `shell` first. There, `$REAL` is the real dsh and `$ROOT` is where
    /// [`Machine::path`] points.
    pub fn wrap_dsh(&self, shell: &str) -> PathBuf {
        let [real, root] = [&self.dsh.path(), self.root.path()].map(shell_word);
        self.install_script("dsh", &format!("REAL={real}\nROOT={root}\n{shell}\nexec \"$REAL\" \"$@\""))
    }

    /// The ids of the sessions in dsh's store.
    pub fn stored_sessions(&self) -> Vec<String> {
        let walk = walkdir::WalkDir::new(self.dsh_home.join("sessions")).min_depth(2).max_depth(2).sort_by_file_name();
        let folders = walk.into_iter().flatten().filter(|entry| entry.file_type().is_dir());
        folders.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect()
    }

    /// Starts a daemon with the environment as it is now.
    pub fn start_paseo(&self) -> Paseo {
        Paseo::start(self, self.plugin(), None)
    }

    /// Starts a daemon whose configuration overrides the provider's command.
    pub fn start_paseo_with_command(&self, argv: &[&str]) -> Paseo {
        Paseo::start(self, self.plugin(), Some(argv))
    }

    /// A command that runs in the project with this machine's environment and no other.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env()).current_dir(&self.project);
        command
    }

    /// Runs `paseo-dsh` to its end, with no terminal and an empty stdin.
    #[track_caller]
    pub fn cli(&self, args: &[&str]) -> Finished {
        self.start_cli(args, "").finish()
    }

    /// Starts `paseo-dsh` with `input` as its stdin.
    pub fn start_cli(&self, args: &[&str], input: &str) -> Running {
        Running::start(self.command(self.plugin().binary()).args(args), input)
    }

    fn plugin(&self) -> &Plugin {
        self.plugin.as_ref().expect("the machine was made with a plugin")
    }

    pub fn processes(&self) -> Vec<Process> {
        Process::all_with_home(&self.home)
    }

    pub fn dsh_processes(&self) -> Vec<Process> {
        self.processes().into_iter().filter(Process::is_dsh).collect()
    }

    /// Every running `paseo-dsh serve`.
    pub fn binary_processes(&self) -> Vec<Process> {
        self.processes().into_iter().filter(Process::is_binary).collect()
    }

    /// The one running `paseo-dsh serve`.
    #[track_caller]
    pub fn binary_process(&self) -> Process {
        let mut found = Vec::new();
        // Until its exec, a child that the binary is spawning looks like the binary.
        until("the binary, and only one", || {
            found = self.binary_processes();
            found.len() == 1
        });
        found.remove(0)
    }

    /// Whether a process has exactly this command line.
    pub fn is_running(&self, command: &str) -> bool {
        self.processes().iter().any(|process| process.argv.join(" ") == command)
    }

    /// Waits until nothing runs any more, which is also when dsh has written all that it will.
    #[track_caller]
    pub fn wait_until_quiet(&self) {
        let quiet = within(Duration::from_secs(30), || self.processes().is_empty());
        assert!(quiet, "orphans: {:#?}", self.processes());
    }

    /// What the plugin has written to its log, in all daemons.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    pub(crate) fn log_path(&self) -> PathBuf {
        self.path("plugin.log")
    }

    /// The closing check of every test, once its daemons are stopped: no broken rule of Paseo's, no orphan, no
    /// request for the internet, no panic, and no key in an event, the log or the plugin's folder.
    #[track_caller]
    pub fn audit(&self) {
        self.wait_until_quiet();
        let violations = self.violations.lock().expect("no holder of the lock panics").clone();
        assert!(violations.is_empty(), "Paseo's rules were broken: {violations:#?}");
        let tunnels = self.model.requests().into_iter().filter(|request| request.method == "CONNECT");
        let hosts: Vec<String> = tunnels.map(|request| request.path).collect();
        assert!(hosts.is_empty(), "something tried to reach {hosts:?}");
        assert!(!self.log().contains("panicked at"), "the binary panicked:\n{}", self.log());
        let mut ours = files_under(&self.home.join(".paseo"));
        ours.push(self.log_path());
        ours.retain(|path| leaks_a_key(&String::from_utf8_lossy(&fs::read(path).unwrap_or_default())));
        assert!(ours.is_empty(), "a key is in {ours:#?}");
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        within(Duration::from_secs(5), || {
            let left = self.processes();
            left.iter().for_each(|process| process.signal(Signal::Kill));
            left.is_empty()
        });
    }
}

fn shell_word(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"))
}
