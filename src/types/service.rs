//! A llama-server that the user's systemd keeps running.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Name;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Service {
    /// Without one, it follows whichever build is current.
    pub variant: Option<Name>,
    pub model: PathBuf,
    /// These go to llama-server as they are.
    pub args: Vec<String>,
    /// Relative paths among the arguments start here.
    pub folder: PathBuf,
}
