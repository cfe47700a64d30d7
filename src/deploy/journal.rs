//! A service's log, which systemd's journal keeps.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use super::Server;
use super::server::unit_name;

/// A unit logs this line before each start, to separate the new process's lines from those of earlier processes.
pub const START_MARK: &str = "rocbake starts the server";

pub const UNREADABLE_LOG: &str = "rocbake cannot read the server's log, so it misses a lost GPU, the causes of crashes and the speed of requests.";
pub const HOW_TO_READ_THE_LOG: &str = "To be allowed to read it, run this, and then restart the machine:\n  sudo usermod -aG systemd-journal $USER";

impl Server {
    /// The command that prints the server's log.
    pub fn journal(&self) -> Command {
        let mut command = Command::new("journalctl");
        command.args(["--user-unit", &unit_name(&self.name)]);
        command.args(["--no-pager", "--quiet", "--output=cat"]);
        command
    }

    /// Passes the log to `take` line by line, since it can be long. If the log cannot be read, `take` is never called.
    pub fn read_log(&self, options: &[&str], mut take: impl FnMut(&str)) {
        let mut journal = self.journal();
        journal.arg("--all").args(options);
        let Ok(mut child) = journal.stdout(Stdio::piped()).stderr(Stdio::null()).spawn() else {
            return;
        };
        if let Some(output) = child.stdout.take() {
            for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
                take(&String::from_utf8_lossy(&line));
            }
        }
        let _ = child.wait();
    }

    /// Whether rocbake can read the log. Each start logs a line, so the log of a service that has run is never empty.
    ///
    /// If the journal is not kept on disk, only members of certain groups may read a user's log.
    pub fn has_a_readable_log(&self) -> bool {
        let mut has_a_line = false;
        self.read_log(&["--lines=1"], |_| has_a_line = true);
        has_a_line
    }
}
