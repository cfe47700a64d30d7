//! A service's log, which systemd's journal keeps.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use super::Server;
use super::server::unit_name;

/// A unit logs this before each start, so that the lines of an earlier server are not taken for this one's.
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

    /// Hands over one line at a time, since the log can be long. A log that cannot be read has no lines.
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

    /// Each start leaves a line, so this holds for any service that has run.
    ///
    /// Where the journal is not kept on disk, only some groups may read a user's part of it.
    pub fn has_a_readable_log(&self) -> bool {
        let mut has_a_line = false;
        self.read_log(&["--lines=1"], |_| has_a_line = true);
        has_a_line
    }
}
