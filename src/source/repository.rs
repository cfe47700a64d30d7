//! One bare git repository per source, shared by every recipe.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use super::SourceError;
use super::git::Git;
use crate::context::Context;
use crate::error::Result;
use crate::fetch::FetchError;
use crate::model::{GitId, GitRef, Location, SourcePin, SourceRequest, Step, redact, text};
use crate::store::Reservation;

const BRANCHES_AND_TAGS: [&str; 2] = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];

#[derive(Clone, Copy, PartialEq)]
pub enum Fetch {
    Always,
    /// For a ref that is known not to move.
    IfMissing,
}

pub struct Repository<'a> {
    cx: &'a Context,
    repo: Location,
    pub(super) git: Git,
}

impl<'a> Repository<'a> {
    pub fn open(cx: &'a Context, repo: &Location) -> Result<Self> {
        let git = Git::new(&cx.host, &cx.store.repository_path(repo))?;
        if !cx.store.lease(&git.dir) {
            let empty = cx.store.scratch()?;
            Git {
                dir: empty.path().to_owned(),
                ..git.clone()
            }
            .run(&["init", "--quiet", "--bare", "--template="])?;
            cx.store.publish(empty, &git.dir)?;
        }
        Ok(Self {
            cx,
            repo: repo.clone(),
            git,
        })
    }

    pub fn pin(&self, reference: &GitRef, fetch: Fetch) -> Result<SourcePin> {
        let is_fixed =
            fetch == Fetch::IfMissing || reference.parse::<GitId>().is_ok() || self.cx.http.offline;
        let mut found = if is_fixed {
            self.lookup(reference)?
        } else {
            None
        };
        if found.is_none() {
            self.fetch(&BRANCHES_AND_TAGS)?;
            // The server is known to answer by now, so a failure here means that it has no such ref.
            let has_ref = private_refspec(reference).is_none_or(|refspec| {
                self.commit(reference).is_some() && reference.parse::<GitId>().is_ok()
                    || self.fetch(&[&refspec]).is_ok()
            });
            found = self.lookup(reference)?.filter(|_| has_ref);
        }
        let (name, commit) = found.ok_or_else(|| self.no_such(reference))?;
        self.keep(&commit)?;
        let nearest = self.git.run(&[
            "describe",
            "--tags",
            "--abbrev=0",
            "--match",
            "b[0-9]*",
            &commit,
        ]);
        Ok(SourcePin {
            resolved: self.cx.host.today,
            reference: name,
            tree: self
                .git
                .run(&["rev-parse", &format!("{commit}^{{tree}}")])?
                .parse()?,
            build_number: self
                .git
                .run(&["rev-list", "--count", &commit])?
                .parse()
                .unwrap_or(0),
            nearest_tag: nearest
                .ok()
                .and_then(|tag| tag.strip_prefix('b')?.parse().ok()),
            commit,
            asked: SourceRequest::Git {
                repo: self.repo.clone(),
                reference: reference.clone(),
            },
        })
    }

    /// Makes sure that a pinned tree is here, as in a new store it is not.
    pub fn require(&self, pin: &SourcePin) -> Result<()> {
        let is_here = || {
            self.git
                .run(&["cat-file", "-e", &format!("refs/pins/{}", pin.commit)])
                .is_ok()
        };
        let SourceRequest::Git { reference, .. } = &pin.asked else {
            return Ok(());
        };
        if is_here() {
            return Ok(());
        }
        if self.commit(&pin.commit).is_none() {
            self.fetch(&BRANCHES_AND_TAGS)?;
        }
        for refspec in private_refspec(reference)
            .into_iter()
            .chain([pin.commit.to_string()])
        {
            if self.commit(&pin.commit).is_none() {
                let _ = self.fetch(&[&refspec]);
            }
        }
        let vanished = || SourceError::Vanished {
            repo: self.repo.clone(),
            commit: pin.commit.to_string(),
        };
        self.keep(&self.commit(&pin.commit).ok_or_else(vanished)?)
    }

    /// The commits after `good` up to `bad` along the main line, oldest first.
    pub fn between(&self, good: &GitId, bad: &GitId) -> Result<Vec<GitId>> {
        let range = format!("{good}..{bad}");
        let listing = self.git.run(&[
            "rev-list",
            "--reverse",
            "--first-parent",
            "--ancestry-path",
            &range,
        ])?;
        Ok(listing.lines().map(str::parse).collect::<Result<_, _>>()?)
    }

    pub fn subject(&self, commit: &GitId) -> Result<String> {
        Ok(self
            .git
            .run(&["log", "-1", "--format=%s", commit])?
            .replace(char::is_control, " "))
    }

    /// A pull request's commits and a rewritten branch's disappear upstream. A ref of our own keeps them.
    pub(super) fn keep(&self, object: &GitId) -> Result<()> {
        let _reservation = self.lock()?;
        self.git
            .run(&["update-ref", &format!("refs/pins/{object}"), object])
            .map(drop)
    }

    fn lookup(&self, reference: &GitRef) -> Result<Option<(String, GitId)>> {
        let name = match &**reference {
            "release" => self.newest_tag('v', 3)?,
            "nightly" => self.newest_tag('b', 1)?,
            name => Some(name.to_owned()),
        };
        Ok(name.and_then(|name| {
            let is_hex = name.len() >= 7 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
            let places = ["tags", "heads", "asked"].map(|kind| format!("refs/{kind}/{name}"));
            let commit = places
                .iter()
                .chain(is_hex.then_some(&name))
                .find_map(|place| self.commit(place))?;
            Some((name, commit))
        }))
    }

