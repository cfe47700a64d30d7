//! Debian's llama-server with a model by name, a folder and a preset, and the clients that people use. tests/testbed/test runs these.

use super::programs::{MODEL, ON_LLVMPIPE, PROGRAMS, release};
use crate::support::*;

const PRESET: &str = "version = 1\n[*]\njinja = true\nfa = on\nnp = 1\nt = 1\nc = 256\n\
                      [first]\nmodel = models/a.gguf\nngl = 99\nub = 2048\nb = 2048\n\
                      [broken]\nmodel = models/a.gguf\nfa = off\nctv = q8_0\n\
                      [second]\nmodel = models/b/b.gguf\n";
/// The router starts each model by its own path, with `--port` set. This library ends those at once.
const KILLS_EACH_MODEL: &str = r#"#include <stdlib.h>
__attribute__((constructor)) static void end(void) { if (getenv("LLAMA_SERVER_ROUTER_PORT")) _Exit(1); }"#;

fn started(recipe: &str) -> WithSystemd {
    let world = WithSystemd::new(World::new());
    release(&world, "v1.0.0", &[]);
    world.recipe(recipe).build("");
    world
}

fn with_two_models(recipe: &str) -> WithSystemd {
    let world = started(recipe);
    let tiny = std::fs::read(MODEL).unwrap();
    write(world.path("box/models/a.gguf"), &tiny);
    write(
        world.path("box/models/b/b.gguf"),
        [tiny, vec![0; 64]].concat(),
    );
    write(world.path("box/presets.ini"), PRESET);
    world
}

fn python(world: &World, hub: &Hub, code: &str) -> Run {
    let mut python = world.program("python3");
    python
        .env("HF_ENDPOINT", &hub.url)
        .env("HF_HUB_DISABLE_TELEMETRY", "1");
    python.args(["-c", code]).run().ok()
}

