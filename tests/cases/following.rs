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
        let key = text(&publisher.json("publish ../www current")["key"]).to_owned();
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
        self.publisher.json("publish ../www current")
    }

    fn index_path(&self) -> PathBuf {
        let signature = read(self.folder.join("index.minisig"));
        let (_, rest) = signature.split_once("\ntrusted comment: ").unwrap();
        self.folder.join(format!("files/{}.json", &rest[..64]))
    }

    fn archives(&self) -> usize {
        names_in(self.folder.join("files"))
            .iter()
            .filter(|name| name.ends_with(".tar.gz"))
            .count()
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
        .run("publish ../www current")
        .ok()
        .says("added 0 B")
        .says("-p portable");
    again.says(&format!("--key {}", pair.key));

    let mut as_a_runner = publisher.command("publish ../www current --json");
    as_a_runner.env("ROCBAKE_PUBLISH_KEY", read(&key));
    std::fs::remove_file(&key).unwrap();
    assert_eq!(as_a_runner.run().ok().json()["key"], pair.key);
    publisher
        .run("publish ../www current")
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
    pair.publisher.run("publish ../www current").ok();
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
    let night = "nightly --model 'my model.gguf' --publish ../www --keep 0";
    publisher.run("publish ../www current --keep 1").ok();
    publisher
        .run("schedule --no-model --publish ../www --print")
        .says(&format!("{}", pair.folder.display()));

    for tag in ["v1.1.0", "v1.2.0"] {
        publisher.release(tag, "");
        publisher.run(night).ok().says("is published");
    }
    publisher.release("v1.3.0", "garbage");
    publisher.run(night).exits(1).never_says("is published");

    // These are two builds and their ROCm.
    assert_eq!(pair.archives(), 3);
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
    let upgrade = || follower.command("upgrade --no-model");
    let (to_publish, to_follow) = (timed(publish(&ids[1])), timed(upgrade()));

    let mut landed = [0, 0];
    for round in 0..12 {
        let (id, fraction) = (&ids[round % 2], round as f64 / 10.0);
        follower.run("gc --keep 0").ok();
        landed[0] += kill_after(publish(id), fraction, to_publish);
        let [first, reader, second] =
            [publish(&ids[0]), upgrade(), publish(&ids[1])].map(|mut racer| racer.start());
        Run::from(first).ok();
        Run::from(second).ok();
        // With `--keep 0`, an archive can go just after the reader has seen it in the index.
        let read = Run::from(reader);
        if read.code != Some(0) {
            read.says("Put off")
                .says("is missing, so nothing was changed");
        }
        publish(id).run().ok();
        follower.run("gc --keep 0").ok();
        landed[1] += kill_after(upgrade(), fraction, to_follow);
        assert!(ids.contains(&follower.link("current")));
        follower.run("run llama-cli --version").ok();
    }
    assert!(landed.iter().all(|kills| *kills >= 2), "{landed:?}");
    assert_eq!(pair.archives(), 2);
}

#[test]
fn a_second_follow_takes_nothing_and_a_night_tries_a_fix_on_the_same_commit() {
    let pair = Pair::following();
    let (publisher, follower) = (&pair.publisher, &pair.follower);
    follower.install("", "").ok();
    publisher.repo.append(
        "CMakeLists.txt",
        "if (CMAKE_MENDED)\nfile(WRITE ${CMAKE_BINARY_DIR}/bin/version mended)\nendif()",
    );
    pair.publish_the_next("v1.1.0", "garbage");

    assert_eq!(pair.follow("--json").run().ok().json()["changed"], false);
    follower.run("nightly").exits(1).says("Kept the old build");
    assert_eq!(follower.server()["tag"], "v1.0.0");

    publisher.recipe("cmake.CMAKE_MENDED = true").build("");
    publisher.run("publish ../www current").ok();
    follower.run("nightly").ok();
    assert_eq!(follower.server()["tag"], "mended");
}

#[test]
fn a_script_that_follows_serves_and_schedules_changes_nothing_on_its_second_run() {
    let pair = Pair::new();
    let follower = &pair.follower;
    follower.config("env.GGML_A = 1");
    let lines = [
        format!("follow {} --key {}", pair.folder.display(), pair.key),
        format!(
            "service install -m 'my model.gguf' --env GGML_B=2 -- --host 0.0.0.0 --port {}",
            follower.port
        ),
        "service set --unset --jinja --env GGML_B=2".to_owned(),
        "schedule --at 04:00 --keep 3 --on-failure true".to_owned(),
    ];
    let run = || {
        lines
            .each_ref()
            .map(|line| follower.json(line)["changed"].take())
    };
    assert_eq!(run(), [true, true, false, true]);
    let (server, state) = (follower.server(), read(follower.store.join("state.json")));
    pair.publish_the_next("v1.1.0", "garbage");

    assert_eq!(run(), [false; 4]);

    assert_eq!(server["env"]["GGML_A"], "1");
    assert_eq!(
        (follower.server(), read(follower.store.join("state.json"))),
        (server, state)
    );
}

#[test]
fn a_first_follow_does_not_put_garbage_into_a_running_service() {
    let pair = Pair::new();
    let follower = WithSystemd::serving("", "");
    pair.publish_the_next("v1.1.0", "garbage");

    follower
        .run(&format!(
            "follow {} --key {}",
            pair.folder.display(),
            pair.key
        ))
        .exits(1)
        .says("a chat went wrong");

    assert_eq!(follower.server()["tag"], "v1.0.0");
}

