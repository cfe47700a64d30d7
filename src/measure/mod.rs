//! Runs llama.cpp's measuring programs with a user's model, and compares speeds.

pub mod bench;
pub mod help;
pub mod model_args;
