//! Asks Hugging Face what a repository holds, and downloads from it.

use std::cell::Cell;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::offer::RepoFile;
use super::{ModelError, ModelFinder};
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::fetch::{Answer, Download, FetchError, Http};
use crate::base::types::{GitId, HubName, Location};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const PAGE_LIMIT: u64 = 16 << 20;
/// The hub lists a thousand files on a page.
const MOST_PAGES: usize = 100;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

pub struct Hub<'a> {
    with_the_token: Http,
    without_it: Http,
    /// The hub answers 401 to a token that has expired, even for what is public.
    may_use_the_token: Cell<bool>,
    endpoint: Location,
    name: &'a HubName,
}

#[derive(Deserialize)]
struct Revision {
    sha: GitId,
}

#[derive(Deserialize)]
struct TreeEntry {
    #[serde(rename = "type")]
    kind: String,
    path: String,
    #[serde(default)]
    size: u64,
    oid: String,
    lfs: Option<LargeFile>,
}

#[derive(Deserialize)]
struct LargeFile {
    oid: String,
}

impl<'a> Hub<'a> {
    pub fn new(finder: &ModelFinder<'_>, name: &'a HubName) -> Result<Self> {
        let endpoint = finder
            .variable("MODEL_ENDPOINT")
            .or(finder.variable("HF_ENDPOINT"));
        let stored_token = || std::fs::read_to_string(finder.hub_home().join("token")).ok();
        let token = finder
            .variable("HF_TOKEN")
            .map(str::to_owned)
            .or_else(stored_token);
        // The token is for the hub. `MODEL_ENDPOINT` may name any other site.
        let hub = finder.variable("HF_ENDPOINT").unwrap_or(DEFAULT_ENDPOINT);
        let is_the_hub = endpoint
            .is_none_or(|endpoint| endpoint.trim_end_matches('/') == hub.trim_end_matches('/'));
        let token = if is_the_hub { token } else { None };
        Ok(Self {
            with_the_token: finder.cx.http.with_token(token.as_deref().map(str::trim)),
            without_it: finder.cx.http.with_token(None),
            may_use_the_token: Cell::new(token.is_some()),
            endpoint: endpoint.unwrap_or(DEFAULT_ENDPOINT).parse()?,
            name,
        })
    }

    fn http(&self) -> &Http {
        if self.may_use_the_token.get() {
            &self.with_the_token
        } else {
            &self.without_it
        }
    }

    /// Makes a request. If the hub refuses the token, repeats the request without it.
    fn ask<T>(&self, request: impl Fn(&Http) -> Result<T>) -> Result<T> {
        match request(self.http()) {
            Err(error) if is_unauthorized(&error) && self.may_use_the_token.replace(false) => {
                request(self.http())
            }
            answer => answer,
        }
    }

    pub fn commit(&self) -> Result<String> {
        let HubName { repo, revision, .. } = self.name;
        let url = self
            .endpoint
            .join(&format!("api/models/{repo}/revision/{revision}"));
        let (revision, _) = self.page::<Revision>(&url)?;
        Ok(revision.sha.to_string())
    }

    pub fn files(&self, commit: &str) -> Result<Vec<RepoFile>> {
        let tree = self
            .endpoint
            .join(&format!("api/models/{}/tree/{commit}", self.name.repo));
        let mut url = tree.with_query(&[("recursive", "true")]);
        let mut files = Vec::new();
        for _ in 0..MOST_PAGES {
            let (entries, next) = self.page::<Vec<TreeEntry>>(&url)?;
            for entry in entries.into_iter().filter(|entry| entry.kind == "file") {
                files.push(self.checked(entry)?);
            }
            // The link to the next page may name another host, which must not get the token. So only its query is used.
            let Some(next) = next.and_then(|next| url::Url::parse(&next).ok()) else {
                return Ok(files);
            };
            let pairs: Vec<_> = next.query_pairs().collect();
            let pairs: Vec<_> = pairs
                .iter()
                .map(|(key, value)| (&**key, &**value))
                .collect();
            url = tree.with_query(&pairs);
        }
        Err(self.bad_answer(format!(
            "its list of files has more than {MOST_PAGES} pages"
        )))
    }

