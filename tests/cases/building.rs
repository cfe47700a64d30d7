//! `build`, `plan`, `fetch`, `update`, `use` and `rollback`.

use crate::support::*;

#[test]
fn one_command_builds_for_the_gpu_that_is_found() {
    let world = World::new();
    std::fs::remove_file(world.path("box/rocbake.toml")).unwrap();

    world
        .gpu(STRIX_HALO)
        .run("build")
        .ok()
        .says("Built strix-halo")
        .says("Next: rocbake run")
        .says("does not list the GPU");

    assert_eq!(world.features(), "rocwmma=0 mma512=0 width=32");
    let shown = world.json("show");
    assert_eq!(
        (&shown["targets"], &shown["current"]),
        (&json!(["gfx1151"]), &json!(true))
    );
    assert_eq!(
        (
            text(&shown["toolchain"]["version"]),
            text(&shown["source"]["ref"])
        ),
        (STABLE, "v0.9.0")
    );
    assert_eq!(
        world.json("list")[0]["id"],
        world.link("variants/strix-halo")
    );
}

#[test]
fn without_a_gpu_or_a_target_it_shows_the_flag() {
    World::new()
        .run("build auto")
        .exits(2)
        .says("no AMD GPU")
        .says("--target gfx1151");
}

#[test]
fn a_stale_shell_does_not_reach_the_compiler() {
    let world = World::new();
    world.watch_compiler("env > $dir/env");
    let stale = [
        ("HIP_PATH", "/opt/rocm/hip"),
        ("HIPCXX", "hipcc"),
        ("CXX", "hipcc"),
        ("CXXFLAGS", "-bad"),
        ("MINE", "x"),
    ];

    world.command("build").envs(stale).run().ok();

    let seen = read(world.path("compiler/env"));
    assert!(
        stale
            .iter()
            .all(|(name, value)| !seen.contains(&format!("{name}={value}"))),
        "{seen}"
    );
}

#[test]
fn cmake_gets_exactly_what_plan_shows() {
    let world = World::new();
    let cmake = world
        .program("sh")
        .args(["-c", "command -v cmake"])
        .run()
        .stdout;
    let record = format!(
        "[ \"$2\" = -B ] && printf '%s\\n' \"$@\" > {:?}\nexec {} \"$@\"",
        world.path("args"),
        cmake.trim()
    );
    script(world.path("bin/cmake"), &record);
    let path = world.path_with_own_bin();
    world
        .recipe(
            "cmake = { GGML_NATIVE = 'off', OPENSSL_ROOT_DIR = '/a b', CMAKE_CXX_FLAGS = '-O1' }",
        )
        .run("fetch")
        .ok();

    let plan = world
        .command("plan --json")
        .env("PATH", &path)
        .run()
        .ok()
        .json();
    let built = world
        .command("build --json")
        .env("PATH", &path)
        .run()
        .ok()
        .json();

    assert_eq!(
        json!(read(world.path("args")).lines().skip(3).collect::<Vec<_>>()),
        plan["cmake_args"]
    );
    assert_eq!(plan["id"], built["id"]);
}

#[test]
fn plan_names_each_layer_and_neither_downloads_nor_locks() {
    let world = World::new();

    let plan = world.json("plan -p rocwmma");

    assert!(
        plan["layers"]
            .as_array()
            .unwrap()
            .contains(&json!({ "key": "rocwmma", "value": "true", "layer": "profile rocwmma" }))
    );
    assert!(plan.get("id").is_none() && !world.path("box/rocbake.lock").exists());
    world.assert_nothing_downloaded();
}

#[test]
fn a_full_lock_and_store_need_no_network_and_update_moves_the_pins() {
    let world = World::new();
    world.run("build --locked").exits(1).says("--locked");
    world.run("fetch --offline").exits(1).says("--offline");
    world.run("fetch").ok();
    world.offer("10.10.0");
    world.repo.width(64).release("v0.10.0");

    assert_eq!(
        world
            .mirror
            .requests_during(|| drop(world.build("--locked"))),
        0
    );
    world
        .run("build")
        .ok()
        .says("Reused")
        .says("rocbake upgrade box");

    let moved = world.json("update --only source");
    assert_eq!(
        (
            text(&moved["source"]["ref"]),
            text(&moved["toolchain"]["version"])
        ),
        ("v0.10.0", STABLE)
    );
    assert_eq!(world.json("update")["toolchain"]["version"], "10.10.0");
    world.run("update").ok().says("up to date");
}