    fn commit(&self, revision: &str) -> Option<GitId> {
        self.git
            .run(&[
                "rev-parse",
                "--quiet",
                "--verify",
                &format!("{revision}^{{commit}}"),
            ])
            .ok()?
            .parse()
            .ok()
    }

    fn names(&self, patterns: &[&str]) -> Result<String> {
        self.git
            .run(&[&["for-each-ref", "--format=%(refname:strip=2)"], patterns].concat())
    }

    fn newest_tag(&self, letter: char, parts: usize) -> Result<Option<String>> {
        let numbers = |tag: &str| {
            tag.strip_prefix(letter)?
                .split('.')
                .map(|n| n.parse().ok())
                .collect::<Option<Vec<u64>>>()
        };
        let tags = self.names(&["refs/tags"])?;
        let numbered = tags
            .lines()
            .filter_map(|tag| Some((numbers(tag).filter(|all| all.len() == parts)?, tag)));
        Ok(numbered.max().map(|(_, tag)| tag.to_owned()))
    }

    fn no_such(&self, reference: &GitRef) -> SourceError {
        let general =
            "name one of its tags, branches or commits with `ref` under [source], or with --ref";
        let names = self.names(&["refs/tags", "refs/heads"]).unwrap_or_default();
        let (reference, hint) = match &**reference {
            "release" => ("release: no tag like v1.2.3".to_owned(), general.to_owned()),
            "nightly" => ("nightly: no tag like b1234".to_owned(), general.to_owned()),
            name => (
                name.to_owned(),
                text::suggest(name, names.lines().chain(["release", "nightly"]), general),
            ),
        };
        SourceError::NoSuchRef {
            repo: self.repo.clone(),
            reference,
            hint,
        }
    }

    fn lock(&self) -> Result<Reservation> {
        let reservation = self.cx.store.reserve(
            &self.git.dir,
            &format!("fetching {}", self.repo),
            &*self.cx.progress,
        )?;
        // No other git writes here now, so any lock file is that of one which was killed.
        for entry in walkdir::WalkDir::new(&self.git.dir).into_iter().flatten() {
            if entry
                .path()
                .extension()
                .is_some_and(|extension| extension == "lock")
            {
                fs_err::remove_file(entry.path())?;
            }
        }
        Ok(reservation)
    }

    /// The one place where the user's git configuration applies, for proxies and credentials.
    fn fetch(&self, refspecs: &[&str]) -> Result<()> {
        const REDIRECTING: [&str; 6] = [
            "WORK_TREE",
            "INDEX_FILE",
            "OBJECT_DIRECTORY",
            "COMMON_DIR",
            "NAMESPACE",
            "ALTERNATE_OBJECT_DIRECTORIES",
        ];
        let from = self.cx.config.mirrors.for_repo(&self.repo);
        if self.cx.http.offline && from.as_path().is_none() {
            return Err(FetchError::Offline(from.clone()).into());
        }
        let reservation = self.lock()?;
        let step = self.cx.progress.start(Step::Fetch, from.to_string());
        let mut git = Command::new(&self.git.program);
        for name in REDIRECTING {
            git.env_remove(format!("GIT_{name}"));
        }
        for setting in [
            "core.hooksPath=/dev/null",
            "http.lowSpeedLimit=100",
            "http.lowSpeedTime=120",
        ] {
            git.args(["-c", setting]);
        }
        git.args([
            "fetch",
            "--progress",
            "--prune",
            "--no-tags",
            "--no-auto-gc",
            "--no-write-fetch-head",
            "--update-shallow",
        ]);
        git.args(["--no-recurse-submodules", "--", from.reveal()])
            .args(refspecs)
            .env("GIT_DIR", &self.git.dir)
            .env("LC_ALL", "C");
        let mut child = git
            .stdin(reservation.share()?)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()?;

        let mut complaints = Vec::new();
        for chunk in child
            .stderr
            .take()
            .into_iter()
            .flat_map(|stderr| BufReader::new(stderr).split(b'\r'))
        {
            for line in String::from_utf8_lossy(&chunk?).lines() {
                match objects_received(line) {
                    Some((done, total)) => step.advance(done, Some(total)),
                    None if ["fatal", "error", "ssh"]
                        .iter()
                        .any(|start| line.starts_with(start)) =>
                    {
                        complaints.push(redact(line).into_owned());
                    }
                    None => {}
                }
            }
        }
        let failed = || {
            SourceError::Fetch {
                repo: from.clone(),
                reason: complaints.join("\n"),
            }
            .into()
        };
        child.wait()?.success().then_some(()).ok_or_else(failed)
    }
}

/// How to fetch a ref that is neither a branch nor a tag.
fn private_refspec(reference: &GitRef) -> Option<String> {
    let remote = match reference
        .strip_prefix("pr/")
        .filter(|number| number.parse::<u64>().is_ok())
    {
        Some(number) => format!("refs/pull/{number}/head"),
        None if &**reference == "HEAD"
            || reference.starts_with("refs/")
            || reference.parse::<GitId>().is_ok() =>
        {
            reference.to_string()
        }
        None => return None,
    };
    Some(format!("+{remote}:refs/asked/{reference}"))
}

fn objects_received(line: &str) -> Option<(u64, u64)> {
    let (done, total) = line
        .strip_prefix("Receiving objects:")?
        .split(['(', ')'])
        .nth(1)?
        .split_once('/')?;
    Some((done.parse().ok()?, total.parse().ok()?))
}
