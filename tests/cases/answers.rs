//! The gates that ask the server, with a stand-in for it. real_answers.rs has the real one.

use crate::support::*;

/// Runs a night on a new release with these faults, and gives its record.
#[track_caller]
pub fn night_with(world: &WithSystemd, tag: &str, faults: &str, outcome: &str) -> Value {
    world.release(tag, faults);
    let night = world.run("nightly --json").json()[0].take();
    assert_eq!(night["outcome"], outcome, "{faults}: {night:#}");
    night
}

pub fn detail<'a>(night: &'a Value, name: &str) -> &'a str {
    let gates = night["gates"].as_array().unwrap();
    text(&gates.iter().find(|gate| gate["name"] == name).unwrap()["detail"])
}

#[test]
fn a_server_that_gets_wrong_what_the_old_one_got_right_is_held_and_banned() {
    let world = WithSystemd::serving("check.timeout = 10", "");
    for (number, (fault, expected)) in [
        (
            "garbage",
            "France?\nold build: \"It is Paris.\"\nnew build: \"is is is is\"",
        ),
        ("dies", "crashed with signal 6"),
        ("hangs", "did not answer /v1/chat/completions in time"),
        ("forgets", "a long prompt went wrong"),
        ("broken-stream", "the stream broke off"),
        ("no-schema", "JSON went wrong"),
        ("no-tools", "a tool call went wrong"),
        ("mixes-up", "two chats at once went wrong"),
    ]
    .into_iter()
    .enumerate()
    {
        let night = night_with(&world, &format!("v1.{number}.1"), fault, "held");

        assert!(detail(&night, "answers").contains(expected), "{night:#}");
        assert_eq!(world.server()["tag"], "v1.0.0");
        world.run("nightly").ok().says("not tried again");
    }
}

#[test]
fn new_wording_thinking_and_a_weak_model_hold_nothing() {
    let world = WithSystemd::serving("", "-t -1");
    night_with(&world, "v1.1.0", "reworded", "promoted");
    night_with(&world, "v1.2.0", "thinks", "promoted");

    world.release("v1.3.0", "garbage");
    world.run("upgrade --gate starts").ok();
    let night = night_with(&world, "v1.4.0", "garbage", "promoted");

    assert!(detail(&night, "answers").contains("too weak"));
}

#[test]
fn servers_for_embeddings_and_ranking_are_asked_for_those() {
    for flag in ["--embeddings", "--reranking"] {
        let world = WithSystemd::serving("check.gates = ['answers', 'perplexity']", flag);

        let good = night_with(&world, "v1.1.0", "dies", "promoted");
        let bad = night_with(&world, "v1.2.0", "garbage", "held");

        assert_eq!(detail(&good, "perplexity"), "this server writes no text");
        assert!(detail(&bad, "answers").contains("no passage stands out"));
    }
}

#[test]
fn a_good_night_loads_the_model_three_times_and_says_how_long_the_server_was_away() {
    let world = WithSystemd::serving("env.STANDIN_GPUS = 1", "--api-key mine");
    world.gpu(STRIX_HALO).build("");
    night_with(&world, "v1.1.0", "", "promoted");
    world.loads();

    let night = night_with(&world, "v1.2.0", "", "promoted");

    assert_eq!(world.loads(), ["v1.2.0", "v1.2.0 perplexity", "v1.2.0"]);
    assert!(night["downtime"].as_f64().unwrap() > 0.0);
    let night = night_with(&world, "v1.3.0", "on-the-cpu", "held");
    assert!(detail(&night, "answers").contains("puts none of the model on the GPU"));
}

#[test]
fn a_build_that_fails_without_the_model_costs_no_downtime() {
    let world = WithSystemd::serving("env.STANDIN_GPUS = 1", "");
    world.repo.program("test-backend-ops", "[ $1 = --help ]");

    let night = night_with(&world, "v1.1.0", "", "held");

    assert_eq!(night["downtime"], 0.0);
    assert_eq!(world.loads(), [""; 0]);
}

#[test]
fn perplexity_is_held_against_the_last_good_build_with_no_gpu() {
    let world = WithSystemd::serving("", "");
    night_with(&world, "v1.1.0", "perplexity=10.3", "promoted");
    for (tag, figure) in [("v1.2.0", "48902"), ("v1.3.0", "11.5"), ("v1.4.0", "nan")] {
        night_with(&world, tag, &format!("perplexity={figure}"), "held");
    }
    night_with(&world, "v1.5.0", "perplexity=8", "promoted");
}

