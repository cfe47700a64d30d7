//! A command that names no recipe means the variant in use.

use crate::support::*;

/// `mine+debug` is in use, and the folder has no rocbake.toml.
fn using_an_own_recipe() -> World {
    let world = World::new();
    std::fs::rename(world.path("box/rocbake.toml"), world.path("box/mine.toml")).unwrap();
    world.gpu(STRIX_HALO);
    world.build("mine.toml -p debug");
    world
}

fn planned(world: &World, flags: &str) -> String {
    text(&world.json(&format!("plan {flags}"))["variant"]).to_owned()
}

#[test]
fn a_bare_command_stays_on_the_variant_in_use() {
    let world = using_an_own_recipe();

    assert_eq!(world.json("build")["variant"], "mine+debug");
    assert_eq!(world.json("update")["variant"], "mine+debug");
    assert_eq!(planned(&world, "--ref b10043"), "mine+debug@b10043");
}

#[test]
fn a_profile_replaces_those_in_use_unless_current_is_named() {
    let world = using_an_own_recipe();

    assert_eq!(planned(&world, "-p no-pch"), "mine+no-pch");
    assert_eq!(planned(&world, "-p hip"), "mine");
    assert_eq!(planned(&world, "current -p no-pch"), "mine+debug+no-pch");
}

#[test]
fn another_gpu_gets_its_own_built_in_recipe() {
    let world = World::new();
    std::fs::remove_file(world.path("box/rocbake.toml")).unwrap();
    world.gpu(STRIX_HALO);
    assert_eq!(world.json("build -p debug")["variant"], "strix-halo+debug");

    let units = world.run("schedule --no-model --print --target gfx1031");

    units.ok().says("rx6700xt+debug");
}

#[test]
fn a_timer_follows_what_is_in_use_that_night() {
    let world = using_an_own_recipe();
    let line = world.run("schedule --no-model --cron").ok().stdout;
    assert_eq!(world.run("schedule current --no-model --cron").stdout, line);
    world.build("mine.toml");

    let night = world
        .program("sh")
        .args(["-c", line.strip_prefix("0 3 * * * ").unwrap()])
        .current_dir("/")
        .run();

    night.ok().says("Nothing to upgrade for mine\n");
}

#[test]
fn the_order_of_profiles_makes_a_second_variant_only_where_it_changes_the_result() {
    let mut world = World::new();
    for (name, flag) in [("one", "-O1"), ("two", "-O2")] {
        let profile = format!("build.hip_flags = '{flag}'");
        write(world.path(&format!("box/profiles/{name}.toml")), profile);
    }
    world.run("fetch -p portable -p debug").ok();
    world.run("fetch -p one -p two").ok();

    assert_eq!(
        planned(&world, "-p debug -p portable"),
        "box+portable+debug"
    );
    assert_eq!(planned(&world, "-p two -p one"), "box+two+one");
    world.store = world.path("a store that has only the lock");
    assert_eq!(
        planned(&world, "-p debug -p portable --ref b10043"),
        "box+portable+debug@b10043"
    );
}

#[test]
fn a_recipe_that_no_longer_parses_is_an_error_and_one_that_is_gone_is_not() {
    let world = World::new();
    world.recipe("check.command = 'true'").build("");

    world.recipe("check.command = 'false");

    for line in ["check", "bisect --good b10043 --bad current"] {
        world.run(line).exits(2).says("rocbake.toml:2");
    }
    std::fs::remove_file(world.path("box/rocbake.toml")).unwrap();
    world.run("check --gate command").ok();
}
