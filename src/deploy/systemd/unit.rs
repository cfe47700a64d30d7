//! A unit's files, and how words are quoted in them.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::systemctl;
use crate::base::error::{Error, Result};
use crate::base::host::Host;
use crate::base::store::{remove, write_privately};
use crate::base::types::text::join;
use crate::deploy::ServiceError;

pub struct Unit {
    pub name: String,
    pub text: String,
    /// What the unit runs inside a distrobox.
    pub script: Option<String>,
}

/// The folder of the user's units. A distrobox may have its own home, but systemd reads the host's home.
pub fn folder(host: &Host) -> PathBuf {
    match host.path_var("DISTROBOX_HOST_HOME") {
        Some(home) => home.join(".config/systemd/user"),
        None => host.config_home().join("systemd/user"),
    }
}

impl Unit {
    pub fn new(name: String, settings: &str) -> Self {
        let text = format!(
            "# rocbake has generated this file, and will write over it.\n\
             # Put changes of your own into {name}.d/override.conf: systemctl --user edit {name}\n{settings}"
        );
        Self {
            name,
            text,
            script: None,
        }
    }

    pub fn read(host: &Host, name: &str) -> Option<Self> {
        Some(Self {
            name: name.to_owned(),
            text: std::fs::read_to_string(folder(host).join(name)).ok()?,
            script: std::fs::read_to_string(Self::script_path(host, name)).ok(),
        })
    }

    pub fn script_path(host: &Host, name: &str) -> PathBuf {
        folder(host).join(format!("{name}.sh"))
    }

    /// Where a unit's script notes its process, which systemd cannot see inside a distrobox.
    pub fn pid_path(host: &Host, name: &str) -> PathBuf {
        folder(host).join(format!("{name}.pid"))
    }

    /// The link by which `target` starts a unit.
    pub fn wanted_path(host: &Host, name: &str, target: &str) -> PathBuf {
        folder(host).join(format!("{target}.wants/{name}"))
    }

    /// Each file of the unit with its text, or with `None` if the file must not exist.
    pub fn files(&self, host: &Host) -> [(PathBuf, Option<String>); 2] {
        [
            (Self::script_path(host, &self.name), self.script.clone()),
            (folder(host).join(&self.name), Some(self.text.clone())),
        ]
    }

    /// The files are private to the user, since a unit may hold a proxy's password.
    pub fn write(&self, host: &Host) -> io::Result<()> {
        for (path, text) in self.files(host) {
            match text {
                Some(text) => write_privately(&path, text)?,
                None => remove(&path)?,
            }
        }
        Ok(())
    }

    /// Whether the unit works in this store, or runs a build from this store.
    pub fn belongs_to(&self, store: &Path) -> bool {
        let home = environment_line("ROCBAKE_HOME", &store.to_string_lossy());
        let env_file = path_line("EnvironmentFile=", &store.join(""));
        self.text.contains(&home) || self.text.contains(env_file.trim_end())
    }

    /// Stops units and removes their files. If none of them is enabled, this works even without systemd.
    pub fn remove(host: &Host, names: &[&str], target: &str) -> Result<()> {
        let is_enabled = |name: &&str| Self::wanted_path(host, name, target).exists();
        let needs_systemd = names.iter().any(is_enabled);
        let order = |arguments: &[&str]| match systemctl(host, arguments) {
            Err(error) if needs_systemd => Err(Error::from(ServiceError::from(error))),
            _ => Ok(()),
        };
        for name in names {
            if folder(host).join(name).exists() {
                order(&["disable", "--now", name])?;
            }
            // This fails for a unit that has not failed.
            let _ = systemctl(host, &["reset-failed", name]);
        }
        for name in names {
            Self::remove_files(host, name, target)?;
        }
        order(&["daemon-reload"])
    }

    pub fn remove_files(host: &Host, name: &str, target: &str) -> io::Result<()> {
        remove(&Self::wanted_path(host, name, target))?;
        remove(&folder(host).join(name))?;
        remove(&Self::script_path(host, name))?;
        remove(&Self::pid_path(host, name))
    }
}

/// A setting whose value is one path, which systemd takes without quotes.
pub(super) fn path_line(setting: &str, path: &Path) -> String {
    let mut path = path.to_string_lossy().replace('%', "%%");
    // A backslash at the end would join the next line to this one, and a space would be dropped.
    if path.ends_with(['\\', ' ']) {
        path.push('/');
    }
    format!("{setting}{}\n", path.replace(char::is_control, "?"))
}

pub(super) fn environment_line(name: &str, value: &str) -> String {
    format!("Environment={}\n", quote(&format!("{name}={value}")))
}

pub(super) fn command_line(setting: &str, command: &[String]) -> String {
    let mut words = Vec::new();
    for word in command {
        // systemd expands `$` in the arguments, and not in the program.
        if words.is_empty() {
            words.push(quote(word));
        } else {
            words.push(quote(&word.replace('$', "$$")));
        }
    }
    format!("{setting}{}\n", words.join(" "))
}

fn quote(text: &str) -> String {
    let escaped = text
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n")
        .replace('\r', r"\r")
        .replace('%', "%%");
    format!("\"{escaped}\"")
}

/// The words of a setting's value, without their quotes.
pub(super) fn words_in(value: &str) -> Vec<String> {
    static PIECE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""((?:\\.|[^"\\])*)"|(\S+)"#).expect("the pattern is valid"));
    PIECE
        .captures_iter(value)
        .map(|piece| unquote(piece.extract::<1>().1[0]))
        .collect()
}

fn unquote(text: &str) -> String {
    let parts = text.split(r"\\").map(|part| {
        part.replace("\\\"", "\"")
            .replace(r"\n", "\n")
            .replace(r"\r", "\r")
    });
    join(parts, r"\").replace("%%", "%")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_words_are_read_back_from_a_unit(words in prop::collection::vec("[nr\\\\\"% \né]{0,6}", 1..4)) {
            prop_assert_eq!(words_in(&join(words.iter().map(|word| quote(word)), " ")), words);
        }
    }
}
