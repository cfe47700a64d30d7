//! `troubleshoot` with the stand-in server.

use serde_json::json;

use crate::support::*;

/// A service with these options and flags, whose only build has these faults.
fn serving_with(faults: &str, options: &str, flags: &str) -> WithSystemd {
    let world = WithSystemd::with_a_build("");
    world.release("v1.1.0", faults);
    world.run("update").ok();
    world.run("build --use").ok();
    world.run("gc --keep 0").ok();
    world.install(options, flags).ok();
    world
}

#[test]
fn a_guilty_flag_is_found_applied_and_undone_and_the_report_holds_no_secret() {
    let world = serving_with(
        "dies-with:--bad",
        "",
        "--one --bad --two 2 --api-key hunter2",
    );

    let found = world.json("troubleshoot");

    assert_eq!(found["failure"]["kind"], "crash");
    assert_eq!(
        each(&found["remedies"], "command"),
        ["rocbake service set --unset --bad"]
    );
    assert_eq!(found["applied"], false);
    assert!(
        text(&found["report"]).contains("| without --bad | passed 4 of 4 |"),
        "{found:#}"
    );
    assert!(!found.to_string().contains("hunter2"));
    assert!(!text(&found["report"]).contains(world.path("").to_str().unwrap()));
    assert!(world.server()["args"].to_string().contains("--bad"));
    world.loads();

    world
        .run("troubleshoot --apply")
        .ok()
        .says("rocbake service set -- --bad");

    assert_eq!(world.loads().len(), 1);
    assert!(!world.server()["args"].to_string().contains("--bad"));
    assert_eq!(world.server()["keys"], json!(["hunter2"]));
    world
        .run("troubleshoot")
        .ok()
        .says("did not happen")
        .says("--request FILE");
}

#[test]
fn a_variable_that_garbles_the_answers_is_found() {
    let world = serving_with(
        "babbles-with:GGML_BAD",
        "--env GGML_BAD=1 --env GGML_GOOD=1",
        "",
    );

    let found = world.json("troubleshoot --apply");

    assert_eq!(found["failure"]["kind"], "wrong-answers");
    assert_eq!(
        found["undo"],
        json!(["rocbake service set --env GGML_BAD=1"])
    );
    assert!(world.server()["env"]["GGML_BAD"].is_null());
}

#[test]
fn a_held_night_leads_to_a_safe_setting_and_to_the_build_before() {
    let world = WithSystemd::serving("", "");
    let good = world.link("current");
    world.release("v1.1.0", "dies-without:HIP_LAUNCH_BLOCKING");
    world
        .run("upgrade")
        .exits(1)
        .says("run: rocbake troubleshoot");

    let found = world.json("troubleshoot");

    let changes = each(&found["remedies"], "change");
    assert!(
        changes[0].starts_with("Add HIP_LAUNCH_BLOCKING=1"),
        "{found:#}"
    );
    assert!(changes[1].starts_with("Use the build box,"), "{found:#}");
    assert_eq!(found["remedies"][1]["command"], "");
    assert!(text(&found["bisect"]).starts_with(&format!("rocbake bisect --good {good:.8}")));

    world.run("troubleshoot --apply").ok();

    assert_eq!(world.server()["tag"], "v1.1.0");
    assert_eq!(world.server()["env"]["HIP_LAUNCH_BLOCKING"], "1");
}

