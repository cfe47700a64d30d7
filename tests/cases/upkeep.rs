//! `upgrade`, `status`, `uninstall`, and advice that can be pasted.

use crate::support::*;

#[test]
fn upgrade_moves_the_variant_in_use_and_check_changes_nothing() {
    let world = World::new();
    world.build("");
    let old = world.build("-p debug");
    assert_eq!(world.json("upgrade --check")[0]["available"], false);
    world.repo.release("v1.1.0");
    world.offer("10.3.0");
    let before = (
        world.lock(),
        read(world.store.join("state.json")),
        world.mirror.site().tarball_bytes_sent,
    );

    let outlook = &world.json("upgrade --check")[0];
    world
        .run("upgrade --check")
        .ok()
        .says("10.2.0 -> 10.3.0")
        .says("run: rocbake upgrade box+debug");

    assert_eq!(
        (&outlook["variant"], &outlook["available"]),
        (&json!("box+debug"), &json!(true))
    );
    assert_eq!(outlook["to"]["source"]["ref"], "v1.1.0");
    assert_eq!(outlook["from"]["toolchain"]["version"], STABLE);
    assert!(outlook["size"].as_u64().unwrap() > 0);
    assert_eq!(
        before,
        (
            world.lock(),
            read(world.store.join("state.json")),
            world.mirror.site().tarball_bytes_sent
        )
    );

    world
        .run("upgrade --no-model")
        .ok()
        .says("Upgraded box+debug");
    assert_ne!(world.link("current"), old);
    assert_eq!(
        each(&world.json("upgrade --all --no-model"), "outcome"),
        ["promoted", "unchanged"]
    );
    assert_eq!(world.link("current"), world.link("variants/box+debug"));
}

#[test]
fn a_part_of_a_name_finds_its_variant() {
    let world = World::new();
    let debug = world.build("-p debug");
    world.build("");

    world.run("use debug").ok();
    assert_eq!(world.link("current"), debug);
    world.build("-p debug -p no-pch");
    world
        .run("use debug")
        .exits(2)
        .says("box+debug, box+debug+no-pch");
}

#[test]
fn status_tells_of_an_empty_store_and_of_a_used_one() {
    let world = World::new();
    let empty = world.json("status");
    assert!(empty["current"].is_null() && empty["service"].is_null());
    assert_eq!(empty["timer"]["installed"], false);

    world.run("nightly --no-model").ok();

    let status = world.json("status");
    assert_eq!(status["current"], world.json("show"));
    assert!(status["disk"]["used"].as_u64().unwrap() > 0);
    world.run("status").ok().says("Upgraded box");
}

#[test]
fn gc_says_what_would_free_more_and_forgets_by_id() {
    let world = World::new();
    let first = world.build("");
    world.repo.release("v1.1.0");
    world.run("upgrade --no-model").ok();
    let debug = world.build("-p debug --no-use");
    world
        .run("gc")
        .ok()
        .says("is kept")
        .says("rocbake gc --keep 0")
        .says("rocbake gc --forget box+debug");

    world
        .run(&format!("gc --forget {} --forget {debug}", &first[..6]))
        .ok();

    let current = world.link("current");
    world
        .run(&format!("gc --forget {current}"))
        .exits(1)
        .says("is the current build");
    assert_eq!(world.stored("builds"), [current]);
    assert_eq!(world.stored("variants"), ["box", "box.env"]);
}

#[test]
fn uninstall_removes_what_rocbake_made_and_nothing_else() {
    let world = WithSystemd::new(World::new());
    world.run("nightly --no-model").ok();
    world.run("build --ref master").ok();
    world.run("schedule --no-model").ok();
    write(world.store.join("logs/mine.txt"), "");
    let units = world.path(".config/systemd/user");

    world
        .run("uninstall --keep-program --dry-run")
        .ok()
        .says("would remove");
    world.run("uninstall --keep-program").exits(2).says("--yes");
    assert!(world.store.join("current/bin").exists() && names_in(&units).len() == 2);

    let program = world.path("rocbake");
    world
        .program("cp")
        .arg(env!("CARGO_BIN_EXE_rocbake"))
        .arg(&program)
        .run()
        .ok();
    world
        .program(&program)
        .env("PATH", "/nowhere")
        .args(["uninstall", "--yes"])
        .run()
        .ok();

    assert_eq!(world.stored(""), ["logs"]);
    assert_eq!(world.stored("logs"), ["mine.txt"]);
    assert!(names_in(units).is_empty() && !program.exists());
    assert_eq!(
        names_in(world.path("box")),
        ["rocbake.lock", "rocbake.toml"]
    );
}

