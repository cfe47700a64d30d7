//! What `tune` and `compare` measure and apply, with the stand-in server. tune.rs has the real one.

use super::undoing::with_a_faster_build;
use crate::support::*;

#[test]
fn an_earlier_build_that_wins_reaches_a_service_that_follows_its_variant() {
    let world = WithSystemd::with_a_build("");
    let faster = world.link("current");
    world.release("v1.1.0", "slow");
    world.run("upgrade --no-model").ok();
    world.install("--build box", "").ok();

    let tuned = world.json(&format!("tune {faster} --apply"));

    assert_eq!(world.server()["tag"], "v1.0.0");
    for line in tuned["undo"].as_array().unwrap() {
        world.run(text(line).trim_start_matches("rocbake ")).ok();
    }
    assert_eq!(world.server()["tag"], "v1.1.0");
    assert_eq!(world.json("show")["source"]["ref"], "v1.1.0");
}

#[test]
fn a_result_that_was_cut_short_is_not_applied_when_more_time_is_given() {
    let world = with_a_faster_build("");
    world.run("tune").ok();
    let path = world.store.join("cache/last-tuning.json");
    let cut_short = read(&path).replace("\"ran_out_of_time\":false", "\"ran_out_of_time\":true");
    write(&path, cut_short);

    world
        .run("tune --apply --minutes 60")
        .ok()
        .says("Measuring");
}

#[test]
fn typed_flags_are_raced_against_the_services_own_and_applied_only_if_they_win() {
    let world = WithSystemd::with_a_build("");
    world.release("v1.1.0", "likes-1024");
    world.run("upgrade --no-model").ok();
    world.install("", "-ub 1024").ok();

    world
        .run("tune --apply -- -ub 256")
        .ok()
        .says("The flags that you typed are not faster")
        .says("rocbake service set -- -ub 256");
    assert!(world.server()["args"].to_string().contains("1024"));

    world.run("service set -- -ub 256").ok();
    assert_eq!(world.json("tune --apply -- -ub 1024")["changed"], true);
    assert!(world.server()["args"].to_string().contains("1024"));
}

#[test]
fn compare_measures_the_services_model_through_the_server_even_where_it_is_named() {
    let world = with_a_faster_build("");

    world
        .run("compare box box@v1.1.0 --model 'my model.gguf'")
        .ok()
        .says("faster");
}

#[test]
fn compare_with_one_build_says_how_fast_it_is_and_loads_no_other() {
    let world = WithSystemd::serving("", "");

    let measured = world.json("compare");

    assert!(measured["results"][0]["a"]["mean"].as_f64().unwrap() > 0.0 && measured["b"].is_null());
    world
        .run("compare box")
        .ok()
        .says("generation")
        .never_says("difference");
}

#[test]
fn the_markdown_of_compare_can_be_posted_as_it_is() {
    let world = WithSystemd::serving("", "-ub 256 --api-key hunter2 --device none");
    world.gpu(STRIX_HALO);

    let posted = world.run("compare box box --markdown").ok().stdout;

    for part in [
        "**GPU:** Strix Halo (gfx1151)",
        "**Model:** my model.gguf",
        "-ub 256",
        "llama.cpp v1.0.0",
        "ROCm 10.2.0",
        "| generation |",
    ] {
        assert!(posted.contains(part), "{posted}");
    }
    assert!(
        ["hunter2", "--port", "/tmp"]
            .iter()
            .all(|private| !posted.contains(private)),
        "{posted}"
    );
}
