//! A build in a used work folder has the bytes of a clean one.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::*;

const CUDA: &str = "ggml/src/ggml-cuda";

/// Each way in which a compile can come to read something else adds one number to the HIP library.
const PROBE: &str = r#"#include "common.cuh"
#include "plain.h"
#include "shadowed.h"
#include "patched.h"
#include "linked.h"
#include <of_rocm.h>
#define QUOTED(name) #name
#include QUOTED(pasted.h)
#if __has_include("optional.txt")
#include "optional.txt"
#else
#define OPTIONAL 0
#endif
int numbers[] = {PLAIN, SHADOWED, PATCHED, LINKED, OF_ROCM, PASTED, OPTIONAL, FORCED};
#ifdef __HIP_DEVICE_COMPILE__
__global__ void probe(int * x) { *x = PLAIN + SHADOWED + PATCHED + LINKED + OF_ROCM + PASTED + OPTIONAL + FORCED + line(); }
#else
__global__ void probe(int *) {}
#endif
int host_numbers[] = {sizeof(context), OP_COUNT, line()};
"#;

/// The common header ends with this, and the edits that upstream often makes change it.
const COMMON: &str = "struct context { int device; };\nenum { OP_ADD, OP_COUNT };\nconstexpr int line() { return __LINE__; }";

#[derive(Debug, Clone, Copy, PartialEq)]
enum Change {
    CommitShadowsHeader,
    PatchShadowsHeader,
    TestedFileAppears,
    EditAfterFastClock,
    LinkPointsElsewhere,
    PastedHeaderIsEdited,
    ObjectsAreEmptied,
    SystemHeaderIsUpgraded,
    GccIsSwapped,
    RocmIsPartlyUpgraded,
    ForcedHeaderIsEdited,
    CommonHeaderGetsAField,
    CommonHeaderGetsAnOperation,
    CommonHeaderMovesItsLines,
}

use Change::*;

const CHANGES: [Change; 14] = [
    CommitShadowsHeader,
    PatchShadowsHeader,
    TestedFileAppears,
    EditAfterFastClock,
    LinkPointsElsewhere,
    PastedHeaderIsEdited,
    ObjectsAreEmptied,
    SystemHeaderIsUpgraded,
    GccIsSwapped,
    RocmIsPartlyUpgraded,
    ForcedHeaderIsEdited,
    CommonHeaderGetsAField,
    CommonHeaderGetsAnOperation,
    CommonHeaderMovesItsLines,
];

fn define(name: &str, value: usize) -> String {
    format!("#define {name} {value}\n")
}

/// Writes the recipe, with the ROCm that was moved to `~/rocm`.
fn write_recipe(world: &World, more: &str) {
    let forced = world.path("forced.h");
    world.recipe(&format!(
        "toolchain.path = '~/rocm'\nbuild.hip_flags = ['-include', {forced:?}]\n{more}"
    ));
}

fn write_gcc(world: &World, number: usize) {
    let flags = format!("-isystem {:?} -DOF_GCC={number}", world.path("system"));
    script(
        world.path("bin/gcc"),
        &format!("exec /usr/bin/gcc {flags} \"$@\""),
    );
}

fn link_header(world: &World, target: &str) {
    let link = world.repo.0.join(CUDA).join("linked.h");
    let _ = std::fs::remove_file(&link);
    std::os::unix::fs::symlink(target, link).unwrap();
}

fn set_up(world: &World) {
    world.run("fetch").ok();
    let unpacked = world
        .store
        .join("toolchains")
        .join(&world.stored("toolchains")[0]);
    std::fs::rename(unpacked, world.path("rocm")).unwrap();
    write_recipe(world, "");
    write_gcc(world, 0);
    write(world.path("rocm/include/of_rocm.h"), define("OF_ROCM", 0));
    write(world.path("system/of_system.h"), define("OF_SYSTEM", 0));
    write(world.path("forced.h"), define("FORCED", 0));

    let repo = &world.repo;
    repo.write(&format!("{CUDA}/probe.cu"), PROBE);
    repo.append(&format!("{CUDA}/common.cuh"), COMMON);
    for name in ["plain", "shadowed", "patched", "pasted"] {
        repo.write(
            &format!("ggml/src/{name}.h"),
            &define(&name.to_uppercase(), 0),
        );
    }
    repo.write(&format!("{CUDA}/first.h"), &define("LINKED", 0));
    repo.write(&format!("{CUDA}/other.h"), &define("LINKED", 1));
    link_header(world, "first.h");
    repo.write(
        "host.c",
        "#include <of_system.h>\nint more[] = {OF_SYSTEM, OF_GCC};",
    );
    repo.append("CMakeLists.txt", "target_sources(ggml-hip PRIVATE host.c)");
}

