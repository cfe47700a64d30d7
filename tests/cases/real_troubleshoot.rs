//! `troubleshoot` with faults that are planted before Debian's real llama-server. tests/testbed/test runs these.

use std::time::Instant;

use super::programs::{MODEL as TINY, release};
use super::real_answers::MODEL as TRAINED;
use crate::support::*;

const SMALL: &str = "-c 768 -ub 64 -t 1";
const CRASH: &str = "kill -SEGV $$";
const THIRTY_FLAGS: &str = "-c 768 -ub 64 -t 1 -tb 1 -b 256 --temp 0.6 --top-p 0.9 --min-p 0.02 --typical 0.99 \
    --repeat-last-n 32 --repeat-penalty 1.0 --presence-penalty 0 --frequency-penalty 0 --dry-base 1.7 --seed 3 \
    --keep 0 --poll 40 --timeout 500 --threads-http 4 --top-k 13 --cache-ram 64 --ctx-checkpoints 2 --jinja \
    --metrics --props --no-warmup --slot-prompt-similarity 0.2 --xtc-threshold 0.2 --mirostat-lr 0.2 --no-webui";

fn spoil(fault: &str) -> String {
    format!(
        r#"exec python3 {:?} {fault} "$@""#,
        fixture("server/spoiler.py")
    )
}

