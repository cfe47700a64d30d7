//! Nights with default settings, Debian's real llama-server and the trained model. tests/testbed/test runs these.

use super::programs::{ON_LLVMPIPE, release};
use crate::support::*;

pub const MODEL: &str = "/testbed/trained.gguf";
/// A small context and micro-batch keep a night short, and the long prompt still spans three of those.
pub const FLAGS: &str = "-c 768 -ub 64";

/// Gives a line that adds flags wherever a program is to load the model.
fn adding(flags: &str) -> String {
    format!(r#"case "$*" in *.gguf*) set -- "$@" {flags};; esac"#)
}

/// Gives a line that puts tests/server/spoiler.py in front of the real server.
pub fn spoiling(fault: &str) -> String {
    let spoiler = fixture("server/spoiler.py");
    format!(r#"case "$*" in *.gguf*) exec python3 {spoiler:?} {fault} "$@";; esac"#)
}

pub fn serving(recipe: &str, model: &str, flags: &str) -> WithSystemd {
    let world = WithSystemd::new(World::new());
    release(&world, "v1.0.0", &[]);
    // On llvmpipe the usual operations would take an hour.
    world
        .recipe(&format!("{recipe}\ncheck.ops = ['SCALE']"))
        .build("");
    let port = world.port;
    world
        .run(&format!(
            "service install -m {model} -- --port {port} {flags}"
        ))
        .ok();
    world
}

pub fn night(world: &WithSystemd, number: usize, line: &str, programs: &[&str]) -> Value {
    let planted: Vec<_> = programs.iter().map(|program| (*program, line)).collect();
    release(world, &format!("v1.{}.0", number + 1), &planted);
    let night = world.run("nightly --json").json()[0].take();
    println!(
        "{} after {:.0} s away: {line}",
        night["outcome"],
        night["downtime"].as_f64().unwrap()
    );
    night
}

/// Each fault is in the server alone, and `expected` is a part of the reason that the night gives.
fn assert_held(world: &WithSystemd, faults: &[(String, &str)]) {
    let mut missed = Vec::new();
    for (number, (line, expected)) in faults.iter().enumerate() {
        let night = night(world, number, line, &["llama-server"]);
        if night["outcome"] == "held" && night["gates"].to_string().contains(expected) {
            world.run("nightly").ok().says("not tried again");
        } else {
            missed.push(format!("{line}: {night:#}"));
        }
    }
    assert!(missed.is_empty(), "{}", missed.join("\n"));
}

/// These change the last digits of the arithmetic, or nothing. None changes the speed.
fn harmless(number: usize) -> String {
    let changes = [
        "",
        "--override-kv llama.attention.layer_norm_rms_epsilon=float:0.000011",
        "--rope-freq-base 101000",
        "--rope-scale 1.005 --rope-scaling linear",
        "--seed 7",
    ];
    adding(changes[number % changes.len()])
}

const BOTH: [&str; 2] = ["llama-server", "llama-perplexity"];

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn wrong_positions_and_a_crash_are_held_and_a_harmless_change_is_not() {
    // On a busy machine, `speed` could go on measuring for ten minutes.
    let gates = "check.gates = ['starts', 'device', 'ops', 'answers', 'perplexity']";
    let world = serving(gates, MODEL, &format!("{FLAGS} -t 1"));
    assert_held(
        &world,
        &[
            (adding("--rope-freq-base 100"), "went wrong"),
            (spoiling("crash"), "failed at a chat"),
            (spoiling("second-turn"), "a conversation went wrong"),
        ],
    );

    let night = night(&world, 9, &harmless(1), &BOTH);

    let answers = &night["gates"][3];
    assert_eq!(night["outcome"], "promoted", "{night:#}");
    assert!(
        text(&answers["detail"]).contains("a long prompt, JSON"),
        "{night:#}"
    );
}

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn a_fall_back_to_the_cpu_is_held() {
    let world = serving(ON_LLVMPIPE, super::programs::MODEL, "-c 256 -t 1");
    assert_held(
        &world,
        &[(adding("--device none"), "puts none of the model on the GPU")],
    );
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_planted_faults() {
    let world = serving("", MODEL, &format!("{FLAGS} -t 1"));
    let epsilon = "--override-kv llama.attention.layer_norm_rms_epsilon=float";
    assert_held(
        &world,
        &[
            (adding("--rope-scale 4 --rope-scaling linear"), "went wrong"),
            (adding(&format!("{epsilon}:50000")), "a chat went wrong"),
            (
                adding("--chat-template '{{ messages | length }}{# #}'"),
                "a chat went wrong",
            ),
            (adding("--no-such-flag"), "did not start"),
            (spoiling("hang"), "in time"),
            (spoiling("forget"), "a long prompt went wrong"),
            (spoiling("cut-the-stream"), "the stream broke off"),
            (spoiling("ignore-the-schema"), "JSON went wrong"),
            (spoiling("mix-up"), "two chats at once went wrong"),
            (spoiling("slow"), "generation at depth"),
        ],
    );

    let night = night(
        &world,
        20,
        &adding(&format!("{epsilon}:5")),
        &["llama-perplexity"],
    );
    assert!(
        night["detail"]
            .to_string()
            .contains("it failed: perplexity"),
        "{night:#}"
    );
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_faults_that_only_a_client_meets() {
    let world = serving("", MODEL, &format!("{FLAGS} -t 1"));
    assert_held(
        &world,
        &[
            (spoiling("never-stop"), "does not end as it should"),
            (
                spoiling("crash-on-a-system-message"),
                "failed at a conversation",
            ),
            (spoiling("bad-sampler"), "a sampled answer went wrong"),
            (spoiling("reread"), "it read the first turn again"),
            (adding("--special"), "the chat template's own tokens"),
            (spoiling("no-usage"), "its count of tokens"),
            (spoiling("no-messages"), "/v1/messages went wrong"),
            (spoiling("ignore-the-key"), "without that key"),
            (spoiling("slow-by-the-clock"), "generation at depth"),
        ],
    );
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_garbled_runs_and_renamed_keys() {
    let world = serving("", MODEL, &format!("{FLAGS} -t 1"));
    assert_held(&world, &[(spoiling("garbled-runs"), "is garbage")]);

    let night = night(&world, 20, &spoiling("renamed-keys"), &["llama-server"]);

    assert_ne!(night["outcome"], "held", "{night:#}");
}

/// Gives the number of nights that were deferred.
fn assert_harmless_nights_hold_nothing(model: &str, nights: usize) -> usize {
    let world = serving("", model, &format!("{FLAGS} -t -1"));
    let mut deferred = 0;
    for number in 0..nights {
        let night = night(&world, number, &harmless(number), &BOTH);
        if night["outcome"] == "deferred" {
            deferred += 1;
        } else {
            assert_eq!(night["outcome"], "promoted", "{night:#}");
        }
    }
    deferred
}

#[test]
#[ignore = "takes minutes on a quiet machine: run tests/testbed/test long_form"]
fn long_form_of_harmless_changes_with_the_trained_model() {
    assert!(assert_harmless_nights_hold_nothing(MODEL, 20) <= 2);
}

/// Its answers are noise, its perplexity is wild, and its runs are so short that they vary much.
#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_harmless_changes_with_random_weights() {
    assert_harmless_nights_hold_nothing(super::programs::MODEL, 10);
}
