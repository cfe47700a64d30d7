//! `publish` on one machine, and `follow` on another that has no tools.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::support::*;

/// A publisher with one build in its folder, and a machine that could follow it.
struct Pair {
    publisher: WithSystemd,
    follower: WithSystemd,
    folder: PathBuf,
    key: String,
}

impl Pair {
    fn new() -> Self {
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
        let key = text(&publisher.json("publish ../www")["key"]).to_owned();
        Self {
            folder: publisher.path("www"),
            publisher,
            follower,
            key,
        }
    }

    fn following() -> Self {
        let pair = Self::new();
        pair.follow("").run().ok();
        pair
    }

    fn follow(&self, more: &str) -> Command {
        self.follower.command(&format!(
            "follow {} --key {} {more}",
            self.folder.display(),
            self.key
        ))
    }

    fn publish_the_next(&self, tag: &str, faults: &str) -> Value {
        self.publisher.release(tag, faults);
        self.publisher.run("update").ok();
        self.publisher.build("");
        self.publisher.json("publish ../www")
    }

    fn index_path(&self) -> PathBuf {
        let names = names_in(self.folder.join("files"));
        self.folder
            .join("files")
            .join(names.iter().find(|name| name.ends_with(".json")).unwrap())
    }

    fn index(&self) -> Value {
        serde_json::from_str(&read(self.index_path())).unwrap()
    }

    fn newest_archive(&self, kind: &str) -> PathBuf {
        let index = self.index();
        let newest = index["variants"]["box"].as_array().unwrap().last().unwrap();
        self.folder
            .join(format!("files/{}.tar.gz", text(&newest[kind]["sha256"])))
    }

