//! Removes the timer, the services and all that rocbake made in the store, and nothing else.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::models::{ListedModel, Models};
use super::schedule;
use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::store::{Store, disk_usage, remove};
use crate::base::types::Name;
use crate::deploy::{self, Policy};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("another rocbake is using {}, so nothing was removed", .0.display())]
#[diagnostic(help("wait until that one has finished, and run this again"))]
struct InUse(PathBuf);

impl Problem for InUse {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

/// What an uninstall will remove.
#[derive(Serialize)]
pub struct Uninstall {
    pub timer: bool,
    pub services: BTreeSet<Name>,
    pub removed: Vec<PathBuf>,
    pub freed: u64,
    pub program: Option<PathBuf>,
    /// The models, which are not removed.
    pub models: Vec<ListedModel>,
}

impl Uninstall {
    pub fn plan(cx: &Context, keeps_program: bool) -> Result<Self> {
        let removed = cx.store.belongings();
        let program_stays = keeps_program || is_packaged(&cx.host.program);
        let mut services: BTreeSet<_> = cx.store.state()?.services.into_keys().collect();
        services.extend(deploy::installed_names(cx));
        Ok(Self {
            models: Models::read(cx)?.listed,
            timer: schedule::is_installed_for(cx),
            services,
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
        for path in cx.store.belongings() {
            if path.exists() && Store::reserve_unused(&path).is_none() {
                return Err(InUse(path).into());
            }
        }
        if !self.services.is_empty() {
            deploy::change(cx, Policy::Restart, |draft| {
                for name in &self.services {
                    draft.remove(name);
                }
                Ok(())
            })?;
        }
        if self.timer {
            schedule::uninstall(&cx.host)?;
        }
        let belongings = cx.store.belongings();
        for path in belongings.iter().chain(&self.program) {
            cx.store.rescue_files(path)?;
            cx.store.mention_rescued_files(path, &*cx.progress);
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
