//! Types that every layer shares. Nothing here does I/O.

mod advice;
mod backend;
mod difference;
mod digest;
mod gpu_names;
mod location;
mod manifest;
mod model;
mod name;
mod patch_set;
mod pins;
mod progress;
mod recipe;
mod secrets;
mod service;
mod settings;
mod target;
mod target_table;
pub mod text;
mod value;
mod version;

pub use advice::Advice;
pub use backend::Backend;
pub use difference::{Difference, InputKey};
pub use digest::{BuildId, GitId, Hashing, Sha256};
pub use location::Location;
pub use manifest::{Inputs, Manifest, PatchOutcome, PatchStatus};
pub use model::{FileChoice, HubName, ModelChoice};
pub use name::{GitRef, Name, Word};
pub use patch_set::{PatchSetPin, PatchSetRequest, SetFolder};
pub use pins::{FilePin, FinishedPins, PagePin, Pins, PullPin, SdkPin, SourcePin, ToolchainPin};
pub use progress::{Event, Progress, Running, Step, Warning};
pub use recipe::{
    Cpu, Patch, PatchBody, PublicKey, Publisher, Recipe, RecipeRef, Selection, SourceRequest,
    ToolchainChoice, ToolchainRequest, Trial,
};
pub use secrets::{holds_a_secret, redact, redact_urls, shown_line};
pub use service::Service;
pub use settings::{Check, Gate, Settings, ShellLine};
pub use target::GfxTarget;
pub use target_table::Rocwmma;
pub use value::{Value, VariableName};
pub use version::{Channel, RocmVersion, VersionRequest};

/// The format of the lock, the manifest and the state file.
pub const FORMAT: u32 = 1;

/// Text from outside that is not what its place asks for.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("`{text}` is not {expected}")]
pub struct Invalid {
    text: String,
    expected: String,
}

impl Invalid {
    pub fn new(text: &str, expected: impl Into<String>) -> Self {
        Self {
            text: redact(text).replace(char::is_control, "?"),
            expected: expected.into(),
        }
    }
}

/// Defines a string that is known to be valid, whether it was parsed or read by serde.
macro_rules! checked_string {
    ($(#[$doc:meta])* $name:ident, $expected:literal, $is_valid:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(serde_with::SerializeDisplay, serde_with::DeserializeFromStr)]
        pub struct $name(String);

        impl std::str::FromStr for $name {
            type Err = $crate::base::types::Invalid;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let is_valid: fn(&str) -> bool = $is_valid;
                let text = text.trim();
                if !is_valid(text) {
                    return Err(Self::Err::new(text, $expected));
                }
                Ok(Self(text.to_owned()))
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}
pub(crate) use checked_string;
