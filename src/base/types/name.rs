//! Names that are safe to hand to a file system, to git and to CMake.

use super::{checked_string, text::made_of};

checked_string!(
    /// The name of a recipe or a variant. It is safe as a file name.
    Name,
    "a name: use up to 120 letters, digits and `._-`, starting with a letter or a digit",
    |text| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && made_of(text, "._-+@")
            && text.len() <= 120
            && !text.ends_with(".env")
    }
);

checked_string!(
    /// What a user may type to name a commit. Git cannot take it for an option or a revision expression.
    GitRef,
    "a git ref: use `release`, `nightly`, a tag, a branch, a commit or `pr/12345`",
    |text| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && made_of(text, "._-+@/")
            && !text.contains("..")
    }
);

impl GitRef {
    pub fn fixed(text: &'static str) -> Self {
        Self(text.to_owned())
    }

    /// Whether this follows the newest tag of a series.
    pub fn is_channel(&self) -> bool {
        matches!(&**self, "release" | "nightly")
    }
}

checked_string!(
    /// A family of tarballs, a CMake option or an environment variable.
    Word,
    "a name made of letters, digits, `_` and `-`",
    |text| text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && made_of(text, "_-")
);
