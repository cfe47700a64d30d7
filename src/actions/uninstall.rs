//! Removes the timer, the services and all that rocbake made in the store, and nothing else.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{schedule, service};
use crate::context::Context;
use crate::error::{Blame, Problem, Result};
use crate::store::{Store, disk_usage, remove};
use crate::types::Name;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("another rocbake is using {}, so the store was left as it is", .0.display())]
#[diagnostic(help("wait until that one has finished, and run this again"))]
struct InUse(PathBuf);

impl Problem for InUse {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

/// What is to go.
#[derive(Serialize)]
pub struct Uninstall {
    pub timer: bool,
    pub services: Vec<Name>,
    pub removed: Vec<PathBuf>,
    pub freed: u64,
    pub program: Option<PathBuf>,
}

impl Uninstall {
    pub fn plan(cx: &Context, keeps_program: bool) -> Result<Self> {
        let removed = cx.store.belongings();
        let program_stays = keeps_program || is_packaged(&cx.host.program);
        Ok(Self {
            timer: schedule::is_installed_for(cx),
            services: cx.store.state()?.services.into_keys().collect(),
            freed: removed.iter().map(|path| disk_usage(path)).sum(),
            removed,
            program: if program_stays {
                None
            } else {
                Some(cx.host.program.clone())
            },
        })
    }

    pub fn carry_out(&self, cx: &Context) -> Result<()> {
        if self.timer {
            schedule::uninstall(&cx.host)?;
        }
        for server in service::all(&cx.store)? {
            service::uninstall(cx, &server)?;
        }
        let belongings = cx.store.belongings();
        for path in &belongings {
            if path.exists() && Store::reserve_unused(path).is_none() {
                return Err(InUse(path.clone()).into());
            }
        }
        for path in belongings.iter().chain(&self.program) {
            remove(path)?;
        }
        cx.store.remove_empty_folders();
        Ok(())
    }
}

/// Whether a package manager owns the program.
pub fn is_packaged(program: &Path) -> bool {
    program.starts_with("/usr/bin") || program.starts_with("/nix/store")
}
