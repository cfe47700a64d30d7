//! The host's tools and memory, as a build finds and uses them.

use crate::support::*;

#[test]
fn a_project_inside_the_source_finds_the_ninja_that_rocbake_found() {
    let world = World::new();
    let ninja = world
        .program("sh")
        .args(["-c", "command -v ninja"])
        .run()
        .ok()
        .stdout;
    script(
        world.path("bin/ninja"),
        &format!(
            "[ \"$1\" = --whose ] && echo mine || exec {} \"$@\"",
            ninja.trim()
        ),
    );
    let lists =
        "execute_process(COMMAND ninja --whose OUTPUT_FILE ${CMAKE_BINARY_DIR}/bin/whose.txt)";
    world
        .repo
        .program("first", "")
        .append("CMakeLists.txt", lists)
        .release("v1.0.0");

    world
        .command("build")
        .env("PATH", world.path_with_own_bin())
        .run()
        .ok();

    assert_eq!(read(world.store.join("current/bin/whose.txt")), "mine\n");
}

#[test]
fn missing_tools_are_one_error_with_the_distributions_line() {
    let world = World::new();
    world.system("etc/os-release", "ID=fedora");
    for tool in ["git", "gcc", "g++", "ld"] {
        script(
            world.path("bin").join(tool),
            &format!("PATH=/usr/bin exec {tool} \"$@\""),
        );
    }
    script(world.path("bin/sudo"), "exec \"$@\"");
    script(world.path("bin/dnf"), "echo \"installing: $*\"");
    let run = |line| {
        world
            .command(line)
            .env("PATH", world.path("bin"))
            .run()
            .exits(1)
    };

    run("build")
        .says("lacks cmake 3.21 or later, ninja")
        .says("dnf install -y cmake ninja-build");
    run("build --install-deps").says("installing: install -y cmake ninja-build");
    assert_eq!(world.mirror.site().requests.len(), 0);
}

#[test]
fn a_broken_or_old_cmake_early_in_the_path_is_passed_over() {
    let world = World::new();
    script(world.path("shim/cmake"), "exit 127");
    script(world.path("old/cmake"), "echo cmake version 3.16.3");
    let path = format!(
        "{}:{}:{}",
        world.path("shim").display(),
        world.path("old").display(),
        std::env::var("PATH").unwrap()
    );

    let plan = world
        .command("plan --json")
        .env("PATH", &path)
        .run()
        .ok()
        .json();
    world
        .command("build")
        .env("PATH", &path)
        .run()
        .ok()
        .says("Built box");

    let working = world
        .program("sh")
        .args(["-c", "command -v cmake"])
        .run()
        .ok()
        .stdout;
    assert_eq!(plan["env"]["CMAKE"], working.trim());
}

#[test]
fn jobs_are_bounded_by_free_memory() {
    let world = World::new();
    world
        .system("proc/meminfo", "MemAvailable: 2000000 kB")
        .run("build")
        .ok()
        .says("with 1 job\n");
}
