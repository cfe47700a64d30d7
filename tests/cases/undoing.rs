//! Every change to a server succeeds or is undone, and no pause is longer or ruder than it must be.

use crate::support::*;

const BACK: &str = "The change was undone, and the old server is back.";

/// All that a failed change must leave as it was.
fn everything(world: &WithSystemd) -> impl PartialEq + std::fmt::Debug + use<> {
    let mut server = world.server();
    server["pid"].take();
    let files = [UNIT, "my store/current.env", "box/rocbake.lock"].map(|it| read(world.path(it)));
    let mut status = world.json("service status");
    status[0]["uptime"].take();
    (server, files, world.link("current"), status)
}

#[test]
fn an_install_that_fails_leaves_the_old_server_with_its_flags_and_key() {
    let world = WithSystemd::serving("", "-c 4096 --api-key mine");
    write(world.path("box/bad.gguf"), format!("{GGUF}damaged"));
    let before = everything(&world);

    world
        .install("", "--typo")
        .exits(1)
        .says("invalid argument: --typo")
        .says(BACK);
    assert_eq!(everything(&world), before);
    world
        .run("service set --model bad.gguf")
        .exits(1)
        .says(BACK);
    assert_eq!(everything(&world), before);
}

#[test]
fn a_switch_whose_server_does_not_start_is_undone() {
    let world = WithSystemd::serving("", "");
    world.release("v1.1.0", "no-memory");
    world.run("build --ref v1.1.0").ok();
    let before = everything(&world);

    for line in ["use box@v1.1.0", "build --ref v1.1.0 --use"] {
        world.run(line).exits(1).says("[gpu-memory]").says(BACK);
        assert_eq!(everything(&world), before);
    }
    world.run("rollback").exits(1).says("no earlier build");
}

#[test]
fn a_recipe_whose_variables_break_the_server_changes_nothing() {
    let world = WithSystemd::serving("", "");
    let before = everything(&world);
    world.recipe("env.LLAMA_ARG_CHAT_TEMPLATE_FILE = 'gone'");

    world.run("build").exits(1).says("gone does not exist");

    assert_eq!(everything(&world), before);
}

#[test]
fn an_undo_says_so_if_the_old_server_is_not_back() {
    let world = WithSystemd::serving("", "");
    write(world.path("box/my model.gguf"), format!("{GGUF}damaged"));

    world
        .run("service set -- -c 1")
        .exits(1)
        .says("the old server is not back");

    write(world.path("box/my model.gguf"), GGUF);
    wait_until("systemd has tried again", || !world.server().is_null());
}

#[test]
fn an_upgrade_starts_the_server_once() {
    let world = WithSystemd::serving("", "-c 4096");
    world.release("v1.1.0", "");
    let port = world.port;
    let gate = format!("! curl -s 127.0.0.1:{port} && echo \"$ROCBAKE_MODEL $*\" > seen");

    world
        .run(&format!("upgrade --gate command --command '{gate}'"))
        .ok()
        .says("Upgraded");

    assert_eq!(world.loads(), ["v1.1.0"]);
    let seen = read(world.path("box/seen"));
    assert!(
        seen.ends_with(&format!("my model.gguf --port {port} -c 4096\n")),
        "{seen}"
    );
}

#[test]
fn a_held_night_waits_for_the_old_server_and_says_if_that_fails() {
    let world = WithSystemd::serving("", "");
    world.release("v1.1.0", "");
    world
        .run("nightly --command false")
        .exits(1)
        .says("Kept the old build");
    assert_eq!(world.server()["tag"], "v1.0.0");

    world
        .run("nightly --command 'printf damaged > \"$ROCBAKE_MODEL\"; false'")
        .exits(1)
        .says("the server is not back");
}

#[test]
fn a_night_goes_back_when_the_server_never_gets_healthy() {
    let world = WithSystemd::serving("check = { gates = ['starts'], timeout = 8 }", "");
    let before = everything(&world);
    world.release("v1.1.0", "never-ready");

    world
        .run("nightly")
        .exits(1)
        .says("Kept the old build")
        .says("was not ready after 8 s")
        .says(BACK);

    assert_eq!(everything(&world), before);
    world.run("nightly").ok().says("not tried again");
}

#[test]
fn a_restart_waits_for_the_answer_in_flight() {
    for flags in ["", "--no-slots"] {
        let world = WithSystemd::serving("", flags);
        let answer = world.start_an_answer();
        let log = world.path("restart.log");
        let mut command = world.command("service restart");
        let mut restart = command
            .stderr(std::fs::File::create(&log).unwrap())
            .spawn()
            .unwrap();

        wait_until("it waits", || {
            read(&log).contains("finish its answers, at most 120 s")
        });
        write(world.path("box/enough"), "");

        Run::from(answer).ok().says("the end");
        assert!(restart.wait().unwrap().success());
    }
}

