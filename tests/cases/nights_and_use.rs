//! A night fits the way in which the server is used.

use std::time::Duration;

use super::answers::detail;
use super::watch::watched;
use crate::support::*;

fn night(world: &WithSystemd) -> Value {
    world.run("nightly --json").json()[0].take()
}

#[test]
fn a_client_that_asks_every_two_seconds_sees_no_error_and_the_night_comes_after_it() {
    let world = WithSystemd::serving("", "");
    world.config("service.quiet_for = 5");
    world.release("v1.1.0", "");
    world.send(50, "");
    let night = world.command("nightly").start();

    for _ in 0..8 {
        assert!(world.send(50, ""));
        assert_eq!(world.server()["tag"], "v1.0.0");
        std::thread::sleep(Duration::from_secs(2));
    }

    assert!(night.wait_with_output().unwrap().status.success());
    assert_eq!(world.server()["tag"], "v1.1.0");
}

#[test]
fn a_stuck_server_does_not_put_off_the_night() {
    for quiet_for in [0, 600] {
        let world = WithSystemd::serving("", "");
        world.config(&format!(
            "service = {{ watch = false, stuck_after = 3, wait_for_answers = 1, quiet_for = {quiet_for} }}"
        ));
        world.release("v1.1.0", "");
        world.send(100, "stall");

        assert_eq!(night(&world)["outcome"], "promoted");
    }
}

#[test]
fn a_night_goes_as_deep_as_real_requests_have_gone() {
    let world = watched("check.timeout = 8", "-c 16384");
    world.release("v1.1.0", "dies-at-depth");
    world.send(7000, "");
    wait_until("the log is read", || !world.status()["speed"].is_null());

    let crashed = night(&world);
    world.release("v1.2.0", "hangs-at-depth");
    let stalled = night(&world);
    world.release("v1.3.0", "");
    let sound = night(&world);

    for held in [crashed, stalled] {
        assert_eq!(held["outcome"], "held", "{held:#}");
        assert!(
            detail(&held, "answers").contains("failed in a long chat"),
            "{held:#}"
        );
    }
    assert!(
        detail(&sound, "answers").contains("a chat went on to 70"),
        "{sound:#}"
    );
}

#[test]
fn after_a_new_kernel_the_build_in_use_is_checked_until_it_passes() {
    let world = WithSystemd::with_a_build("");
    world.release("v1.1.0", "needs-old-kernel");
    world.run("upgrade --no-model").ok();
    world.install("", "").ok();
    write(world.path("sysroot/proc/sys/kernel/osrelease"), "7.9.0");
    let mark = world.path("box/my model.gguf.new-kernel");
    write(&mark, "");

    world
        .run("nightly")
        .exits(1)
        .says("-> 7.9.0); it failed: answers");
    std::fs::remove_file(mark).unwrap();
    world.run("nightly").ok().says("-> 7.9.0); it passed");
    world.loads();
    world.run("nightly").ok().says("nothing is newer");

    assert!(world.loads().is_empty());
}
