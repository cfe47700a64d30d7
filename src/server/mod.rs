//! What a server runs, its models, and the only code that talks to llama-server.

pub mod models;
pub mod workload;
