//! `build`, `plan`, `fetch`, `update`, `use` and `rollback`.

use crate::support::*;

#[test]
fn one_command_builds_for_the_gpu_that_is_found() {
    let world = World::new();
    std::fs::remove_file(world.path("box/rocbake.toml")).unwrap();

    world
        .gpu(STRIX_HALO)
        .run("build")
        .ok()
        .says("Built strix-halo")
        .says("Next: rocbake run")
        .says("does not list the GPU");

    assert_eq!(world.features(), "rocwmma=0 mma512=0 width=32");
    let shown = world.json("show");
    assert_eq!(
        (&shown["targets"], &shown["current"]),
        (&json!(["gfx1151"]), &json!(true))
    );
    assert_eq!(
        (
            text(&shown["toolchain"]["version"]),
            text(&shown["source"]["ref"])
        ),
        (STABLE, "v0.9.0")
    );
    assert_eq!(
        world.json("list")[0]["id"],
        world.link("variants/strix-halo")
    );
}

#[test]
fn without_a_gpu_or_a_target_it_shows_the_flag() {
    World::new()
        .run("build auto")
        .exits(2)
        .says("no AMD GPU")
        .says("--target gfx1151");
}

#[test]
fn plan_names_each_layer_and_neither_downloads_nor_locks() {
    let world = World::new();

    let plan = world.json("plan -p rocwmma");

    assert!(
        plan["layers"]
            .as_array()
            .unwrap()
            .contains(&json!({ "key": "rocwmma", "value": "true", "layer": "profile rocwmma" }))
    );
    assert!(plan.get("id").is_none() && !world.path("box/rocbake.lock").exists());
    world.assert_nothing_downloaded();
}

#[test]
fn a_full_lock_and_store_need_no_network_and_update_moves_the_pins() {
    let world = World::new();
    world.run("build --locked").exits(1).says("--locked");
    world.run("fetch --offline").exits(1).says("--offline");
    world.run("fetch").ok();
    world.offer("10.10.0");
    world.repo.width(64).release("v0.10.0");

    assert_eq!(
        world
            .mirror
            .requests_during(|| drop(world.build("--locked"))),
        0
    );
    world
        .run("build")
        .ok()
        .says("Reused")
        .says("rocbake upgrade box");

    let moved = world.json("update --only source");
    assert_eq!(
        (
            text(&moved["source"]["ref"]),
            text(&moved["toolchain"]["version"])
        ),
        ("v0.10.0", STABLE)
    );
    assert_eq!(world.json("update")["toolchain"]["version"], "10.10.0");
    world.run("update").ok().says("up to date");
}

#[test]
fn a_trial_leaves_current_and_the_lock_alone() {
    let world = World::new();
    let (first, lock) = (world.build(""), world.lock());
    world.repo.width(7).commit();

    let trial = world.json("build --ref master");

    assert_eq!(
        (text(&trial["variant"]), &trial["current"]),
        ("box@master", &json!(false))
    );
    assert_eq!((world.link("current"), world.lock()), (first, lock));
    world
        .run("build --ref master --as box")
        .exits(2)
        .says("name of a variant");
    world
        .run("build --ref master --as mine --use")
        .ok()
        .says("Reused mine");
    assert!(world.features().ends_with("width=7"));
}

#[test]
fn rollback_restores_the_build_and_its_pins() {
    let world = World::new();
    let (first, lock) = (world.build(""), world.lock());
    world.run("rollback").exits(1).says("no earlier build");
    world.repo.width(64).release("v0.10.0");

    for rollback in ["rollback", "rollback box"] {
        world.run("update").ok();
        let second = world.build("");
        world.run(rollback).ok();

        assert_eq!(
            [
                world.link("current"),
                world.link("variants/box"),
                world.build("")
            ],
            [0; 3].map(|_| first.clone())
        );
        assert_eq!(world.lock(), lock);
        assert_eq!(
            world.json(&format!("show {}", &second[..6]))["current"],
            false
        );
    }

    // By way of another variant.
    world.build("-p debug");
    ["update", "build", "rollback", "rollback"]
        .iter()
        .for_each(|line| drop(world.run(line).ok()));
    assert_eq!(
        [world.link("current"), world.build("")],
        [first.clone(), first]
    );
}

#[test]
fn no_use_publishes_and_use_switches() {
    let world = World::new();
    let id = world.build("--no-use");
    world.run("show").exits(1).says("no current build");

    world.run("use bax").exits(2).says("did you mean `box`");
    world.run("use box").ok().says(&id);

    assert_eq!(world.link("current"), id);
}

#[test]
fn a_rocm_without_blas_kernels_for_a_target_is_named_before_compiling() {
    let world = World::new();
    world.recipe("targets = ['gfx1151', 'gfx906']\ntoolchain.family = 'gfx1151'");

    let run = world.run("build").ok().never_says("kernels for gfx1151");

    let (before, _) = run.stderr.split_once("Configuring").unwrap();
    assert!(before.contains("no BLAS kernels for gfx906"), "{before}");
}

#[test]
fn every_command_has_an_example_and_completions() {
    let world = World::without_toolchain();
    let help = world.run("--help").ok().stdout;
    let lines = help.lines().take_while(|line| *line != "Options:");
    let commands: Vec<_> = lines
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .collect();
    assert!(commands.len() > 24 && commands[0] == "build", "{help}");
    for command in commands {
        world.run(&format!("{command} --help")).ok().says("Example");
        world.run("completions fish").ok().says(command);
    }
}
