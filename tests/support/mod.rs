//! What the tests set up: a machine, a mirror, a repository and a toolchain.

mod hub;
mod machine;
mod mirror;
mod page;
mod pair;
mod repo;
mod run;
mod systemd;
mod tarball;
mod transcript;
mod vulkan;
mod world;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use hub::{GGUF, Hub};
pub use machine::{RAPHAEL, RX_6700, RX_7900, STRIX_HALO};
pub use mirror::{Fault, Mirror};
pub use page::{PageStep, steps_of};
pub use pair::*;
pub use repo::Repo;
pub use run::{Run, Runs};
pub use serde_json::{Value, json};
pub use systemd::{UNIT, WithSystemd};
pub use tarball::Tarball;
pub use transcript::Transcript;
pub use vulkan::SDK;
pub use world::{STABLE, World, tarball_name};

pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests")
        .join(path)
}

pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

pub fn script(path: impl AsRef<Path>, body: &str) {
    // Written by a child: a file that this process has open for writing, even in a fork, cannot be run.
    std::fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    let line = r#"printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod 755 "$0""#;
    std::process::Command::new("/bin/sh")
        .args(["-c", line])
        .arg(path.as_ref())
        .arg(body)
        .run()
        .ok();
}

pub fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(
        &std::fs::read(&path).unwrap_or_else(|_| panic!("no {:?}", path.as_ref())),
    )
    .into_owned()
}

pub fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(bytes))
}

/// One field of each item of a JSON array.
pub fn each<'a>(array: &'a Value, key: &str) -> Vec<&'a str> {
    array
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item[key].as_str().unwrap())
        .collect()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(120),
            "gave up waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn is_running(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z"))
}

/// A number that changes with each commit, so that runs of CI take turns at what is too long for one.
pub fn commit_number() -> usize {
    let mut git = std::process::Command::new("git");
    let hash = git
        .args(["rev-parse", "HEAD"])
        .current_dir(fixture(""))
        .run()
        .stdout;
    usize::from_str_radix(hash.get(..6).unwrap_or("0"), 16).unwrap()
}

/// The text of a log, a guide or a preset in `cases/samples`.
pub fn sample(name: &str) -> String {
    read(fixture("cases/samples").join(name))
}
