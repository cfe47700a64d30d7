//! A llama-server that the user's systemd keeps running.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Name;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Service {
    /// The variant whose newest build it runs. With `None`, it runs whichever build is current.
    pub variant: Option<Name>,
    /// With `None`, the flags or the recipe's `[env]` say what is served.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<PathBuf>,
    /// The file that lets the model see or hear, if one was downloaded with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub projector: Option<PathBuf>,
    /// The small model that drafts the next tokens, if one was downloaded with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub draft: Option<PathBuf>,
    /// The flags for llama-server as they were typed, with their secrets.
    pub args: Vec<String>,
    /// Relative paths among the arguments start here.
    pub folder: PathBuf,
    /// The key that rocbake made, because other machines reach the server and the user gave none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_key: Option<String>,
    /// Its own variables, which go on top of the recipe's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// The variables for its key and its address, kept from a recipe that no longer sets them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub kept: BTreeMap<String, String>,
    /// Whether the user has said that it needs no key, although it offers tools.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub offers_tools_to_all: bool,
    /// Whether the user has stopped it, so that it does not start with the machine.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_stopped: bool,
}