#[test]
fn a_wild_perplexity_fails_only_by_a_large_factor() {
    let world = WithSystemd::serving("", "");
    world.release("v1.1.0", "perplexity=20000");
    world.run("upgrade --gate starts").ok();

    let night = night_with(&world, "v1.2.0", "perplexity=29000", "promoted");

    assert!(detail(&night, "perplexity").contains("too wild to judge by"));
    night_with(&world, "v1.3.0", "perplexity=900000", "held");
}

#[test]
fn a_slowdown_is_held_and_noise_defers() {
    let world = WithSystemd::serving("", "");
    let slow = night_with(&world, "v1.1.0", "slow", "held");
    assert!(detail(&slow, "speed").contains("generation at depth 2048 -50%"));

    let noisy = night_with(&world, "v1.2.0", "noisy", "deferred");

    assert!(detail(&noisy, "speed").starts_with("could not tell: the runs varied too much"));
    world.run("nightly").never_says("not tried again");
}

#[test]
fn a_port_that_another_program_took_first_holds_nothing() {
    let world = WithSystemd::serving("", "");

    night_with(&world, "v1.1.0", "loses-a-port", "promoted");

    assert!(world.path("box/my model.gguf.lost-a-port").exists());
}

#[test]
fn a_doubt_is_measured_further_where_loads_are_quick() {
    let world = WithSystemd::serving("", "");

    night_with(&world, "v1.1.0", "wobbly", "promoted");

    assert!(world.loads().len() > 20);
}

#[test]
fn compare_and_tune_say_when_they_could_not_tell() {
    let world = WithSystemd::serving("", "");
    world.release("v1.1.0", "noisy fast");
    world.run("build --ref v1.1.0").ok();

    world
        .run("compare box box@v1.1.0")
        .ok()
        .says("could not tell: the runs varied too much");
    world
        .run("tune")
        .ok()
        .says("could not tell whether box@v1.1.0 is faster");
}

#[test]
fn a_flag_that_neither_build_takes_bans_nothing() {
    let world = WithSystemd::with_a_build("check = { model = 'my model.gguf', args = ['--typo'] }");

    let night = night_with(&world, "v1.1.0", "", "held");

    assert!(detail(&night, "answers").contains("does not pass this either"));
    world.run("nightly").exits(1).never_says("not tried again");
}

#[test]
fn check_takes_the_services_model_and_none_of_the_shells_variables() {
    let world = WithSystemd::serving("", "");

    let mut check = world.command("check --gate answers");

    check
        .env("LLAMA_ARG_CHAT_TEMPLATE_FILE", "gone")
        .run()
        .ok()
        .says("right in a chat");
}

#[test]
fn tune_applies_what_it_has_just_shown_unless_something_has_changed() {
    let world = super::undoing::with_a_faster_build("");
    world.run("tune").ok();
    world.loads();

    world.run("tune --apply").ok();

    assert_eq!(world.loads(), ["v1.1.0"]);
    assert!(world.server()["args"].to_string().contains("1024"));
    world
        .run("tune --apply --minutes 0.1")
        .ok()
        .says("Measuring");
}

#[test]
fn every_service_that_a_night_would_move_is_asked_and_a_failing_one_holds_nothing() {
    let world = WithSystemd::serving("", "--embeddings");
    world.recipe("check.gates = ['answers']");
    write(world.path("box/chat.gguf"), GGUF);
    world
        .run("service install --name chat -m chat.gguf -- --host chat.sock")
        .ok();

    let night = night_with(&world, "v1.1.0", "no-tools", "held");
    assert!(
        night["gates"]
            .to_string()
            .contains("the service chat: a tool call went wrong")
    );

    write(world.path("box/chat.gguf"), format!("{GGUF}damaged"));
    world.reboot();
    wait_until("one is back", || !world.server().is_null());
    wait_until("the other fails", || {
        world.json("service status --name chat")[0]["state"] == "failing"
    });
    night_with(&world, "v1.2.0", "", "promoted");
}

#[test]
fn a_model_that_goes_away_before_the_gates_defers_the_night() {
    let world = WithSystemd::with_a_build(
        "check = { model = 'my model.gguf', before_check = 'rm *.gguf' }",
    );

    night_with(&world, "v1.1.0", "garbage", "deferred");
}
