//! Kills the commands that change a server at random points, and races pairs of them.
//!
//! `KILLS=100 tests/run kills -- --nocapture` is the long form.

use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::undoing::with_a_faster_build;
use crate::support::*;

const COMMANDS: usize = 10;

fn rounds() -> usize {
    std::env::var("KILLS").map_or(COMMANDS, |count| count.parse().unwrap())
}

/// One of the commands, such that it changes or pauses the server as that is now. `round` makes it unlike the last.
fn command(world: &WithSystemd, kind: usize, round: usize) -> String {
    let on_the_trial = world.link("current") == world.link("variants/box@v1.1.0");
    let other = if on_the_trial { "box" } else { "box@v1.1.0" };
    let port = world.port;
    match kind {
        0 => format!("use {other}"),
        1 => "rollback".into(),
        2 => format!("service install -m 'my model.gguf' -- --port {port} --api-key key{round}"),
        3 => format!("service set -- -c {}", 1000 + round),
        4 => "service set -- --typo".into(),
        5 => "service restart".into(),
        6 => "check --gate command --command 'sleep 0.2'".into(),
        7 => format!("tune --apply --minutes 0.05 -- -c {}", 2000 + round),
        8 => {
            world.recipe(&format!("env.ROUND = {round}"));
            "build".into()
        }
        _ => {
            world.run("use box").ok();
            world.release(&format!("v2.{round}.0"), "");
            "upgrade --gate starts".into()
        }
    }
}

fn state(world: &World) -> Value {
    serde_json::from_str(&read(world.store.join("state.json"))).unwrap()
}

/// Runs no rocbake until the server is back, so that nothing but the recovery can have brought it back.
#[track_caller]
fn assert_comes_back_right(world: &WithSystemd, story: &str) -> Duration {
    let start = Instant::now();
    wait_until(&format!("the server is back after {story}"), || {
        state(world)["pending"].is_null() && !world.server().is_null()
    });
    let away = start.elapsed();

    let server = world.server();
    let status = world.json("status");
    assert_eq!(status["service"]["state"], "running", "{story}");
    assert_eq!(server["build"], status["current"]["id"], "{story}");
    let named = status["service"]["args"].as_array().unwrap();
    assert!(
        server["args"].as_array().unwrap().ends_with(named),
        "{story}: {server} {status}"
    );

    let state = state(world);
    let typed = state["services"]["llama"]["args"].as_array().unwrap();
    let key = typed.iter().find(|word| text(word).starts_with("key"));
    assert_eq!(server["keys"], json!([key]), "{story}");
    let head = state["variants"]["box"]["history"]
        .as_array()
        .unwrap()
        .last()
        .unwrap();
    assert!(
        world
            .lock()
            .contains(text(&head["pins"]["source"]["commit"])),
        "{story}"
    );
    away
}

#[test]
fn after_a_kill_at_any_point_the_server_comes_back_right_by_itself() {
    let world = with_a_faster_build("--api-key key");
    let mut chance = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let (mut kills, mut in_the_middle, mut longest) = (0, 0, Duration::ZERO);
    let mut round = 0;

    while kills < rounds() {
        round += 1;
        let line = command(&world, kills % COMMANDS, round);
        world.orders();
        let mut rocbake = world.command(&line).process_group(0).start();
        // The kill comes a little after one of its orders to systemd, so that compiling takes none of the chances.
        let orders = chance.random_range(1..8);
        let calls = world.path("systemd/calls");
        while rocbake.try_wait().unwrap().is_none()
            && read(&calls)
                .lines()
                .filter(|call| !call.starts_with("show"))
                .count()
                < orders
        {
            std::thread::sleep(Duration::from_millis(2));
        }
        std::thread::sleep(Duration::from_millis(chance.random_range(0..500)));
        let way = chance.random_range(0..4);
        if rocbake.try_wait().unwrap().is_some() {
            assert_comes_back_right(&world, &line);
            // A rollback that had nothing to go back to gets something.
            world.run(&command(&world, 0, round)).ok();
            continue;
        }

        let pid = Pid::from_child(&rocbake);
        in_the_middle += usize::from(!state(&world)["pending"].is_null());
        match way {
            0 => kill_process(pid, Signal::KILL),
            1 => kill_process_group(pid, Signal::INT),
            _ => kill_process_group(pid, Signal::KILL),
        }
        .unwrap();
        rocbake.wait().unwrap();
        if way == 3 {
            world.reboot();
        }
        kills += 1;
        let story = format!("`{line}`, ended in way {way} in round {round}");
        longest = longest.max(assert_comes_back_right(&world, &story));
    }
    println!(
        "{kills} kills, {in_the_middle} with the server stopped; it was back within {longest:.1?}"
    );
    assert!(in_the_middle > 0);
}

#[test]
fn two_changes_at_once_leave_the_server_right() {
    let world = with_a_faster_build("--api-key key");
    let mut chance = TestRng::deterministic_rng(RngAlgorithm::ChaCha);

    for round in 0..rounds() / 3 {
        let lines =
            [0, 1].map(|side| command(&world, chance.random_range(0..COMMANDS), round * 2 + side));
        let first = world.command(&lines[0]).start();
        std::thread::sleep(Duration::from_millis(chance.random_range(0..300)));
        let second = world.command(&lines[1]).start();

        for run in [first, second].map(Run::from) {
            run.never_says("not back").never_says("panicked");
        }
        assert!(!world.server().is_null(), "{lines:?}");
        assert_comes_back_right(&world, &format!("{lines:?}"));
    }
}