#[test]
fn a_trial_leaves_current_and_the_lock_alone() {
    let world = World::new();
    let (first, lock) = (world.build(""), world.lock());
    world.repo.width(7).commit();

    let trial = world.json("build --ref master");

    assert_eq!(
        (text(&trial["variant"]), &trial["current"]),
        ("box@master", &json!(false))
    );
    assert_eq!((world.link("current"), world.lock()), (first, lock));
    world
        .run("build --ref master --as box")
        .exits(2)
        .says("name of a variant");
    world
        .run("build --ref master --as mine --use")
        .ok()
        .says("Reused mine");
    assert!(world.features().ends_with("width=7"));
}

#[test]
fn rollback_restores_the_build_and_its_pins() {
    let world = World::new();
    let (first, lock) = (world.build(""), world.lock());
    world.run("rollback").exits(1).says("no earlier build");
    world.repo.width(64).release("v0.10.0");

    for rollback in ["rollback", "rollback box"] {
        world.run("update").ok();
        let second = world.build("");
        world.run(rollback).ok();

        assert_eq!(
            [
                world.link("current"),
                world.link("variants/box"),
                world.build("")
            ],
            [0; 3].map(|_| first.clone())
        );
        assert_eq!(world.lock(), lock);
        assert_eq!(
            world.json(&format!("show {}", &second[..6]))["current"],
            false
        );
    }

    // By way of another variant.
    world.build("-p debug");
    ["update", "build", "rollback", "rollback"]
        .iter()
        .for_each(|line| drop(world.run(line).ok()));
    assert_eq!(
        [world.link("current"), world.build("")],
        [first.clone(), first]
    );
}

#[test]
fn no_use_publishes_and_use_switches() {
    let world = World::new();
    let id = world.build("--no-use");
    world.run("show").exits(1).says("no current build");

    world.run("use bax").exits(2).says("did you mean `box`");
    world.run("use box").ok().says(&id);

    assert_eq!(world.link("current"), id);
}

#[test]
fn options_that_would_be_ignored_are_refused_before_the_download() {
    let world = World::new();
    world
        .run("build -D GGML_HIP_ROCWMA_FATTN=ON")
        .exits(2)
        .says("did you mean `GGML_HIP_ROCWMMA_FATTN`");
    world
        .run("build -D LLAMA_HIPBLAS=ON")
        .exits(2)
        .says("now GGML_HIP");
    world
        .run("build -D GPU_TARGETS=gfx1100")
        .exits(2)
        .says("--target");
    world
        .run("build -D GGML_HIP=OFF")
        .exits(2)
        .says("always builds with HIP");
    world
        .recipe("[cmake]\nGGML_NATIV = true")
        .run("build")
        .exits(2)
        .says("rocbake.toml:3:1")
        .says("`GGML_NATIVE`");
    world.assert_nothing_downloaded();
}

#[test]
fn own_options_follow_the_sources_age() {
    let world = World::new();
    let options =
        |flags| world.json(&format!("plan --ref master {flags}"))["cmake_args"].to_string();
    world
        .repo
        .append(
            "CMakeLists.txt",
            "option(GGML_CUDA_FA_ALL_QUANTS x OFF)\noption(LLAMA_BUILD_EXAMPLES x ON)",
        )
        .commit();
    let old = options("-p all-quants -p portable");
    assert!(
        old.contains("FA_ALL_QUANTS=ON")
            && old.contains("EXAMPLES=ON")
            && !old.contains("BACKEND_DL"),
        "{old}"
    );

    let newer = "set(GGML_CUDA_FA_QUANTS x CACHE STRING x)\noption(LLAMA_BUILD_TOOLS x ON)\noption(GGML_BACKEND_DL x OFF)";
    world.repo.append("CMakeLists.txt", newer).commit();
    let new = options("-p all-quants -p portable");
    assert!(
        new.contains("FA_QUANTS=all")
            && new.contains("EXAMPLES=OFF")
            && new.contains("BACKEND_DL=ON"),
        "{new}"
    );
}

#[test]
fn of_the_tests_only_test_backend_ops_is_built() {
    let world = World::new();
    let targets = "add_executable(test-backend-ops main.c)\nadd_executable(test-other main.c)\nadd_executable(helper main.c)";
    world
        .repo
        .write("tests/main.c", "int main() {}")
        .write("tests/CMakeLists.txt", targets);
    world
        .repo
        .append("CMakeLists.txt", "add_subdirectory(tests)")
        .release("v1.0.0");

    world.build("");

    assert_eq!(
        world.stored("current/bin"),
        ["libggml-hip.so", "llama-cli", "test-backend-ops"]
    );
}