fn files_in_the_work_folders(world: &World) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(world.store.join("cache/work"))
        .into_iter()
        .flatten();
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(walkdir::DirEntry::into_path).collect()
}

fn apply(world: &World, change: Change) {
    let repo = &world.repo;
    match change {
        CommitShadowsHeader => {
            _ = repo.write(&format!("{CUDA}/shadowed.h"), &define("SHADOWED", 1))
        }
        PatchShadowsHeader => {
            let diff = format!(
                "--- /dev/null\n+++ b/{CUDA}/patched.h\n@@ -0,0 +1 @@\n+#define PATCHED 1\n"
            );
            write(world.path("box/shadow.patch"), diff);
            write_recipe(world, "patches = './shadow.patch'");
        }
        TestedFileAppears => _ = repo.write("ggml/src/optional.txt", &define("OPTIONAL", 1)),
        EditAfterFastClock => {
            let tomorrow = SystemTime::now() + Duration::from_secs(86_400);
            for file in files_in_the_work_folders(world) {
                File::open(file).unwrap().set_modified(tomorrow).unwrap();
            }
            repo.write("ggml/src/plain.h", &define("PLAIN", 1));
        }
        LinkPointsElsewhere => link_header(world, "other.h"),
        PastedHeaderIsEdited => _ = repo.write("ggml/src/pasted.h", &define("PASTED", 1)),
        ObjectsAreEmptied => {
            for file in files_in_the_work_folders(world) {
                if file.extension().is_some_and(|extension| extension == "o") {
                    write_keeping_time(&file, "");
                }
            }
        }
        SystemHeaderIsUpgraded => {
            write_keeping_time(&world.path("system/of_system.h"), &define("OF_SYSTEM", 1))
        }
        GccIsSwapped => write_gcc(world, 1),
        RocmIsPartlyUpgraded => {
            write_keeping_time(&world.path("rocm/include/of_rocm.h"), &define("OF_ROCM", 1))
        }
        ForcedHeaderIsEdited => write_keeping_time(&world.path("forced.h"), &define("FORCED", 1)),
        CommonHeaderGetsAField => edit_common_header(repo, "int device;", "int device; int added;"),
        CommonHeaderGetsAnOperation => edit_common_header(repo, "OP_ADD,", "OP_ADD, OP_NEW,"),
        CommonHeaderMovesItsLines => edit_common_header(
            repo,
            "struct context",
            "inline void helper() {}\nstruct context",
        ),
    }
}

fn edit_common_header(repo: &Repo, old: &str, new: &str) {
    let file = format!("{CUDA}/common.cuh");
    repo.write(&file, &read(repo.0.join(&file)).replace(old, new));
}

/// Neither a package manager nor a power cut need give a file a newer time.
fn write_keeping_time(file: &Path, text: &str) {
    let time = file.metadata().unwrap().modified().unwrap();
    write(file, text);
    File::open(file).unwrap().set_modified(time).unwrap();
}

/// Makes up to `length` changes, in the order that `seed` gives. `verify` then compares each build with a clean one.
pub fn play_a_history(world: &World, seed: u64, length: usize) {
    let config = Config {
        rng_seed: RngSeed::Fixed(seed),
        ..Config::default()
    };
    let orders = Just(CHANGES.to_vec()).prop_shuffle();
    let history = orders
        .new_tree(&mut TestRunner::new(config))
        .unwrap()
        .current();
    let run = |line| {
        world
            .command(line)
            .env("PATH", world.path_with_own_bin())
            .run()
    };
    let build = || {
        world.repo.commit();
        run("build --ref master --use")
            .ok()
            .never_says("tried once more");
        sha256(std::fs::read(world.store.join("current/bin/libggml-hip.so")).unwrap())
    };
    set_up(world);
    let mut library = build();

    for change in history.into_iter().take(length) {
        apply(world, change);
        let before = std::mem::replace(&mut library, build());

        assert_eq!(library == before, change == ObjectsAreEmptied, "{change:?}");
        let verified = run("verify");
        assert_eq!(verified.code, Some(0), "{change:?}: {}", verified.output());
    }
}

#[test]
fn a_random_history_with_ccache_gives_clean_bytes() {
    play_a_history(&World::new(), 1, CHANGES.len());
}

