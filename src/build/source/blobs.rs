//! Reads many files from a repository through one `git cat-file --batch`.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};

use super::git::Git;
use crate::base::error::Result;

pub struct Blobs<'a> {
    git: &'a Git,
    child: Child,
    questions: ChildStdin,
    answers: BufReader<ChildStdout>,
    buffer: Vec<u8>,
}

impl<'a> Blobs<'a> {
    pub fn open(git: &'a Git) -> io::Result<Self> {
        let mut command = git.command(["cat-file", "--batch"]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let questions = child.stdin.take().expect("it is piped");
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        Ok(Self {
            git,
            child,
            questions,
            answers,
            buffer: Vec::new(),
        })
    }

    /// Git answers with a line that ends in the size, then the bytes, then a line end.
    pub fn read(&mut self, blob: &str) -> Result<&[u8]> {
        let git = self.git;
        let ended = |_| git.failure("cat-file", &format!("{blob} cannot be read"));
        self.questions
            .write_all(format!("{blob}\n").as_bytes())
            .map_err(ended)?;
        let mut header = String::new();
        self.answers.read_line(&mut header)?;
        let last_word = header.trim_end().rsplit(' ').next().unwrap_or_default();
        let Ok(size) = last_word.parse::<usize>() else {
            return Err(git.failure("cat-file", &header).into());
        };
        self.buffer.resize(size + 1, 0);
        self.answers.read_exact(&mut self.buffer).map_err(ended)?;
        Ok(&self.buffer[..size])
    }
}

impl Drop for Blobs<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
