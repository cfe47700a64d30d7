//! How a unit starts its program: directly, or inside the distrobox that rocbake was run in.
//!
//! From a distrobox, `systemctl` reaches the host's systemd, and the host lacks the box's libraries and tools.

use std::path::{Path, PathBuf};

use super::unit::{Unit, command_line, environment_line, path_line};
use crate::base::host::Host;
use crate::base::types::text::{join, quote_sh};

#[derive(Default)]
pub struct Launch {
    /// This becomes `ROCBAKE_HOME`, which also tells whose unit it is.
    pub store: PathBuf,
    pub variables: Vec<(&'static str, String)>,
    pub env_files: Vec<PathBuf>,
    pub folder: Option<PathBuf>,
    /// A command that must succeed first.
    pub before: Option<Vec<String>>,
    pub command: Vec<String>,
    pub has_lowest_priority: bool,
}

/// No signal of systemd's reaches into the box, so the script ends its own process.
///
/// The note holds the process's start time too, since its number may have gone to another.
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
            name,
            text: format!("{head}{lines}{tail}"),
            script,
        }
    }

    fn direct_lines(&self) -> String {
        let mut lines = String::new();
        for (name, value) in &self.variables {
            lines += &environment_line(name, value);
        }
        for file in &self.env_files {
            lines += &path_line("EnvironmentFile=", file);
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

    /// distrobox passes variables on a command line, where anybody could read them. So the script sets them itself.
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

/// The name of the distrobox that rocbake runs in. One with a systemd of its own is a machine like any other.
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
    // With this variable podman would start the box as a part of the unit, and the unit's end would be the box's.
    let mut lines = String::from("UnsetEnvironment=INVOCATION_ID\n");
    lines += &command_line("ExecStart=", &command("start"));
    lines += &command_line("ExecStop=", &command("stop"));
    lines
}
