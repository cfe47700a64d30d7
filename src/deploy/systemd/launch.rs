//! How a unit starts its program: directly, or inside the distrobox that rocbake was run in.
//!
//! From a distrobox, `systemctl` reaches the host's systemd, and the host lacks the box's libraries and tools.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::unit::{Unit, command_line, environment_line, path_line, words_in};
use crate::base::host::Host;
use crate::base::types::text::{join, quote_sh};

#[derive(Default)]
pub struct Launch {
    /// This becomes `ROCBAKE_HOME`, which also shows which store the unit belongs to.
    pub store: PathBuf,
    pub variables: Vec<(&'static str, String)>,
    pub env_files: Vec<PathBuf>,
    /// These variables are unset, even if the `env_files` set them.
    pub unset: Vec<&'static str>,
    pub folder: Option<PathBuf>,
    /// A command that must succeed first.
    pub before: Option<Vec<String>>,
    pub command: Vec<String>,
    pub has_lowest_priority: bool,
}

/// Shell code that sets `$rocbake` to `$0`.
/// If rocbake has moved, as when a package replaces it, the code searches for it.
pub const FIND_ROCBAKE: &str = r#"rocbake=$0; [ -x "$0" ] || rocbake=$(PATH=$PATH:$HOME/.local/bin:/usr/bin; command -v rocbake)"#;

/// The first words of a command that runs rocbake, even if rocbake has moved in the meantime.
pub fn own_program(host: &Host) -> Vec<String> {
    let line = format!(r#"{FIND_ROCBAKE}; exec "${{rocbake:-$0}}" "$@""#);
    vec![
        "/bin/sh".to_owned(),
        "-c".to_owned(),
        line,
        host.program.display().to_string(),
    ]
}

/// systemd's signals do not reach into the box, so the script's `stop` verb ends the process.
///
/// The pid file also holds the process's start time, since another process may have reused the pid.
const STOP_IN_THE_BOX: &str = r#"started() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | cut -d ' ' -f 20; }
if [ "$1" = stop ]; then
  read -r pid since <"$note" || exit 0
  for signal in TERM 0 0 0 0 0 0 0 0 0 KILL; do
    [ "$(started "$pid")" = "$since" ] || exit 0
    kill "-$signal" "$pid"
    sleep 1
  done
  exit 0
fi
echo "$$ $(started $$)" >"$note"
"#;

impl Launch {
    /// `head` ends inside the `[Service]` section, and `tail` goes on from there.
    pub fn to_unit(&self, host: &Host, name: String, head: &str, tail: &str) -> Unit {
        let mut lines = environment_line("ROCBAKE_HOME", &self.store.to_string_lossy());
        let mut script = None;
        match distrobox(host) {
            Some(container) => {
                lines += &lines_into_the_box(host, container, &Unit::script_path(host, &name));
                script = Some(self.script(&Unit::pid_path(host, &name)));
            }
            None => lines += &self.direct_lines(),
        }
        Unit {
            script,
            ..Unit::new(name, &format!("{head}{lines}{tail}"))
        }
    }

    /// The command and the variables of a unit that rocbake has written.
    pub fn read(unit: &Unit) -> (Vec<String>, BTreeMap<String, String>) {
        let mut command = Vec::new();
        let mut assignments = Vec::new();
        if let Some(script) = &unit.script {
            let (_, rest) = script.split_once("set -a\n").unwrap_or_default();
            let (variables, rest) = rest.split_once("set +a\n").unwrap_or_default();
            assignments = shlex::split(variables).unwrap_or_default();
            command = shlex::split(rest).unwrap_or_default();
        } else {
            for line in unit.text.lines() {
                match line.split_once('=') {
                    Some(("ExecStart", words)) => {
                        command = words_in(words)
                            .iter()
                            .map(|word| word.replace("$$", "$"))
                            .collect()
                    }
                    Some(("Environment", words)) => assignments.extend(words_in(words)),
                    _ => {}
                }
            }
        }
        let pairs = assignments
            .iter()
            .filter_map(|assignment| assignment.split_once('='));
        (
            command,
            pairs
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
        )
    }

    fn direct_lines(&self) -> String {
        let mut lines = String::new();
        for (name, value) in &self.variables {
            lines += &environment_line(name, value);
        }
        for file in &self.env_files {
            lines += &path_line("EnvironmentFile=", file);
        }
        for name in &self.unset {
            lines += &format!("UnsetEnvironment={name}\n");
        }
        if let Some(folder) = &self.folder {
            // The hyphen lets the program start even if that folder is gone.
            lines += &path_line("WorkingDirectory=-", folder);
        }
        if let Some(before) = &self.before {
            lines += &command_line("ExecStartPre=", before);
        }
        lines += &command_line("ExecStart=", &self.command);
        if self.has_lowest_priority {
            lines += "Nice=19\nCPUSchedulingPolicy=batch\nIOSchedulingClass=idle\n";
        }
        lines
    }

    /// The script that runs in the box.
    /// It sets the variables itself, since distrobox would pass them on a command line, where anybody could read them.
    fn script(&self, pid_file: &Path) -> String {
        let path = |path: &Path| quote_sh(&path.to_string_lossy());
        let command = |words: &[String]| join(words.iter().map(|word| quote_sh(word)), " ");

        let mut script = format!("note={}\n{STOP_IN_THE_BOX}set -a\n", path(pid_file));
        script += &format!("ROCBAKE_HOME={}\n", path(&self.store));
        for (name, value) in &self.variables {
            script += &format!("{name}={}\n", quote_sh(value));
        }
        for file in &self.env_files {
            script += &format!(". {}\n", path(file));
        }
        script += "set +a\n";
        for name in &self.unset {
            script += &format!("unset {name}\n");
        }
        if let Some(folder) = &self.folder {
            script += &format!("cd {}\n", path(folder));
        }
        if let Some(before) = &self.before {
            script += &format!("{} || exit\n", command(before));
        }
        let nice = if self.has_lowest_priority {
            "nice -n 19 "
        } else {
            ""
        };
        script + &format!("exec {nice}{}\n", command(&self.command))
    }
}

/// The name of the distrobox that rocbake runs in. A box with its own systemd counts as an ordinary machine.
fn distrobox(host: &Host) -> Option<&str> {
    let has_own_systemd = host.has_file("/run/systemd/system")
        && host.read_system("/run/systemd/container").is_some();
    if !host.is_container() || has_own_systemd {
        return None;
    }
    host.var("CONTAINER_ID")
}

fn lines_into_the_box(host: &Host, container: &str, script: &Path) -> String {
    let enter = host
        .var("DISTROBOX_ENTER_PATH")
        .unwrap_or("distrobox-enter");
    let script = script.to_string_lossy();
    let command =
        |verb| [enter, "--name", container, "--", "/bin/sh", &script, verb].map(str::to_owned);
    // With `INVOCATION_ID` set, podman would start the box as part of the unit, and the box would end with the unit.
    let mut lines = String::from("UnsetEnvironment=INVOCATION_ID\n");
    lines += &command_line("ExecStart=", &command("start"));
    lines += &command_line("ExecStop=", &command("stop"));
    lines
}