#[test]
fn publish_removes_only_what_it_wrote_and_nothing_without_a_signature() {
    let pair = Pair::new();
    let foreign = [
        format!("{}.tar.gz", sha256("theirs")),
        ".tmp-notes".to_owned(),
    ];
    for name in &foreign {
        write(pair.folder.join("files").join(name), "theirs");
    }
    let first = pair.newest_archive("programs");
    std::fs::remove_file(pair.folder.join("index.minisig")).unwrap();

    pair.publish_the_next("v1.1.0", "");
    pair.publisher.run("publish ../www current --keep 0").ok();

    assert!(first.exists());
    assert!(
        foreign
            .iter()
            .all(|name| pair.folder.join("files").join(name).exists())
    );
}

#[test]
fn a_bare_publish_is_for_any_cpu_and_its_index_names_no_local_path() {
    let pair = Pair::new();
    let publisher = &pair.publisher;
    publisher
        .recipe(&format!("source.repo = {:?}", publisher.repo.0))
        .build("");

    publisher.run("publish ../www").ok();

    let index = pair.index();
    let builds = index["variants"]["box"].as_array().unwrap();
    assert!(builds[0]["requires"]["cpu"].is_string());
    assert_eq!(builds.last().unwrap()["requires"]["cpu"], Value::Null);
    assert!(
        !index
            .to_string()
            .contains(&*publisher.path("").to_string_lossy())
    );
    pair.follow("").run().ok();
}

#[test]
fn a_held_build_is_not_published_and_one_that_was_built_by_hand_is() {
    let pair = Pair::new();
    let publisher = &pair.publisher;
    publisher.release("v1.1.0", "");
    publisher.run("update").ok();
    let by_hand = publisher.build("");
    publisher.release("v1.2.0", "garbage");

    let night = publisher
        .run("nightly --json -m 'my model.gguf' --publish ../www")
        .exits(1)
        .json();

    assert_eq!(pair.index()["variants"]["box"][1]["id"], by_hand);
    publisher
        .run(&format!("publish ../www {}", text(&night[0]["id"])))
        .exits(1)
        .says("did not pass its checks");
}

#[test]
fn going_back_is_told_as_going_back() {
    let pair = Pair::following();
    let first = pair.publisher.link("current");
    pair.publish_the_next("v1.1.0", "");
    pair.follower.run("upgrade --no-model").ok();

    pair.publisher
        .run(&format!("publish ../www {first}"))
        .ok()
        .says("will go back");

    pair.follower
        .run("upgrade --check")
        .ok()
        .says("go back to earlier")
        .never_says("newer versions");
    pair.follower
        .run("upgrade --no-model")
        .ok()
        .says("has gone back");
}

#[test]
fn a_followers_night_survives_a_stale_cache_and_a_half_finished_copy() {
    let pair = Pair::following();
    let outcome = || pair.follower.run("nightly --no-model --json").json()[0]["outcome"].take();
    let signature = pair.folder.join("index.minisig");
    let stale = read(&signature);
    pair.publish_the_next("v1.1.0", "");
    let (fresh, archive) = (read(&signature), pair.newest_archive("programs"));

    write(&signature, stale);
    assert_eq!(outcome(), "unchanged");
    write(&signature, fresh);
    std::fs::rename(&archive, pair.folder.join("on its way")).unwrap();
    assert_eq!(outcome(), "deferred");
    std::fs::rename(pair.folder.join("on its way"), &archive).unwrap();
    assert_eq!(outcome(), "promoted");
}

#[test]
fn a_follower_recovers_from_a_clock_that_was_wrong_and_may_move_to_another_folder() {
    let pair = Pair::new();
    let (publisher, follower) = (&pair.publisher, &pair.follower);
    publisher.run("publish ../other current").ok();
    pair.sign(|index| index["time"] = json!("2999-01-01T00:00:00Z"));
    pair.follow("").run().ok();

    std::fs::remove_dir_all(&pair.folder).unwrap();
    pair.publish_the_next("v1.1.0", "");

    follower.run("upgrade --no-model").ok().says("Upgraded");
    follower
        .run(&format!(
            "follow {} --key {}",
            publisher.path("other").display(),
            pair.key
        ))
        .ok();
}

#[test]
fn a_publisher_that_has_gone_silent_is_announced() {
    let pair = Pair::new();
    pair.sign(|index| index["time"] = json!("2020-01-01T00:00:00Z"));
    pair.follow("").run().ok();

    pair.follower
        .run("nightly --no-model --on-failure 'echo $ROCBAKE_DETAIL > told'")
        .exits(1);

    assert!(read(pair.follower.path("box/told")).contains("silent since 2020-01-01"));
}

#[test]
fn a_recipe_does_not_take_a_followed_builds_bytes_for_its_own() {
    let pair = Pair::following();
    let (publisher, follower) = (&pair.publisher, &pair.follower);
    let config = ".config/rocbake/config.toml";
    write(follower.path(config), read(publisher.path(config)));
    follower.recipe("name = 'mine'");

    let built = World::json(follower, "build");

    assert_eq!(built["id"], publisher.link("current"));
    assert_eq!(built["reused"], false);
}
