//! Two machines, of which one publishes and the other follows.

use std::path::PathBuf;
use std::process::Command;

use super::*;

/// A publisher with one build in its folder, and a machine that could follow it.
pub struct Pair {
    pub publisher: WithSystemd,
    pub follower: WithSystemd,
    pub folder: PathBuf,
    pub key: String,
}

impl Pair {
    pub fn new() -> Self {
        let publisher = WithSystemd::with_a_compiled_build(
            "env.SECRET = 'hunter2'\ncheck.on_promote = 'echo hunter2'",
        );
        let follower = WithSystemd::new(World::without_toolchain());
        std::fs::remove_file(follower.path("box/rocbake.toml")).unwrap();
        write(follower.path("box/my model.gguf"), GGUF);
        for tool in ["git", "cmake", "ninja", "gcc", "g++", "cc", "ld"] {
            script(
                follower.path("bin").join(tool),
                &format!("touch {:?}; exit 1", follower.path("used a tool")),
            );
        }
        let key = text(&publisher.json("publish ../www current")["key"]).to_owned();
        Self {
            folder: publisher.path("www"),
            publisher,
            follower,
            key,
        }
    }

    pub fn following() -> Self {
        let pair = Self::new();
        pair.follow("").run().ok();
        pair
    }

    pub fn follow(&self, more: &str) -> Command {
        self.follower.command(&format!(
            "follow {} --key {} {more}",
            self.folder.display(),
            self.key
        ))
    }

    pub fn publish_the_next(&self, tag: &str, faults: &str) -> Value {
        self.publisher.release(tag, faults);
        self.publisher.run("update").ok();
        self.publisher.build("");
        self.publisher.json("publish ../www current")
    }

    pub fn index_path(&self) -> PathBuf {
        let signature = read(self.folder.join("index.minisig"));
        let (_, rest) = signature.split_once("\ntrusted comment: ").unwrap();
        self.folder.join(format!("files/{}.json", &rest[..64]))
    }

    pub fn archives(&self) -> usize {
        names_in(self.folder.join("files"))
            .iter()
            .filter(|name| name.ends_with(".tar.gz"))
            .count()
    }

    pub fn index(&self) -> Value {
        serde_json::from_str(&read(self.index_path())).unwrap()
    }

    pub fn newest_archive(&self, kind: &str) -> PathBuf {
        let index = self.index();
        let newest = index["variants"]["box"].as_array().unwrap().last().unwrap();
        self.folder
            .join(format!("files/{}.tar.gz", text(&newest[kind]["sha256"])))
    }

    /// Has the publisher's own key sign an index with this change.
    pub fn sign(&self, change: impl FnOnce(&mut Value)) {
        let mut index = self.index();
        change(&mut index);
        let json = index.to_string();
        let key = read(self.publisher.path(".config/rocbake/publish.key"));
        let key = minisign::SecretKeyBox::from(key)
            .into_unencrypted_secret_key()
            .unwrap();
        let signature = minisign::sign(None, &key, json.as_bytes(), Some(&sha256(&json)), None);
        std::fs::remove_file(self.index_path()).unwrap();
        write(
            self.folder.join(format!("files/{}.json", sha256(&json))),
            &json,
        );
        write(
            self.folder.join("index.minisig"),
            signature.unwrap().into_string(),
        );
    }

    #[track_caller]
    pub fn assert_refused(&self, message: &str) {
        let before = (
            self.follower.link("current"),
            self.follower.stored("builds"),
        );
        self.follower
            .run("upgrade --no-model")
            .exits(1)
            .says(message);
        assert_eq!(
            (
                self.follower.link("current"),
                self.follower.stored("builds")
            ),
            before
        );
    }
}