#[test]
fn a_server_that_stays_busy_defers_a_night_and_yields_to_a_person() {
    let world = WithSystemd::serving("", "");
    world.config("service.wait_for_answers = 1");
    world.release("v1.1.0", "");
    let answer = world.start_an_answer();

    world
        .run("nightly")
        .exits(1)
        .says("Put off")
        .says("still answering after 1 s");
    assert_eq!(world.loads(), [""; 0]);

    world.run("upgrade").ok().says("its answer is cut");
    Run::from(answer).never_says("the end");
}

#[test]
fn a_server_that_ignores_the_signal_is_stopped_all_the_same() {
    let world = WithSystemd::with_a_build("");
    world.release("v1.1.0", "ignores-term");
    world.build("--ref v1.1.0 --use");
    world.install("", "").ok();
    // A unit of format 1 has no time limit of its own.
    write(
        world.path(UNIT),
        read(world.path(UNIT)).replace("TimeoutStopSec=15", "TimeoutStopSec=999"),
    );
    world.reboot();
    wait_until("it is back", || !world.server().is_null());

    world.run("service stop").ok();

    assert!(world.server().is_null());
}

#[test]
fn check_compare_and_bisect_pause_the_server_and_status_says_why() {
    let world = WithSystemd::serving("", "");
    world.release("v1.1.0", "");
    let rocbake = env!("CARGO_BIN_EXE_rocbake");
    let look = format!("{rocbake} status > words; {rocbake} status --json > json");
    let seen = || serde_json::from_str::<Value>(&read(world.path("box/json"))).unwrap();

    world
        .run(&format!("check --gate command --command '{look}'"))
        .ok();
    assert_eq!(seen()["service"]["state"], "paused");
    let words = read(world.path("box/words"));
    assert!(words.contains("paused since") && words.contains("while a build is checked"));

    let gate = format!("{look}; grep v1.0.0 \"$ROCBAKE_BUILD/bin/version\"");
    world
        .run(&format!(
            "bisect --good v1.0.0 --bad v1.1.0 --command '{gate}'"
        ))
        .ok();
    assert_eq!(seen()["service"]["paused"]["reason"], "bisect");

    let before = world.server()["pid"].take();
    world.run("compare box box --server").ok();
    assert_ne!(world.server()["pid"], before);
    assert_eq!(world.json("service status")[0]["state"], "running");
}

/// A world in which the trial `box@v1.1.0` is faster than what is served, and faster still with `-ub 1024`.
pub fn with_a_faster_build(flags: &str) -> WithSystemd {
    let world = WithSystemd::with_a_build("");
    world.release("v1.1.0", "fast likes-1024");
    world.run("build --ref v1.1.0").ok();
    world.install("", flags).ok();
    world
}

#[test]
fn tune_merges_its_winner_into_the_service_and_can_be_undone() {
    let world = with_a_faster_build("-c 4096 --api-key SECRET");
    let port = world.port.to_string();

    let run = world
        .run("tune --json --apply -- -c 1024")
        .ok()
        .never_says("SECRET");

    let server = world.server();
    assert_eq!(server["tag"], "v1.1.0");
    assert_eq!(server["keys"], json!(["SECRET"]));
    let flags = || world.json("service status")[0]["args"].take();
    assert_eq!(
        flags(),
        json!(["--port", port, "-c", "1024", "-ub", "1024"])
    );
    for line in run.json()["undo"].as_array().unwrap() {
        world.run(text(line).trim_start_matches("rocbake ")).ok();
    }
    assert_eq!(world.server()["tag"], "v1.0.0");
    assert_eq!(world.server()["keys"], json!(["SECRET"]));
    assert_eq!(flags(), json!(["--port", port, "-c", "4096"]));
}

#[test]
fn tune_does_not_put_a_revoked_key_back() {
    let world = with_a_faster_build("--api-key revoked");
    let (rocbake, port) = (env!("CARGO_BIN_EXE_rocbake"), world.port);
    world.recipe(&format!(
        "check.before_check = '{rocbake} service install -m \"my model.gguf\" -- --port {port} --api-key fresh'"
    ));

    world.run("tune --apply").ok();

    assert_eq!(world.server()["tag"], "v1.1.0");
    assert_eq!(world.server()["keys"], json!(["fresh"]));
}
