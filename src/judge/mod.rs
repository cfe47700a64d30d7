//! Observes builds at work, and judges what was seen.
//!
//! `observe/` has all the effects. The rules in `gates/` are pure, and say what they still need to see.

pub mod choice;
pub mod door;
mod drift;
mod figures;
mod gate_run;
mod gates;
mod gpu;
mod hooks;
mod observe;
mod pair;
mod pending_hooks;
mod plan;
pub mod race;
pub mod routed;
mod settings;
pub mod speeds;
pub mod statistics;
mod verdict;
pub mod workout;

pub use figures::Figures;
pub use gate_run::{GateRun, Occasion};
pub use gpu::{Gpu, GpuRequest, with_the_gpu};
pub use hooks::{HookError, Hooks};
pub use observe::{Kind, Lap, Subject};
pub use pair::Pair;
pub use pending_hooks::run_pending_hooks;
pub use plan::WITH_A_MODEL;
pub use settings::{GateSettings, Setup, Tool};
pub use verdict::{Fault, GateResult, GateStatus, gates_that, measured_speed, verdict};
