//! Options, versions and patches as people copy them from guides and tools.

use crate::support::*;

#[test]
fn what_rocms_own_packages_read_passes() {
    let world = World::new();
    world
        .run("plan -DHIP_PLATFORM=amd -DHIP_CLANG_NUM_PARALLEL_JOBS=2")
        .ok();
    world
        .run("plan -DHIP_PLATFORM=nvidia")
        .exits(2)
        .says("for AMD");
}

#[test]
fn bad_options_are_reported_together_with_no_far_fetched_guess() {
    let world = World::new();
    world.repo.append(
        "CMakeLists.txt",
        "option(GGML_CUDA \"\" OFF)\noption(GGML_STATIC \"\" OFF)",
    );
    world
        .repo
        .write("new.cpp", r#"getenv("GGML_NEW_KNOB")"#)
        .release("v1.0.0");

    let all = world.run("plan -DGGML_FLASH_ATTN=ON -DGGML_CURL=ON -DGGML_CUDA_ENABLE_UNIFIED_MEMORY=ON -DGGML_NEW_KNOB=4");

    all.exits(2)
        .says("4 cmake options")
        .says("GGML_FLASH_ATTN")
        .says("GGML_CURL")
        .never_says("did you mean")
        .says("can garble the output: leave it out")
        .says(r#"GGML_NEW_KNOB = "4" under [env]"#);
    world
        .run("plan -DLLAMA_NATIV=ON")
        .exits(2)
        .says("did you mean `GGML_NATIVE`");
}

#[test]
fn versions_as_tools_print_them_get_the_right_suggestion() {
    let world = World::new();
    for (flags, meant) in [
        ("--ref 10043", "b10043"),
        ("--ref 0.9.0", "v0.9.0"),
        ("--ref 'version: 10043 (4adac43f6)'", "b10043"),
        (
            "--ref '0.4.1-dev (build 10989, commit 38a5b42d9)'",
            "b10989",
        ),
        ("--rocm 7.14.60850", "7.14.0"),
        ("--rocm 6.4.43484-123eb5128", "6.4.0"),
        ("--rocm 7.15.26333", "10.0.0"),
        ("--rocm rocm-7.14.1", "7.14.1"),
    ] {
        world
            .run(&format!("plan {flags}"))
            .exits(2)
            .says(&format!("did you mean `{meant}`"));
    }
    world
        .run("plan --ref b10044")
        .exits(2)
        .never_says("did you mean");
}

#[test]
fn a_patch_with_one_more_folder_applies_and_a_piece_of_code_is_named() {
    let world = World::new();
    world.repo.write("ggml/one.h", "old\n").release("v1.0.0");
    let diff = "--- a/llama.cpp/ggml/one.h\n+++ b/llama.cpp/ggml/one.h\n@@ -1 +1 @@\n-old\n+new\n";
    write(world.path("box/deep.patch"), diff);
    world
        .run("plan --patch deep.patch")
        .ok()
        .says("deep.patch (applied)");

    write(
        world.path("box/code.patch"),
        "if (cc == 512) {\n    return KERNEL;\n}\n",
    );
    world
        .run("plan --patch code.patch")
        .exits(2)
        .says("which file to change")
        .says("`git diff`")
        .never_says("byte");
}

#[test]
fn a_wrong_value_is_described_in_everyday_words() {
    let world = World::without_toolchain();
    for (line, words) in [
        (
            "download.connections = 300",
            "found `300`, expected a whole number from 1 to 255",
        ),
        (
            "jobs = 'four'",
            "found the text \"four\", expected a whole number above 0",
        ),
        (
            "download.retries = 1.5",
            "found `1.5`, expected a whole number",
        ),
        ("cache = [1]", "expected"),
    ] {
        world
            .config(line)
            .run("list")
            .exits(2)
            .says(words)
            .never_says("u8")
            .never_says("u32")
            .never_says("needs quotes");
    }
}
