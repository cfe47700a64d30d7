//! A git tree with changes on top. Files are read straight from the repository, so no checkout setting can alter them.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{ChildStdin, ChildStdout, Stdio};

use super::git::Git;
use super::history::Past;
use super::{Repository, SourceError};
use crate::context::Context;
use crate::error::Result;
use crate::model::{SourcePin, SourceRequest};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    File,
    Program,
    Link,
}

#[derive(Clone)]
enum Content {
    Blob(String),
    Bytes(Vec<u8>),
}

#[derive(Clone)]
pub struct Tree {
    git: Git,
    files: BTreeMap<String, (Kind, Content)>,
    pub(super) past: Past,
}

impl Repository<'_> {
    /// Whether every file of a pinned tree is here.
    pub fn can_list(&self, pin: &SourcePin) -> bool {
        Tree::list(self, pin).is_ok()
    }
}

impl Tree {
    pub fn of(cx: &Context, pin: &SourcePin) -> Result<Self> {
        let repository = Repository::open(cx, &pin.asked.location())?;
        repository.require(pin)?;
        let listed = Self::list(&repository, pin);
        if listed.is_ok() || matches!(pin.asked, SourceRequest::Folder { .. }) {
            return listed;
        }
        repository.fetch_files(&[&pin.tree])?;
        Self::list(&repository, pin)
    }

    /// It asks for each file's size too, so that one which is lost shows now.
    fn list(repository: &Repository<'_>, pin: &SourcePin) -> Result<Self> {
        let git = repository.git.clone();
        let mut files = BTreeMap::new();
        for line in git
            .run(&["ls-tree", "-r", "-z", "--long", &pin.tree])?
            .split('\0')
        {
            let Some((details, path)) = line.split_once('\t') else {
                continue;
            };
            let (kind, blob) = match details.split_whitespace().collect::<Vec<_>>()[..] {
                [_, "blob", _, "BAD"] => {
                    return Err(git.failure("ls-tree", &format!("{path} is lost")).into());
                }
                ["100755", "blob", blob, _] => (Kind::Program, blob),
                ["120000", "blob", blob, _] => (Kind::Link, blob),
                [_, "blob", blob, _] => (Kind::File, blob),
                // This is a submodule.
                _ => continue,
            };
            files.insert(safe(path)?, (kind, Content::Blob(blob.to_owned())));
        }
        Ok(Self {
            git,
            files,
            past: Past::of(repository, pin),
        })
    }

    pub fn has(&self, path: &str) -> bool {
        self.files.contains_key(path)
    }

    pub fn kind(&self, path: &str) -> Option<Kind> {
        self.files.get(path).map(|(kind, _)| *kind)
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    pub fn text(&self, path: &str) -> Result<Option<String>> {
        let bytes = self.bytes(path)?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub fn bytes(&self, path: &str) -> Result<Option<Vec<u8>>> {
        match self.files.get(path) {
            Some((_, Content::Blob(blob))) => {
                let mut command = self.git.command(["cat-file", "blob", blob]);
                Ok(Some(self.git.output(&mut command, &[])?))
            }
            Some((_, Content::Bytes(bytes))) => Ok(Some(bytes.clone())),
            None => Ok(None),
        }
    }

    pub fn put(&mut self, path: &str, bytes: impl Into<Vec<u8>>) -> Result<()> {
        let kind = self.kind(path).unwrap_or(Kind::File);
        let content = Content::Bytes(bytes.into());
        self.files.insert(safe(path)?, (kind, content));
        Ok(())
    }

    pub fn put_folder(&mut self, path: &str, folder: &Path) -> Result<()> {
        for entry in walkdir::WalkDir::new(folder) {
            let entry = entry?;
            if entry.file_type().is_file()
                && let Ok(name) = entry.path().strip_prefix(folder)
            {
                let bytes = fs_err::read(entry.path())?;
                self.put(&format!("{path}/{}", name.display()), bytes)?;
            }
        }
        Ok(())
    }

    pub fn remove(&mut self, path: &str) {
        self.files.remove(path);
    }

    /// The files whose paths start with `prefix`, without it.
    pub fn below(self, prefix: &str) -> Self {
        let files = self
            .files
            .into_iter()
            .filter_map(|(path, file)| Some((path.strip_prefix(prefix)?.to_owned(), file)));
        Self {
            files: files.collect(),
            ..self
        }
    }

    /// Visits the wanted files, reading them through one git process.
    pub fn each(
        &self,
        wanted: impl Fn(&str) -> bool,
        mut visit: impl FnMut(&str, Kind, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut git = self
            .git
            .command(["cat-file", "--batch"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let (Some(questions), Some(answers)) = (git.stdin.take(), git.stdout.take()) else {
            return Ok(());
        };
        let mut blobs = Blobs {
            git: &self.git,
            questions,
            answers: BufReader::new(answers),
            buffer: Vec::new(),
        };
        let mut files = self.files.iter().filter(|(path, _)| wanted(path));
        let visited = files.try_for_each(|(path, (kind, content))| match content {
            Content::Bytes(bytes) => visit(path, *kind, bytes),
            Content::Blob(blob) => visit(path, *kind, blobs.read(blob)?),
        });
        // Git ends when its pipes close. It is waited for even after an error.
        drop(blobs);
        git.wait()?;
        visited
    }
}

/// The pipes of a running `git cat-file --batch`.
struct Blobs<'a> {
    git: &'a Git,
    questions: ChildStdin,
    answers: BufReader<ChildStdout>,
    buffer: Vec<u8>,
}

impl Blobs<'_> {
    /// Git answers with a line that ends in the size, then the bytes, then a line end.
    fn read(&mut self, blob: &str) -> Result<&[u8]> {
        let git = self.git;
        let ended = |_| git.failure("cat-file", &format!("{blob} cannot be read"));
        self.questions
            .write_all(format!("{blob}\n").as_bytes())
            .map_err(ended)?;
        let mut header = String::new();
        self.answers.read_line(&mut header)?;
        let last_word = header.trim_end().rsplit(' ').next().unwrap_or_default();
        let Ok(size) = last_word.parse::<usize>() else {
            return Err(self.git.failure("cat-file", &header).into());
        };
        self.buffer.resize(size + 1, 0);
        self.answers.read_exact(&mut self.buffer).map_err(ended)?;
        Ok(&self.buffer[..size])
    }
}

fn safe(path: &str) -> Result<String, SourceError> {
    let is_safe = path
        .split('/')
        .all(|step| !matches!(step, "" | "." | ".." | ".git"));
    if is_safe {
        Ok(path.to_owned())
    } else {
        Err(SourceError::UnsafePath(path.to_owned()))
    }
}
