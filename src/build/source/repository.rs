//! One bare git repository per source, shared by every recipe.

use std::path::Path;

use super::SourceError;
use super::git::Git;
use super::reference::{DESCRIBE, Wanted, nightly_number};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::{Area, Reservation};
use crate::base::types::{GitId, GitRef, Location, Patch, SourcePin, SourceRequest, text};

pub(super) const BRANCHES_AND_TAGS: [&str; 2] =
    ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];

#[derive(Clone, Copy, PartialEq)]
pub enum Fetch {
    Always,
    /// This suits a ref that is known not to move.
    IfMissing,
}

pub struct Repository<'a> {
    pub(super) cx: &'a Context,
    pub(super) repo: Location,
    pub(super) git: Git,
}

/// A commit, and the name that it was found by.
struct Found {
    name: String,
    commit: GitId,
}

impl<'a> Repository<'a> {
    pub fn open(cx: &'a Context, repo: &Location) -> Result<Self> {
        let folder = cx.store.repository_path(repo);
        if !cx.store.lease(&folder) {
            let empty = cx.store.scratch_for(Area::Repositories)?;
            Self::create(cx, repo, empty.path())?;
            cx.store.publish(empty, &folder)?;
        }
        Self::at(cx, repo, &folder)
    }

    /// Opens the store's repository only if there is one.
    pub fn existing(cx: &'a Context, repo: &Location) -> Result<Option<Self>> {
        let folder = cx.store.repository_path(repo);
        if !cx.store.lease(&folder) {
            return Ok(None);
        }
        Self::at(cx, repo, &folder).map(Some)
    }

    pub(super) fn create(cx: &'a Context, repo: &Location, folder: &Path) -> Result<Self> {
        let new = Self::at(cx, repo, folder)?;
        new.git.run(&["init", "--quiet", "--bare", "--template="])?;
        Ok(new)
    }

    fn at(cx: &'a Context, repo: &Location, folder: &Path) -> Result<Self> {
        Ok(Self {
            cx,
            repo: repo.clone(),
            git: Git::new(&cx.host, folder)?,
        })
    }

    pub fn pin(&self, reference: &GitRef, fetch: Fetch) -> Result<SourcePin> {
        let Found { name, commit } = self.find(reference, fetch)?;
        self.keep(&commit)?;
        let tree = self
            .git
            .run(&["rev-parse", &format!("{commit}^{{tree}}")])?;
        let count = self.git.run(&["rev-list", "--count", &commit])?;
        let nearest = self.git.run(&[&DESCRIBE[..], &[&commit]].concat());
        Ok(SourcePin {
            resolved: self.cx.host.today,
            reference: name,
            tree: tree.parse()?,
            build_number: count.parse().unwrap_or(0),
            nearest_tag: nearest.ok().and_then(|tag| nightly_number(&tag)),
            commit,
            asked: SourceRequest::Git {
                repo: self.repo.clone(),
                reference: reference.clone(),
            },
        })
    }

    /// Finds the commit that a ref names, and asks the server first unless what is here will do.
    fn find(&self, reference: &GitRef, fetch: Fetch) -> Result<Found> {
        let wanted = Wanted::parse(reference);
        let cannot_move = fetch == Fetch::IfMissing || matches!(wanted, Wanted::Commit(_));
        if (cannot_move || self.cx.http.offline)
            && let Some(found) = self.lookup(reference, wanted)?
        {
            return Ok(found);
        }

        self.fetch_branches_and_tags()?;
        let still_to_fetch = match wanted {
            // Most commits come with a branch or a tag.
            Wanted::Commit(id) if self.commit(id).is_some() => None,
            _ => wanted.refspec(),
        };
        if let Some(refspec) = still_to_fetch
            && !self.fetch_if_there(&refspec)?
        {
            return Err(self.no_such(reference, wanted).into());
        }
        let found = self.lookup(reference, wanted)?;
        Ok(found.ok_or_else(|| self.no_such(reference, wanted))?)
    }

    /// Makes sure that the pinned commit is here, which it is not in a new store, and that it has the pinned tree.
    pub fn require(&self, pin: &SourcePin) -> Result<()> {
        let SourceRequest::Git { reference, .. } = &pin.asked else {
            return Ok(());
        };
        let real = self.require_commit(&pin.commit, reference)?;
        if real != *pin.tree {
            return Err(SourceError::WrongTree {
                commit: pin.commit.short().to_owned(),
                named: pin.tree.short().to_owned(),
                real: format!("{real:.9}"),
            }
            .into());
        }
        Ok(())
    }

    /// Makes sure that a commit is here and stays, and gives the id of its tree. `reference` once led to it.
    pub(super) fn require_commit(&self, commit: &GitId, reference: &GitRef) -> Result<String> {
        let kept_tree = [
            "rev-parse",
            "--verify",
            &format!("refs/pins/{commit}^{{tree}}"),
        ];
        if let Ok(tree) = self.git.run(&kept_tree) {
            return Ok(tree);
        }
        self.obtain(commit, reference)?;
        self.git.run(&kept_tree)
    }