#[test]
fn a_build_that_fails_inspection_is_not_published() {
    let world = World::new();
    world
        .repo
        .append(
            "ggml/CMakeLists.txt",
            "set_property(TARGET ggml-hip PROPERTY HIP_ARCHITECTURES gfx900)",
        )
        .release("v1.0.0");
    world
        .run("build")
        .exits(1)
        .says("holds no code for gfx1151");

    world.repo.git("reset -q --hard v0.9.0");
    world
        .repo
        .append("cli.cpp", "static int crash = (__builtin_trap(), 0);")
        .commit();
    world
        .run("build --ref master")
        .exits(1)
        .says("llama-cli does not start");

    world.repo.git("reset -q --hard v0.9.0");
    world
        .repo
        .append(
            "CMakeLists.txt",
            "set_property(TARGET ggml-hip llama-cli PROPERTY INSTALL_RPATH $ORIGIN $<0:>)",
        )
        .commit();
    world.run("build --ref master").exits(1).says("not found");
    assert!(world.stored("builds").is_empty());
}

#[test]
fn a_binary_that_could_load_another_rocm_is_not_published() {
    let world = World::new();
    for (flag, fault) in [
        ("--enable-new-dtags", "a DT_RUNPATH"),
        ("-rpath,/opt/rocm/lib", "absolute path /opt/rocm/lib"),
    ] {
        world.repo.git("reset -q --hard v0.9.0");
        world
            .repo
            .append(
                "CMakeLists.txt",
                &format!("target_link_options(llama-cli PRIVATE LINKER:{flag})"),
            )
            .commit();
        world
            .run("build --ref master")
            .exits(1)
            .says("llama-cli was linked with")
            .says(fault);
    }
    assert!(world.stored("builds").is_empty());
}

#[test]
fn the_newer_name_of_a_code_bundle_is_accepted() {
    let world = World::new();
    world.repo.append(
        "ggml/CMakeLists.txt",
        "set_property(TARGET ggml-hip PROPERTY HIP_ARCHITECTURES gfx900)",
    );
    world.repo.append(
        "ggml/src/ggml-cuda/scale.cu",
        "const char * name = \"hip-amdgpu-amd-amdhsa-unknown-gfx1151\";",
    );
    world.repo.release("v1.0.0");

    world
        .run("build")
        .ok()
        .says("Built box")
        .never_says("skipped the check");
}

#[test]
fn a_rocm_without_blas_kernels_for_a_target_is_named_before_compiling() {
    let world = World::new();
    world.recipe("targets = ['gfx1151', 'gfx906']\ntoolchain.family = 'gfx1151'");

    let run = world.run("build").ok().never_says("kernels for gfx1151");

    let (before, _) = run.stderr.split_once("Configuring").unwrap();
    assert!(before.contains("no BLAS kernels for gfx906"), "{before}");
}

#[test]
fn a_project_inside_the_source_finds_the_ninja_that_rocbake_found() {
    let world = World::new();
    let ninja = world
        .program("sh")
        .args(["-c", "command -v ninja"])
        .run()
        .ok()
        .stdout;
    script(
        world.path("bin/ninja"),
        &format!(
            "[ \"$1\" = --whose ] && echo mine || exec {} \"$@\"",
            ninja.trim()
        ),
    );
    let lists =
        "execute_process(COMMAND ninja --whose OUTPUT_FILE ${CMAKE_BINARY_DIR}/bin/whose.txt)";
    world
        .repo
        .program("first", "")
        .append("CMakeLists.txt", lists)
        .release("v1.0.0");

    world
        .command("build")
        .env("PATH", world.path_with_own_bin())
        .run()
        .ok();

    assert_eq!(read(world.store.join("current/bin/whose.txt")), "mine\n");
}

#[test]
fn missing_tools_are_one_error_with_the_distributions_line() {
    let world = World::new();
    world.system("etc/os-release", "ID=fedora");
    for tool in ["git", "gcc", "g++", "ld"] {
        script(
            world.path("bin").join(tool),
            &format!("PATH=/usr/bin exec {tool} \"$@\""),
        );
    }
    script(world.path("bin/sudo"), "exec \"$@\"");
    script(world.path("bin/dnf"), "echo \"installing: $*\"");
    let run = |line| {
        world
            .command(line)
            .env("PATH", world.path("bin"))
            .run()
            .exits(1)
    };

    run("build")
        .says("lacks cmake 3.21 or later, ninja")
        .says("dnf install -y cmake ninja-build");
    run("build --install-deps").says("installing: install -y cmake ninja-build");
    assert_eq!(world.mirror.site().requests.len(), 0);
}

