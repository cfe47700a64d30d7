//! From a recipe to a finished build, and the environment in which its programs run.

pub mod pipeline;
pub mod published;
pub mod recipe;
pub mod runtime;
pub mod source;
pub mod toolchain;
