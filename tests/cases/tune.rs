//! `tune` with Debian's real llama-server. tests/testbed/test runs these, one at a time.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::programs::{MODEL, ON_LLVMPIPE, PROGRAMS};
use crate::support::*;

/// The server is halted for most of the time.
const SLOW: &str = "case $0 in *llama-server)
    (while kill -STOP $$; do sleep 0.004; kill -CONT $$; sleep 0.001; done) > /dev/null 2>&1 &
esac";
const WRONG: &str = r#"set -- "$@" --override-kv llama.attention.layer_norm_rms_epsilon=float:100"#;
const TOO_LARGE: &str = "echo 'cudaMalloc failed: out of memory'; exit 1";
const HANGS: &str = "trap '' TERM; exec sleep 600";
/// A run has to last much longer than one of those halts. On llvmpipe, a small context sees to that.
const ON_THE_CPU: &str = "-c 4096 -t 1";
const SMALL: &str = "-c 256 -t 1";

/// Makes a variant for each name, of which the first is current. Its programs first run the shell line.
fn with_planted(env: &str, variants: &[(&str, &str)]) -> WithSystemd {
    let world = WithSystemd::new(World::new());
    let wrapper = |name| {
        format!(
            "PATH=/usr/bin:/bin\n\
            case $1 in --help|--version|--list-devices) ;; *) echo $$ >> {pids:?}; eval \"$PLANTED\";; esac\n\
            exec {PROGRAMS}/{name} \"$@\"",
            pids = world.path("pids")
        )
    };
    world.repo.replace_cli(&wrapper("llama-cli"));
    for name in ["llama-server", "llama-perplexity"] {
        world.repo.program(name, &wrapper(name));
    }
    world.repo.release("v1.0.0");
    world.recipe(&format!(
        "{env}\ncheck = {{ perplexity_tolerance = 1, timeout = 30 }}"
    ));
    for (name, line) in variants.iter().rev() {
        let line = format!("{line}\n# {name}");
        write(
            world.path(&format!("box/profiles/{name}.toml")),
            format!("env.PLANTED = {line:?}"),
        );
        world.build(&format!("-p {name}"));
    }
    world
}

fn tune(world: &WithSystemd, flags: &str) -> Value {
    world
        .run(&format!("tune --json --model {MODEL} {flags}"))
        .ok()
        .json()
}

fn result<'a>(tuned: &'a Value, label: &str) -> &'a Value {
    let results = tuned["results"].as_array().unwrap();
    results.iter().find(|it| it["label"] == label).expect(label)
}

fn servers_are_gone(world: &World) -> bool {
    !read(world.path("pids")).lines().any(is_running)
}

/// `wrong` is the fastest, `right` is faster than what is in use, and `right` is faster still with `-ub 1024`.
fn finds_what_was_planted(env: &str, arguments: &str) {
    let slow_unless_tuned = format!(r#"case "$*" in *"-ub 1024"*) ;; *) {SLOW} ;; esac"#);
    let slower = SLOW.replace("0.004", "0.012");
    let world = with_planted(
        env,
        &[
            ("old", &slower),
            ("right", &slow_unless_tuned),
            ("wrong", WRONG),
            ("large", TOO_LARGE),
        ],
    );

    let tuned = tune(&world, &format!("--svg chart.svg -- {arguments}"));

    assert_eq!(tuned["winner"]["variant"], "box+right", "{tuned:#}");
    assert_eq!(
        tuned["winner"]["args"],
        json!(Vec::from_iter(arguments.split(' ').chain(["-ub", "1024"]))),
        "{tuned:#}"
    );
    let wrong = result(&tuned, "box+wrong");
    assert_eq!(wrong["status"], "refused");
    assert!(wrong["generation"].as_f64() > result(&tuned, "box+right")["generation"].as_f64());
    assert!(text(&result(&tuned, "box+large")["detail"]).contains("[gpu-memory]"));
    assert!(read(world.path("box/chart.svg")).contains("box+right -ub 1024"));
    assert!(servers_are_gone(&world));
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_the_planted_build_and_flag_on_the_cpu() {
    finds_what_was_planted("", ON_THE_CPU);
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_the_planted_build_and_flag_on_llvmpipe() {
    finds_what_was_planted(ON_LLVMPIPE, SMALL);
}

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn the_build_in_use_loses_if_its_output_on_the_gpu_is_wrong() {
    let wrong_on_the_gpu = format!(r#"case "$*" in *" none"*) ;; *) {WRONG} ;; esac"#);
    // No flag is of interest here, and a server that refuses them saves the time.
    let right = r#"case "$0 $*" in *llama-server*" -ub "*) exit 1 ;; esac"#;
    let world = with_planted(
        ON_LLVMPIPE,
        &[("wrong", &wrong_on_the_gpu), ("right", right)],
    );

    let tuned = tune(&world, &format!("-- {SMALL}"));

    assert_eq!(tuned["winner"]["variant"], "box+right", "{tuned:#}");
    assert_eq!(result(&tuned, "box+wrong")["status"], "refused");
}

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn the_winner_is_put_into_the_service_and_can_be_undone() {
    let world = with_planted("", &[("old", SLOW), ("right", "")]);
    let port = world.port;
    world
        .run(&format!(
            "service install --model {MODEL} -- --port {port} {ON_THE_CPU}"
        ))
        .ok();
    let in_use = || world.json("show")["variant"].clone();

    let tuned = world.run("tune --json --apply").ok().json();

    assert_eq!(in_use(), "box+right");
    assert!(world.ask("/health", &[]).is_some());
    for line in tuned["undo"].as_array().unwrap() {
        world.run(text(line).trim_start_matches("rocbake ")).ok();
    }
    assert_eq!(in_use(), "box+old");
    assert!(world.ask("/health", &[]).is_some());

    world
        .run(&format!(
            "compare box+old box+right --server --model {MODEL} -- {ON_THE_CPU}"
        ))
        .ok()
        .says("faster");
}

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn a_server_that_hangs_is_skipped_and_outlives_no_end_of_rocbake() {
    let world = with_planted("", &[("hangs", HANGS)]);
    let line = format!("tune --model {MODEL}");
    world
        .run(&format!("{line} --minutes 0.1"))
        .exits(1)
        .says("--minutes");
    assert!(servers_are_gone(&world));

    for signal in [Signal::INT, Signal::KILL] {
        write(world.path("pids"), "");
        let mut tuning = world.command(&line).stderr(Stdio::null()).spawn().unwrap();
        wait_until("a server has started", || !servers_are_gone(&world));
        kill_process(Pid::from_child(&tuning), signal).unwrap();
        tuning.wait().unwrap();
        wait_until("the server is gone", || servers_are_gone(&world));
    }
}

/// The manual's figure comes from this.
#[test]
#[ignore = "takes minutes: run tests/testbed/test twenty_tunings"]
fn twenty_tunings_keep_the_current_one_of_identical_builds() {
    let world = with_planted(
        "",
        &[
            ("current", ""),
            ("second", ""),
            ("third", ""),
            ("fourth", ""),
        ],
    );

    let is_kept = |_: &u32| tune(&world, &format!("-- {ON_THE_CPU}"))["changed"] == false;
    let kept = (0..20).filter(is_kept).count();

    println!("the current build and its arguments were kept in {kept} of 20 runs");
    assert!(kept >= 19);
}
