//! The gates and `compare` against Debian's llama.cpp, on the CPU and on llvmpipe. tests/testbed/test runs these.

use crate::support::*;

pub const PROGRAMS: &str = "/testbed/programs/bin";
pub const MODEL: &str = "/testbed/programs/tiny.gguf";
/// ggml leaves out a software device unless it is asked for. Its shaders are compiled once for all tests.
pub const ON_LLVMPIPE: &str =
    "env = { GGML_VK_VISIBLE_DEVICES = 0, MESA_SHADER_CACHE_DIR = '/testbed/shaders' }";

/// Releases a source whose programs are the real ones. Those named in `planted` first run a shell line.
pub fn release(world: &World, tag: &str, planted: &[(&str, &str)]) {
    for name in [
        "llama-cli",
        "llama-server",
        "llama-bench",
        "llama-perplexity",
        "test-backend-ops",
    ] {
        let line = planted
            .iter()
            .find(|(program, _)| *program == name)
            .map_or("", |(_, line)| line);
        let body = format!("PATH=/usr/bin:/bin\n{line}\nexec {PROGRAMS}/{name} \"$@\"");
        match name {
            "llama-cli" => world.repo.replace_cli(&body),
            _ => world.repo.program(name, &body),
        };
    }
    world.repo.release(tag);
}

fn started(env: &str, arguments: &str) -> World {
    let world = World::new();
    release(&world, "v1.0.0", &[]);
    let arguments = Vec::from_iter(arguments.split(' '));
    let check = format!(
        "model = '{MODEL}'\nargs = {arguments:?}\nops = ['SCALE']\nperplexity_tolerance = 1"
    );
    world
        .recipe(&format!("{env}\n[check]\nserver = false\n{check}"))
        .build("");
    world
}

/// Three busy loops on the one core that the program may use, for as long as it lives.
const STEALS_THE_CPU: &str = r#"if [ "$1" != --help ]; then
    taskset -pc "$(taskset -pc $$ | sed 's/.*[ ,-]//')" $$ > /dev/null
    for thief in 1 2 3; do (while kill -0 $$; do :; done) > /dev/null 2>&1 & done
