//! Where something comes from, with its credentials kept out of sight.

use std::path::Path;
use std::{fmt, str::FromStr};

use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::{Invalid, redact};

/// A URL, an ssh address for git, or a path.
///
/// It prints, serialises and compares without its credentials. Only [`Location::reveal`] gives them out.
#[derive(Clone, SerializeDisplay, DeserializeFromStr)]
pub struct Location(String);

impl Location {
    pub fn fixed(url: &'static str) -> Self {
        Self(url.to_owned())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// Serialises the address with its credentials. This is for the state file, which is then readable only by its
    /// owner.
    pub fn with_credentials<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }

    pub fn has_credentials(&self) -> bool {
        redact(&self.0) != self.0
    }

    pub fn as_path(&self) -> Option<&Path> {
        let is_remote = self
            .0
            .split_once(':')
            .is_some_and(|(before, _)| !before.contains('/'));
        (!is_remote).then(|| Path::new(&self.0))
    }

    /// The place of `name` in this folder.
    pub fn join(&self, name: &str) -> Self {
        if let Some(path) = self.as_path() {
            return Self::from(path.join(name).as_path());
        }
        let (folder, query) = self.split_query();
        let folder = folder.trim_end_matches("index.html").trim_end_matches('/');
        Self(format!("{folder}/{}{query}", name.replace('+', "%2B")))
    }

    pub fn with_query(&self, pairs: &[(&str, &str)]) -> Self {
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs)
            .finish();
        let separator = if self.0.contains('?') { '&' } else { '?' };
        Self(format!("{}{separator}{query}", self.0))
    }

    pub fn file_name(&self) -> String {
        let path = match self.as_path() {
            Some(path) => path.to_string_lossy(),
            None => redact(self.split_query().0),
        };
        let name = path.trim_end_matches('/').rsplit('/').next();
        name.unwrap_or_default().replace("%2B", "+")
    }

    /// Whether the URL has a query. Comparisons ignore its values, so two equal addresses may then name different
    /// files.
    pub fn has_query(&self) -> bool {
        self.as_path().is_none() && !self.split_query().1.is_empty()
    }

    fn split_query(&self) -> (&str, &str) {
        self.0.split_at(self.0.find('?').unwrap_or(self.0.len()))
    }
}

impl FromStr for Location {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let invalid = || Invalid::new(text, "a path or an http, https, ssh or git URL");
        // Git reads `name::address` as a helper program to run.
        let is_helper = text
            .split_once("::")
            .is_some_and(|(name, _)| !name.contains('/'));
        if text.is_empty() || text.starts_with('-') || text.contains(char::is_control) || is_helper
        {
            return Err(invalid());
        }
        if !text.contains("://") {
            return Ok(Self(text.to_owned()));
        }
        let url = url::Url::parse(text).map_err(|_| invalid())?;
        match url.scheme() {
            "file" => Ok(Self::from(
                url.to_file_path().map_err(|()| invalid())?.as_path(),
            )),
            "http" | "https" | "ssh" | "git" => Ok(Self(url.into())),
            _ => Err(invalid()),
        }
    }
}

impl From<&Path> for Location {
    fn from(path: &Path) -> Self {
        Self(path.to_string_lossy().into_owned())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&redact(&self.0))
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        redact(&self.0).fmt(f)
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        redact(&self.0) == redact(&other.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_not_shown() {
        let location: Location = "https://me:p@ss@nas/rocm/?id=7&access_token=abc"
            .parse()
            .unwrap();
        assert_eq!(
            location.join("a+b.tar.gz").to_string(),
            "https://nas/rocm/a%2Bb.tar.gz?id=&access_token="
        );
    }

    #[test]
    fn git_options_and_helpers_are_no_locations() {
        for text in [
            "--upload-pack=x",
            "ext::sh -c id",
            "ftp://host/x",
            "a\nb",
            "",
        ] {
            assert!(text.parse::<Location>().is_err(), "{text}");
        }
        assert!(
            "git@host:me/llama.cpp"
                .parse::<Location>()
                .unwrap()
                .as_path()
                .is_none()
        );
    }
}