fn state_of(world: &WithSystemd, model: &str) -> Value {
    let listing: Value = serde_json::from_str(&world.ask("/models", &[]).unwrap()).unwrap();
    let mut models = listing["data"].as_array().unwrap().iter();
    models.find(|it| it["id"] == model).unwrap()["status"]["value"].clone()
}

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn a_first_day_with_a_models_name_ends_in_a_chat_through_openais_client() {
    let world = started("");
    let hub = Hub::start(&world);
    hub.put("me/Smol-GGUF/README.md", "Hello")
        .put(
            "me/Smol-GGUF/Smol-Q4_K_M.gguf",
            std::fs::read("/testbed/trained.gguf").unwrap(),
        )
        .put("me/Smol-GGUF/Smol-Q2_K.gguf", std::fs::read(MODEL).unwrap());
    let port = world.port;
    let install = |name| {
        let line = format!("service install --model {name} -- --port {port} -t 1 -c 512");
        world.command(&line).env("HF_ENDPOINT", &hub.url).run().ok()
    };

    install("me/Smol-GGUF").says("runs on the CPU alone");

    let chat = format!(
        "import openai
client = openai.OpenAI(base_url='http://127.0.0.1:{port}/v1', api_key='none')
[model] = [model.id for model in client.models.list()]
question = [dict(role='user', content='What is the capital of France?')]
ask = lambda **more: client.chat.completions.create(model=model, messages=question, temperature=0, max_tokens=12, **more)
print(model, ask().choices[0].message.content, sep='\\n')
print(''.join(piece.choices[0].delta.content or '' for piece in ask(stream=True)))"
    );
    let said = python(&world, &hub, &chat).stdout;
    let lines: Vec<_> = said.lines().collect();
    assert!(
        lines[0] == "Smol-Q4_K_M" && lines[1].contains("Paris") && lines[2].contains("Paris"),
        "{said}"
    );
    world
        .run("service logs -n 9999")
        .says("model buffer size")
        .never_says("France")
        .never_says("Paris");

    // The hub's own client lists the pages, takes rocbake's download for its own, and adds the other files.
    hub.bytes_sent();
    let fetch = "import huggingface_hub as hub
print(hub.list_repo_files('me/Smol-GGUF'))
hub.snapshot_download('me/Smol-GGUF')
print(hub.scan_cache_dir().warnings)";
    python(&world, &hub, fetch).says("['README.md', 'Smol-Q2_K.gguf', 'Smol-Q4_K_M.gguf']\n[]");
    assert_eq!(
        hub.bytes_sent(),
        std::fs::metadata(MODEL).unwrap().len() + 5
    );
    install("me/Smol-GGUF:Q2_K");
    assert_eq!(hub.bytes_sent(), 0);
    let mut server = world.program(format!("{PROGRAMS}/llama-server"));
    server.arg("--cache-list").run().says("me/Smol-GGUF:Q4_K_M");

    // It still reads the cache after a new upload has been taken, and after a model has been removed.
    let upload = [std::fs::read(MODEL).unwrap(), vec![0; 32]].concat();
    hub.put("me/Smol-GGUF/Smol-Q4_K_M.gguf", upload);
    let scan = "import huggingface_hub as hub
cache = hub.scan_cache_dir()
print(cache.warnings, sorted(file.file_name for repo in cache.repos for it in repo.revisions for file in it.files))";
    for (line, files) in [
        (
            "models update me/Smol-GGUF:Q4_K_M",
            "[] ['README.md', 'Smol-Q2_K.gguf', 'Smol-Q4_K_M.gguf']",
        ),
        (
            "models remove me/Smol-GGUF:Q4_K_M --yes",
            "[] ['README.md', 'Smol-Q2_K.gguf']",
        ),
    ] {
        world
            .command(line)
            .env("HF_ENDPOINT", &hub.url)
            .run()
            .ok()
            .never_says("up to date");
        python(&world, &hub, scan).says(files);
    }
}

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn a_folder_is_served_on_the_gpu_and_a_sleeping_model_is_left_asleep() {
    let world = with_two_models(ON_LLVMPIPE);
    let flags = format!(
        "--port {} -t 1 -c 256 --no-warmup --sleep-idle-seconds 3",
        world.port
    );

    let installed = world.run(&format!("service install --model models -- {flags}"));

    installed
        .ok()
        .says("The model a runs on Vulkan0 (llvmpipe), 2 of 2 layers");
    wait_until("it sleeps", || state_of(&world, "a") == "sleeping");
    assert_eq!(world.json("service status")[0]["models"], json!(["a", "b"]));
    world.run("service stop").ok();
    world
        .run("service logs -n 9999")
        .says("entering sleeping state")
        .never_says("exiting sleeping state");
}

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn a_presets_models_are_judged_in_turn_and_a_router_that_loads_nothing_is_not_taken() {
    let world = with_two_models("check.gates = ['starts', 'answers', 'perplexity']");
    let port = world.port;
    world
        .run(&format!(
            "service install -- --models-preset presets.ini --models-max 2 --port {port}"
        ))
        .ok();
    let judged = |night: &Value| {
        Vec::from_iter(
            each(&night["gates"], "detail")[1..]
                .iter()
                .map(|detail| detail[..5].to_owned()),
        )
    };
    world
        .ask(
            "/completion",
            &[
                "-d",
                r#"{"model": "second", "prompt": "Hi", "n_predict": 1}"#,
            ],
        )
        .unwrap();

    release(&world, "v1.1.0", &[]);
    let night = &world.json("upgrade")[0];
    assert_eq!(night["outcome"], "promoted");
    assert_eq!(
        judged(night),
        ["first", "first", "secon", "secon"],
        "{night}"
    );

    // With nothing loaded the smallest is judged. That one is broken on both builds, so the next has its turn.
    world.run("service stop").ok();
    release(&world, "v1.2.0", &[]);
    let night = &world.json("upgrade")[0];
    assert_eq!(judged(night), ["first", "first", "broke"], "{night}");
    assert_eq!(
        each(&night["gates"], "status")[1..],
        ["passed", "passed", "skipped"]
    );
    world.run("service start").ok();

    write(world.path("box/end.c"), KILLS_EACH_MODEL);
    world
        .program("gcc")
        .args(["-shared", "-fPIC", "-o", "end.so", "end.c"])
        .run()
        .ok();
    let preload = format!("export LD_PRELOAD={:?}", world.path("box/end.so"));
    release(&world, "v1.3.0", &[("llama-server", &preload)]);
    let night = &world.run("upgrade --json").exits(1).json()[0];
    assert_eq!(night["outcome"], "held", "{night}");
    world
        .run(&format!("use {}", text(&night["id"])))
        .exits(1)
        .says("none of its models answers")
        .says("the old server is back");
    assert_eq!(state_of(&world, "first"), "loaded");
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_tuning_one_model_of_a_router() {
    let world = with_two_models("");
    let port = world.port;
    world
        .run(&format!(
            "service install -- --models-preset presets.ini --models-max 1 --port {port}"
        ))
        .ok();
    release(&world, "v1.1.0", &[]);
    world
        .run("upgrade --gate answers,perplexity,speed")
        .ok()
        .never_says("warning");
    let flags = world.json("service status")[0]["args"].take();

    let tuned = world.json("tune --model second --minutes 0.5 --apply");

    assert!(text(&tuned["model"]).ends_with("b.gguf"));
    assert_eq!(
        tuned["preset"].is_string(),
        tuned["changed"] == true,
        "{tuned}"
    );
    assert_eq!(read(world.path("box/presets.ini")), PRESET);
    assert_eq!(world.json("service status")[0]["args"], flags);
}
