//! What `publish` writes into its folder.

use std::process::Command;
use std::time::Duration;

use crate::support::*;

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
