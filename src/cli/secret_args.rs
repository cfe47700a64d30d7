//! Keeps the secrets on rocbake's own command line out of `ps`, where every user could read them for minutes.
//!
//! rocbake restarts itself with an empty argument in place of each secret, and passes the secrets in a variable.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::base::flags::takes_a_secret;

pub const VARIABLE: &str = "ROCBAKE_SECRET_ARGS";

#[derive(Serialize, Deserialize)]
struct Hidden {
    /// The id of the process that the secrets are for. A child inherits the variable, and must ignore them.
    process: u32,
    /// Each word with its place on the command line.
    words: Vec<(usize, String)>,
}

/// The command line as it was typed.
pub fn command_line() -> Vec<OsString> {
    let mut words: Vec<_> = std::env::args_os().collect();
    match hidden_for_this_process() {
        Some(hidden) => {
            for (place, secret) in hidden.words {
                if let Some(word) = words.get_mut(place) {
                    *word = secret.into();
                }
            }
        }
        None => start_anew_without_secrets(&words),
    }
    words
}

fn hidden_for_this_process() -> Option<Hidden> {
    let hidden: Hidden = serde_json::from_str(&std::env::var(VARIABLE).ok()?).ok()?;
    (hidden.process == std::process::id()).then_some(hidden)
}

/// This returns if there is no secret, or if the program cannot be started again.
fn start_anew_without_secrets(words: &[OsString]) {
    let mut shown = words.to_vec();
    let mut hidden = Hidden {
        process: std::process::id(),
        words: Vec::new(),
    };
    for place in 1..words.len() {
        let word = words[place].to_string_lossy();
        let follows_its_flag = may_be_followed_by_a_secret(&words[place - 1].to_string_lossy());
        let holds_its_flag = word
            .split_once('=')
            .is_some_and(|(flag, _)| may_be_followed_by_a_secret(flag));
        if follows_its_flag || holds_its_flag {
            hidden.words.push((place, word.into_owned()));
            shown[place].clear();
        }
    }
    if !hidden.words.is_empty()
        && let Ok(program) = std::env::current_exe()
        && let Ok(json) = serde_json::to_string(&hidden)
    {
        let mut command = Command::new(program);
        command.arg0(&shown[0]).args(&shown[1..]);
        let _ = command.env(VARIABLE, json).exec();
    }
}

fn may_be_followed_by_a_secret(flag: &str) -> bool {
    takes_a_secret(flag) || matches!(flag, "--env" | "--on-failure")
}