/// A shell condition that holds where the server has these words among its flags.
fn has(words: &str) -> String {
    format!(r#"echo " $* " | grep -qe " {words} ""#)
}

/// Releases and builds a server that runs `fault` wherever it is to load a model and the `condition` holds.
fn plant(world: &World, tag: &str, condition: &str, fault: &str) {
    let line =
        format!(r#"case "$*" in *.gguf*) echo >>~/loads; if {condition}; then {fault}; fi;; esac"#);
    release(world, tag, &[("llama-server", &line)]);
    world.run("update").ok();
    world.build("");
}

fn planted(condition: &str, fault: &str) -> World {
    let world = World::new();
    world
        .source_with_vulkan()
        .hosts_glslc_without("nothing")
        .mesa("25.0.0");
    world.config("service.stuck_after = 20");
    plant(&world, "v1.0.0", condition, fault);
    world
}

/// Each remedy starts with the words in its place.
#[track_caller]
fn assert_finds(world: &World, arguments: &str, kind: &str, remedies: &[&str]) -> Value {
    let start = Instant::now();
    let found = world
        .run_with_own_bin(&format!("troubleshoot --json {arguments}"))
        .json();
    let mut changes = each(&found["remedies"], "change");
    let loads = read(world.path("loads")).len();
    println!(
        "{changes:?} after {loads} loads and {} s",
        start.elapsed().as_secs()
    );
    changes.sort_unstable();
    assert_eq!(found["failure"]["kind"], kind, "{found:#}");
    assert_eq!(changes.len(), remedies.len(), "{found:#}");
    for (change, expected) in changes.iter().zip(remedies) {
        assert!(change.starts_with(expected), "{found:#}");
    }
    found
}

fn tiny(flags: &str) -> String {
    format!("-m {TINY} -- {SMALL} {flags}")
}

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn one_flag_of_thirty() {
    let world = planted(&has("--top-k 13"), CRASH);
    assert_eq!(THIRTY_FLAGS.split(" -").count(), 30);

    assert_finds(
        &world,
        &format!("-m {TINY} -- {THIRTY_FLAGS}"),
        "crash",
        &["Do without --top-k 13."],
    );

    let notes: Value =
        serde_json::from_str(&read(world.store.join("cache/last-troubleshooting.json"))).unwrap();
    let trials = notes["trials"].as_array().unwrap();
    let is_unchanged = |trial: &Value| trial["change"] == serde_json::json!([]);
    let found = trials[1..].iter().position(is_unchanged).unwrap() + 1;
    let confirmed = trials
        .iter()
        .position(|trial| !trial["ability"].is_null())
        .unwrap()
        + 1;
    println!("It was found in {found} loads, and confirmed at load {confirmed}.");
    assert!(found <= 12);
}

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn a_crash_with_two_requests() {
    let world = planted(&format!("! {}", has("-np 1")), &spoil("crash-with-two"));
    assert_finds(&world, &tiny(""), "crash", &["Add -np 1, which"]);
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_a_pair_of_flags() {
    let world = planted(
        &format!("{} && {}", has("--jinja"), has("--seed 3")),
        &spoil("crash"),
    );
    assert_finds(
        &world,
        &tiny("--jinja --keep 0 --seed 3"),
        "crash",
        &["Do without --jinja.", "Do without --seed 3."],
    );
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_a_variable() {
    let world = planted(r#"[ -n "$GGML_BAD" ]"#, "exit 1");
    world
        .recipe("env = { GGML_BAD = 1, GGML_GOOD = 1 }")
        .build("");
    assert_finds(&world, &tiny(""), "error", &["Do without GGML_BAD=1."]);
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_a_safe_setting() {
    let world = planted(r#"[ -z "$GGML_CUDA_DISABLE_GRAPHS" ]"#, &spoil("crash"));
    assert_finds(
        &world,
        &tiny(""),
        "crash",
        &["Add GGML_CUDA_DISABLE_GRAPHS=1, which"],
    );
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_the_build() {
    let world = planted("false", ":");
    let good = world.link("current");
    plant(&world, "v1.1.0", "true", &spoil("crash"));
    let found = assert_finds(
        &world,
        &tiny(""),
        "crash",
        &[&format!("Use the build {good:.8},")],
    );
    assert!(text(&found["bisect"]).starts_with("rocbake bisect --good"));
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_the_back_end() {
    let world = planted(r#"[ -e "${0%/*}/../rocm" ]"#, CRASH);
    assert_finds(
        &world,
        &tiny(""),
        "crash",
        &["Use the build box+vulkan-only,"],
    );
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_the_rocm() {
    let world = planted(
        r#"! grep -qs 10.1.0 "${0%/*}/../rocm/.info/version""#,
        CRASH,
    );
    world.offer("10.1.0");
    let found = assert_finds(&world, &tiny(""), "crash", &["Use the build"]);
    assert!(text(&found["remedies"][0]["change"]).contains("ROCm 10.1.0"));
}

/// Nothing is planted here: the flag really ruins the answers.
#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_garbage() {
    let world = planted("false", ":");
    let arguments = format!("-m {TRAINED} -- {SMALL} --rope-freq-base 100");
    assert_finds(
        &world,
        &arguments,
        "wrong-answers",
        &["Do without --rope-freq-base 100."],
    );
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_a_stall() {
    let world = planted(&has("--poll 40"), &spoil("hang"));
    world.config("service.stuck_after = 8");
    assert_finds(
        &world,
        &tiny("--poll 40"),
        "stall",
        &["Do without --poll 40."],
    );
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_a_crash_at_depth() {
    let world = planted(&has("--keep 0"), &spoil("crash-at-depth"));
    let arguments = format!("--depth 1800 {}", tiny("-c 2048 --keep 0"));
    let found = assert_finds(&world, &arguments, "crash", &["Do without --keep 0."]);
    assert_eq!(found["failure"]["during"], "a chat of 1800 tokens");
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_a_crash_one_time_in_three() {
    let by_chance = "[ $(($(wc -c <~/loads | cksum | cut -d ' ' -f 1) % 3)) = 0 ]";
    let world = planted(&format!("{} && {by_chance}", has("--keep 0")), CRASH);
    assert_finds(
        &world,
        &tiny("--keep 0"),
        "crash",
        &["Do without --keep 0."],
    );
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_twenty_runs_on_a_sound_server() {
    let world = planted("false", ":");
    for run in 0..20 {
        let model = if run % 5 == 0 { TRAINED } else { TINY };
        let found = world.json(&format!("troubleshoot -m {model} -- {SMALL} --seed {run}"));
        println!("{model}: {}", found["tried"]);
        assert_eq!(found["reproduced"], false, "{found:#}");
        assert_eq!(each(&found["tried"], "outcome"), ["passed 10 of 10"]);
    }
}
