//! `init --from-cmake`.

use crate::support::*;

/// The lines of the recipe that set something, and what was dropped.
fn translate(world: &World, commands: &str) -> (Vec<String>, Value) {
    let _ = std::fs::remove_file(world.path("box/new.toml"));
    write(world.path("pasted"), commands);
    let mut init = world.command("init new.toml --json --from-cmake -");
    let written = init
        .stdin(std::fs::File::open(world.path("pasted")).unwrap())
        .run()
        .ok()
        .json();
    let recipe = read(world.path("box/new.toml"));
    let settings = recipe
        .lines()
        .filter(|line| line.contains(" = ") && !line.starts_with('#'));
    (
        settings.map(str::to_owned).collect(),
        written["dropped"].clone(),
    )
}

#[test]
fn a_guides_script_becomes_a_recipe_and_nothing_is_run() {
    let world = World::new();
    let script = "$ git clone -b fast https://example.invalid/me/llama.cpp && cd llama.cpp\r\n\
        export GPUS=\"gfx1100;gfx1101\"\r\n\
        HIPCXX=\"$(touch ran; hipconfig -l)/clang\" HIP_PATH=$(hipconfig -R) HSA_ENABLE_SDMA=0 \\\r\n\
        cmake -S . -B build -DGGML_HIP=ON -DAMDGPU_TARGETS=$GPUS -D GGML_RPC:BOOL=on \\ \r\n\
        -DCMAKE_HIP_FLAGS=\"-I/opt/rocm/include -mllvm --amdgpu-unroll-threshold-local=600\" \\\r\n\
        -DGGML_HIP_ROCWMMA_FATTN=ON -DLLAMA_HIPBLAS=1 -DCMAKE_BUILD_TYPE=Release && cmake --build build -j$(nproc); touch ran";

    let (settings, dropped) = translate(&world, script);

    assert_eq!(
        settings,
        [
            r#"targets = ["gfx1100", "gfx1101"]"#,
            "rocwmma = true",
            r#"repo = "https://example.invalid/me/llama.cpp""#,
            r#"ref = "fast""#,
            r#"hip_flags = ["-mllvm", "--amdgpu-unroll-threshold-local=600"]"#,
            "GGML_RPC = true",
            r#"HSA_ENABLE_SDMA = "0""#,
        ]
    );
    for what in [
        "HIPCXX",
        "HIP_PATH",
        "-DGGML_HIP=ON",
        "-DLLAMA_HIPBLAS=1",
        "-I/opt/rocm/include in CMAKE_HIP_FLAGS",
        "touch ran",
    ] {
        assert!(
            each(&dropped, "what").contains(&what),
            "{what} is not in {dropped}"
        );
    }
    assert!(!world.path("box/ran").exists());
}

#[test]
fn a_forums_quotes_and_dashes_give_a_recipe_that_builds() {
    let world = World::new();
    let line = "cmake –B build –DGPU_TARGETS=“gfx1151”\u{a0}–DCMAKE_BUILD_TYPE=‘MinSizeRel’ && cmake –build build";

    let (settings, _) = translate(&world, line);

    assert_eq!(
        settings,
        [
            r#"targets = ["gfx1151"]"#,
            r#"CMAKE_BUILD_TYPE = "MinSizeRel""#
        ]
    );
    world.run("plan new.toml").ok();
    world
        .run("init other.toml --from-cmake 'make -j8'")
        .exits(2)
        .says("no cmake command");
}

#[test]
fn unified_memory_is_dropped_in_every_form_with_the_reason() {
    let world = World::new();
    let script = "GGML_CUDA_ENABLE_UNIFIED_MEMORY=1 cmake -DLLAMA_HIP_UMA=ON -DGGML_HIP_UMA=1 \
                  -DGGML_CUDA_ENABLE_UNIFIED_MEMORY=ON";

    let (settings, dropped) = translate(&world, script);

    assert_eq!(settings, [""; 0]);
    let reasons = each(&dropped, "why");
    assert_eq!(
        reasons.iter().filter(|why| why.contains("garble")).count(),
        4
    );
}

