//! All that differs between Linux, macOS and Windows.

pub use imp::*;

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Gives freed memory back to the system. glibc alone would keep the most that this process has ever needed.
pub fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "the call has no precondition, and no safe wrapper")]
    unsafe {
        libc::malloc_trim(0);
    }
}

#[cfg(unix)]
mod imp {
    use std::fs::{DirBuilder, Metadata, OpenOptions, Permissions};
    use std::io;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
    use std::path::Path;
    use std::process::ExitStatus;

    use rustix::process::{Pid, Signal, kill_process, kill_process_group};
    use tokio::process::Command;
    use tokio::signal::unix::{SignalKind, signal};

    pub const ENV_IGNORES_CASE: bool = false;
    pub const HOME_VARIABLE: &str = "HOME";

    pub fn create_private_folder(path: &Path) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)
    }

    /// Options under which a new file is owner-only.
    pub fn private_file() -> OpenOptions {
        let mut options = OpenOptions::new();
        options.mode(0o600);
        options
    }

    /// Changes when a file is replaced, even by a package manager that fixes modification times.
    pub fn file_stamp(file: &Metadata) -> String {
        format!("{}:{}:{}.{}", file.len(), file.ino(), file.ctime(), file.ctime_nsec())
    }

    pub fn permission_bits(file: &Metadata) -> u32 {
        file.mode() & 0o7777
    }

    pub fn set_permission_bits(path: &Path, bits: u32) -> io::Result<()> {
        std::fs::set_permissions(path, Permissions::from_mode(bits))
    }

    /// Keeps the terminal's Ctrl-C from the process, and lets [`kill_tree`] find its children.
    pub fn lead_own_tree(command: &mut Command) {
        command.process_group(0);
    }

    pub fn ask_to_exit(pid: u32) {
        if let Some(pid) = ordinary(pid) {
            kill_process(pid, Signal::TERM).ok();
        }
    }

    /// Does nothing if `pid` leads no tree.
    pub fn kill_tree(pid: u32) {
        if let Some(pid) = ordinary(pid) {
            kill_process_group(pid, Signal::KILL).ok();
        }
    }

    /// Ends the tree of a process that may be gone. A group keeps its number for as long as it has a member.
    pub fn kill_orphans(pid: u32) {
        kill_tree(pid);
    }

    /// A launcher that outlives its program reports the program's signal as 128 and its number.
    pub fn was_killed(status: ExitStatus) -> bool {
        status.code().is_none_or(|code| [Signal::KILL, Signal::TERM].iter().any(|signal| code == 128 + signal.as_raw()))
    }

    /// To `kill`, group 1 means every process.
    fn ordinary(pid: u32) -> Option<Pid> {
        Pid::from_raw(i32::try_from(pid).ok().filter(|&pid| pid > 1)?)
    }

    /// Listens from now on, and resolves when the user or the system wants this process to end.
    pub fn exit_request() -> io::Result<impl Future<Output = ()>> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;
        Ok(async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
                _ = hangup.recv() => {}
            }
        })
    }
}

#[cfg(windows)]
mod imp {
    use std::fs::{Metadata, OpenOptions};
    use std::io;
    use std::os::windows::fs::MetadataExt;
    use std::os::windows::process::CommandExt;
    use std::path::Path;
    use std::process::ExitStatus;

    use tokio::process::Command;

    const CREATE_NEW_PROCESS_GROUP: u32 = 0x0000_0200;
    const CREATE_NO_WINDOW: u32 = 0x0800_0000;

    pub const ENV_IGNORES_CASE: bool = true;
    pub const HOME_VARIABLE: &str = "USERPROFILE";

    /// A folder under the user's profile inherits its owner-only access list.
    pub fn create_private_folder(path: &Path) -> io::Result<()> {
        std::fs::create_dir_all(path)
    }

    pub fn private_file() -> OpenOptions {
        OpenOptions::new()
    }

    pub fn file_stamp(file: &Metadata) -> String {
        format!("{}:{}:{}", file.len(), file.creation_time(), file.last_write_time())
    }

    pub fn permission_bits(file: &Metadata) -> u32 {
        if file.permissions().readonly() { 0o400 } else { 0o600 }
    }

    pub fn set_permission_bits(path: &Path, bits: u32) -> io::Result<()> {
        let mut permissions = path.metadata()?.permissions();
        permissions.set_readonly(bits & 0o200 == 0);
        std::fs::set_permissions(path, permissions)
    }

    pub fn lead_own_tree(command: &mut Command) {
        command.creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW);
    }

    /// A process without a window takes no gentler request than the end of its input.
    pub fn ask_to_exit(pid: u32) {
        kill_tree(pid);
    }

    pub fn kill_tree(pid: u32) {
        let mut taskkill = std::process::Command::new("taskkill");
        taskkill.args(["/T", "/F", "/PID", &pid.to_string()]).creation_flags(CREATE_NO_WINDOW).output().ok();
    }

    /// Does nothing: a dead process has no tree, and its number may already be another's.
    pub fn kill_orphans(_pid: u32) {}

    /// The system's own statuses have the top bit set.
    pub fn was_killed(status: ExitStatus) -> bool {
        status.code().is_none_or(i32::is_negative)
    }

    pub fn exit_request() -> io::Result<impl Future<Output = ()>> {
        let mut interrupt = tokio::signal::windows::ctrl_c()?;
        Ok(async move {
            interrupt.recv().await;
        })
    }
}
