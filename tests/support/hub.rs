//! A hub of models on loopback. tests/server/hub.py says what it does.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Child;

use super::{Runs, World, fixture, write};

/// The smallest sound GGUF file: it has no settings and no tensors.
pub const GGUF: &str = "GGUF\x03\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

pub struct Hub {
    pub url: String,
    folder: PathBuf,
    process: Child,
}

impl Hub {
    pub fn start(world: &World) -> Self {
        let folder = world.path("the hub");
        write(folder.join("requests"), "");
        let mut process = world
            .program("python3")
            .arg(fixture("server/hub.py"))
            .arg(&folder)
            .start();
        let url = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next();
        Self {
            url: url.unwrap().unwrap(),
            folder,
            process,
        }
    }

    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        write(self.folder.join(path), content);
        self
    }

    /// Adds a model of this size, whose content no other has.
    pub fn model(&self, path: &str, size: u64) -> &Self {
        self.put(path, format!("{GGUF}{path}"));
        let file = std::fs::File::options()
            .write(true)
            .open(self.folder.join(path));
        file.unwrap().set_len(size).unwrap();
        self
    }

    /// The lines of one of its records since the last call.
    pub fn take(&self, record: &str) -> Vec<String> {
        let text = std::fs::read_to_string(self.folder.join(record)).unwrap_or_default();
        self.put(record, "");
        text.lines().map(str::to_owned).collect()
    }

    pub fn bytes_sent(&self) -> u64 {
        self.take("sent")
            .iter()
            .map(|size| size.parse::<u64>().unwrap())
            .sum()
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
