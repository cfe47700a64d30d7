//! The flags that people really give their servers, with Debian's llama-server. tests/testbed/test runs these by name.

use super::programs::{MODEL, release};
use crate::support::*;

/// Lists two GPUs, and takes the flags that name them away before the real program sees those.
const IMITATING_GPUS: &str = r#"case "$*" in *--list-devices*)
    printf 'Available devices:\n  ROCm0: A (8192 MiB, 8192 MiB free)\n  ROCm1: B (8192 MiB, 8192 MiB free)\n'; exit
esac
unset LLAMA_ARG_DEVICE
for word; do
    shift
    case $skips$word in yes*) skips=;; --device|-dev|-ts|-mg) skips=yes;; *) set -- "$@" "$word";; esac
done"#;

fn passes_a_night_and_is_tuned(env: &str, flags: &str) {
    let world = WithSystemd::new(World::new());
    let programs = ["llama-cli", "llama-server", "llama-perplexity"];
    let planted = programs.map(|name| (name, IMITATING_GPUS));
    let cached = world.path("hub/models--someone--Model-GGUF");
    let commit = "0".repeat(40);
    write(cached.join("refs/main"), &commit);
    write(
        cached.join(format!("snapshots/{commit}/Model-UD-IQ3_XXS.gguf")),
        std::fs::read(MODEL).unwrap(),
    );
    let (hub, url, port) = (world.path("hub"), &world.mirror.url, world.port);
    world.recipe(&format!(
        "check.gates = ['starts', 'answers', 'perplexity', 'speed']\n[env]\n\
         HF_HUB_CACHE = {hub:?}\nMODEL_ENDPOINT = '{url}'\nLLAMA_ARG_OFFLINE = 1\nLLAMA_OFFLINE = 1\n{env}"
    ));
    release(&world, "v1.0.0", &planted);
    world.build("");
    let names_its_model = flags.contains("--hf-repo") || env.contains("LLAMA_ARG_MODEL");
    let model = if names_its_model {
        String::new()
    } else {
        format!("-m {MODEL}")
    };
    let install = format!("service install {model} -- --port {port} {flags}");
    world.run(&install).ok();
    release(&world, "v1.1.0", &planted);

    let night = world.run("upgrade");
    let tuned = world.run("tune --minutes 0.3");

    println!("{}{}", night.output(), tuned.output());
    night.ok().says("Upgraded").never_says("warning");
    tuned.ok().never_says("warning");
}

macro_rules! long_form {
    ($($name:ident: $env:expr, $flags:expr;)*) => {$(
        #[test]
        #[ignore = "takes minutes: run tests/testbed/test long_form"]
        fn $name() {
            passes_a_night_and_is_tuned($env, $flags);
        }
    )*};
}

long_form! {
    long_form_of_embeddings: "", "--embeddings --pooling last --device ROCm0";
    long_form_of_fitting: "",
        "--device ROCm0 --gpu-layers auto --fit on --fit-target 4608 -c 4096 -fa on -b 2048 -ub 512 -np 1 \
         --cache-type-k q8_0 --cache-type-v q8_0 --jinja --temp 1.0 --top-p 0.95 --top-k 20 --min-p 0";
    long_form_of_a_hub_repository: "",
        "--min-p 0.1 --top-p 1 --ctx-size 262144 --n-gpu-layers all --fit off --parallel 1 --cache-ram 16384 \
         --log-timestamps --hf-repo someone/Model-GGUF:UD-IQ3_XXS";
    long_form_of_many_slots: "",
        "--load-mode none --alias My-Model --jinja --chat-template-kwargs '{\"reasoning_effort\":\"medium\"}' \
         --reasoning on --reasoning-budget 32768 --temp 0.6 -fa on -ngl 999 -b 2048 -ub 384 --ctx-checkpoints 30 \
         -sm layer -mg 0 --parallel 2 -c 4096";
    long_form_of_an_old_unit: "",
        "-c 4096 --threads-batch 2 --threads 2 --load-mode none -fa on -ngl 333 -b 16384 -ub 128 \
         --ctx-checkpoints 200 --temp 0.6 --presence_penalty 0.0 --chat-template-kwargs '{\"enable_thinking\": true}' \
         -np 1 --spec-type ngram-mod --spec-ngram-mod-n-match 24 -cram -1 -ctk q4_0 -ctv q4_0";
    long_form_of_settings_in_variables:
        "LLAMA_ARG_MODEL = '/testbed/programs/tiny.gguf'\nLLAMA_ARG_FLASH_ATTN = 'on'\nLLAMA_ARG_FIT = 'on'\n\
         LLAMA_ARG_N_PARALLEL = 1\nLLAMA_ARG_CTX_SIZE = 4096\nLLAMA_ARG_DEVICE = 'ROCm0'",
        "--temp 1.0 --top-k 64 --jinja --cpu-moe";
    long_form_of_two_cards: "",
        "--device rocm0,rocm1 -ts 0.55,0.45 -c 4096 -ngl all -ncmoe 0 -ot per_layer_token_embd=CPU -np 1 -t 2 \
         -fit off --no-context-shift --no-cache-idle-slots -sps 0 -cb --cache-ram 0 -to 7200";
}
