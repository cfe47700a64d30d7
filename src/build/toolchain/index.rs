//! The names of the tarballs on a base.

use crate::base::error::{Blame, Error, Problem, Result};
use crate::base::fetch::{Answer, Http};
use crate::base::host::{entries, file_name};
use crate::base::types::{Location, RocmVersion};

const PREFIX: &str = "therock-dist-linux-";
const SUFFIX: &str = ".tar.gz";
/// An index of ten thousand names is about a megabyte.
const LARGEST_PAGE: u64 = 64 << 20;
const MOST_PAGES: usize = 200;
const BUCKET_LISTING: &str = "<ListBucketResult";
const NO_LIST: &str = "the answer is no list of files";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("could not read which ROCm versions {base} offers: {reason}")]
#[diagnostic(help(
    "check the address, and whether a proxy or a firewall blocks it; an exact version, as in `--rocm 10.1.0`, needs no list"
))]
struct UnreadableIndex {
    base: Location,
    reason: &'static str,
}

impl Problem for UnreadableIndex {
    fn blame(&self) -> Blame {
        Blame::Network
    }
}

pub fn tarball_name(family: &str, version: &RocmVersion) -> String {
    format!("{PREFIX}{family}-{version}{SUFFIX}")
}

/// The family and the version in a tarball's name. Test archives and one-off names have none.
pub fn split_name(name: &str) -> Option<(&str, RocmVersion)> {
    let (family, version) = name
        .strip_prefix(PREFIX)?
        .strip_suffix(SUFFIX)?
        .rsplit_once('-')?;
    (!family.ends_with("-tests")).then_some((family, version.parse().ok()?))
}

/// Reads AMD's page, a plain listing, an S3 bucket or a folder.
///
/// A list that cannot be read is an error, since going on without it would give an older ROCm.
pub fn names(http: &Http, base: &Location) -> Result<Vec<String>> {
    if let Some(folder) = base.as_path() {
        if !folder.is_dir() {
            return Err(unreadable(base, "there is no such folder"));
        }
        return Ok(entries(folder)
            .iter()
            .map(|path| file_name(path).to_owned())
            .collect());
    }
    let root = base.join("");
    let page = match http.text(&root, LARGEST_PAGE)? {
        Answer::Found(page) if !page.contains(BUCKET_LISTING) => page,
        _ => return list_bucket(http, &root),
    };
    if !is_a_list(&page) {
        return Err(unreadable(base, NO_LIST));
    }
    Ok(scan(&page))
}

/// Tells a list, even an empty one, from a firewall's page.
fn is_a_list(page: &str) -> bool {
    let signs = [
        PREFIX,
        BUCKET_LISTING,
        "files = [",
        "Index of",
        "Directory listing",
    ];
    signs.iter().any(|sign| page.contains(sign))
}

/// S3 answers a page at a time.
fn list_bucket(http: &Http, root: &Location) -> Result<Vec<String>> {
    let mut names = Vec::new();
    let mut token: Option<String> = None;
    for _ in 0..MOST_PAGES {
        let mut query = vec![("list-type", "2"), ("prefix", PREFIX)];
        if let Some(token) = &token {
            query.push(("continuation-token", token));
        }
        let page = match http.text(&root.with_query(&query), LARGEST_PAGE)? {
            Answer::Found(page) if is_a_list(&page) => page,
            Answer::Missing if token.is_none() => break,
            Answer::Forbidden => return Err(unreadable(root, "the server answered 403 Forbidden")),
            Answer::Found(_) | Answer::Missing => return Err(unreadable(root, NO_LIST)),
        };
        names.extend(scan(&page));
        token = element(&page, "NextContinuationToken").map(|token| token.replace("&amp;", "&"));
        if token.is_none() || element(&page, "IsTruncated") != Some("true") {
            break;
        }
    }
    Ok(names)
}

fn unreadable(base: &Location, reason: &'static str) -> Error {
    let base = base.clone();
    UnreadableIndex { base, reason }.into()
}

fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    xml.split_once(&format!("<{name}>"))?.1.split('<').next()
}

/// Every form of index spells the names out, so one scan serves JSON in a script, links and XML alike.
fn scan(page: &str) -> Vec<String> {
    let page = page
        .replace("%2B", "+")
        .replace("%2b", "+")
        .replace("\\u002b", "+");
    let words = page.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.+".contains(c));
    words
        .filter(|word| split_name(word).is_some())
        .map(str::to_owned)
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_form_of_index_gives_the_tarballs_and_nothing_else(
            family in "gfx[0-9]{3}X(-all|-dgpu)?",
            version in r"[1-9]\.[1-9]\.0(a20261[01]1[0-9](\+bkc\.1)?|rc[0-3])?",
            noise in "\\PC{0,40}",
        ) {
            let name = tarball_name(&family, &version.parse().unwrap());
            let others = [
                name.replace("linux", "windows"),
                format!("{PREFIX}{family}-tests-{version}{SUFFIX}"),
                format!("{PREFIX}{family}-ADHOCBUILD{SUFFIX}"),
                format!("{name}.sha256"),
            ];
            for form in [r#"{"name": "@", "mtime": 1.0},"#, r#"<a href="/rocm/@">file</a>"#, "<Key>@</Key>"] {
                let encode = |name: &String| if form.contains("href") { name.replace('+', "%2B") } else { name.clone() };
                let page: String = others.iter().chain([&name]).map(|name| form.replace('@', &encode(name)) + &noise).collect();
                prop_assert_eq!(scan(&page), [name.clone()]);
            }
        }
    }
}
