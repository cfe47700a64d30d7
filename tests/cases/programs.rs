//! The gates and `compare` against real llama.cpp programs on the CPU. tests/programs runs these.

use crate::support::*;

fn prefix() -> String {
    std::env::var("ROCBAKE_TEST_PROGRAMS").expect("run tests/programs")
}

/// Releases a source whose programs are the real ones, each started after its shell line.
fn release(world: &World, tag: &str, [bench, perplexity]: [&str; 2]) {
    for (name, line) in [("llama-bench", bench), ("llama-perplexity", perplexity)] {
        world.repo.program(name, &format!("PATH=/usr/bin:/bin\n{line}\nexec {}/bin/{name} \"$@\"", prefix()));
    }
    world.repo.release(tag);
}

/// The stand-in library lists a GPU, so the perplexity gate runs. The real programs compute on the CPU.
fn started() -> World {
    let world = World::new();
    release(&world, "v1.0.0", ["", ""]);
    let as_for_the_server = "-t 1 -fa on --no-mmap -nkvo -ngl all -ot a=CPU,b=CPU -ctk q8_0";
    let check = format!("model = '{}/tiny.gguf'\nargs = {:?}", prefix(), Vec::from_iter(as_for_the_server.split(' ')));
    world
        .recipe(&format!(
            "env.STANDIN_GPUS = 1\n[check]\nperplexity_tolerance = 1\nrequire = ['perplexity', 'speed']\n{check}"
        ))
        .build("");
    world
}

/// Three busy loops on the one core that the program may use, for as long as it lives.
const STEALS_THE_CPU: &str = r#"if [ "$1" != --help ]; then
    taskset -pc "$(taskset -pc $$ | sed 's/.*[ ,-]//')" $$ > /dev/null
    for thief in 1 2 3; do (while kill -0 $$; do :; done) > /dev/null 2>&1 & done
fi"#;

#[test]
#[ignore = "needs real llama.cpp programs: run tests/programs"]
fn a_build_passes_against_itself() {
    let world = started();

    let gates = &world.json("check --against box")["gates"];

    assert_eq!(each(gates, "status")[3..5], ["passed", "passed"], "{gates}");
    assert!(text(&gates[4]["detail"]).contains("generation at depth 0"));
}

#[test]
#[ignore = "needs real llama.cpp programs: run tests/programs"]
fn a_real_slowdown_is_held_and_compare_shows_it() {
    let world = started();
    release(&world, "v1.1.0", [STEALS_THE_CPU, ""]);

    let night = &world.run("nightly --json").exits(1).json()[0];
    assert_eq!(
        (text(&night["outcome"]), &each(&night["gates"], "status")[3..5]),
        ("held", &["passed", "failed"][..]),
        "{night}"
    );

    let compared = world.json(&format!("compare box {} --depth 0,256 --rounds 5 -- -t 1 -p 512", text(&night["id"])));
    let results = compared["results"].as_array().unwrap();
    assert_eq!(results.len(), 4);
    assert!(
        results.iter().any(|result| result["tie"] == false && result["change"].as_f64().unwrap() < -0.3),
        "{compared}"
    );
    assert!(compared["differences"].to_string().contains("v1.0.0 -> v1.1.0"));
}

#[test]
#[ignore = "needs real llama.cpp programs: run tests/programs"]
fn really_wrong_output_is_held() {
    let world = started();
    let wrong = r#"case $* in *'--device none'* | --help | --version) ;; *) set -- "$@" --override-kv llama.attention.layer_norm_rms_epsilon=float:100;; esac"#;
    release(&world, "v1.1.0", ["", wrong]);

    let night = &world.run("nightly --json --gate perplexity --require perplexity").exits(1).json()[0];

    assert_eq!(each(&night["gates"], "status"), ["failed"]);
    assert!(text(&night["gates"][0]["detail"]).contains("apart"), "{night}");
}