fi"#;

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn a_good_build_passes_on_llvmpipe() {
    let world = started(
        ON_LLVMPIPE,
        "-fa on --no-mmap --gpu-layers all -cmoe --jinja --no-mmproj --log-disable",
    );

    let gates = &world.json("check --gate device,ops,perplexity")["gates"];

    assert_eq!(each(gates, "status"), ["passed"; 3], "{gates}");
    assert_eq!(gates[0]["detail"], "Vulkan0");
    assert!(
        text(&gates[1]["detail"]).ends_with("tests on Vulkan0"),
        "{gates}"
    );
}

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn planted_wrong_results_on_llvmpipe_are_held() {
    let world = started(ON_LLVMPIPE, "-t 1");
    let spoiler = world.path("wrong_result.so");
    world
        .program("gcc")
        .args(["-shared", "-fPIC", "-o"])
        .args([&spoiler, &fixture("testbed/wrong_result.c")])
        .run()
        .ok();
    let wrong_kernel = format!("export LD_PRELOAD={spoiler:?}");
    let wrong_model = r#"case $* in *'--device none'* | --help | --version) ;;
        *) set -- "$@" --override-kv llama.attention.layer_norm_rms_epsilon=float:100;; esac"#;
    release(
        &world,
        "v1.1.0",
        &[
            ("test-backend-ops", &wrong_kernel),
            ("llama-perplexity", wrong_model),
        ],
    );

    let night = &world
        .run("nightly --json --gate ops,perplexity")
        .exits(1)
        .json()[0];

    assert_eq!(night["outcome"], "held");
    assert_eq!(each(&night["gates"], "status"), ["failed"; 2]);
    let details = each(&night["gates"], "detail");
    assert!(
        details[0].contains("these failed twice: SCALE(") && details[1].contains("apart"),
        "{night}"
    );
}

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn llama_bench_takes_what_people_give_the_server() {
    let world = started("", "-t 1");
    for arguments in [
        "-c 65536 -n 30000 --jinja --port 8080 --temp 0.6 -fitt 512,512",
        "-fa on --no-mmap -nkvo --gpu-layers all -cmoe -ot a=CPU,b=CPU -ctk q8_0",
    ] {
        let gates = &world.json(&format!("check --gate speed -- -t 1 {arguments}"))["gates"];
        assert!(
            text(&gates[0]["detail"]).contains("generation at depth 0"),
            "{gates}"
        );
    }
}

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn a_real_slowdown_is_held_and_compare_shows_it() {
    let world = started("", "-t 1 -p 512");
    // Noise may put a check off, but not three times in a row, and it never blames the build.
    let passes = |_| {
        let same = world.run("check --json --gate speed --against box").json();
        let gate = &same["gates"][0];
        let has_passed = gate["status"] == "passed";
        assert!(
            has_passed || text(&gate["detail"]).starts_with("could not tell"),
            "{same}"
        );
        has_passed
    };
    assert!((0..3).any(passes));
    release(&world, "v1.1.0", &[("llama-bench", STEALS_THE_CPU)]);

    let night = &world.run("nightly --json --gate speed").exits(1).json()[0];
    assert_eq!(night["outcome"], "held", "{night}");

    let compared = world.json(&format!(
        "compare box {} --depth 0,256 --rounds 5",
        text(&night["id"])
    ));
    let results = compared["results"].as_array().unwrap();
    assert_eq!(results.len(), 4);
    let is_clear_loss =
        |result: &Value| result["tie"] == false && result["change"].as_f64().unwrap() < -0.3;
    assert!(results.iter().any(is_clear_loss), "{compared}");
    let source = text(&compared["differences"][0]);
    assert!(source.starts_with("llama.cpp: v1.0.0 ("), "{compared}");
    assert!(source.contains("-> v1.1.0 ("), "{compared}");
}

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn the_real_server_follows_a_good_night_and_is_rolled_back_from_a_bad_one() {
    let world = WithSystemd::new(World::new());
    let release_named = |tag, more: &str| {
        let line =
            format!(r#"export LLAMA_ARG_ALIAS={tag}; case $1 in -m) set -- "$@" {more};; esac"#);
        release(&world, tag, &[("llama-server", &line)]);
    };
    let assert_answers_as = |tag| {
        let answer = world.ask(
            "/completion",
            &[
                "-d",
                r#"{"prompt": "Hi", "n_predict": 4, "ignore_eos": true}"#,
            ],
        );
        let answer: Value = serde_json::from_str(&answer.unwrap()).unwrap();
        assert_eq!(
            (text(&answer["model"]), &answer["tokens_predicted"]),
            (tag, &json!(4))
        );
    };
    release_named("v1.0.0", "");
    world
        .recipe("check = { gates = ['starts'], timeout = 15 }")
        .build("");

    world
        .run(&format!(
            "service install --model {MODEL} -- --port {} -c 512 -t 1",
            world.port
        ))
        .ok();
    assert_answers_as("v1.0.0");

    release_named("v1.1.0", "");
    world.run("nightly").ok().says("Upgraded");
    assert_answers_as("v1.1.0");

    // The server waits for ever to read its model from this pipe.
    let pipe = world.path("pipe.gguf");
    world.program("mkfifo").arg(&pipe).run().ok();
    release_named("v1.2.0", &format!("-m {pipe:?}"));
    world
        .run("nightly")
        .exits(1)
        .says("was not ready after 15 s")
        .says("the old server is back");
    assert_answers_as("v1.1.0");
    assert_eq!(world.json("show")["source"]["ref"], "v1.1.0");
}

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn explain_finds_nothing_in_good_runs_and_names_real_failures() {
    let world = World::without_toolchain();
    write(
        world.path("box/cut.gguf"),
        &std::fs::read(MODEL).unwrap()[..500_000],
    );
    let explain = |line: &str| {
        let script = format!(
            "GGML_VK_VISIBLE_DEVICES=0 MESA_SHADER_CACHE_DIR=/testbed/shaders {PROGRAMS}/{line} >log 2>&1"
        );
        world.program("sh").args(["-c", &script]).run();
        world.json("explain log")
    };
    for good in [
        format!("llama-bench -v -m {MODEL} -p 16 -n 4 -r 1"),
        format!("llama-cli -v -m {MODEL} -st -p Hi -n 1"),
    ] {
        assert_eq!(
            explain(&good),
            json!({ "findings": [], "first_error": null }),
            "{good}"
        );
    }
    for (arguments, id) in [
        ("-m gone.gguf", "model-file"),
        ("-m cut.gguf", "model-file"),
        ("-m rocbake.toml", "model-file"),
        ("--no-mmap", "removed-flag"),
        ("--draft 4", "removed-flag"),
        ("--device ROCm0", "no-such-device"),
        (
            &format!("-m {MODEL} -fa off -ctv q8_0"),
            "needs-flash-attention",
        ),
        (
            &format!(
                "-m {MODEL} --port {}",
                world
                    .mirror
                    .url
                    .trim_end_matches('/')
                    .rsplit(':')
                    .next()
                    .unwrap()
            ),
            "port-in-use",
        ),
    ] {
        let port = if arguments.contains("--port") {
            ""
        } else {
            "--port 0"
        };
        assert_eq!(
            each(
                &explain(&format!("llama-server {port} {arguments}"))["findings"],
                "id"
            ),
            [id],
            "{arguments}"
        );
    }
}
