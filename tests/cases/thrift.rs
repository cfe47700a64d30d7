//! Nights that download little, and fit a small disk.

use super::nightly::{night, started};
use crate::support::*;

fn rocm_of(world: &World) -> String {
    text(&world.json("show")["toolchain"]["version"]).to_owned()
}

#[test]
fn rocm_waits_until_its_pin_is_old_or_a_night_is_held() {
    let (world, _) = started("");
    world.offer("11.0.0a20990102");
    world.repo.release("b12111");
    night(&world, "--rocm-every 7", "promoted");
    assert_eq!(rocm_of(&world), "11.0.0a20990101");

    let aged = regex::Regex::new(r#"resolved = "\S+""#)
        .unwrap()
        .replace_all(&world.lock(), r#"resolved = "2020-01-01""#)
        .into_owned();
    write(world.path("box/rocbake.lock"), aged);
    night(&world, "--rocm-every 7", "promoted");
    assert_eq!(rocm_of(&world), "11.0.0a20990102");

    world.mirror.put(
        &tarball_name("11.0.0a20990103"),
        Tarball::rocm(STABLE).file("cure", "").pack(),
    );
    world.repo.width(13).release("b12112");
    let gate = r#"'! llama-cli --features | grep -q width=13 || test -e "$ROCM_PATH/cure"'"#;
    night(
        &world,
        &format!("--rocm-every 7 --command {gate}"),
        "promoted",
    )
    .says("it failed: command");
    assert_eq!(rocm_of(&world), "11.0.0a20990103");
}

#[test]
fn a_new_timer_takes_rocm_weekly_and_says_so() {
    let world = WithSystemd::new(World::without_toolchain());
    world.run("schedule --no-model").ok().says("every 7 days");
    world
        .run("schedule --print")
        .ok()
        .says(r#""--rocm-every" "7""#);
}

#[test]
fn only_two_rocms_stay_unpacked_and_a_rollback_further_back_unpacks_again() {
    let (world, first) = started("");
    for day in [2, 3] {
        world.offer(&format!("11.0.0a2099010{day}"));
        night(&world, "", "promoted");
    }
    assert_eq!(
        (
            world.stored("builds").len(),
            world.stored("toolchains").len()
        ),
        (3, 2)
    );
    world.run("rollback").ok().never_says("Unpacking");

    let requests = world
        .mirror
        .requests_during(|| drop(world.run("rollback").ok().says("Unpacking")));

    assert_eq!((world.link("current"), requests), (first, 0));
    world.features();
}

#[test]
fn a_night_without_room_defers_and_removes_no_build() {
    let (world, _) = started("");
    for tag in ["b12111", "b12112", "b12113"] {
        world.repo.release(tag);
        world.run("update").ok();
        world.build("");
    }
    let builds = world.stored("builds");
    let huge = std::fs::File::create(world.path("box/huge.tar.gz")).unwrap();
    huge.set_len(4 << 40).unwrap();
    world.recipe("toolchain.url = 'huge.tar.gz'\nsource.ref = 'nightly'");

    night(&world, "", "deferred")
        .says("TiB more")
        .says("would not be enough");

    assert_eq!(world.stored("builds"), builds);
}

#[test]
fn the_next_night_resumes_a_download_and_reuses_a_deferred_build() {
    let (world, _) = started("");
    let tarball = Tarball::rocm("11.0.0a20990102").padded(1).pack();
    world
        .mirror
        .put(&tarball_name("11.0.0a20990102"), &*tarball);
    world.config("download.retries = 0");
    world.mirror.site().faults = [Fault::DropAfter(500_000), Fault::Status(503)].into();
    world.mirror.site().tarball_bytes_sent = 0;
    let busy = "--command 'echo cudaMalloc failed: out of memory; exit 1'";

    night(&world, "", "failed");
    world.mirror.site().faults.clear();
    world.run("gc").ok();
    night(&world, busy, "deferred");
    world.run("gc").ok();
    night(&world, "", "promoted")
        .never_says("Compiling")
        .never_says("Unpacking");

    assert_eq!(world.mirror.site().tarball_bytes_sent, tarball.len());
}

#[test]
fn a_trial_that_was_not_used_for_a_month_gives_up_its_unpacked_rocm() {
    let world = World::new();
    world.offer("10.1.0");
    world.build("");
    world.build("--rocm 10.1 --as old");
    let age_the_builds = || {
        let mut find = world.program("find");
        find.arg(world.store.join("builds"));
        find.args([
            "-depth",
            "-exec",
            "touch",
            "-h",
            "-d",
            "32 days ago",
            "{}",
            "+",
        ]);
        find.run().ok();
    };
    let unpacked_after_gc = || {
        world.run("gc").ok();
        world.stored("toolchains").len()
    };
    assert_eq!(unpacked_after_gc(), 2);

    age_the_builds();

    assert_eq!(unpacked_after_gc(), 1);
    world.run("run --build old llama-cli --features").ok();
    assert_eq!(unpacked_after_gc(), 2);
}
