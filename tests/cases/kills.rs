//! Kills each command that changes a server at each of its orders to systemd, and races pairs of them.
//!
//! CI takes a share of the kills, by the commit. `KILLS=all tests/run kills -- --nocapture` takes every one.

use std::os::unix::process::CommandExt;
use std::time::Duration;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::silent_systemd::with_systemctl;
use super::undoing::with_a_faster_build;
use crate::support::*;

const COMMANDS: usize = 10;

/// The ways in which rocbake ends: alone or with its children, by Ctrl-C, or with the power.
const KILLS: [&str; 4] = [
    "-KILL $PPID",
    "-KILL -$PPID",
    "-INT -$PPID",
    "-KILL -$PPID # and reboot",
];
/// Of this many kills, one is made, unless all are asked for.
const SHARE: usize = 5;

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
fn assert_comes_back_right(world: &WithSystemd, story: &str) {
    wait_until(&format!("the server is back after {story}"), || {
        state(world)["pending"].is_null() && !world.server().is_null()
    });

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
}

/// Runs a command, and kills it just before its order with this number. Says whether it got as far.
fn kill_at(world: &WithSystemd, line: &str, order: usize, how: &str) -> bool {
    let (count, landed) = (world.path("orders"), world.path("landed"));
    write(&count, "");
    write(&landed, "");
    // The recovery unit's rocbake finds the same `systemctl`, and is left alone.
    let kill = format!(
        "if [ $2 != show ] && [ -z \"$ROCBAKE_RECOVERING\" ] && echo >> {count:?} && [ $(wc -l < {count:?}) = {order} ]
        then echo yes > {landed:?}; kill {how}
        exit 1; fi"
    );
    with_systemctl(world, &kill, line).process_group(0).run();
    !read(landed).is_empty()
}

#[test]
fn after_a_kill_at_any_order_the_server_comes_back_right_by_itself() {
    let world = with_a_faster_build("--api-key key");
    let step = if std::env::var("KILLS").is_ok() {
        1
    } else {
        SHARE
    };
    let (mut kills, mut round) = (0, 0);

    for kind in 0..COMMANDS {
        for order in (1 + (kind + commit_number()) % step..).step_by(step) {
            round += 1;
            let how = KILLS[round % KILLS.len()];
            let line = command(&world, kind, round);
            let has_landed = kill_at(&world, &line, order, how);
            if has_landed && how.ends_with("reboot") {
                world.reboot();
            }
            assert_comes_back_right(
                &world,
                &format!("`{line}`, with `kill {how}` at order {order}"),
            );
            if !has_landed {
                break;
            }
            kills += 1;
        }
    }
    println!("{kills} kills");
    assert!(kills * step >= 3 * COMMANDS);
}

#[test]
fn two_changes_at_once_leave_the_server_right() {
    let world = with_a_faster_build("--api-key key");
    let mut chance = TestRng::deterministic_rng(RngAlgorithm::ChaCha);

    for round in 0..3 {
        let lines =
            [0, 1].map(|side| command(&world, chance.random_range(0..COMMANDS), round * 2 + side));
        let first = world.command(&lines[0]).start();
        std::thread::sleep(Duration::from_millis(chance.random_range(0..300)));
        let second = world.command(&lines[1]).start();

        for (run, line) in [first, second].map(Run::from).into_iter().zip(&lines) {
            let run = run.never_says("not back");
            // A tuning is too short here to be sure of a result, and the other command may take away what to go back to.
            if !line.starts_with("tune") && line != "rollback" {
                run.exits(line.contains("--typo").into());
            }
        }
        assert!(!world.server().is_null(), "{lines:?}");
        assert_comes_back_right(&world, &format!("{lines:?}"));
    }
}