#[test]
fn a_request_or_a_command_of_the_users_brings_the_failure_about() {
    let world = serving_with("", "", "--fragile --other");
    let request = r#"{"messages": [{"role": "user", "content": "Please do not kill me now"}]}"#;
    write(world.path("box/bad.json"), format!("\u{feff}{request}"));
    write(world.path("box/worse.json"), "curl -d {}");
    write(
        world.path("box/test.sh"),
        r#"case "$*" in *--other*) exit 1; esac"#,
    );

    let by_request = world.json("troubleshoot --request bad.json");
    let by_command = world.json(r#"troubleshoot --command 'sh test.sh "$@"'"#);

    assert_eq!(
        each(&by_request["remedies"], "change"),
        ["Do without --fragile."]
    );
    assert_eq!(
        each(&by_command["remedies"], "change"),
        ["Do without --other."]
    );
    world
        .run("troubleshoot --request worse.json")
        .exits(2)
        .says("is no request");
}

#[test]
fn where_nothing_in_the_store_helps_an_earlier_release_is_built() {
    let world = serving_with("dies", "", "");

    let found = world.json("troubleshoot");

    assert_eq!(
        each(&found["remedies"], "command"),
        ["rocbake use box@v1.0.0"]
    );
    assert!(text(&found["clues"][0]).contains("on the CPU too"));
    assert_eq!(world.server()["tag"], "v1.1.0");
}

#[test]
fn the_cpu_is_never_a_remedy() {
    let world = WithSystemd::with_a_build("");
    write(
        world.path("box/test.sh"),
        r#"case "$*" in *"--device none"*) exit; esac; exit 1"#,
    );

    let run = world.run(r#"troubleshoot --json --command 'sh test.sh "$@"'"#);

    let found = run.exits(1).json();
    assert_eq!(found["remedies"], json!([]));
    assert!(text(&found["clues"][0]).contains("does not happen on the CPU"));
}

#[test]
fn a_search_that_is_killed_leaves_the_server_as_it_was_and_goes_on() {
    let world = serving_with("dies-with:--bad", "", "--a --b --c --d --bad --e");
    let notes = world.store.join("cache/last-troubleshooting.json");
    let mut first = world.command("troubleshoot").start();
    wait_until("a trial is noted", || notes.exists());

    first.kill().unwrap();
    first.wait().unwrap();

    wait_until("the server is back", || !world.server().is_null());
    world
        .run("troubleshoot")
        .ok()
        .says("going on from")
        .says("Do without --bad.");
}

#[test]
fn a_server_that_fails_only_as_a_service_is_said_to() {
    let world = WithSystemd::serving("", "");
    world.release("v1.1.0", "dies-in-service");
    world.run("upgrade --no-restart --gate starts").ok();
    world.reboot();
    wait_until("it fails", || world.status()["state"] == "failing");

    world.run("troubleshoot").exits(1).says("only as a service");
}

#[test]
fn a_start_that_fails_names_its_signal_the_new_flags_and_the_next_step() {
    let world = serving_with("crashes-with:--bad", "", "--old");

    world
        .run("service set -- --bad")
        .exits(1)
        .says("ended by SIGABRT")
        .says("These flags are new: --bad")
        .says("run: rocbake troubleshoot -- --bad");
    world
        .run("troubleshoot -- --bad")
        .ok()
        .says("Do without --bad.");
}

#[test]
fn a_log_without_a_known_cause_ends_with_what_to_try() {
    let world = World::without_toolchain();
    write(
        world.path("box/server.log"),
        "main: loading\nSegmentation fault (core dumped)\n",
    );
    write(
        world.path("box/build.log"),
        "FAILED: a.o\na.cu:1:2: error: no such thing\n",
    );

    world
        .run("explain server.log")
        .ok()
        .says("run: rocbake troubleshoot");
    world
        .run("explain build.log")
        .ok()
        .says("rocbake build --rocm")
        .never_says("troubleshoot");
}

#[test]
fn a_command_that_cannot_tell_is_neither_a_failure_nor_a_pass() {
    let world = WithSystemd::with_a_build("");

    world
        .run("troubleshoot --command 'exit 125'")
        .exits(1)
        .says("could not tell whether");
}

#[test]
fn a_change_that_trades_a_crash_for_garbage_is_no_remedy() {
    let world = serving_with("crashes-without:128 babbles-without:none", "", "-ub 128");

    let found = world.run("troubleshoot --json -- -ub 256").json();

    assert!(
        each(&found["tried"], "outcome").contains(&"another failure: wrong answers"),
        "{found:#}"
    );
    assert!(
        !found["remedies"].to_string().contains("-ub 128"),
        "{found:#}"
    );
}
