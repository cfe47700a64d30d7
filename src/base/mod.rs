//! What all the rest stands on: shared types, errors, the store, the machine, downloads and processes.

pub mod context;
pub mod document;
pub mod error;
pub mod fetch;
pub mod flags;
pub mod host;
pub mod migrations;
pub mod process;
pub mod store;
pub mod types;
