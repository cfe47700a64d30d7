//! A model as the user names it: by its path, or by its name on Hugging Face.

use std::path::PathBuf;
use std::{fmt, str::FromStr};

use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::Invalid;
use super::text::made_of;

const HUB_HOSTS: [&str; 3] = ["huggingface.co/", "www.huggingface.co/", "hf.co/"];

#[derive(Debug, Clone, PartialEq, SerializeDisplay, DeserializeFromStr)]
pub enum ModelChoice {
    /// A file, a folder of models, or the name that a router knows a model by.
    Path(PathBuf),
    Hub(HubName),
}

#[derive(Debug, Clone, PartialEq)]
pub struct HubName {
    /// `OWNER/REPO`
    pub repo: String,
    pub revision: String,
    pub file: FileChoice,
}

/// Which of a repository's models is meant.
#[derive(Debug, Clone, PartialEq)]
pub enum FileChoice {
    Default,
    Quant(String),
    Path(String),
}

/// Whether a part of a name may stand in a path and in an address as it is.
fn is_plain(part: &str) -> bool {
    !part.is_empty() && !part.starts_with(['.', '-']) && made_of(part, "-_.")
}

impl HubName {
    const MAIN: &str = "main";

    /// One file of a repository, at whatever its newest commit is.
    pub fn of_file(repo: &str, path: &str) -> Self {
        Self {
            repo: repo.to_owned(),
            revision: Self::MAIN.to_owned(),
            file: FileChoice::Path(path.to_owned()),
        }
    }

    fn new(owner: &str, repo: &str, revision: &str, file: FileChoice) -> Option<Self> {
        [owner, repo, revision]
            .into_iter()
            .all(is_plain)
            .then(|| Self {
                repo: format!("{owner}/{repo}"),
                revision: revision.to_owned(),
                file,
            })
    }

    /// Reads `OWNER/REPO[:QUANT]`.
    fn from_name(text: &str) -> Option<Self> {
        let (repo, file) = match text.split_once(':') {
            None => (text, FileChoice::Default),
            Some((repo, "" | "latest")) => (repo, FileChoice::Default),
            Some((repo, file)) if file.ends_with(".gguf") => (repo, FileChoice::Path(file.into())),
            Some((repo, quant)) => (repo, FileChoice::Quant(quant.into())),
        };
        let (owner, repo) = repo.split_once('/')?;
        Self::new(owner, repo, Self::MAIN, file)
    }

    /// Reads what follows the host in the address of a repository's page, or of a file's.
    fn from_address(address: &str) -> Option<Self> {
        let address = address.split('#').next()?;
        let (path, query) = address.split_once('?').unwrap_or((address, ""));
        let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
        let parts: Vec<_> = path.trim_end_matches('/').splitn(5, '/').collect();
        let mut name = match parts[..] {
            [owner, repo] => Self::from_name(&format!("{owner}/{repo}"))?,
            [owner, repo, "tree", revision] => {
                Self::new(owner, repo, revision, FileChoice::Default)?
            }
            // A large model has a folder that is named after its quant.
            [owner, repo, "tree", revision, folder] => {
                Self::new(owner, repo, revision, FileChoice::Quant(folder.into()))?
            }
            [owner, repo, "blob" | "resolve", revision, file] => {
                Self::new(owner, repo, revision, FileChoice::Path(file.into()))?
            }
            _ => return None,
        };
        let mut pairs = url::form_urlencoded::parse(query.as_bytes());
        if let Some((_, file)) = pairs.find(|(key, _)| key == "show_file_info") {
            name.file = FileChoice::Path(file.into_owned());
        }
        Some(name)
    }
}

impl FromStr for HubName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let name = match after_the_hubs_host(text) {
            Some(address) => Self::from_address(address),
            None => Self::from_name(text),
        };
        name.ok_or_else(|| {
            Invalid::new(
                text,
                "OWNER/REPO:QUANT or a model's address on huggingface.co",
            )
        })
    }
}

fn after_the_hubs_host(text: &str) -> Option<&str> {
    let address = text.split_once("://").map_or(text, |(_, rest)| rest);
    HUB_HOSTS.iter().find_map(|host| address.strip_prefix(host))
}

impl FromStr for ModelChoice {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // A model's page on Hugging Face offers an `ollama run` line for copying.
        let text = text.trim();
        let text = text.strip_prefix("ollama run ").unwrap_or(text).trim();
        if text.contains("://") || after_the_hubs_host(text).is_some() {
            return Ok(Self::Hub(text.parse()?));
        }
        let names_a_file = text.ends_with(".gguf") && !text.contains(':');
        Ok(match HubName::from_name(text) {
            Some(name) if !names_a_file => Self::Hub(name),
            _ => Self::Path(text.into()),
        })
    }
}

impl fmt::Display for HubName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            repo,
            revision,
            file,
        } = self;
        let is_main = revision == Self::MAIN;
        match file {
            FileChoice::Default if is_main => f.write_str(repo),
            FileChoice::Quant(part) | FileChoice::Path(part) if is_main => {
                write!(f, "{repo}:{part}")
            }
            FileChoice::Default => write!(f, "hf.co/{repo}/tree/{revision}"),
            FileChoice::Quant(quant) => write!(f, "hf.co/{repo}/tree/{revision}/{quant}"),
            FileChoice::Path(path) => write!(f, "hf.co/{repo}/blob/{revision}/{path}"),
        }
    }
}

impl fmt::Display for ModelChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Hub(name) => name.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_addresses_are_read_as_people_paste_them() {
        for (typed, meant) in [
            (" a/b-GGUF ", "a/b-GGUF"),
            ("a/b:q4_k_m", "a/b:q4_k_m"),
            ("hf.co/a/b:Q8_0", "a/b:Q8_0"),
            ("https://huggingface.co/a/b/", "a/b"),
            ("https://huggingface.co/a/b/tree/main/Q8_0", "a/b:Q8_0"),
            (
                "https://huggingface.co/a/b?show_file_info=m.gguf",
                "a/b:m.gguf",
            ),
            (
                "https://huggingface.co/a/b/resolve/main/x/m%201.gguf?download=true",
                "a/b:x/m 1.gguf",
            ),
            (
                "huggingface.co/a/b/blob/v2/m.gguf",
                "hf.co/a/b/blob/v2/m.gguf",
            ),
        ] {
            let choice: ModelChoice = typed.parse().unwrap();
            assert_eq!(choice, ModelChoice::Hub(meant.parse().unwrap()));
            assert_eq!(choice.to_string(), meant);
        }
    }

    #[test]
    fn a_path_is_no_name_and_another_hosts_address_is_refused() {
        for path in [
            "m.gguf", "a/m.gguf", "/a/b", "./b", "../b", "~/b", "a/b/c", "a/",
        ] {
            assert_eq!(
                path.parse::<ModelChoice>().unwrap(),
                ModelChoice::Path(path.into())
            );
        }
        assert!(
            "https://example.invalid/a/b"
                .parse::<ModelChoice>()
                .is_err()
        );
    }
}
