//! A build is banned only for a fault of its own, and no server is stopped that could not start again.

use super::answers::night_with;
use crate::support::*;

#[test]
fn a_start_that_the_machine_spoils_bans_nothing() {
    let world = WithSystemd::serving("", "");
    night_with(&world, "v1.1.0", "killed-once", "promoted");

    for (tag, fault, outcome) in [
        ("v1.2.0", "disk-error", "deferred"),
        ("v1.3.0", "crowded-out", "deferred"),
        ("v1.4.0", "old-worker", "held"),
    ] {
        night_with(&world, tag, fault, outcome);
        assert_eq!(
            world.json("upgrade --check")[0]["available"],
            true,
            "{fault}"
        );
    }

    night_with(&world, "v1.5.0", "dies-in-service", "held");
    assert_eq!(world.json("upgrade --check")[0]["available"], false);
    assert_eq!(world.server()["tag"], "v1.1.0");
}

#[test]
fn a_renamed_key_holds_nothing() {
    let world = WithSystemd::serving("", "-c 4096");
    night_with(&world, "v1.1.0", "renamed-props", "promoted");

    let night = night_with(&world, "v1.2.0", "renamed-timings", "promoted");

    assert!(night["speed"]["generation"].as_f64() > Some(100.0));
}

#[test]
fn a_renamed_flag_that_only_rocbake_passes_bans_nothing() {
    let world = WithSystemd::serving("", "");
    let refuses =
        "case $* in *--chunks*) echo 'error: invalid argument: --chunks' >&2; exit 1;; esac";
    world.repo.program("llama-perplexity", refuses);

    let night = night_with(&world, "v1.1.0", "", "deferred");

    assert!(
        night["gates"]
            .to_string()
            .contains("does not take --chunks")
    );
}

#[test]
fn a_server_whose_template_is_gone_is_left_running() {
    let world = WithSystemd::with_a_build("");
    write(world.path("box/chat.jinja"), "");
    world.install("", "--chat-template-file chat.jinja").ok();
    night_with(&world, "v1.1.0", "", "promoted");
    std::fs::remove_file(world.path("box/chat.jinja")).unwrap();
    let before = world.server();

    night_with(&world, "v1.2.0", "", "deferred");
    for line in ["rollback", "service restart", "check"] {
        world.run(line).exits(1).says("chat.jinja does not exist");
    }
    world
        .run("service set --unset --chat-template-file -- --refused")
        .exits(1)
        .says("its flags are refused");

    assert_eq!(world.server(), before);
    world.run("service set --unset --chat-template-file").ok();
}

#[test]
fn a_second_service_whose_model_has_moved_is_left_running() {
    let world = WithSystemd::serving("", "");
    write(world.path("box/second.gguf"), GGUF);
    world
        .run("service install --name second -m second.gguf -- --host second.sock")
        .ok();
    std::fs::remove_file(world.path("box/second.gguf")).unwrap();
    world.orders();

    let night = night_with(&world, "v1.1.0", "", "deferred");

    assert!(text(&night["detail"]).contains("the service second was left running"));
    assert_eq!(world.orders(), [""; 0]);
}

#[test]
fn one_killed_process_ends_neither_a_night_nor_a_router() {
    let world = WithSystemd::serving("", "");
    world.run("schedule").ok();

    for unit in [UNIT, ".config/systemd/user/rocbake-nightly.service"] {
        assert!(read(world.path(unit)).contains("\nOOMPolicy=continue\n"));
    }
}
