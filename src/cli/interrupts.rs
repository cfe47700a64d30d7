//! Ctrl-C. The store survives a kill at any moment, so all that is left to do is to end the children.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::terminal::Terminal;
use crate::base::process::tether;

/// The flag is set at once on Ctrl-C, before the thread that ends the program has woken up.
pub fn handle(terminal: Arc<Terminal>, interrupted: Arc<AtomicBool>) -> std::io::Result<()> {
    signal_hook::flag::register(SIGINT, interrupted)?;
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    if !tether::ignores_hang_up() {
        signals.add_signal(SIGHUP)?;
    }
    std::thread::spawn(move || {
        signals.forever().next();
        terminal.close("interrupted; nothing is lost, and the same command goes on from here");
        tether::exit_interrupted()
    });
    Ok(())
}
