//! The gates ask what clients ask, and small losses do not add up.

use super::answers::{detail, night_with};
use crate::support::*;

#[test]
fn a_fault_that_only_a_client_would_meet_is_held() {
    let world = WithSystemd::with_a_build("");
    write(world.path("box/eyes.gguf"), GGUF);
    world.install("", "--mmproj eyes.gguf").ok();
    let faults = [
        ("second-turn", "a conversation went wrong"),
        ("dies-on-system", "failed at a conversation"),
        ("rereads", "it read the first turn again"),
        ("bad-sampler", "a sampled answer went wrong"),
        ("never-stops", "it does not end as it should"),
        ("template-tokens", "the chat template's own tokens"),
        ("no-usage", "its count of tokens is missing or wrong"),
        ("mixes-up-tools", "two chats with tools at once went wrong"),
        ("blind", "a picture went wrong"),
        ("no-messages", "/v1/messages went wrong"),
        ("ignores-key", "takes a request without that key"),
        ("garbled-runs", "while its speed was measured is garbage"),
    ];
    for (number, (fault, expected)) in faults.into_iter().enumerate() {
        let night = night_with(&world, &format!("v1.{number}.1"), fault, "held");
        assert!(night["gates"].to_string().contains(expected), "{night:#}");
    }
}

#[test]
fn a_template_that_refuses_rocbakes_options_is_asked_without_them() {
    let world = WithSystemd::serving("", "");

    let night = night_with(&world, "v1.1.0", "refuses-options", "promoted");

    assert!(detail(&night, "answers").contains("a conversation"));
}

#[test]
fn a_service_whose_build_ignores_the_key_is_not_started_and_status_does_not_call_it_locked() {
    let world = WithSystemd::serving("", "--api-key mine");
    world.release("v1.1.0", "ignores-key");
    world.build("--ref v1.1.0");

    world
        .run("use box@v1.1.0")
        .exits(1)
        .says("does not refuse a request without it");
    assert_eq!(world.server()["tag"], "v1.0.0");

    world.run("use box@v1.1.0 --no-restart").ok();
    world.reboot();
    wait_until("it is back", || !world.server().is_null());
    world
        .run("service status")
        .says("takes requests without its key")
        .never_says("needed");
}

#[test]
fn a_night_and_a_check_record_the_speed() {
    let world = WithSystemd::serving("", "");
    let speed = json!({ "depth": 2048, "prompt": 1000.0, "generation": 100.0 });

    night_with(&world, "v1.1.0", "", "promoted");

    assert_eq!(world.json("nightly --history")[0]["speed"], speed);
    assert_eq!(world.json("check")["speed"], speed);
}

#[test]
fn small_losses_of_speed_do_not_add_up() {
    let world = WithSystemd::serving("", "");
    night_with(&world, "v1.1.0", "speed=93", "promoted");

    let night = night_with(&world, "v1.2.0", "speed=86.5", "held");

    assert!(detail(&night, "speed").contains("best build of the last 30 days"));
    night_with(&world, "v1.3.0", "speed=93", "promoted");
}

#[test]
fn small_losses_of_perplexity_do_not_add_up() {
    let world = WithSystemd::serving("", "");
    night_with(&world, "v1.1.0", "perplexity=10.4", "promoted");

    let night = night_with(&world, "v1.2.0", "perplexity=10.8", "held");

    assert!(detail(&night, "perplexity").contains("10.00 on the best build"));
}

#[test]
fn ops_also_tests_what_the_model_spends_its_time_in() {
    let world = WithSystemd::with_a_build("env.STANDIN_GPUS = 1\ncheck.model = 'hybrid.gguf'");
    let name = "blk.0.ssm_beta.weight";
    let mut model = b"GGUF\x03\0\0\0".to_vec();
    for number in [1, 0, name.len() as u64] {
        model.extend(number.to_le_bytes());
    }
    model.extend(name.bytes().chain([0; 128]));
    write(world.path("box/hybrid.gguf"), model);
    let report = "case $4 in GATED_DELTA_NET) echo '0/9 tests passed'; exit 1;; esac; echo '9/9 tests passed'";
    world.repo.program("test-backend-ops", report);
    world.release("v1.1.0", "");

    world
        .run("upgrade")
        .exits(1)
        .says("GATED_DELTA_NET on ROCm0: only 0 of 9");
}

#[test]
fn the_cpus_perplexity_leaves_the_weights_on_the_disk() {
    let world = WithSystemd::with_a_build("env.STANDIN_GPUS = 1");
    let calls = world.path("calls");
    let program = format!(
        "echo '--load-mode M'; echo --no-repack; echo \"$*\" >> {calls:?}; echo 'Final estimate: PPL = 9'"
    );
    world.repo.program("llama-perplexity", &program);
    world.release("v1.1.0", "");
    world.build("--ref v1.1.0");

    world
        .run("check box@v1.1.0 --gate perplexity -m 'my model.gguf' -- --load-mode none")
        .ok();

    assert!(read(calls).contains("--device none --load-mode mmap --no-repack"));
}
