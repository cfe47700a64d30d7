use crate::support::*;

/// Builds a new release on a new ROCm.
fn advance(world: &World, step: u32) -> String {
    world.offer(&format!("11.{step}.0"));
    world.repo.width(step).release(&format!("v1.{step}.0"));
    world.run("update").ok();
    world.build("")
}

fn sorted(ids: &[String]) -> Vec<String> {
    let mut ids = ids.to_vec();
    ids.sort();
    ids
}

#[test]
fn gc_keeps_what_rollback_and_the_locks_need() {
    let world = World::new();
    let ids = [1, 2, 3].map(|step| advance(&world, step));
    assert!(world.json("list")[0]["size"].as_u64().unwrap() > 0);

    assert!(
        world.json("gc --keep 0 --dry-run")["freed"]
            .as_u64()
            .unwrap()
            > 0
    );
    assert_eq!(world.stored("builds").len(), 3);
    world.run("gc --keep 1").ok();
    assert_eq!(world.stored("builds"), sorted(&ids[1..]));
    assert_eq!(
        ["toolchains", "inputs/files", "cache/work"].map(|area| world.stored(area).len()),
        [2; 3]
    );
    world.run("rollback").ok();
    assert!(world.features().ends_with("width=2"));

    // Pinned and never built, and gone from the server.
    world.offer("12.0.0");
    world.run("update").ok();
    world.mirror.remove(&tarball_name("12.0.0"));
    world.run("gc --keep 0").ok();
    std::fs::remove_dir_all(world.store.join("toolchains")).unwrap();
    assert_eq!(
        world.json("build --offline")["toolchain"]["version"],
        "12.0.0"
    );
}

#[test]
fn gc_keeps_what_a_running_program_uses() {
    let world = World::new();
    let wait = "#include <cstdlib>\n#include <unistd.h>\nstatic int slept = getenv(\"SERVE\") ? sleep(120) : 0;";
    world.repo.append("cli.cpp", wait);
    let old = advance(&world, 1);
    let mut server = world
        .program(world.store.join("current/bin/llama-cli"))
        .env("SERVE", "1")
        .start();
    let new = advance(&world, 2);

    world.unprivileged("gc --keep 0").run().ok();
    assert_eq!(
        (world.stored("builds"), world.stored("toolchains").len()),
        (sorted(&[old, new.clone()]), 2)
    );

    server.kill().and_then(|()| server.wait()).unwrap();
    world.run("gc --keep 0").ok();
    assert_eq!(
        (world.stored("builds"), world.stored("toolchains").len()),
        (vec![new], 1)
    );
}

#[test]
fn a_trial_is_kept_until_it_is_forgotten() {
    let world = World::new();
    let current = world.build("");
    world.offer("11.0.0");
    world.build("--rocm 11");
    world.run("gc --keep 0").ok().says("nothing to remove");

    world
        .run("gc --forget box")
        .exits(1)
        .says("is the current build");
    world.run("gc --forget box@rocm-11").ok();

    assert_eq!(
        (world.stored("builds"), world.stored("toolchains").len()),
        (vec![current], 1)
    );
    assert_eq!(world.stored("variants"), ["box", "box.env"]);
}

#[test]
fn neither_the_users_own_files_nor_the_build_of_a_lost_state_are_removed() {
    let world = World::new();
    let own = [
        "tmp/notes",
        "logs/server.log",
        "builds/mine/file",
        "toolchains/gcc/file",
    ]
    .map(|it| world.store.join(it));
    own.iter().for_each(|file| write(file, "mine"));
    world.build("");
    std::fs::remove_file(world.store.join("state.json")).unwrap();

    world.run("gc --keep 0").ok().says("nothing to remove");

    assert_eq!(own.map(read), ["mine"; 4]);
    assert!(world.features().ends_with("width=32"));
}

#[test]
fn what_a_lock_pins_is_kept_while_its_folder_is_away() {
    let world = World::new();
    world.run("fetch").ok();
    std::fs::rename(world.path("box"), world.path("unmounted")).unwrap();

    world.command("gc").current_dir("/").run().ok();

    std::fs::rename(world.path("unmounted"), world.path("box")).unwrap();
    world.mirror.remove(&tarball_name(STABLE));
    world.run("fetch --offline").ok();
}

#[test]
fn work_folders_and_snapshots_that_nothing_needs_are_removed() {
    let world = World::new();
    world.repo.write("notes", "first draft").commit();
    world
        .recipe(&format!("source.path = {:?}", world.repo.0))
        .build("");
    world.build("-p no-pch --no-use");
    world.repo.write("notes", "second draft");
    world.build("");
    let repository = Repo(
        world
            .store
            .join("inputs/git")
            .join(&world.stored("inputs/git")[0]),
    );
    let holds = |text| {
        repository
            .git("cat-file --batch --batch-all-objects")
            .contains(text)
    };
    assert!(holds("first draft") && world.stored("cache/work").len() == 2);

    world.run("gc --keep 0 --forget box+no-pch").ok();

    assert!(!holds("first draft") && holds("second draft"));
    assert_eq!(world.stored("cache/work").len(), 1);
    world.run("verify").ok();
}

#[test]
fn a_dry_run_writes_nothing() {
    let world = World::new();
    world.build("");
    for file in ["state.json", "current.env"] {
        std::fs::remove_file(world.store.join(file)).unwrap();
    }
    let listing = || {
        world
            .program("find")
            .arg(&world.store)
            .args(["-printf", "%p %C@\n"])
            .run()
            .stdout
    };
    let before = listing();

    world.run("gc --keep 0 --dry-run").ok();

    assert_eq!(listing(), before);
}

#[test]
fn the_logs_that_nights_name_are_kept() {
    let world = World::new();
    world.repo.width("oops").release("v1.0.0");

    let nights = world
        .run("nightly --json rocbake.toml rocbake.toml+debug --no-model")
        .exits(1)
        .json();
    world.run("gc").ok();

    for night in nights.as_array().unwrap() {
        let log = text(&night["logs"][0]);
        assert!(read(log).contains("oops"));
    }
}

#[test]
fn the_logs_of_nights_recorded_without_the_field_are_kept() {
    let world = World::without_toolchain();
    let named = world.store.join("logs/0123456789abcdef.log");
    write(&named, "");
    write(world.store.join("logs/1111111111111111.log"), "");
    // The newest log stays in any case.
    let newest = world.store.join("logs/2222222222222222.log");
    write(&newest, "");
    let later = std::time::SystemTime::now() + std::time::Duration::from_secs(60);
    std::fs::File::open(newest)
        .unwrap()
        .set_modified(later)
        .unwrap();
    let night = json!({
        "time": "2026-12-01T03:00:00Z",
        "variant": "box",
        "outcome": "failed",
        "detail": format!("the build failed\nthe whole log is {}", named.display()),
        "id": null,
        "gates": [],
    });
    write(world.store.join("nightly.jsonl"), night.to_string());

    world.run("gc").ok();

    assert_eq!(
        world.stored("logs"),
        ["0123456789abcdef.log", "2222222222222222.log"]
    );
}
