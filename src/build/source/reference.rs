//! What a ref that a user typed asks for.

use crate::base::types::{GitId, GitRef};

#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    /// The newest tag of a series.
    Newest(Series),
    /// A commit by its full id.
    Commit(&'a str),
    /// A pull request by its number.
    PullRequest(&'a str),
    /// `HEAD`, or a name that starts with `refs/`.
    FullName(&'a str),
    /// A tag, a branch, or the start of a commit's id.
    ShortName,
}

impl<'a> Wanted<'a> {
    pub fn parse(reference: &'a GitRef) -> Self {
        if let Some(number) = reference.strip_prefix("pr/")
            && number.parse::<u64>().is_ok()
        {
            return Self::PullRequest(number);
        }
        match &**reference {
            "release" => Self::Newest(Series::Release),
            "nightly" => Self::Newest(Series::Nightly),
            name if name == "HEAD" || name.starts_with("refs/") => Self::FullName(name),
            id if id.parse::<GitId>().is_ok() => Self::Commit(id),
            _ => Self::ShortName,
        }
    }

    /// How to fetch a ref that does not come with the branches and tags.
    pub fn refspec(self) -> Option<String> {
        match self {
            Self::Newest(_) | Self::ShortName => None,
            Self::PullRequest(number) => {
                Some(format!("+refs/pull/{number}/head:refs/asked/pr/{number}"))
            }
            Self::Commit(name) | Self::FullName(name) => Some(format!("+{name}:refs/asked/{name}")),
        }
    }
}

/// Tags that upstream numbers in order.
#[derive(Clone, Copy)]
pub enum Series {
    Release,
    Nightly,
}

impl Series {
    pub fn example(self) -> &'static str {
        match self {
            Self::Release => "v1.2.3",
            Self::Nightly => "b1234",
        }
    }

    pub fn newest<'a>(self, tags: impl Iterator<Item = &'a str>) -> Option<&'a str> {
        let numbered = tags.filter_map(|tag| Some((self.numbers(tag)?, tag)));
        numbered.max().map(|(_, tag)| tag)
    }

    /// The numbers of a tag, if it belongs to this series.
    fn numbers(self, tag: &str) -> Option<Vec<u64>> {
        let (letter, count) = match self {
            Self::Release => ('v', 3),
            Self::Nightly => ('b', 1),
        };
        let parts = tag.strip_prefix(letter)?.split('.');
        let numbers: Vec<u64> = parts.map(|part| part.parse().ok()).collect::<Option<_>>()?;
        (numbers.len() == count).then_some(numbers)
    }
}

/// The arguments with which git names the nightly tag nearest to a commit.
pub const DESCRIBE: [&str; 5] = ["describe", "--tags", "--abbrev=0", "--match", "b[0-9]*"];

/// The 1234 of `b1234`.
pub fn nightly_number(tag: &str) -> Option<u64> {
    tag.strip_prefix('b')?.parse().ok()
}