    /// Has the publisher's own key sign an index with this change.
    fn sign(&self, change: impl FnOnce(&mut Value)) {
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
    fn assert_refused(&self, message: &str) {
        let before = (
            self.follower.link("current"),
            self.follower.stored("builds"),
        );
        self.follow("").run().exits(1).says(message);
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

#[test]
fn a_follower_serves_upgrades_through_its_gates_and_rolls_back_without_a_tool() {
    let pair = Pair::following();
    let Pair {
        publisher,
        follower,
        ..
    } = &pair;
    assert_eq!(follower.link("current"), publisher.link("current"));
    follower.install("", "").ok();

    let second = pair.publish_the_next("v1.1.0", "");
    assert_eq!(
        second["added"],
        pair.newest_archive("programs").metadata().unwrap().len()
    );
    assert_eq!(follower.json("upgrade --check")[0]["size"], second["added"]);
    follower
        .run("nightly current")
        .ok()
        .says("Upgraded")
        .never_says("ROCm's libraries");
    assert_eq!(follower.server()["tag"], "v1.1.0");

    pair.publish_the_next("v1.2.0", "garbage");
    follower.run("upgrade").exits(1).says("is is is");
    for line in [
        "check",
        "diff current box",
        "gc",
        "list",
        "status",
        "env",
        "run llama-cli --version",
        "schedule --print",
        "bundle box",
        "build",
    ] {
        follower.run(line).ok();
    }
    follower.run("tune --minutes 0.05").ok();
    follower.run("doctor").says("needs no build tools");
    follower
        .run("build -p debug")
        .exits(2)
        .says("comes finished from its publisher");
    follower
        .run("use ./llama.tar.gz")
        .exits(2)
        .says("rocbake follow");
    follower.run("rollback").ok();

    assert_eq!(follower.server()["tag"], "v1.0.0");
    assert_eq!(follower.mirror.site().requests, [""; 0]);
    assert!(!follower.path("used a tool").exists());
}

#[test]
fn verify_compiles_a_followed_build_where_the_tools_are_and_build_repairs_one() {
    let pair = Pair::following();
    let Pair {
        publisher,
        follower,
        ..
    } = &pair;
    let config = ".config/rocbake/config.toml";
    write(follower.path(config), read(publisher.path(config)));
    World::run(follower, "verify").ok().says("the same bytes");

    std::fs::remove_dir_all(follower.store.join("current/rocm").canonicalize().unwrap()).unwrap();
    follower
        .run("use box")
        .exits(1)
        .says("run: rocbake build box");
    follower.run("build box").ok();
    follower.run("use box").ok();
}

#[test]
fn no_secret_is_published_and_the_key_is_private() {
    let pair = Pair::new();
    let Pair {
        publisher, folder, ..
    } = &pair;
    let search = "zcat -f files/* index.minisig | grep -ac -e hunter2 -e 'secret key'";
    assert_eq!(
        publisher
            .program("sh")
            .args(["-c", search])
            .current_dir(folder)
            .run()
            .stdout,
        "0\n"
    );
    let key = publisher.path(".config/rocbake/publish.key");
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&key.metadata().unwrap()) & 0o777,
        0o600
    );

    publisher
        .run("publish ..")
        .exits(2)
        .says("would lie in that folder");
    let again = publisher
        .run("publish ../www")
        .ok()
        .says("added 0 B")
        .says("-p portable");
    again.says(&format!("--key {}", pair.key));

    let mut as_a_runner = publisher.command("publish ../www --json");
    as_a_runner.env("ROCBAKE_PUBLISH_KEY", read(&key));
    std::fs::remove_file(&key).unwrap();
    assert_eq!(as_a_runner.run().ok().json()["key"], pair.key);
    publisher
        .run("publish ../www")
        .exits(1)
        .says("signed with another key");
}

#[test]
fn a_wrong_key_a_changed_byte_and_a_cut_archive_change_nothing() {
    let pair = Pair::following();
    pair.publisher.offer("10.3.0");
    pair.publish_the_next("v1.1.0", "");
    let stranger = minisign::KeyPair::generate_unencrypted_keypair(minisign::KeyAlgorithm::Ed25519);
    let line = format!(
        "follow {} --key {}",
        pair.folder.display(),
        stranger.unwrap().pk.to_base64()
    );
    pair.follower
        .run(&line)
        .exits(1)
        .says("signed with another key");

    let signature = pair.folder.join("index.minisig");
    for file in [
        signature,
        pair.index_path(),
        pair.newest_archive("programs"),
        pair.newest_archive("rocm"),
    ] {
        let whole = std::fs::read(&file).unwrap();
        let mut changed = whole.clone();
        changed[70] = if whole[70] == b'A' { b'B' } else { b'A' };
        for content in [
            &changed,
            &whole[..whole.len() / 2],
            &[&whole[..], &[b'!'; 99]].concat(),
        ] {
            // A line after the signature is no part of it.
            if !(content.len() > whole.len() && file.ends_with("index.minisig")) {
                write(&file, content);
                pair.assert_refused("is not as its publisher made it");
            }
        }
        write(&file, whole);
    }
    pair.follower
        .run("upgrade --no-model")
        .ok()
        .says("Upgraded");
}

#[test]
fn a_replayed_index_is_refused_and_a_silent_publisher_is_mentioned() {
    let pair = Pair::new();
    pair.sign(|index| index["time"] = json!("2020-01-01T00:00:00Z"));
    pair.follow("").run().ok();
    pair.follower
        .run("status")
        .says("nothing new has been seen of box since 2020-01-01");
    let old =
        [pair.folder.join("index.minisig"), pair.index_path()].map(|path| (read(&path), path));

    pair.publish_the_next("v1.1.0", "");
    pair.follower.run("upgrade --no-model").ok();
    pair.follower.run("status").never_says("nothing new");
    for (content, path) in old {
        write(path, content);
    }

    pair.assert_refused("an old copy is being served");
}

#[test]
fn a_build_that_this_machine_cannot_run_is_refused_with_the_reason() {
    let pair = Pair::following();
    pair.publish_the_next("v1.1.0", "");
    let requires = pair.index()["variants"]["box"][1]["requires"].take();
    assert!(
        requires["libraries"]["libc.so.6"]
            .to_string()
            .contains("GLIBC_2.")
    );
    for (key, value, message) in [
        (
            "libraries",
            json!({ "libc.so.6": ["GLIBC_2.2.5", "GLIBC_2.99"] }),
            "needs glibc 2.99, and this machine has 2.",
        ),
        (
            "libraries",
            json!({ "libstdc++.so.6": ["GLIBCXX_3.4.99"] }),
            "a newer libstdc++.so.6",
        ),
        (
            "libraries",
            json!({ "libgone.so.1": [] }),
            "libgone.so.1, which is not installed",
        ),
        ("cpu", json!("another"), "another kind of CPU"),
    ] {
        pair.sign(|index| {
            index["variants"]["box"][1]["requires"] = requires.clone();
            index["variants"]["box"][1]["requires"][key] = value;
        });
        pair.assert_refused(message);
    }
    pair.follower.gpu(RX_7900);
    pair.assert_refused("is for the GPU gfx1151, and this machine has gfx1100");
    pair.sign(|index| index["version"] = json!(2));
    pair.assert_refused("a newer rocbake");
}

#[test]
fn of_several_variants_the_one_for_this_gpu_is_taken_or_all_are_listed() {
    let pair = Pair::new();
    pair.publisher.build("strix-halo");
    pair.publisher.run("publish ../www").ok();
    pair.follow("")
        .run()
        .exits(2)
        .says("box: llama.cpp")
        .says("strix-halo: llama.cpp");

    pair.sign(|index| index["variants"]["box"][0]["requires"]["targets"] = json!(["gfx1100"]));
    pair.follower.gpu(STRIX_HALO);

    assert_eq!(
        pair.follow("--json").run().ok().json()["variant"],
        "strix-halo@followed"
    );
}

#[test]
fn a_password_in_the_address_lasts_and_is_never_shown() {
    let pair = Pair::new();
    let Pair {
        follower,
        folder,
        key,
        ..
    } = &pair;
    let files = names_in(folder.join("files"))
        .into_iter()
        .map(|name| format!("files/{name}"));
    for name in files.chain(["index.minisig".into()]) {
        follower
            .mirror
            .put(&name, std::fs::read(folder.join(&name)).unwrap());
    }
    let url = follower.mirror.url.replace("//", "//me:hunter2@");

    follower
        .run(&format!("follow {url} --key {key}"))
        .ok()
        .never_says("hunter2");

    for line in [
        "upgrade --no-model",
        "show --json",
        "list --json",
        "status --json",
        "schedule --no-model --print",
    ] {
        follower.run(line).ok().never_says("hunter2");
    }
    assert!(
        follower
            .mirror
            .site()
            .requests
            .iter()
            .all(|it| it.contains("authorization: Basic"))
    );
}

#[test]
fn a_night_publishes_what_it_promotes_and_prunes() {
    let pair = Pair::following();
    let Pair {
        publisher,
        follower,
        ..
    } = &pair;
    let night = "nightly --model 'my model.gguf' --publish ../www --keep 1";
    publisher
        .run("schedule --no-model --publish ../www --print")
        .says(&format!("{}", pair.folder.display()));

    for tag in ["v1.1.0", "v1.2.0"] {
        publisher.release(tag, "");
        publisher.run(night).ok().says("is published");
    }
    publisher.release("v1.3.0", "garbage");
    publisher.run(night).exits(1).never_says("is published");

    // These are two builds, their ROCm, the index and the lock.
    assert_eq!(names_in(pair.folder.join("files")).len(), 5);
    follower.run("upgrade --no-model").ok();
    assert_eq!(follower.link("current"), publisher.link("current"));
}

#[test]
fn no_kill_and_no_second_publisher_shows_a_reader_half_of_anything() {
    let pair = Pair::following();
    let Pair {
        publisher,
        follower,
        ..
    } = &pair;
    let ids = [
        publisher.link("current"),
        text(&pair.publish_the_next("v1.1.0", "")["id"]).to_owned(),
    ];
    let kill_after = |mut command: Command, fraction: f64, whole: Duration| {
        let mut child = command.start();
        std::thread::sleep(whole.mul_f64(fraction));
        child.kill().unwrap();
        usize::from(child.wait().unwrap().code().is_none())
    };
    let timed = |mut command: Command| {
        let start = std::time::Instant::now();
        command.run().ok();
        start.elapsed()
    };
    let publish = |id: &str| publisher.command(&format!("publish ../www {id} --keep 0"));
    let (to_publish, to_follow) = (timed(publish(&ids[1])), timed(pair.follow("")));

    let mut landed = [0, 0];
    for round in 0..12 {
        let (id, fraction) = (&ids[round % 2], round as f64 / 10.0);
        follower.run("gc --keep 0").ok();
        landed[0] += kill_after(publish(id), fraction, to_publish);
        let racers = [
            publish(&ids[0]).start(),
            pair.follow("").start(),
            publish(&ids[1]).start(),
        ];
        for racer in racers {
            Run::from(racer).ok();
        }
        publish(id).run().ok();
        follower.run("gc --keep 0").ok();
        landed[1] += kill_after(pair.follow(""), fraction, to_follow);
        assert!(ids.contains(&follower.link("current")));
        follower.run("run llama-cli --version").ok();
    }
    assert!(landed.iter().all(|kills| *kills >= 2), "{landed:?}");
    assert_eq!(names_in(pair.folder.join("files")).len(), 4);
}

#[test]
fn a_follower_asks_a_new_build_first_and_tries_a_fix_on_the_same_commit() {
    let pair = Pair::following();
    let (publisher, follower) = (&pair.publisher, &pair.follower);
    follower.install("", "").ok();
    publisher.repo.append(
        "CMakeLists.txt",
        "if (CMAKE_MENDED)\nfile(WRITE ${CMAKE_BINARY_DIR}/bin/version mended)\nendif()",
    );
    pair.publish_the_next("v1.1.0", "garbage");

    pair.follow("").run().exits(1).says("a chat went wrong");
    follower.run("nightly").exits(1).says("Kept the old build");
    assert_eq!(follower.server()["tag"], "v1.0.0");

    publisher.recipe("cmake.CMAKE_MENDED = true").build("");
    publisher.run("publish ../www").ok();
    follower.run("nightly").ok();
    assert_eq!(follower.server()["tag"], "mended");
}