#[test]
fn a_random_history_without_ccache_gives_clean_bytes() {
    play_a_history(
        World::new().config("cache.enabled = false"),
        2,
        CHANGES.len(),
    );
}

#[test]
fn a_new_file_that_nothing_names_recompiles_nothing() {
    let world = World::new();
    world
        .config("cache.enabled = false")
        .watch_compiler("")
        .build("");
    world.compiled();
    world
        .repo
        .write(&format!("{CUDA}/unused.cuh"), "#error unused")
        .commit();

    world.build("--ref master");

    assert_eq!(world.compiled(), [""; 0]);
}

#[test]
fn a_file_that_cmake_no_longer_generates_is_gone() {
    let world = World::new();
    let lists = read(world.repo.0.join("CMakeLists.txt"))
        + "target_include_directories(llama-cli PRIVATE ${CMAKE_BINARY_DIR})\n";
    world.repo.write(
        "CMakeLists.txt",
        &format!("{lists}file(WRITE ${{CMAKE_BINARY_DIR}}/made.h \"\")"),
    );
    world.repo.append("cli.cpp", "#include \"made.h\"").commit();
    world.build("--ref master");

    world.repo.write("CMakeLists.txt", &lists).commit();

    world
        .run("build --ref master")
        .exits(1)
        .says("made.h")
        .never_says("tried once more");
}

#[test]
fn another_gcc_or_forced_header_is_another_build() {
    let world = World::new();
    let forced = world.path("forced.h");
    write(&forced, "// one");
    world
        .recipe(&format!(
            "cmake.CMAKE_CXX_FLAGS = '-include {}'",
            forced.display()
        ))
        .run("fetch")
        .ok();
    let id = || {
        world
            .command("plan --json")
            .env("PATH", world.path_with_own_bin())
            .run()
            .ok()
            .json()["id"]
            .clone()
    };

    let first = id();
    write(&forced, "// two");
    let second = id();
    script(world.path("bin/gcc"), "echo gcc 99");

    assert_ne!(second, first);
    assert_ne!(id(), second);
}

#[test]
fn a_failure_that_the_source_does_not_explain_is_tried_once_with_nothing_reused() {
    let world = World::new();
    // A faulty compiler leaves a worthless object, and both ccache and the work folder keep it.
    world.watch_compiler(
        "[[ $source != *scale.cu ]] || { echo rot > $output; echo 'x: y' > $output.d; exit; }",
    );
    world.run("build").exits(1).never_says("tried once more");

    world
        .watch_compiler("")
        .run("build")
        .ok()
        .says("tried once more with nothing reused");

    world.run("verify").ok();
}

#[test]
fn rebuild_compiles_afresh_and_replaces_the_build() {
    let world = World::new();
    let id = world.watch_compiler("").build("");
    world.compiled();
    write(world.store.join("current/bin/libggml-hip.so"), "rot");
    world
        .run("verify")
        .exits(1)
        .says("rocbake build box --rebuild");

    assert_eq!(world.build("box --rebuild"), id);

    assert_eq!(world.compiled().len(), 3);
    assert!(world.features().ends_with("width=32"));
    assert_eq!(world.stored("tmp"), [""; 0]);
}

#[test]
fn a_shader_is_compiled_again_only_when_what_it_includes_changes() {
    let world = World::new();
    let calls = world.path("calls");
    script(
        world.path("bin/glslc"),
        &format!(
            "case $1 in -*) echo 1; exit;; esac; echo >> {calls:?}; cat \"${{1%/*}}/types.glsl\" > $3"
        ),
    );
    for header in ["vulkan/vulkan.h", "spirv/unified1/spirv.hpp"] {
        write(world.path("headers").join(header), "");
    }
    script(
        world.path("bin/g++"),
        &format!(
            "exec /usr/bin/g++ -isystem {:?} \"$@\"",
            world.path("headers")
        ),
    );
    let lists = "option(GGML_VULKAN x OFF)\n\
                 add_custom_target(shaders ALL glslc ${CMAKE_SOURCE_DIR}/add.comp -o bin/add.spv DEPENDS llama-cli)";
    world
        .repo
        .write("add.comp", "#include \"types.glsl\"")
        .append("CMakeLists.txt", lists);

    for (types, compiles) in [("one", 1), ("one", 1), ("two", 2)] {
        world.repo.write("types.glsl", types).commit();
        world
            .command("build -p vulkan --ref master --use")
            .env("PATH", world.path_with_own_bin())
            .run()
            .ok();
        assert_eq!(read(world.store.join("current/bin/add.spv")), types);
        assert_eq!(read(&calls).len(), compiles);
    }
}
