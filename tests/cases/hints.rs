//! A hint fits its case, and a harmless line is never given as the cause. The right answers are model-labelled.

use crate::support::*;

fn explain(world: &World, log: &str) -> Run {
    write(world.path("box/log"), log);
    world.run("explain log").ok()
}

#[test]
fn a_failure_that_no_rule_knows_gets_its_first_line_and_the_next_steps() {
    let world = World::without_toolchain();

    explain(&world, &sample("top-k.log"))
        .says("TOP_K failed")
        .says("rocbake troubleshoot");
    explain(&world, &sample("target-feature.log"))
        .says("needs target feature")
        .says("--ref OLDER")
        .says("--rocm OTHER")
        .says("rocbake bisect");
}

#[test]
fn a_rocm_that_sees_no_gpu_gets_all_its_causes_the_likeliest_first() {
    let said = explain(
        &World::without_toolchain(),
        &sample("runtime-no-device.log"),
    )
    .stdout;

    let places = [
        "/dev/kfd cannot",
        "driver is missing",
        "this ROCm does not work",
        "--rocm nightly",
    ]
    .map(|text| said.find(text).expect(&said));
    assert!(places.is_sorted(), "{said}");
}

#[test]
fn a_warning_or_a_line_that_the_server_survives_is_never_the_first_error() {
    let world = World::without_toolchain();
    let harmless = [
        "ggml_vulkan: No devices found.",
        "0.00.100.000 E ggml_cuda_init: failed to initialize ROCm: no ROCm-capable device is detected",
        "0.00.100.000 W something failed, error: falling back",
        "rocblaslt error: Cannot read \"TensileLibrary_lazy_gfx1201.dat\": No such file",
    ];
    let errors = [
        Some("gguf_init_from_file: failed to open GGUF file 'my.gguf'"),
        Some("option 'ctx-sise' not recognized in preset 'first'"),
        Some("srv: could not do something new"),
        None,
    ];
    for error in errors {
        explain(
            &world,
            &format!("{}\n{}", harmless.join("\n"), error.unwrap_or_default()),
        );

        assert_eq!(world.json("explain log")["first_error"], json!(error));
    }
}

fn with_a_server_that_lists_its_flags() -> WithSystemd {
    let world = WithSystemd::with_a_build("");
    world.release("v1.1.0", "lists-flags");
    world.run("update").ok();
    world.run("build").ok();
    world
}

#[test]
fn removed_flags_get_one_answer_together() {
    let world = with_a_server_that_lists_its_flags();

    let refused = world.run(&format!("service install -- {}", sample("short-flags.txt")));

    refused
        .exits(2)
        .says("use `--load-mode mlock` in place of `--mlock --no-mmap`");
}

#[test]
fn a_presets_removed_keys_are_replaced_at_once_and_spelt_as_keys() {
    let world = with_a_server_that_lists_its_flags();
    write(world.path("box/old.ini"), sample("old-keys.ini"));

    let refused = world
        .run("service install -- --models-preset old.ini")
        .exits(2);

    refused
        .says("no longer takes draft-max, draft-min, spec-ngram-size-n")
        .says("spec-ngram-mod-n-match = 24")
        .says("spec-ngram-mod-n-min = 48")
        .says("spec-ngram-mod-n-max = 64")
        .never_says("--");
}

#[test]
fn a_servers_flag_before_the_two_hyphens_is_told_where_it_belongs() {
    let world = World::without_toolchain();
    for flags in ["--api-key hunter2", "--api-key=hunter2", "--port 1"] {
        let refused = world.run(&format!("service set {flags}")).exits(2);

        refused
            .says("` is a flag of llama-server's, and those go at the end, after `--`")
            .never_says("hunter2");
    }
}

#[test]
fn a_first_install_that_fails_does_not_advise_service_set() {
    let world = WithSystemd::with_a_build("");
    world.unlisted_gpu();

    world
        .install("", "")
        .exits(1)
        .says("add `--device none` to this command")
        .never_says("service set");
}

#[test]
fn a_cache_of_models_that_cannot_be_written_is_not_blamed_on_the_store() {
    let world = WithSystemd::with_a_build("");
    let hub = Hub::start(&world);
    hub.model("me/M-GGUF/M-Q4_K_M.gguf", 1000);
    let mut install = world.command("service install --model me/M-GGUF");

    // Not even root can make a folder there.
    let refused = install
        .env("HF_ENDPOINT", &hub.url)
        .env("HF_HUB_CACHE", "/sys/fs/models")
        .run();

    refused
        .exits(1)
        .says("HF_HUB_CACHE")
        .never_says("ROCBAKE_HOME");
}

#[test]
fn the_cure_for_a_rocm_without_kernels_takes_another_rocm() {
    let world = World::new();
    world
        .recipe("targets = 'gfx1150'\ntoolchain.family = 'gfx1151'")
        .offer("11.0.0a20990101");
    let warned = world
        .run("fetch --rocm 10.2.0")
        .ok()
        .says("[blas-kernels]")
        .stderr;

    let cure = warned
        .split("run: rocbake build ")
        .nth(1)
        .unwrap()
        .lines()
        .next()
        .unwrap();

    assert_eq!(
        world.json(&format!("build {cure}"))["toolchain"]["version"],
        "11.0.0a20990101"
    );
}

#[test]
fn a_compile_error_in_a_working_copy_names_the_users_own_file() {
    let world = World::new();
    world.repo.width("oops");
    let own_file = format!("{}/ggml/src/ggml-cuda/common.cuh:", world.repo.0.display());

    world
        .run("build --source ../llama.cpp")
        .exits(1)
        .says(&own_file)
        .never_says("--ref OLDER");

    world.run("explain").ok().says(&own_file);
}

#[test]
fn a_journal_is_not_taken_for_the_log_of_a_build() {
    let journal = "-- Boot 0123 --\n\
        error: XDG_RUNTIME_DIR is invalid or not set in the environment.\n\
        ggml_vulkan: No devices found.\n\
        main: error: something new";

    let said = explain(&World::without_toolchain(), journal)
        .says("rocbake troubleshoot")
        .never_says("--ref OLDER");

    assert!(
        said.stdout
            .starts_with("The log's first error is:\n  main: error: something new"),
        "{}",
        said.stdout
    );
}

#[test]
fn a_removed_key_in_a_log_gets_its_replacement_as_a_key() {
    let log = "option 'draft-max' not recognized in preset 'first'";

    explain(&World::without_toolchain(), log)
        .says("`spec-draft-n-max = N`")
        .never_says("misspelt");
}

#[test]
fn a_presets_switches_keep_their_meaning_however_they_are_spelt() {
    let world = with_a_server_that_lists_its_flags();
    let preset = "[*]\nmmap = 0\n[a]\nmlock = enabled\n[b]\nmlock = false\n[c]\ndio = 1\n";
    write(world.path("box/old.ini"), preset);

    world
        .run("service install -- --models-preset old.ini")
        .exits(2)
        .says("[*], take out mmap, and put in:\n        load-mode = none")
        .says("[a], take out mlock, and put in:\n        load-mode = mlock")
        .says("[b], take out mlock\n")
        .says("[c], take out dio, and put in:\n        load-mode = dio");
}

#[test]
fn a_command_without_server_flags_does_not_send_one_after_the_two_hyphens() {
    World::without_toolchain()
        .run("build --model my.gguf")
        .exits(2)
        .says("unexpected argument '--model'");
}
