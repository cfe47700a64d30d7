//! The gates that a build must pass. Each is one file here, and one arm in `GateRunner::ask`.

mod answers;
mod command;
mod device;
mod error;
mod figures;
mod hooks;
mod ops;
mod pending_hooks;
mod perplexity;
mod result;
mod runner;
mod speed;
mod starts;
mod survey;

pub use answers::Transcript;
pub use hooks::{Hooked, Hooks};
pub use pending_hooks::run_pending_hooks;
pub use result::{GateFault, GateResult, GateStatus};
pub use runner::{GateRunner, ServiceAccess};
