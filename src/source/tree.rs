//! A git tree with changes on top. Files are read straight from the mirror, so no checkout setting can alter them.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::Stdio;

use super::git::Git;
use super::{Repository, SourceError};
use crate::context::Context;
use crate::error::Result;
use crate::model::SourcePin;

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
}

impl Tree {
    pub fn of(cx: &Context, pin: &SourcePin) -> Result<Self> {
        let mirror = Repository::open(cx, &pin.asked.location())?;
        mirror.require(pin)?;
        let mut tree = Self {
            git: mirror.git,
            files: BTreeMap::new(),
        };
        for line in tree
            .git
            .run(&["ls-tree", "-r", "-z", &pin.tree])?
            .split('\0')
        {
            let Some((details, path)) = line.split_once('\t') else {
                continue;
            };
            let (kind, blob) = match details.split(' ').collect::<Vec<_>>()[..] {
                ["100755", "blob", blob] => (Kind::Program, blob),
                ["120000", "blob", blob] => (Kind::Link, blob),
                [_, "blob", blob] => (Kind::File, blob),
                _ => continue, // a submodule
            };
            tree.files
                .insert(safe(path)?, (kind, Content::Blob(blob.to_owned())));
        }
        Ok(tree)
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
        Ok(self
            .bytes(path)?
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub fn bytes(&self, path: &str) -> Result<Option<Vec<u8>>> {
        Ok(match self.files.get(path) {
            Some((_, Content::Blob(blob))) => Some(
                self.git
                    .output(&mut self.git.command(["cat-file", "blob", blob]), &[])?,
            ),
            Some((_, Content::Bytes(bytes))) => Some(bytes.clone()),
            None => None,
        })
    }

    pub fn put(&mut self, path: &str, bytes: impl Into<Vec<u8>>) -> Result<()> {
        self.files.insert(
            safe(path)?,
            (
                self.kind(path).unwrap_or(Kind::File),
                Content::Bytes(bytes.into()),
            ),
        );
        Ok(())
    }

    pub fn put_folder(&mut self, path: &str, folder: &Path) -> Result<()> {
        for entry in walkdir::WalkDir::new(folder) {
            let entry = entry?;
            if let (true, Ok(name)) = (
                entry.file_type().is_file(),
                entry.path().strip_prefix(folder),
            ) {
                self.put(
                    &format!("{path}/{}", name.display()),
                    fs_err::read(entry.path())?,
                )?;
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
            git: self.git,
            files: files.collect(),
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
            .spawn()?;
        let (Some(mut questions), Some(answers)) = (git.stdin.take(), git.stdout.take()) else {
            return Ok(());
        };
        let (mut answers, mut buffer) = (BufReader::new(answers), Vec::new());
        let visited = self
            .files
            .iter()
            .filter(|(path, _)| wanted(path))
            .try_for_each(|(path, (kind, content))| {
                let blob = match content {
                    Content::Bytes(bytes) => return visit(path, *kind, bytes),
                    Content::Blob(blob) => blob,
                };
                let mut header = String::new();
                questions.write_all(format!("{blob}\n").as_bytes())?;
                answers.read_line(&mut header)?;
                let size = header
                    .trim_end()
                    .rsplit(' ')
                    .next()
                    .and_then(|size| size.parse::<usize>().ok());
                let size = size.ok_or_else(|| self.git.failure("cat-file", &header))?;
                buffer.resize(size + 1, 0);
                answers.read_exact(&mut buffer)?;
                visit(path, *kind, &buffer[..size])
            });
        drop((questions, answers));
        git.wait()?;
        visited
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
