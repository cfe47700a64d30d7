//! The options and the environment that reach cmake.

use crate::support::*;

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
        .says("-p vulkan-only");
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
