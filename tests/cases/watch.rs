//! The watch brings a server back by day, and otherwise leaves it alone.

use std::time::Duration;

use crate::support::*;

/// Its `on_failure` writes to `~/told`.
pub fn watched(recipe: &str, flags: &str) -> WithSystemd {
    let world = WithSystemd::with_a_build(recipe);
    world.config(
        r#"service.stuck_after = 2
        check.on_failure = 'echo "$ROCBAKE_OUTCOME: $ROCBAKE_DETAIL" >> ~/told'"#,
    );
    write(world.path("told"), "");
    world.install("", flags).ok();
    world
}

fn watch_units(world: &WithSystemd) -> Vec<String> {
    let mut units = names_in(world.path(".config/systemd/user"));
    units.retain(|name| name.starts_with("rocbake-watch."));
    units
}

fn pause(seconds: u64) {
    std::thread::sleep(Duration::from_secs(seconds));
}

#[test]
fn a_stall_and_a_lost_device_each_end_in_a_restart_and_the_user_is_told_once() {
    let world = watched("", "");

    let stall = world.recovers_from(|| _ = world.send(60_000, "stall"));
    let lost = world.recovers_from(|| _ = world.send(700, "lost-device"));

    assert_eq!(
        (&stall["kind"], &stall["depth"]),
        (&"stuck".into(), &60_000.into())
    );
    assert_eq!(stall["build"], world.link("current"));
    assert_eq!(lost["kind"], "lost-device");
    assert!(text(&lost["diagnosis"]).contains("job-timeout"), "{lost}");
    let told = read(world.path("told"));
    assert!(
        told.starts_with("incident: The server llama made no progress"),
        "{told}"
    );
    assert_eq!(told.matches("incident:").count(), 1, "{told}");
    assert!(told.ends_with("run: rocbake troubleshoot\n"), "{told}");
    world
        .run("explain")
        .ok()
        .says("lost its GPU")
        .says("lockup_timeout");
    world.run("doctor").says("2 incidents in the last week");
    world
        .run("status")
        .ok()
        .says("2 incidents against the build");
}

#[test]
fn a_crash_is_recorded_with_its_cause_and_without_the_prompt() {
    let world = watched("", "");

    let crash = world.recovers_from(|| _ = world.send(900, "crash"));

    assert_eq!(crash["kind"], "crash");
    assert_eq!(
        crash["detail"],
        "The server llama crashed with SIGABRT, at a request of 900 tokens."
    );
    assert!(crash["log"].to_string().contains("illegal memory access"));
    assert_eq!(world.status()["incidents"].as_array().unwrap().len(), 1);
    for note in world.stored("services") {
        assert!(!read(world.store.join("services").join(note)).contains("my diary"));
    }
}

#[test]
fn an_answer_that_goes_on_and_a_stopped_service_are_left_alone() {
    let world = watched("", "");
    let pid = world.pid();
    let mut client = world.start_an_answer();
    pause(5);
    write(world.path("box/enough"), "");
    assert!(client.wait().unwrap().success());
    assert_eq!(world.pid(), pid);

    world.systemctl("stop rocbake-llama.service").ok();
    pause(3);

    assert_eq!(world.status()["state"], "stopped");
    assert_eq!(world.status()["incidents"], serde_json::json!([]));
}

#[test]
fn an_idle_server_falls_asleep_and_is_asked_for_nothing() {
    let world = watched("", "--sleep-idle-seconds 2");
    let is_asleep = || {
        world
            .ask("/props", &[])
            .unwrap()
            .contains(r#""is_sleeping": true"#)
    };
    world.send(100, "");
    wait_until("the watch has seen that", || {
        !world.status()["speed"].is_null()
    });
    wait_until("it sleeps", is_asleep);
    let log = read(world.path("systemd/rocbake-llama.service.log"));

    pause(3);

    assert!(is_asleep());
    assert_eq!(read(world.path("systemd/rocbake-llama.service.log")), log);
}

#[test]
fn status_gives_the_speed_of_real_requests() {
    let world = watched("", "");
    world.send(400, "");

    wait_until("the log is read", || !world.status()["speed"].is_null());

    let speed = serde_json::json!({"depth": 400, "prompt": 300.0, "generation": 45.0});
    assert_eq!(world.status()["speed"], speed);
    world
        .run("status")
        .ok()
        .says("reads 300 and writes 45 tokens a second")
        .says("up for");
}

#[test]
fn without_the_watch_a_stuck_server_shows_as_stuck_and_keeps_no_restart_waiting() {
    let world = WithSystemd::with_a_build("");
    world.config("service.stuck_after = 1\nservice.watch = false");
    world.install("", "").ok();
    world.send(100, "stall");

    wait_until("it is stuck", || world.status()["state"] == "stuck");

    assert!(watch_units(&world).is_empty());
    assert_eq!(world.status()["healthy"], false);
    world
        .run("doctor")
        .exits(1)
        .says("The service llama is stuck");
    let restart = world.run("service restart").ok();
    assert!(
        !restart.stderr.contains("finish its answers"),
        "{}",
        restart.stderr
    );
    assert_eq!(world.status()["state"], "running");
}

#[test]
fn the_watch_comes_and_goes_with_the_services_and_with_config_toml() {
    let world = watched("", "");
    assert_eq!(watch_units(&world).len(), 1);

    world.config("service.watch = false");
    world.run("service restart").ok();
    assert!(watch_units(&world).is_empty());

    world.config("");
    world.run("doctor").says("Nothing watches the server");
    world.run("service restart").ok();
    assert_eq!(watch_units(&world).len(), 1);

    world.run("service remove").ok();
    assert!(watch_units(&world).is_empty());
    assert!(world.stored("services").is_empty());
}

#[test]
fn a_journal_that_cannot_be_read_is_named_with_its_cure() {
    let world = watched("", "");
    write(world.path("systemd/volatile"), "");

    world.run("doctor").says("usermod -aG systemd-journal");
    world
        .run("service logs")
        .says("usermod -aG systemd-journal");
}