    fn obtain(&self, wanted: &GitId, reference: &GitRef) -> Result<()> {
        if self.commit(wanted).is_none() {
            self.fetch_branches_and_tags()?;
        }
        let by_ref = Wanted::parse(reference).refspec();
        let by_id = wanted.to_string();
        for refspec in by_ref.into_iter().chain([by_id]) {
            if self.commit(wanted).is_none() {
                // A server may refuse either way of asking. All that counts is whether the commit arrives.
                self.fetch_if_there(&refspec)?;
            }
        }
        let Some(commit) = self.commit(wanted) else {
            return Err(SourceError::Vanished {
                repo: self.address().clone(),
                commit: wanted.to_string(),
            }
            .into());
        };
        self.keep(&commit)
    }

    /// Keeps an object under a ref of our own, since the commits of a pull request or a rewritten branch disappear
    /// upstream.
    pub(super) fn keep(&self, object: &GitId) -> Result<()> {
        let _reservation = self.reserve()?;
        self.git
            .run(&["update-ref", &format!("refs/pins/{object}"), object])?;
        Ok(())
    }

    /// Looks among what has been fetched so far.
    fn lookup(&self, reference: &GitRef, wanted: Wanted<'_>) -> Result<Option<Found>> {
        let Wanted::Newest(series) = wanted else {
            return Ok(self.named(reference));
        };
        let tags = self.names(&["refs/tags"])?;
        Ok(series.newest(tags.lines()).and_then(|tag| self.named(tag)))
    }

    fn named(&self, name: &str) -> Option<Found> {
        let mut places = vec![
            format!("refs/tags/{name}"),
            format!("refs/heads/{name}"),
            format!("refs/asked/{name}"),
        ];
        let may_be_an_id = name.len() >= 7 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        if may_be_an_id {
            places.push(name.to_owned());
        }
        let commit = places.iter().find_map(|place| self.commit(place))?;
        Some(Found {
            name: name.to_owned(),
            commit,
        })
    }

    fn commit(&self, revision: &str) -> Option<GitId> {
        let commit = format!("{revision}^{{commit}}");
        let id = self.git.run(&["rev-parse", "--quiet", "--verify", &commit]);
        id.ok()?.parse().ok()
    }

    pub(super) fn names(&self, patterns: &[&str]) -> Result<String> {
        let list = ["for-each-ref", "--format=%(refname:strip=2)"];
        self.git.run(&[&list, patterns].concat())
    }

    fn no_such(&self, reference: &GitRef, wanted: Wanted<'_>) -> SourceError {
        let general =
            "name one of its tags, branches or commits with `ref` under [source], or with --ref";
        if let Wanted::Newest(series) = wanted {
            return SourceError::NoSuchRef {
                repo: self.address().clone(),
                reference: format!("{reference}: no tag like {}", series.example()),
                hint: general.to_owned(),
            };
        }
        let names = self.names(&["refs/tags", "refs/heads"]).unwrap_or_default();
        let known = names.lines().chain(["release", "nightly"]);
        // llama.cpp prints its versions without the letter that its tags have.
        let is_its_tag =
            |tag: &&str| tag.strip_prefix(['b', 'v']) == Some(reference.trim_end_matches("-dev"));
        let hint = match names.lines().find(is_its_tag) {
            Some(tag) => format!("did you mean `{tag}`?"),
            None if Patch::pull_request(reference).is_some() => {
                "check the number on the pull request's page; an issue has no code to build"
                    .to_owned()
            }
            None if reference.parse::<u32>().is_ok() => {
                format!("a build is written `b{reference}`, and a pull request `pr/{reference}`")
            }
            // Suggest nothing for a ref with digits, since a number that is nearly right is another version.
            None if reference.contains(|c: char| c.is_ascii_digit()) => general.to_owned(),
            None => text::suggest(reference, known, general),
        };
        SourceError::NoSuchRef {
            repo: self.address().clone(),
            reference: reference.to_string(),
            hint,
        }
    }

    /// Waits until no other run writes to this repository.
    pub(super) fn reserve(&self) -> Result<Reservation> {
        let Context {
            store, progress, ..
        } = self.cx;
        let activity = format!("fetching {}", self.address());
        let reservation = store.reserve(&self.git.dir, &activity, &**progress)?;
        // No other git writes here now, so any `.lock` file was left by a git that was killed.
        for entry in walkdir::WalkDir::new(&self.git.dir).into_iter().flatten() {
            if entry.path().extension() == Some("lock".as_ref()) {
                fs_err::remove_file(entry.path())?;
            }
        }
        Ok(reservation)
    }
}
