//! An undo works on a full disk, and says so where it could not finish.

use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

use super::silent_systemd::run_with_systemctl;
use crate::support::*;

fn with_a_trial_that_does_not_start() -> WithSystemd {
    let world = WithSystemd::serving("", "");
    world.release("v1.1.0", "no-memory");
    world.build("--ref v1.1.0");
    world
}

/// Switches to the trial, and runs the shell's `lines` whenever the server is about to start.
fn switch_with(world: &WithSystemd, lines: &str) -> Run {
    let at_the_start =
        format!("if [ \"$2 $3\" = 'start rocbake-llama.service' ]; then {lines}; fi");
    run_with_systemctl(world, &at_the_start, "use box@v1.1.0")
}

#[test]
fn an_undo_that_could_not_move_the_links_does_not_call_the_change_undone() {
    let world = with_a_trial_that_does_not_start();
    let variables = world.store.join("current.env");

    let only_once = format!("mkdir {:?} 2>/dev/null", world.path("done"));

    switch_with(
        &world,
        &format!("{only_once} && rm {variables:?} && mkdir {variables:?}"),
    )
    .exits(1)
    .never_says("The change was undone")
    .says("could not be undone")
    .says("run: rocbake recover");

    std::fs::remove_dir(variables).unwrap();
    world.run("recover").ok();
    wait_until("the old server is back", || {
        world.server()["tag"] == "v1.0.0"
    });
}

#[test]
#[ignore = "mounts a small disk, which takes root"]
fn a_change_is_undone_though_the_disk_fills_during_the_load() {
    let world = with_a_trial_that_does_not_start();
    let (store, copy) = (&world.store, world.path("copy"));
    world.run("service stop").ok();
    std::fs::rename(store, &copy).unwrap();
    std::fs::create_dir(store).unwrap();
    mount("tmpfs", store, "tmpfs", MountFlags::empty(), c"size=64m").unwrap();
    world
        .program("cp")
        .arg("-aT")
        .args([&copy, store])
        .run()
        .ok();
    world.run("service start").ok();

    let switch = switch_with(
        &world,
        &format!("cat /dev/zero >> {:?}", store.join("filler")),
    );

    let (server, state) = (world.server(), read(store.join("state.json")));
    unmount(store, UnmountFlags::DETACH).unwrap();
    switch
        .exits(1)
        .says("The change was undone, and the old server is back.");
    assert_eq!(server["tag"], "v1.0.0");
    assert!(!state.contains("\"pending\""));
}
