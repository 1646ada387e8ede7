//! Finding, measuring and ending the processes of a [`Machine`](crate::Machine).

use std::ffi::OsString;
use std::fs;
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub use sysinfo::Signal;
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use crate::machine::leaks_a_key;
use crate::wait::{PATIENCE, poll};

/// A process that was alive when it was listed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    pub argv: Vec<String>,
}

impl Process {
    /// Every live process whose `HOME` is `home`. That finds orphans too, which a walk down the tree would miss.
    pub(crate) fn all_with_home(home: &Path) -> Vec<Process> {
        let mut wanted = OsString::from("HOME=");
        wanted.push(home);
        let details = ProcessRefreshKind::nothing().with_environ(UpdateKind::Always).with_cmd(UpdateKind::Always);
        let mut system = System::new().expect("the system lists its processes");
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, details.without_tasks());
        let live = system.processes().values().filter(|process| process.status() != ProcessStatus::Zombie);
        live.filter(|process| process.environ().contains(&wanted))
            .map(|process| Process {
                pid: process.pid().as_u32(),
                argv: process.cmd().iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            })
            .collect()
    }

    pub(crate) fn of(child: &Child) -> Process {
        Process { pid: child.id(), argv: Vec::new() }
    }

    /// Whether this is dsh's runtime serving a profile, as opposed to its launcher or a helper of its own.
    pub(crate) fn is_dsh(&self) -> bool {
        self.program().starts_with("deepseek-harness") && self.argv.iter().any(|word| word == "--profile")
    }

    pub(crate) fn is_binary(&self) -> bool {
        self.program().starts_with("paseo-dsh") && self.argv.iter().any(|word| word == "serve")
    }

    /// Sends `signal`. A process that has just exited is left alone.
    pub fn signal(&self, signal: Signal) {
        self.inspect(|process| process.kill_with(signal));
    }

    pub fn resident_mb(&self) -> f64 {
        self.inspect(|process| Some(process.memory() as f64 / 1024.0 / 1024.0)).unwrap_or_default()
    }

    /// Memory with shared pages split among their users, where the system tells it (Linux); else resident memory.
    pub fn proportional_mb(&self) -> f64 {
        self.linux_mb("smaps_rollup", "Pss:").unwrap_or_else(|| self.resident_mb())
    }

    /// The most resident memory it has had, where the system tells it (Linux); else what it has now.
    pub fn peak_mb(&self) -> f64 {
        self.linux_mb("status", "VmHWM:").unwrap_or_else(|| self.resident_mb())
    }

    fn linux_mb(&self, file: &str, label: &str) -> Option<f64> {
        let table = fs::read_to_string(format!("/proc/{}/{file}", self.pid)).ok()?;
        let kilobytes = table.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next())?;
        Some(kilobytes.parse::<f64>().ok()? / 1024.0)
    }

    pub fn open_files(&self) -> usize {
        self.inspect(sysinfo::Process::open_files).unwrap_or_default()
    }

    fn program(&self) -> &str {
        self.argv.first().and_then(|path| path.rsplit(['/', '\\']).next()).unwrap_or_default()
    }

    fn inspect<T>(&self, look: impl FnOnce(&sysinfo::Process) -> Option<T>) -> Option<T> {
        let pid = Pid::from_u32(self.pid);
        let mut system = System::new().expect("the system lists its processes");
        let details = ProcessRefreshKind::nothing().with_memory().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, details);
        look(system.process(pid)?)
    }
}

/// A command whose output is being collected.
pub struct Running {
    child: Child,
    stdout: JoinHandle<String>,
    stderr: JoinHandle<String>,
}

/// What a command did. `code` is `None` if a signal ended it.
#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    /// Starts `command` with `input` as all of its stdin.
    pub fn start(command: &mut Command, input: &str) -> Running {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        let (mut stdin, input) = (child.stdin.take().expect("it is piped"), input.to_owned());
        // A command may well exit without reading its input.
        thread::spawn(move || stdin.write_all(input.as_bytes()).ok());
        let (stdout, stderr) = (child.stdout.take().expect("it is piped"), child.stderr.take().expect("it is piped"));
        Running { child, stdout: collect(stdout), stderr: collect(stderr) }
    }

    pub fn signal(&self, signal: Signal) {
        Process::of(&self.child).signal(signal);
    }

    /// Waits for the exit, and panics if the output holds one of the test keys.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let closed = || self.stdout.is_finished() && self.stderr.is_finished();
        // The pause is short because the benchmark times commands.
        assert!(poll(PATIENCE, Duration::from_millis(1), closed), "the command did not end in {PATIENCE:?}");
        let code = self.child.wait().expect("it was started").code();
        let [stdout, stderr] = [self.stdout, self.stderr].map(|text| text.join().expect("reading does not panic"));
        assert!(!leaks_a_key(&stdout) && !leaks_a_key(&stderr), "a key is in this output:\n{stdout}\n{stderr}");
        Finished { code, stdout, stderr }
    }
}

fn collect(mut pipe: impl Read + Send + 'static) -> JoinHandle<String> {
    thread::spawn(move || {
        let mut bytes = Vec::new();
        pipe.read_to_end(&mut bytes).expect("a pipe can be read");
        String::from_utf8_lossy(&bytes).into_owned()
    })
}
