//! What to tell a user to do.

use std::fmt;

/// A hint, which may end in a `rocbake build` of the variant that it is about.
///
/// Any other command is a part of the text, marked as `cli/wrap.rs` describes.
#[derive(Debug, Clone, serde_with::SerializeDisplay)]
pub struct Advice {
    pub text: String,
    pub command: Option<AdvisedBuild>,
}

#[derive(Debug, Clone)]
pub struct AdvisedBuild {
    /// The variant, as it is typed after `rocbake build`.
    variant: String,
    flags: String,
}

impl Advice {
    /// This reads "TEXT, run: rocbake build current FLAGS".
    pub fn build_with(text: impl Into<String>, flags: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            command: Some(AdvisedBuild {
                variant: "current".to_owned(),
                flags: flags.into(),
            }),
        }
    }

    /// Makes the command build the variant that `words` ask for.
    pub fn about(mut self, words: &str) -> Self {
        if let Some(command) = &mut self.command {
            command.variant = words.to_owned();
        }
        self
    }
}

impl From<String> for Advice {
    fn from(text: String) -> Self {
        Self {
            text,
            command: None,
        }
    }
}

impl From<&str> for Advice {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)?;
        if let Some(AdvisedBuild { variant, flags }) = &self.command {
            write!(f, ", run: rocbake build {variant} {flags}")?;
        }
        Ok(())
    }
}
