//! How a variant is run and checked. None of it changes what is built.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub env: BTreeMap<String, String>,
    pub check: Check,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Gate {
    Starts,
    Device,
    Ops,
    Perplexity,
    Speed,
    Command,
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

macro_rules! layered {
    ($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $(#[serde(skip_serializing_if = "Option::is_none")] pub $field: Option<$type>,)*
        }

        impl $name {
            /// These values, and those of `base` where these have none.
            pub fn over(self, base: Self) -> Self {
                Self { $($field: self.$field.or(base.$field),)* }
            }
        }
    };
}

layered! {
    /// The `[check]` table. docs/nightly.md gives each key's meaning and default.
    Check {
        model: PathBuf,
        args: Vec<String>,
        gates: Vec<Gate>,
        require: Vec<Gate>,
        timeout: NonZeroU32,
        ops: Vec<String>,
        text: PathBuf,
        perplexity_tolerance: f64,
        depths: Vec<u32>,
        rounds: NonZeroU32,
        speed_threshold: f64,
        command: String,
        before_check: String,
        after_check: String,
        on_promote: String,
        on_failure: String,
    }
}
