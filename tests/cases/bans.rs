//! Only the versions' own faults ban them, and a night says what it passes over.

use super::nightly::{night, started};
use crate::support::*;

/// A night that would promote b12111, if nothing were in the way.
fn with_good_update(check: &str) -> World {
    let (world, _) = started(check);
    world.repo.width(14).release("b12111");
    world
}

#[test]
fn a_check_that_was_killed_or_could_not_start_bans_nothing() {
    for fault in [
        "kill -9 $$",
        "kill -15 $PPID; sleep 9",
        "./not-there",
        "echo No space left on device; exit 1",
    ] {
        let world = with_good_update("");
        let only_once = format!("--command 'test -e once || {{ touch once; {fault}; }}'");

        night(&world, &only_once, "held");

        night(&world, &only_once, "promoted");
    }
}

#[test]
fn a_gate_that_the_last_good_build_fails_too_bans_nothing() {
    let world = with_good_update("");
    let gate = "--command 'test -e plugged-in'";

    night(&world, gate, "held").says("last good build does not pass this either");
    write(world.path("box/plugged-in"), "");

    night(&world, gate, "promoted");
}

#[test]
fn a_compile_that_fails_outside_the_code_bans_nothing() {
    let world = World::new();
    world
        .config("cache.enabled = false")
        .watch_compiler("")
        .build("");
    let faults = [
        "echo 'x.cu:9:1: fatal error: cannot write to x.s: I/O error'; exit 1",
        "echo 'x.cu:1:1: fatal error: cstdio: No such file or directory'; exit 1",
        "exit 1",
    ];
    world.repo.width(14).release("v1.0.0");

    for fault in faults {
        night(world.watch_compiler(fault), "", "failed");
    }

    night(world.watch_compiler(""), "", "promoted");
}

#[test]
fn a_cache_size_that_ccache_cannot_read_is_refused_with_its_line() {
    let world = World::new();

    let run = world.config("cache.max_size = '5 gigs'").run("nightly");

    run.exits(2)
        .says("config.toml:3")
        .says("a size such as \"5G\"");
    for size in ["500M", "1.5 GiB", "20Gi", "0"] {
        world
            .config(&format!("cache.max_size = '{size}'"))
            .run("list")
            .ok();
    }
}

#[test]
fn a_change_of_the_hosts_tools_earns_a_retry() {
    let (world, _) = started("");
    world.repo.width("oops").release("b12111");
    night(&world, "", "failed");
    night(&world, "", "unchanged");

    script(
        world.path("bin/ninja"),
        "[ $1 = --version ] && echo 1.99.0 && exit; exec /usr/bin/ninja \"$@\"",
    );
    let run = world
        .command("nightly")
        .env("PATH", world.path_with_own_bin())
        .run();

    run.exits(1).says("'oops' was not declared");
}

#[test]
fn a_night_names_the_newer_version_that_it_skips() {
    let (world, _) = started("");
    world.repo.width(13).release("b12111");
    night(&world, "", "held");

    let skipped = &night(&world, "", "unchanged").json()[0]["skipped"][0];

    assert!(text(&skipped["versions"]).contains("b12111"));
    world
        .run("nightly")
        .ok()
        .says("skipped the newer llama.cpp b12111");
    world
        .run("nightly --history -v")
        .ok()
        .says("skipped the newer llama.cpp b12111");
}

#[test]
fn a_night_never_promotes_older_versions() {
    let (world, _) = started("");
    world.offer("11.0.0a20980101");
    world.mirror.remove(&tarball_name("11.0.0a20990101"));
    world.repo.git("tag -d b12110");

    night(&world, "", "unchanged").says("older than the one in use");

    world.repo.width(14).release("b12111");
    night(&world, "", "promoted")
        .says("b12111")
        .says("on ROCm 11.0.0a20990101");
    world.recipe("toolchain.version = 'nightly'\nsource.ref = 'b10043'");
    night(&world, "", "deferred").says("to go back to it, run: rocbake build box");
}

#[test]
fn the_command_and_the_hooks_run_in_the_folder_of_their_file() {
    let world = World::new();
    script(world.path("box/my-test.sh"), "true");
    write(
        world.path("elsewhere/quiet.toml"),
        "check.on_promote = 'touch promoted'",
    );
    world.recipe("check = { command = './my-test.sh', after_check = 'touch after' }");

    let line = "nightly --no-model box/rocbake.toml -p elsewhere/quiet.toml";
    world
        .command(line)
        .current_dir(world.path(""))
        .run()
        .ok()
        .says("Upgraded");

    assert!(world.path("box/after").exists() && world.path("elsewhere/promoted").exists());
}

#[test]
fn the_next_run_makes_up_for_an_after_check_that_a_kill_prevented() {
    let world = World::new();
    world
        .recipe("check = { before_check = 'touch stopped', after_check = 'echo >> started' }")
        .build("");
    let mut check = world.command("check --command 'sleep 600'").start();
    wait_until("the server is stopped", || {
        world.path("box/stopped").exists()
    });
    world.run("list").ok();
    assert!(
        !world.path("box/started").exists(),
        "that check is still running"
    );

    check.kill().and_then(|()| check.wait()).unwrap();
    world
        .command("nightly --no-model box")
        .current_dir("/")
        .run()
        .ok();
    world.run("nightly --no-model").ok();

    assert_eq!(read(world.path("box/started")), "\n");
}

#[test]
fn upgrade_does_not_pause_the_server_for_what_a_timer_with_a_hook_has_held() {
    let world = WithSystemd::serving("", "");
    world.release("v1.1.0", "garbage");
    world
        .run("nightly --on-failure true")
        .exits(1)
        .says("Kept the old build");
    world.orders();

    world.run("upgrade").ok().says("not tried again");

    assert_eq!(world.orders(), [""; 0]);
}
