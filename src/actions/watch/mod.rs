//! `watch`: looks after the services by day. It sends no prompt, and changes a server only through a transaction.
//!
//! It ends once it has acted, or config.toml or the program has changed, and systemd starts it afresh. That gives back
//! the memory and the leases that acting took.

mod report;
mod response;
mod watcher;

use std::time::Duration;

use crate::base::context::{Config, Context};
use crate::base::error::Result;
use crate::base::host::stamp;
use crate::deploy::Server;
use response::Responder;
use watcher::{Sighting, Watcher};

/// systemd waits twice as long before it starts a crashed server again, so each crash is seen.
const LONGEST_TICK: Duration = Duration::from_secs(5);

pub fn run(cx: &mut Context) -> Result<()> {
    let Some((watcher, sighting)) = next_sighting(cx)? else {
        return Ok(());
    };
    let machine_check = cx.config.settings.check.clone();
    // Use the settings stored in the state. An edit of config.toml reaches a server only with the user's next change,
    // and not when the watch restarts it.
    cx.config.settings = cx.store.state()?.machine;
    let responder = Responder {
        cx,
        server: &watcher.server,
        machine_check,
    };
    responder.respond(sighting)
}

/// Waits until a watcher sees something. `None` if config.toml or the program has changed, so that the watch must
/// restart.
fn next_sighting(cx: &Context) -> Result<Option<(Watcher, Sighting)>> {
    let own_files = || [Config::path(&cx.host), cx.host.program.clone()].map(|file| stamp(&file));
    let as_at_the_start = own_files();
    let tick = LONGEST_TICK.min(cx.config.service.stuck_after() / 4);
    let mut state_seen = None;
    let mut watchers = Vec::new();
    while own_files() == as_at_the_start {
        let state_now = stamp(&cx.store.state_path());
        if state_now != state_seen {
            state_seen = state_now;
            watchers = watchers_for_the_state(cx)?;
        }
        for place in 0..watchers.len() {
            if let Some(sighting) = watchers[place].look(cx)? {
                return Ok(Some((watchers.swap_remove(place), sighting)));
            }
        }
        std::thread::sleep(tick);
    }
    Ok(None)
}

/// While a pause or a change is under way, whoever makes it looks after the servers.
fn watchers_for_the_state(cx: &Context) -> Result<Vec<Watcher>> {
    let state = cx.store.state()?;
    if state.pending.is_some() || !cx.config.service.watch {
        return Ok(Vec::new());
    }
    let servers = Server::all(&cx.store, &state).into_iter();
    let wanted = servers.filter(|server| !server.service.is_stopped);
    wanted.map(Watcher::new).collect()
}
