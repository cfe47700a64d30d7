//! The one owner of the servers. No other module starts, stops or changes a server, or switches its build.
//!
//! Every change is a [`Transaction`]: it succeeds, or it is undone. docs/architecture.md gives its steps.

mod advance;
pub mod before_start;
mod control;
mod draft;
mod error;
mod fitness;
mod idle;
mod impact;
mod journal;
mod placement;
mod recovery;
mod restartable;
mod rollback;
mod router;
mod server;
mod status;
mod suspects;
pub mod systemd;
mod transaction;
mod undo;
mod unit;
pub mod vitals;
mod watch_unit;

pub use advance::{Snapshot, Switch, SwitchResult};
pub use draft::{Draft, MissingKey};
pub use error::{Busy, Restored, ServiceError, StartFailure, Undone};
pub use fitness::{failure_to_start, require_fit};
pub use journal::{HOW_TO_READ_THE_LOG, START_MARK, UNREADABLE_LOG};
pub use recovery::recover;
pub use restartable::NotRestartable;
pub use server::{Activity, DEFAULT_NAME, PROGRAM, Server};
pub use status::{ServiceStatus, build_run_by};
pub use transaction::{Policy, Transaction, change};
pub use unit::installed_names;
pub use watch_unit::is_watch_running;
