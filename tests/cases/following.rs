//! `follow`, on a machine that has no tools.

use crate::support::*;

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