#[test]
fn commands_past_the_limit_are_refused_and_nothing_is_written() {
    let world = World::new();
    let doubling = format!("A=x\n{}cmake -DA=$A", "A=$A$A\n".repeat(40));
    let options: String = (0..30_000).map(|n| format!(" -DOPTION_{n}=1")).collect();

    for script in [doubling, format!("cmake{options}")] {
        write(world.path("pasted"), script);
        let mut init = world.command("init new.toml --from-cmake -");
        let run = init
            .stdin(std::fs::File::open(world.path("pasted")).unwrap())
            .run();

        run.exits(2).says("limit of 64 KiB");
        assert!(!world.path("box/new.toml").exists());
    }
}

#[test]
fn a_guide_keeps_its_back_ends() {
    let world = World::new();
    for (options, expected) in [
        (
            "-DGGML_VULKAN=1 -DVulkan_LIBRARY=/x",
            vec![r#"backends = ["vulkan"]"#],
        ),
        (
            "-DGGML_HIP=ON -DGGML_VULKAN=ON",
            vec![r#"backends = ["hip", "vulkan"]"#],
        ),
        ("-DGGML_HIP=OFF", vec!["backends = []"]),
        ("-DGGML_HIP=ON -DGGML_VULKAN=OFF", vec![]),
    ] {
        assert_eq!(translate(&world, &format!("cmake {options}")).0, expected);
    }
}

#[test]
fn only_llama_cpps_cmake_command_is_taken() {
    let world = World::new();

    let (settings, dropped) = translate(&world, &sample("own-runtime.txt"));

    assert!(
        settings.contains(&"GGML_HIP_NO_VMM = true".to_owned()),
        "{settings:?}"
    );
    let foreign = ["CLR", "PROF_API", "BUILD_SHARED_LIBS", "ref ="];
    assert!(
        settings
            .iter()
            .all(|line| foreign.iter().all(|word| !line.contains(word))),
        "{settings:?}"
    );
    let others = dropped
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| text(&it["why"]).contains("another project"));
    assert_eq!(
        others
            .filter(|it| text(&it["what"]).starts_with("cmake"))
            .count(),
        2
    );
}

#[test]
fn a_guide_that_builds_rocwmma_first_gives_a_recipe_that_builds_and_its_prose_is_not_listed() {
    let world = World::new();
    let guide = "First, let's get the library.\n\
        git clone https://example.invalid/rocWMMA.git && cd rocWMMA && git checkout develop\n\
        cmake -B build . -DROCWMMA_BUILD_TESTS=OFF -DGPU_TARGETS=gfx942\n\
        2. Now build the server\nthen run this:\n\
        cd ~/llama.cpp\nsudo apt install ninja-build\n\
        cmake -S . -B build -DGGML_HIP=ON -DAMDGPU_TARGETS=gfx1151";

    let (settings, dropped) = translate(&world, guide);

    assert_eq!(settings, [r#"targets = ["gfx1151"]"#]);
    let listed = each(&dropped, "what").join("\n");
    assert!(
        listed.contains("apt install")
            && ["First", "Now", "then"]
                .iter()
                .all(|word| !listed.contains(word)),
        "{listed}"
    );
    world.run("plan new.toml").ok();
}

#[test]
fn projects_that_resemble_llama_cpp_give_the_recipe_nothing() {
    let guide = "git clone https://example.invalid/me/llama-swap\n\
        git clone https://example.invalid/whisper.cpp && cd whisper.cpp\n\
        cmake -B build -DGGML_VULKAN=ON\n\
        cd ../llama.cpp\n\
        cmake -B build -DGGML_RPC=ON";

    let (settings, _) = translate(&World::new(), guide);

    assert_eq!(settings, ["GGML_RPC = true"]);
}
