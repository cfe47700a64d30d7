//! A new build that fails in use is taken back, unless something else may be at fault.

use super::watch::watched;
use crate::support::*;

fn upgrade(world: &WithSystemd, tag: &str, faults: &str) -> String {
    world.release(tag, faults);
    world.run("upgrade").ok();
    world.link("current")
}

fn fail(world: &WithSystemd, end: &str) -> Value {
    world.recovers_from(|| _ = world.send(500, end))
}

#[test]
fn a_build_that_crashes_in_use_is_taken_back_and_its_ban_is_lifted_if_the_crashes_go_on() {
    let world = watched("", "");
    let new = upgrade(&world, "v1.1.0", "crashes-in-use");
    assert_eq!(world.status()["probation"]["build"], new);

    for _ in 0..3 {
        fail(&world, "");
    }

    assert_eq!(world.server()["tag"], "v1.0.0");
    wait_until("the user is told", || {
        read(world.path("told")).contains("held: went back")
    });
    world.run("explain").ok().says("illegal memory access");
    world.run("nightly").ok().says("it failed 3 times in use");

    fail(&world, "crash");
    let incident = fail(&world, "stall");

    assert!(text(&incident["detail"]).contains("nights may take that again"));
    world.run("nightly").ok().says("Upgraded box");
}

#[test]
fn a_kill_a_shortage_and_a_new_kernel_blame_no_build() {
    let world = watched("", "");
    upgrade(&world, "v1.1.0", "");

    let killed = world.recovers_from(|| world.signal("TERM"));
    let short = fail(&world, "shortage");
    assert!(text(&killed["detail"]).contains("killed from outside"));
    assert_eq!(short["blames_no_build"], true);
    assert_eq!(world.status()["probation"]["incidents"], 0);

    write(world.path("sysroot/proc/sys/kernel/osrelease"), "7.9.0");
    let last = fail(&world, "crash");

    assert!(text(&last["detail"]).contains("-> 7.9.0)"), "{last}");
}

#[test]
fn the_build_that_came_through_its_probation_outlasts_every_sweep() {
    let world = watched("", "");
    let proven = world.link("current");
    let path = world.store.join("services/llama.record.json");
    let mut record: Value = serde_json::from_str(&read(&path)).unwrap();
    record["stints"][0]["since"] = "2020-01-01T00:00:00Z".into();
    write(&path, record.to_string());
    let passing = upgrade(&world, "v1.1.0", "");
    upgrade(&world, "v1.2.0", "");

    world.run("gc --keep 0").ok();

    assert!(!world.stored("builds").contains(&passing));
    world.run("rollback").ok();
    assert_eq!(world.server()["build"], proven);
}
