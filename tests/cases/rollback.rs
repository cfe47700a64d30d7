//! `rollback` goes to the build that was in use before, and bans only one that was in use.

use crate::support::*;

fn upgrade_to(world: &World, tag: &str, gate: &str) -> String {
    world.repo.release(tag);
    let night = world
        .run(&format!("upgrade --json --command '{gate}'"))
        .json();
    text(&night[0]["id"]).to_owned()
}

fn bans(world: &World) -> usize {
    read(world.store.join("state.json"))
        .matches("you rolled back from it")
        .count()
}

#[test]
fn from_a_held_build_it_goes_to_the_one_in_use_before() {
    for line in ["rollback", "rollback box"] {
        let world = World::new();
        world.build("");
        let third = upgrade_to(&world, "v3.0.0", "true");
        let held = upgrade_to(&world, "v4.0.0", "false");
        world.run(&format!("use {held}")).ok();

        world.run(line).ok();

        assert_eq!(
            [world.link("current"), world.link("variants/box")],
            [&*third; 2]
        );
        assert_eq!(bans(&world), 1);
        world
            .run("upgrade --no-model")
            .ok()
            .says("skipped the newer llama.cpp v4.0.0");
    }
}

#[test]
fn a_build_that_was_never_in_use_is_not_banned() {
    let world = World::new();
    let first = world.build("");
    world.build("-p debug");
    world.repo.release("v3.0.0");
    world.run("upgrade box --no-model").ok().says("Upgraded");

    world.run("rollback").ok();

    assert_eq!(world.link("current"), first);
    assert_eq!(bans(&world), 0);
}
