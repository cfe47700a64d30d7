//! Notes each `after_check` that is still to run, so that a kill cannot leave the user's server stopped.

use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::Hooks;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::process::tether;
use crate::base::store::{Area, Store, read_note, remove, write_privately};
use crate::base::types::{Check, Sha256, ShellLine};

#[derive(Serialize, Deserialize)]
struct Note {
    variant: String,
    line: String,
    folder: Option<PathBuf>,
}

/// The note of a hook that is still to run. The rocbake that must run it holds a lease on it. Dropping this removes it.
pub struct PendingHook(PathBuf);

impl PendingHook {
    pub fn record(cx: &Context, variant: &str, line: &ShellLine) -> Result<Self> {
        let note = Note {
            variant: variant.to_owned(),
            line: line.text.clone(),
            folder: line.folder.clone(),
        };
        let key = Sha256::of_value(&(std::process::id(), jiff::Timestamp::now()));
        let path = cx.store.area(Area::PendingHooks).join(key.prefix());
        write_privately(&path, serde_json::to_vec(&note)?)?;
        cx.store.lease(&path);

        let mut hook = Command::new(ShellLine::SHELL);
        hook.args(["-c", &line.script()])
            .env("ROCBAKE_VARIANT", variant);
        let pending = Self(path.clone());
        tether::on_interrupt(Some(Box::new(move || {
            let _ = hook.status();
            let _ = remove(&path);
        })));
        Ok(pending)
    }
}

impl Drop for PendingHook {
    fn drop(&mut self) {
        tether::on_interrupt(None);
        let _ = remove(&self.0);
    }
}

/// Runs each hook that a killed rocbake did not get to run.
pub fn run_pending_hooks(cx: &Context) {
    for path in cx.store.contents(Area::PendingHooks) {
        let Some(_reservation) = Store::reserve_unused(&path) else {
            continue;
        };
        if let Some(note) = read_note::<Note>(&path) {
            cx.progress
                .note("a check was cut short, so what was to follow it is run now");
            let line = ShellLine {
                text: note.line,
                folder: note.folder,
            };
            let hooks = Hooks::of(&Check::default(), &note.variant);
            hooks.notify(cx, "after_check", Some(&line), &[]);
        }
        let _ = remove(&path);
    }
}
