use super::nightly::GATE;
use crate::support::*;

/// 32 commits after `v0.9.0`, bad from `planted` on. Those in `broken` do not compile.
pub fn history(world: &World, planted: usize, broken: &[usize]) -> Vec<String> {
    let width = |index| match () {
        () if broken.contains(&index) => "oops",
        () if index >= planted => "13",
        () => "32",
    };
    (0..32)
        .map(|index| world.repo.width(width(index)).commit())
        .collect()
}

#[test]
fn a_planted_commit_among_32_is_found_in_five_builds_across_an_interruption() {
    let world = World::new();
    let (good, commits) = (world.build(""), history(&world, 21, &[]));
    let command = format!("echo >> runs; [ $(wc -l < runs) != 3 ] || sleep 600; {GATE}");
    let line = format!("bisect --json --good {good} --bad master --command '{command}'");

    let mut first = world.command(&line).start();
    wait_until("the third test runs", || {
        std::fs::read(world.path("box/runs")).is_ok_and(|runs| runs.len() == 3)
    });
    first.kill().and_then(|()| first.wait()).unwrap();
    let found = world
        .run(&line)
        .ok()
        .says("going on from 2 earlier tests")
        .json();

    assert_eq!(
        (text(&found["first_bad"]), text(&found["last_good"])),
        (&*commits[21], &*commits[20])
    );
    assert!(text(&found["report"]).contains(&format!("**First bad:** {} (change)", commits[21])));
    assert_eq!(read(world.path("box/runs")).len(), 5 + 1, "one ran twice");
    assert_eq!(world.link("current"), good);
    assert_eq!(world.stored("builds"), [good], "it clears up after itself");
}

#[test]
fn what_does_not_build_is_skipped() {
    let world = World::new();
    world.build("");
    let commits = history(&world, 16, &[15]);

    let found = world.json(&format!(
        "bisect --good {} --bad {} --command '{GATE}'",
        commits[12], commits[18]
    ));

    assert_eq!(found["suspects"], json!(commits[15..=16]));
    world
        .run("bisect --good master --bad v0.9.0 --command true")
        .exits(2)
        .says("not an ancestor");
    world
        .run("bisect --good v0.9.0 --bad master --gate ops")
        .exits(2)
        .says("no gate can tell");
}

#[test]
fn a_crash_at_the_start_is_bad_for_the_gate_that_asks() {
    let world = World::new();
    world.build("");
    let planted = world
        .repo
        .append("cli.cpp", "static int crash = (__builtin_trap(), 0);")
        .commit();
    world.repo.commit();

    assert_eq!(
        world.json("bisect --good box --bad master --gate starts")["suspects"],
        json!([planted])
    );
}

#[test]
fn a_planted_nightly_is_found_even_if_the_source_moved_too() {
    let world = World::without_toolchain();
    for day in 1..=6 {
        let tarball =
            Tarball::rocm(&day.to_string()).file(if day >= 4 { "bad" } else { "fine" }, "");
        world.mirror.put(
            &tarball_name(&format!("11.0.0a2099010{day}")),
            tarball.pack(),
        );
    }
    world.repo.width(14).commit();
    let (good, bad) = (
        world.build("--rocm 11.0.0a20990101"),
        world.build("--rocm nightly --ref master"),
    );

    let found = world.json(&format!(
        "bisect --good {good} --bad {bad} --command '{GATE}'"
    ));

    assert_eq!(
        (text(&found["input"]), text(&found["first_bad"])),
        ("rocm", "11.0.0a20990104")
    );
}

#[test]
fn no_version_is_blamed_unless_the_good_end_passes_and_the_bad_end_fails() {
    let world = World::new();
    world.build("");
    world.repo.commit();
    world.repo.commit();

    let run = |command| {
        world.run(&format!(
            "bisect --good box --bad master --command {command}"
        ))
    };

    run("false")
        .exits(1)
        .says("the good end, b12110, v0.9.0 (")
        .never_says("paste");
    run("true").exits(1).says("the bad end").never_says("paste");
    run("./not-there").exits(1).says("could not be started");
}

#[test]
fn a_branch_is_resolved_afresh_and_the_culprit_is_shown_with_its_tag() {
    let world = World::new();
    world.recipe("source.ref = 'master'").build("");
    let planted = world.repo.width(13).release("b12111");

    let run = world.run(&format!(
        "bisect --good box --bad master --command '{GATE}'"
    ));

    run.ok()
        .says(&format!("first bad version is b12111 ({})", &planted[..9]));
}