#[test]
fn a_broken_or_old_cmake_early_in_the_path_is_passed_over() {
    let world = World::new();
    script(world.path("shim/cmake"), "exit 127");
    script(world.path("old/cmake"), "echo cmake version 3.16.3");
    let path = format!(
        "{}:{}:{}",
        world.path("shim").display(),
        world.path("old").display(),
        std::env::var("PATH").unwrap()
    );

    let plan = world
        .command("plan --json")
        .env("PATH", &path)
        .run()
        .ok()
        .json();
    world
        .command("build")
        .env("PATH", &path)
        .run()
        .ok()
        .says("Built box");

    let working = world
        .program("sh")
        .args(["-c", "command -v cmake"])
        .run()
        .ok()
        .stdout;
    assert_eq!(plan["env"]["CMAKE"], working.trim());
}

#[test]
fn jobs_are_bounded_by_free_memory() {
    let world = World::new();
    world
        .system("proc/meminfo", "MemAvailable: 2000000 kB")
        .run("build")
        .ok()
        .says("with 1 job\n");
}

#[test]
fn a_finished_compile_is_never_redone_even_without_ccache() {
    let world = World::new();
    world.config("cache.enabled = false").watch_compiler("");
    world
        .repo
        .write(
            "ggml/src/ggml-cuda/own.cu",
            "#define FIRST\n#include \"common.cuh\"",
        )
        .release("v1.0.0");
    world.build("");
    assert_eq!(
        world.compiled(),
        [
            "fattn.cu precompiled",
            "ggml-cuda.cu precompiled",
            "own.cu",
            "scale.cu precompiled"
        ]
    );

    world.build("-D CMAKE_CXX_FLAGS=-O1");
    assert_eq!(world.compiled(), [""; 0]);

    world
        .repo
        .append("ggml/src/ggml-cuda/scale.cu", "int added;")
        .commit();
    world.build("--ref master");
    assert_eq!(world.compiled(), ["scale.cu precompiled"]);

    world.build("-p no-pch");
    assert_eq!(
        world.compiled(),
        ["fattn.cu", "ggml-cuda.cu", "own.cu", "scale.cu"]
    );
}

#[test]
fn slow_files_start_first() {
    let world = World::new();
    for file in ["acc", "mmq-instance-q8_0", "mmvq"] {
        world
            .repo
            .write(&format!("ggml/src/ggml-cuda/{file}.cu"), "");
    }
    world.repo.release("v1.0.0");

    world.watch_compiler("").build("-j 1");

    let order = read(world.path("compiler/compiled")).replace(" precompiled", "");
    assert_eq!(
        order.lines().take(4).collect::<Vec<_>>(),
        ["fattn.cu", "mmvq.cu", "mmq-instance-q8_0.cu", "acc.cu"]
    );
}

#[test]
fn a_compiler_that_rejects_precompiled_headers_costs_only_a_notice() {
    for rejects in ["$emits", "$precompiled"] {
        let world = World::new();
        world
            .watch_compiler(&format!("[[ -z {rejects} ]] || exit 1"))
            .run("build")
            .ok()
            .says("rejected the precompiled headers");
        assert_eq!(world.compiled(), ["fattn.cu", "ggml-cuda.cu", "scale.cu"]);
    }
}

#[test]
fn two_stores_share_compiles_through_redis_and_survive_its_end() {
    let mut world = World::new();
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let mut redis = world.program("timeout");
    let mut redis = redis
        .args([
            "120",
            "redis-server",
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--port",
            &port.to_string(),
        ])
        .start();
    wait_until("Redis listens", || {
        std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    world.config(&format!("cache.remote = 'redis://127.0.0.1:{port}'"));
    assert_eq!(world.json("build")["cache"]["hits"], 0);

    world.store = world.path("second");
    world
        .run("build")
        .ok()
        .says("4 of 4 files were hits (100%)")
        .says("compile ");

    world
        .program("redis-cli")
        .args(["-p", &port.to_string(), "shutdown"])
        .run()
        .ok();
    redis.wait().unwrap();
    world.store = world.path("third");
    world
        .run("build")
        .ok()
        .says("0 of 4 files")
        .says("remote compile cache could not be reached");
}

#[test]
fn every_command_has_an_example_and_completions() {
    let world = World::without_toolchain();
    let help = world.run("--help").ok().stdout;
    let lines = help.lines().take_while(|line| *line != "Options:");
    let commands: Vec<_> = lines
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .collect();
    assert!(commands.len() > 24 && commands[0] == "build", "{help}");
    for command in commands {
        world.run(&format!("{command} --help")).ok().says("Example");
        world.run("completions fish").ok().says(command);
    }
}