#[test]
fn bundle_with_a_target_builds_portable_and_switches_nothing() {
    let world = World::new();
    let current = world.build("");
    world.mirror.put(
        "therock-dist-linux-gfx110X-all-10.2.0.tar.gz",
        Tarball::rocm(STABLE).pack(),
    );

    world
        .run("bundle --target 'RX 7900 XTX'")
        .ok()
        .never_says("native");

    assert!(world.path("box/llama-gfx1100.tar.gz").is_file());
    assert_eq!(world.link("current"), current);
    assert_eq!(world.json("show portable")["recipe"]["cpu"], "portable");
}

#[test]
fn an_error_is_json_too() {
    let world = World::new();
    assert!(
        text(&world.run("--json show").exits(1).json()["error"]["hint"]).contains("rocbake build")
    );
    assert!(text(&world.run("biuld --json").exits(2).json()["error"]["message"]).contains("biuld"));

    world
        .repo
        .append("CMakeLists.txt", "message(FATAL_ERROR planted)")
        .release("v1.1.0");
    let error = &world.run("build --json").exits(1).json()["error"];
    assert!(read(text(&error["log"])).contains("planted"));
}

/// Runs each command of a message that starts with `start`, as one who pastes it would.
fn paste(world: &World, message: &str, start: &str) {
    let joined = message.replace("\\\n", "");
    let (_, rest) = joined
        .split_once(&format!("rocbake {start}"))
        .expect(message);
    world
        .run(&format!("{start}{}", rest.lines().next().unwrap()))
        .ok();
}

#[test]
fn a_suggested_fix_builds_and_switches_when_pasted() {
    let world = World::new();
    write(
        world.path("box/stale.patch"),
        "--- a/CMakeLists.txt\n+++ b/CMakeLists.txt\n@@ -1 +1 @@\n-gone\n+new\n",
    );
    let failure = world
        .recipe("patches = ['./stale.patch']")
        .run("build -p debug")
        .exits(1);
    paste(&world, &failure.stderr, "build");
    assert_eq!(world.json("show")["patches"], json!([]));

    write(
        world.path("box/log"),
        "fattn-common.cuh:1114: GGML_ASSERT(max_blocks_per_sm > 0) failed",
    );
    paste(&world, &world.run("explain log").stdout, "build");
    let current = world.json("show");
    assert_eq!(each(&current["patches"], "name"), ["fattn-occupancy"]);
    assert!(text(&current["variant"]).starts_with("box+debug@"));
}

#[test]
fn the_fair_comparison_can_be_pasted_and_a_sibling_keeps_the_newest_source() {
    let world = World::new();
    paste(&world, &world.run("build -p rocwmma").ok().stdout, "build");

    assert_eq!(world.json("plan")["source"]["ref"], "v0.9.0");
    let with = world.json("show");
    let without = world.json("show no-rocwmma");
    assert_eq!(
        (&with["rocwmma"], &without["rocwmma"]),
        (&json!(true), &json!(false))
    );
    assert_eq!(
        (&with["source"], &with["patches"]),
        (&without["source"], &without["patches"])
    );
}

#[test]
fn tables_fit_80_columns_whatever_the_names() {
    let world = World::new();
    world.build("");
    world.build("-p debug -p no-pch -p portable --rocm 10.2.0 --ref master");
    for line in ["list", "status", "gc", "toolchains", "--help"] {
        let output = world.run(line).ok().stdout;
        assert!(
            output.lines().all(|line| line.chars().count() <= 80),
            "{output}"
        );
    }
}
