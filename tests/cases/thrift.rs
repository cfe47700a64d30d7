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
    let world = World::without_toolchain();
    world
        .run("schedule --no-model --print")
        .ok()
        .says(r#""--rocm-every" "7""#)
        .says("every 7 days");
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
