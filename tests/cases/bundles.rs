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
        .ok()
        .says("the same bytes in all 2 files");

    script(
        world.path("bin/g++"),
        "[ \"$1\" = --version ] && echo 'g++ 99' || exec /usr/bin/g++ \"$@\" -O1",
    );
    let path = world.path_with_own_bin();
    world
        .command("verify manifest.json")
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

    let first = world
        .run("bundle -o a.tar.gz --json")
        .ok()
        .says("cpu = \"native\"")
        .json();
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