    /// Validates an entry of the listing, since its path and its hash both become paths in the cache.
    fn checked(&self, entry: TreeEntry) -> Result<RepoFile> {
        let blob = entry.lfs.map_or(entry.oid, |large| large.oid);
        // The hub masks the hashes for a user who has no access to the files.
        if blob.starts_with('*') {
            return Err(ModelError::Gated(self.name.repo.clone()).into());
        }
        if !stays_inside(&entry.path) || !blob.parse::<GitId>().is_ok_and(|id| *id == blob) {
            return Err(self.bad_answer(format!(
                "the file {:?} would lie outside the cache",
                entry.path
            )));
        }
        Ok(RepoFile {
            path: entry.path,
            size: entry.size,
            blob,
        })
    }

    fn page<T: DeserializeOwned>(&self, url: &Location) -> Result<(T, Option<String>)> {
        // The hub gives the same answer for a missing repository and a private one.
        let missing = || Error::from(ModelError::NoSuchRepo(self.name.to_string()));
        let page = match self.ask(|http| http.page(url, PAGE_LIMIT)) {
            Err(error) if is_unauthorized(&error) => return Err(missing()),
            answer => answer?.for_certain(url)?.ok_or_else(missing)?,
        };
        let parsed = serde_json::from_slice(&page.body)
            .map_err(|error| self.bad_answer(error.to_string()))?;
        Ok((parsed, page.next))
    }

    /// Downloads a file to `destination`. Partial data is kept in `unfinished`, so that a later run can resume.
    pub fn download(
        &self,
        cx: &Context,
        commit: &str,
        file: &RepoFile,
        unfinished: &Path,
        destination: &Path,
    ) -> Result<()> {
        let repo = &self.name.repo;
        let path = utf8_percent_encode(&file.path, ESCAPED);
        let url = self
            .endpoint
            .join(&format!("{repo}/resolve/{commit}/{path}"));
        let gated = || Error::from(ModelError::Gated(repo.clone()));
        let remote = match self.ask(|http| http.probe(&url)) {
            Err(error) if is_unauthorized(&error) => return Err(gated()),
            Ok(Answer::Forbidden) => return Err(gated()),
            answer => answer?
                .found()
                .ok_or_else(|| ModelError::Withdrawn(file.path.clone()))?,
        };
        let download = Download {
            http: self.http(),
            url: &url,
            label: &file.path,
            expected: file.sha256(),
            folder: unfinished,
            progress: &*cx.progress,
        };
        let damaged = || Error::from(ModelError::Damaged(file.path.clone()));
        let done = match download.run(remote, &mut |_| Ok(())) {
            Err(error) if matches!(error.downcast(), Some(FetchError::Mismatch { .. })) => {
                return Err(damaged());
            }
            done => done?,
        };
        let content = fs_err::File::open(&done.file)?;
        if content.metadata()?.len() != file.size {
            return Err(damaged());
        }
        content.sync_all()?;
        Ok(fs_err::rename(&done.file, destination)?)
    }

    fn bad_answer(&self, reason: String) -> Error {
        ModelError::BadAnswer {
            repo: self.name.repo.clone(),
            reason,
        }
        .into()
    }
}

fn is_unauthorized(error: &Error) -> bool {
    matches!(error.downcast(), Some(FetchError::Unauthorized(_)))
}

fn stays_inside(path: &str) -> bool {
    let is_a_name = |part: &str| !matches!(part, "" | "." | "..");
    path.split('/').all(is_a_name) && !path.contains(char::is_control)
}

#[cfg(test)]
mod tests {
    use std::path::Component;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_path_that_is_let_through_leaves_its_folder(path in r"(\.\.|\.|/|a|\\|\x00){0,8}") {
            let goes_down = Path::new(&path).components().all(|part| matches!(part, Component::Normal(_)));
            prop_assert!(!stays_inside(&path) || (goes_down && !path.is_empty()));
        }
    }
}
