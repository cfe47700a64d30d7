//! The watch over Debian's real llama-server with the trained model. tests/testbed/test runs these.

use std::time::{Duration, Instant};

use serde_json::json;

use super::real_answers::{FLAGS, MODEL, night, serving, spoiling};
use crate::support::*;

const STUCK_AFTER: u64 = 10;

fn watched(flags: &str) -> WithSystemd {
    let world = serving("check.gates = ['starts', 'answers']", MODEL, flags);
    world.config(&format!("service.stuck_after = {STUCK_AFTER}"));
    world
}

fn complete(world: &WithSystemd, request: &Value) -> Option<String> {
    world.ask("/completion", &["-d", &request.to_string()])
}

fn assert_recovers(world: &WithSystemd, kind: &str, fault: impl FnOnce()) {
    let start = Instant::now();
    let incident = world.recovers_from(fault);
    let answer = complete(
        world,
        &json!({"prompt": "The capital of France is", "temperature": 0, "n_predict": 4}),
    );
    println!(
        "It answered {} s after this: {incident:#}",
        start.elapsed().as_secs()
    );
    assert_eq!(incident["kind"], kind);
    assert!(answer.unwrap().contains("Paris"));
}

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn a_stall_behind_a_good_health_ends_in_a_server_that_answers() {
    let world = watched(&format!("{FLAGS} -t 1"));
    let long_answer = json!({"prompt": "Once", "n_predict": 700, "ignore_eos": true});
    std::thread::scope(|scope| {
        scope.spawn(|| complete(&world, &long_answer));
        wait_until("it writes", || {
            world
                .ask("/slots", &[])
                .unwrap()
                .contains(r#""is_processing":true"#)
        });
        assert_recovers(&world, "stuck", || {
            let halt = fixture("server/halt_thread.py");
            let mut halting = world.program("python3").arg(halt).arg(world.pid()).start();
            scope.spawn(move || halting.wait());
            std::thread::sleep(Duration::from_secs(2));
            assert!(world.ask("/health", &["--max-time", "2"]).is_some());
        });
    });
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_a_stopped_process() {
    let world = watched(FLAGS);
    assert_recovers(&world, "stuck", || world.signal("STOP"));
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_a_build_that_fails_in_use() {
    let world = watched(&format!("{FLAGS} -t 1"));
    let good = world.link("current");
    let night = night(&world, 0, &spoiling("fails-in-use"), &["llama-server"]);
    assert_eq!(night["outcome"], "promoted", "{night:#}");

    for (prompt, kind) in [
        ("lose the device", "lost-device"),
        ("crash", "crash"),
        ("crash", "crash"),
    ] {
        assert_ne!(world.link("current"), good);
        let request = json!({"prompt": format!("{prompt} by day")});
        assert_recovers(&world, kind, || _ = complete(&world, &request));
    }

    assert_eq!(world.link("current"), good);
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_a_routers_model_that_stalls_and_crashes() {
    let world = watched(FLAGS);
    std::fs::create_dir(world.path("box/models")).unwrap();
    std::os::unix::fs::symlink(MODEL, world.path("box/models/small.gguf")).unwrap();
    world.run("service set --model models").ok();
    let request = json!({"model": "small", "prompt": "Hi", "n_predict": 4});
    let signal_the_model = |name: &str| {
        let line = format!("kill -{name} $(cat /proc/{}/task/*/children)", world.pid());
        world.program("sh").args(["-c", &line]).run().ok();
    };

    let stall = world.recovers_from(|| {
        signal_the_model("STOP");
        world.ask(
            "/completion",
            &["--max-time", "1", "-d", &request.to_string()],
        );
    });
    assert!(complete(&world, &request).is_some());
    signal_the_model("ABRT");
    wait_until("the crash is seen", || {
        !world.status()["incidents"][1].is_null()
    });

    let crash = &world.status()["incidents"][1];
    assert_eq!([&stall["kind"], &stall["model"]], ["stuck", "small"]);
    assert_eq!([&crash["kind"], &crash["model"]], ["crash", "small"]);
}

/// With one thread, a batch of the longest prompt takes several times `stuck_after`.
#[test]
#[ignore = "takes half an hour: run tests/testbed/test half_an_hour"]
fn half_an_hour_of_healthy_load_restarts_nothing() {
    let world = watched("-c 8192 -t 1");
    let pid = world.pid();
    let start = Instant::now();
    let client = |first: usize| {
        let sizes = [
            (10, 200),
            (4500, 8),
            (300, 64),
            (1, 1),
            (2200, 300),
            (60, 500),
        ];
        for round in (first..).take_while(|_| start.elapsed() < Duration::from_mins(30)) {
            let (words, tokens) = sizes[round % sizes.len()];
            let prompt = format!(
                "{first} {round} {}",
                "the river ".repeat(words / (2 + 6 * first))
            );
            let request = json!({"prompt": prompt, "n_predict": tokens, "ignore_eos": true, "stream": round % 2 == 0});
            let asked = Instant::now();
            assert!(complete(&world, &request).is_some());
            println!(
                "{} s for a prompt of {} bytes",
                asked.elapsed().as_secs(),
                prompt.len()
            );
            std::thread::sleep(Duration::from_secs((round * 7 % 25) as u64));
        }
    };

    std::thread::scope(|scope| {
        scope.spawn(|| client(1));
        client(0);
    });

    assert_eq!(world.status()["incidents"], json!([]));
    assert_eq!(world.pid(), pid);
}
