//! What a switch, and a night, do about the services.

use std::os::unix::fs::MetadataExt;

use super::{Activity, Server, all, find};
use crate::context::Context;
use crate::error::Result;
use crate::runtime;
use crate::store::Store;
use crate::types::{Check, Name, ShellLine, text};

/// The services, each with what its stable path gave it before a switch.
pub struct Followers(Vec<(Server, Target)>);

/// A rebuild keeps a build's id and gets a new folder, so the folder is known by its inode.
#[derive(PartialEq)]
struct Target {
    folder: Option<u64>,
    env: Option<Vec<u8>>,
}

impl Target {
    fn of(server: &Server) -> Self {
        Self {
            folder: server.link.metadata().ok().map(|folder| folder.ino()),
            env: std::fs::read(Store::env_file(&server.link)).ok(),
        }
    }
}

impl Followers {
    /// Without `restarts` there are none, so that every service is left alone.
    pub fn before_a_switch(store: &Store, restarts: bool) -> Result<Self> {
        if !restarts {
            return Ok(Self(Vec::new()));
        }
        let mut followers = Vec::new();
        for server in all(store)? {
            let target = Target::of(&server);
            followers.push((server, target));
        }
        Ok(Self(followers))
    }

    /// Those whose build or variables have changed since. One that the user has stopped is left stopped.
    pub fn moved(self, cx: &Context) -> Result<Vec<Name>> {
        let state = cx.store.state()?;
        let mut names = Vec::new();
        for (server, before) in self.0 {
            if Target::of(&server) == before || server.activity() == Activity::Stopped {
                continue;
            }
            let build = server.build(&cx.store)?;
            if runtime::can_run_here(&cx.host, &build, &state.settings(&build.variant).env) {
                names.push(server.name);
            } else {
                cx.progress.warn(format!(
                    "the service {} was not restarted, because the new build cannot run on this machine's GPU\n\
                     To go back before it next starts, run: rocbake rollback",
                    server.name
                ));
            }
        }
        Ok(names)
    }

    /// Restarts those whose build has changed. The switch stands even if one of them fails.
    pub fn follow(self, cx: &Context) -> Result<()> {
        let restarted = restart_all(cx, &self.moved(cx)?);
        if restarted.is_err() {
            cx.progress
                .warn("the switch was made; to undo it, run: rocbake rollback");
        }
        restarted
    }
}

/// One that fails does not keep the others from their turn.
pub fn restart_all(cx: &Context, names: &[Name]) -> Result<()> {
    let mut outcome = Ok(());
    for name in names {
        let server = find(&cx.store, Some(name))?;
        let restarted = server.restart(cx);
        if restarted.is_ok() {
            let id = server.build(&cx.store)?.manifest.id;
            cx.progress.note(format!(
                "the service {name} runs build {id:.8}, at {}",
                server.address
            ));
        }
        outcome = outcome.and(restarted);
    }
    outcome
}

/// Where no model is set, the gates take the one that this variant serves, with its arguments.
pub fn fill_in_model(store: &Store, variant: &Name, check: &mut Check) -> Result<()> {
    let state = store.state()?;
    let mut services = state.services.values();
    let Some(service) = services.find(|service| state.followed_by(service) == Some(variant)) else {
        return Ok(());
    };
    let model = check.model.get_or_insert_with(|| service.model.clone());
    // Another model's arguments could be wrong for this one.
    if *model == service.model && check.args.is_none() {
        check.args = Some(service.args.clone());
    }
    Ok(())
}

/// Adds to the user's hooks that the running services stop for the gates, and start again whatever happens.
pub fn stopping_them(store: &Store, mut check: Check) -> Result<Check> {
    let mut servers = all(store)?;
    servers.retain(|server| server.activity() != Activity::Stopped);
    if servers.is_empty() {
        return Ok(check);
    }
    let units = text::join(servers.iter().map(Server::unit_name), " ");
    let script = |hook: Option<ShellLine>| hook.map(|line| line.script()).unwrap_or_default();
    let before = format!(
        "systemctl --user stop {units} || exit\n{}",
        script(check.before_check)
    );
    let after = format!(
        "systemctl --user start {units}\n{}",
        script(check.after_check)
    );
    check.before_check = Some(ShellLine::new(before));
    check.after_check = Some(ShellLine::new(after));
    Ok(check)
}
