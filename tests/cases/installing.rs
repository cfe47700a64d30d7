//! install.sh.

use crate::support::*;

const NAME: &str = "rocbake-x86_64-unknown-linux-gnu-v1.0.0";

/// Offers a release whose program is this shell line, and gives its address.
fn offer(world: &World, program: &str) -> String {
    script(world.path(NAME).join("rocbake"), program);
    world
        .program("tar")
        .current_dir(world.path(""))
        .args(["-czf", "release.tgz", NAME])
        .run()
        .ok();
    let archive = std::fs::read(world.path("release.tgz")).unwrap();
    world.mirror.put(
        "release.tgz.sha256",
        format!("{}  release.tgz\n", sha256(&archive)),
    );
    world.mirror.put("release.tgz", archive);
    format!("{}release.tgz", world.mirror.url)
}

fn install(world: &World, arguments: &[&str]) -> Run {
    world
        .program("sh")
        .arg(fixture("../install.sh"))
        .args(arguments)
        .run()
}

#[test]
fn a_release_is_installed_only_if_its_hash_is_right() {
    let world = World::without_toolchain();
    let installed = || world.program(world.path(".local/bin/rocbake")).run().stdout;
    install(&world, &[&offer(&world, "echo rocbake 1.0")])
        .ok()
        .says("Installed rocbake 1.0")
        .says("not in your PATH");

    let address = offer(&world, "echo rocbake 2.0");
    install(&world, &[&address, &sha256("another")])
        .exits(1)
        .says("expected hash");
    install(&world, &["../release.tgz"])
        .exits(1)
        .says("release.tgz.sha256");
    assert_eq!(installed(), "rocbake 1.0\n");

    let hash = sha256(std::fs::read(world.path("release.tgz")).unwrap());
    install(&world, &["../release.tgz", &hash]).ok();
    assert_eq!(installed(), "rocbake 2.0\n");
    assert_eq!(names_in(world.path(".local/bin")), ["rocbake"]);
}

#[test]
fn a_checkout_without_rust_names_what_it_needs() {
    let world = World::without_toolchain();
    script(world.path("bin/cargo"), "echo 'cargo 1.63.0'");
    let mut install = world.program("sh");
    install
        .arg(fixture("../install.sh"))
        .env("PATH", world.path_with_own_bin());
    install
        .run()
        .exits(1)
        .says("needs Rust 1.95 or later, and this machine has 1.63.0");
}

#[test]
fn a_night_that_is_running_outlives_an_upgrade() {
    let world = World::new();
    let program = world.path(".local/bin/rocbake");
    world
        .program("install")
        .args(["-D", env!("CARGO_BIN_EXE_rocbake")])
        .arg(&program)
        .run()
        .ok();
    let address = offer(&world, r#"[ "$1" = --version ]"#);
    let upgrade = format!("sh {:?} {address}", fixture("../install.sh"));
    world.recipe(&format!(
        "check.before_check = '{upgrade}'\ncheck.command = 'true'"
    ));

    world
        .program(&program)
        .arg("nightly")
        .run()
        .ok()
        .says("Upgraded");

    assert!(read(program).starts_with("#!/bin/sh"));
}

#[test]
fn an_old_user_is_told_what_to_do_next_and_not_how_to_begin() {
    let world = World::without_toolchain();
    install(&world, &[&offer(&world, "echo rocbake 1.0")])
        .ok()
        .says("service install");
    write(world.path(UNIT), "");

    let upgraded = install(&world, &[&offer(&world, "echo rocbake 2.0")]).ok();

    upgraded
        .says("It replaces rocbake 1.0")
        .says("rocbake service restart")
        .never_says("service install")
        .never_says("rocbake schedule");
}
