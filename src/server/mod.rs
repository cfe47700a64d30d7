//! What a server runs, its models, and the only code that talks to llama-server.

pub mod client;
pub mod help;
pub mod models;
pub mod placement;
pub mod private;
pub mod pulse;
pub mod router;
pub mod serving_log;
pub mod workload;

pub const PROGRAM: &str = "llama-server";
