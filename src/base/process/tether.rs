//! Children that cannot outlive rocbake, even when it is killed.
//!
//! Such a child is rocbake itself under another name. It leads a process group, watches its parent, and ends the
//! whole group once that is gone.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::{self, Pid, Signal};

use super::family;

/// The name under which rocbake runs any other program on a tether.
pub const ROLE: &str = "rocbake-tether";
/// How long a child has to end by itself. A server that hangs in the GPU's driver never does.
const GRACE: Duration = Duration::from_secs(3);
/// How long to wait after a kill. A killed process takes a while to free the memory of a large model.
const TIME_TO_FREE_MEMORY: Duration = Duration::from_secs(30);
const TICK: Duration = Duration::from_millis(20);

struct Registry {
    groups: Vec<Pid>,
    cleanup: Option<Cleanup>,
}

type Cleanup = Box<dyn FnOnce() + Send>;

static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    groups: Vec::new(),
    cleanup: None,
});

fn registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A command that starts `exe` as the helper `role`.
pub fn command(exe: &Path, role: &str) -> Command {
    let mut command = in_the_foreground(exe, role);
    command.process_group(0);
    command
}

/// Like [`command`], but in rocbake's own process group, so that the program can read a password from the terminal.
pub fn in_the_foreground(exe: &Path, role: &str) -> Command {
    let mut command = Command::new(exe);
    command.arg0(role).arg(std::process::id().to_string());
    command
}

/// A running helper. Dropping it ends whatever is left of its group.
pub struct Tethered(Child);

impl Tethered {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let mut registry = registry();
        let child = command.spawn()?;
        registry.groups.push(Pid::from_child(&child));
        Ok(Self(child))
    }

    /// Waits one tick, and returns the exit status if the helper has ended.
    pub fn poll(&mut self) -> io::Result<Option<ExitStatus>> {
        std::thread::sleep(TICK);
        self.0.try_wait()
    }

    /// Kills the whole group and waits for it to be gone, since the next program may need its memory.
    pub fn kill(&mut self) {
        let group = Pid::from_child(&self.0);
        let _ = process::kill_process_group(group, Signal::KILL);
        let _ = self.0.wait();
        family::wait_for_the_end_of(group, TIME_TO_FREE_MEMORY);
    }

    /// Leaves alone what the child started in the background, such as a restarted server.
    pub fn release(self) {
        registry()
            .groups
            .retain(|group| *group != Pid::from_child(&self.0));
    }
}

impl Drop for Tethered {
    fn drop(&mut self) {
        let mut registry = registry();
        let own = Pid::from_child(&self.0);
        if let Some(index) = registry.groups.iter().position(|group| *group == own) {
            let _ = process::kill_process_group(registry.groups.swap_remove(index), Signal::TERM);
        }
        let _ = self.0.wait();
    }
}

/// Sets or clears what to do if rocbake is interrupted.
pub fn on_interrupt(cleanup: Option<Cleanup>) {
    registry().cleanup = cleanup;
}

/// Whether SIGHUP is ignored, as under `nohup`. Installing a handler for the signal would undo that.
pub fn ignores_hang_up() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = crate::base::host::field(&status, "SigIgn", ':')
        .and_then(|mask| u64::from_str_radix(mask, 16).ok());
    ignored.is_none_or(|mask| mask & 1 != 0)
}

/// Ends every helper, waits for that, and exits.
pub fn exit_interrupted() -> ! {
    // The registry is held to the end, so that no other thread takes a child's death for a failure of its work.
    let mut registry = registry();
    let deadline = Instant::now() + GRACE;
    for &group in &registry.groups {
        let _ = process::kill_process_group(group, Signal::TERM);
        while process::test_kill_process_group(group).is_ok() && Instant::now() < deadline {
            std::thread::sleep(TICK);
        }
        let _ = process::kill_process_group(group, Signal::KILL);
    }
    if let Some(cleanup) = registry.cleanup.take() {
        cleanup();
    }
    std::process::exit(130)
}

/// Called in the helper: starts the thread that watches the parent, and returns the arguments after the parent's id.
pub fn watch_parent(arguments: &[OsString]) -> io::Result<&[OsString]> {
    let misuse = || io::Error::other("this helper is for rocbake's own use");
    let (parent, rest) = arguments.split_first().ok_or_else(misuse)?;
    let parent: i32 = parent.to_string_lossy().parse().map_err(|_| misuse())?;
    std::thread::spawn(move || {
        while Pid::as_raw(process::getppid()) == parent {
            std::thread::sleep(TICK * 5);
        }
        if process::getpgrp() != process::getpid() {
            family::kill(process::getpid());
        }
        // TERM comes first, since ninja gives each compiler a group of its own and must live to end those.
        let _ = signal_hook::flag::register(signal_hook::consts::SIGTERM, Arc::default());
        let _ = process::kill_current_process_group(Signal::TERM);
        std::thread::sleep(GRACE);
        process::kill_current_process_group(Signal::KILL)
    });
    Ok(rest)
}

/// The main function of [`ROLE`].
pub fn main(arguments: &[OsString]) -> io::Result<ExitCode> {
    let [program, arguments @ ..] = watch_parent(arguments)? else {
        return Ok(ExitCode::FAILURE);
    };
    Ok(exit_code(Command::new(program).args(arguments).status()?))
}

/// The status as a shell reports it.
pub fn exit_code(status: ExitStatus) -> ExitCode {
    let from_signal = status.signal().map(|signal| 128 + signal);
    let code = status.code().or(from_signal).unwrap_or(1);
    ExitCode::from(code as u8)
}
