//! Only what llama.cpp can need is unpacked, and being wrong about that is harmless.

use crate::support::*;

const BALLAST: [&str; 7] = [
    "bin/rocblas-test",
    "bin/hipblas_gtest.data",
    "lib/libdevice_conv_operations.a",
    "lib/llvm/lib/libLLVMCore.a",
    "lib/libMIOpen.so.1",
    "lib/librccl.so.1",
    "lib/librocfft.so.0",
];

fn with_ballast(tarball: Tarball) -> World {
    let world = World::without_toolchain();
    let tarball = BALLAST
        .iter()
        .fold(tarball, |tarball, path| tarball.file(path, "ballast"));
    world.mirror.put(&tarball_name(STABLE), tarball.pack());
    world
}

fn unpacked(world: &World) -> Vec<&'static str> {
    let root = world
        .store
        .join("toolchains")
        .join(&world.stored("toolchains")[0]);
    BALLAST
        .into_iter()
        .filter(|path| root.join(path).exists())
        .collect()
}

#[test]
fn a_lean_rocm_and_a_whole_one_give_the_same_build() {
    let mut world = with_ballast(
        Tarball::rocm(STABLE).file("lib/llvm/lib/clang/23/lib/libclang_rt.builtins.a", ""),
    );
    let lean = world.build("");
    let files = world.json("show")["files"].clone();
    assert_eq!(unpacked(&world), [""; 0]);
    assert!(
        world
            .store
            .join("current/rocm/lib/llvm/lib/clang/23/lib/libclang_rt.builtins.a")
            .exists()
    );

    world.store = world.path("other store");
    assert_eq!(world.config("whole_rocm = true").build(""), lean);
    assert_eq!(world.json("show")["files"], files);
    assert_eq!(unpacked(&world), BALLAST);
}

#[test]
fn what_a_kept_library_or_package_names_stays_and_so_does_rccl_where_it_is_asked_for() {
    let world = World::without_toolchain();
    let link = "gcc -shared -xc /dev/null -Wl,-soname,librocfft.so.0 -o fft.so && \
                gcc -shared -xc /dev/null -Wl,--no-as-needed,fft.so -o new.so";
    world.program("sh").args(["-c", link]).run().ok();
    let tarball = Tarball::rocm(STABLE)
        .file(
            "lib/libnew.so",
            std::fs::read(world.path("box/new.so")).unwrap(),
        )
        .file("lib/cmake/new/new-config.cmake", "find_dependency(MIOpen)")
        .file(
            "lib/cmake/miopen/miopen-targets.cmake",
            "set(FILE \"${_IMPORT_PREFIX}/lib/libMIOpen.so.1\")",
        );
    let world = with_ballast(tarball);
    world
        .repo
        .append("CMakeLists.txt", "option(GGML_HIP_RCCL \"\" OFF)")
        .release("v1.0.0");

    world.run("fetch").ok();
    assert_eq!(
        unpacked(&world),
        ["lib/libMIOpen.so.1", "lib/librocfft.so.0"]
    );
    world.run("fetch -D GGML_HIP_RCCL=ON").ok();
    assert_eq!(unpacked(&world), BALLAST[4..]);
}

#[test]
fn a_build_that_needs_what_was_left_out_goes_on_with_all_of_it() {
    let at_configure = "file(READ $ENV{ROCM_PATH}/lib/llvm/lib/libLLVMCore.a needed)";
    for fails_in_cmake in [true, false] {
        let world = with_ballast(Tarball::rocm(STABLE));
        if fails_in_cmake {
            world.repo.append("CMakeLists.txt", at_configure);
        } else {
            world.repo.program(
                "llama-server",
                r#"test -e "${0%/*}/../rocm/lib/libMIOpen.so.1""#,
            );
        }
        world.repo.release("v1.0.0");
        world.run("fetch").ok();

        world
            .run("build --offline")
            .ok()
            .says("tried again with all of it");

        assert_eq!(unpacked(&world), BALLAST);
    }
}

#[test]
fn env_and_rocms_own_programs_get_all_of_it() {
    for line in ["env", "run rocblas-test"] {
        let world = with_ballast(Tarball::rocm(STABLE));
        world.build("");
        world.run("run llama-cli --features").ok();
        assert_eq!(unpacked(&world), [""; 0]);

        world.run(line);

        assert_eq!(unpacked(&world), BALLAST, "{line}");
        world.run("doctor").says("ROCm and their sources are whole");
    }
}
