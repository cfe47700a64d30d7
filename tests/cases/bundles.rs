//! `verify` and `bundle`.

use std::process::Command;

use crate::support::*;

#[test]
fn verify_works_from_a_manifest_alone_and_names_what_differs() {
    let mut world = World::new();
    write(
        world.path("box/mine.toml"),
        "[[edit]]\nfile = 'cli.cpp'\nfind = 'AMD GPU'\nput = 'GPU'",
    );
    world.build("--patch mine.toml");
    let manifest = read(world.store.join("current/manifest.json"));
    std::fs::remove_file(world.path("box/mine.toml")).unwrap();
    world.store = world.path("second");
    write(world.path("box/manifest.json"), manifest);

    world
        .run("verify manifest.json")
        .exits(2)
        .says("ggml-org/llama.cpp")
        .says("patch: mine.toml")
        .says("--yes");
    assert!(!world.store.join("inputs").exists());
    world
        .run("verify manifest.json --yes")
        .ok()
        .says("the same bytes in all 2 files");

    script(
        world.path("bin/g++"),
        "[ \"$1\" = --version ] && echo 'g++ 99' || exec /usr/bin/g++ \"$@\" -O1",
    );
    let path = world.path_with_own_bin();
    world
        .command("verify manifest.json --yes")
        .env("PATH", path)
        .run()
        .exits(1)
        .says("bin/llama-cli")
        .says("-> g++ 99");
}

#[test]
fn a_bundle_holds_what_its_targets_need_and_is_always_the_same() {
    let world = World::without_toolchain();
    let wanted = [
        ".kpack/blas_lib_gfx1151.kpack",
        "lib/rocblas/library/gfx1151/a.co",
        "lib/rocblas/library/fallback.dat",
        "lib/libamd_comgr.so.3",
        "share/doc/hip/LICENSE.md",
    ];
    let unwanted = [
        ".kpack/blas_lib_gfx1150.kpack",
        ".kpack/fft_lib_gfx1151.kpack",
        "lib/hipblaslt/library/Kernels.so-000-gfx90a-xnack+.hsaco",
        "lib/librocfft.so",
    ];
    let tarball = wanted
        .iter()
        .chain(&unwanted)
        .fold(Tarball::rocm(STABLE), |tarball, name| {
            tarball.file(name, "x")
        });
    world.mirror.put(&tarball_name(STABLE), tarball.pack());
    world.repo.write("LICENSE", "MIT").release("v1.0.0");
    world.build("");

    let first = world.json("bundle -o a.tar.gz");
    std::fs::remove_dir_all(&world.store).unwrap();
    world.build("");
    world
        .run("bundle -o b.tar.gz")
        .ok()
        .says("glibc 2.")
        .says(text(&first["sha256"]));

    std::fs::remove_dir_all(&world.store).unwrap();
    world.program("tar").args(["xzf", "a.tar.gz"]).run().ok();
    let has = |name: &str| world.path("box/rocm").join(name).exists();
    assert_eq!(
        (wanted.map(has), unwanted.map(has), has("lib/llvm")),
        ([true; 5], [false; 4], false)
    );
    assert!(
        world
            .path("box/rocm/lib/libhsa-runtime64.so.1")
            .is_symlink()
            && has("../licenses/llama.cpp/LICENSE")
            && has("../manifest.json")
    );
    Command::new(world.path("box/bin/llama-cli"))
        .arg("--list-devices")
        .env_clear()
        .run()
        .ok()
        .says("Available devices");
}

#[test]
fn a_bare_bundle_runs_on_any_cpu_and_has_the_versions_in_use() {
    let world = World::new();
    let native = world
        .recipe("cmake.CMAKE_CXX_FLAGS = '-O1 -march=native'")
        .build("");
    world.repo.release("v1.0.0");
    world.run("update").ok();
    let packed_manifest = |line: &str| -> Value {
        world.run(line).ok();
        let mut tar = world.program("tar");
        tar.args(["xzOf", "llama-gfx1151.tar.gz", "manifest.json"])
            .run()
            .json()
    };

    let manifest = packed_manifest("bundle");

    let options = &manifest["inputs"]["options"];
    assert_eq!(
        [&options["GGML_NATIVE"], &options["CMAKE_CXX_FLAGS"]],
        ["OFF", "-O1"]
    );
    assert_eq!(manifest["pins"]["source"]["ref"], "v0.9.0");
    assert_eq!(world.link("current"), native);
    assert_eq!(packed_manifest(&format!("bundle {native}"))["id"], native);
}
