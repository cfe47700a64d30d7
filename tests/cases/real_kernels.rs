//! GPU code is reused where its IR is unchanged, and the bytes stay those of a clean build. These need the real HIP compiler.

use super::real::{plain, real, testbed_tests};
use crate::support::*;

const COMMON: &str = "ggml/src/ggml-cuda/common.cuh";

/// Edits the common header so that only the host's code changes.
fn add_a_field(world: &World, name: &str) {
    let old = read(world.repo.0.join(COMMON));
    world.repo.write(
        COMMON,
        &old.replace("long ne[4];", &format!("long ne[4]; int {name};")),
    );
}

/// Builds the newest commit, and gives the files that were compiled around kept code.
fn reused_by(world: &World, flags: &str) -> Vec<String> {
    world.repo.commit();
    world
        .run(&format!("build --ref master --use {flags}"))
        .ok()
        .never_says("tried once more");
    let log = read(world.store.join("current/build.log"));
    let objects = log
        .lines()
        .filter_map(|line| line.strip_suffix(".o around kept GPU code"));
    let mut files: Vec<_> = objects
        .map(|path| path.rsplit('/').next().unwrap().to_owned())
        .collect();
    files.sort();
    files
}

fn assert_clean_bytes(world: &World) {
    world.run("verify").ok().says("the same bytes");
}

fn only_changed_kernels_are_compiled(world: &World, flags: &str) {
    assert_eq!(reused_by(world, flags), [""; 0]);

    add_a_field(world, "added");
    assert_eq!(reused_by(world, flags), ["fattn.cu", "scale.cu"]);
    assert_clean_bytes(world);

    world.repo.width(64);
    assert_eq!(reused_by(world, flags), ["fattn.cu"]);
    assert_clean_bytes(world);
}

testbed_tests! {
    fn with_two_targets_and_precompiled_headers() {
        let world = real();
        world.recipe("targets = ['gfx1100', 'gfx1151']\ntoolchain.family = 'gfx1151'");
        only_changed_kernels_are_compiled(&world, "");

        let for_one_target = "__global__ void one(int * x) {\n#ifdef __gfx1151__\n*x = WIDTH;\n#endif\n}";
        world.repo.append("ggml/src/ggml-cuda/fattn.cu", for_one_target);
        reused_by(&world, "");
        world.repo.width(16);
        assert_eq!(reused_by(&world, ""), [""; 0]);
    }

    fn with_the_older_compiler_and_no_ccache() {
        only_changed_kernels_are_compiled(plain().config("cache.enabled = false"), "");
    }

    fn long_form_without_precompiled_headers() {
        only_changed_kernels_are_compiled(&real(), "-p no-pch");
        only_changed_kernels_are_compiled(plain().recipe("targets = ['gfx1100', 'gfx1151']\ntoolchain.family = 'gfx1151'"), "-p no-pch");
    }

    fn another_macro_reuses_code_and_damage_or_another_flag_does_not() {
        let world = real();
        reused_by(&world, "");
        world.recipe("build.hip_flags = '-DUNUSED'");
        assert_eq!(reused_by(&world, ""), ["fattn.cu", "scale.cu"]);
        world.recipe("build.hip_flags = '-mllvm -amdgpu-early-inline-all=true'");
        assert_eq!(reused_by(&world, ""), [""; 0]);

        for name in world.stored("cache/kernels").iter().filter(|name| !name.ends_with(".json")) {
            let path = world.store.join("cache/kernels").join(name);
            let mut code = std::fs::read(&path).unwrap();
            code[5000] ^= 1;
            write(path, code);
        }
        add_a_field(&world, "added");

        assert_eq!(reused_by(&world, ""), [""; 0]);
    }

    fn a_compiler_whose_short_way_gives_another_object_compiles_plainly() {
        let world = plain();
        world.run("fetch").ok();
        let unpacked = world.store.join("toolchains").join(&world.stored("toolchains")[0]);
        std::fs::rename(unpacked, world.path("rocm")).unwrap();
        let clang = world.path("rocm/lib/llvm/bin/clang").canonicalize().unwrap();
        let moved = clang.with_file_name("real-clang");
        std::fs::rename(&clang, &moved).unwrap();
        let tries = world.path("tries");
        let spoils = format!(r#"case "$*" in *gpubinary*) echo >> {tries:?}; set -- "$@" -Xclang -ffunction-sections;; esac"#);
        script(&clang, &format!(r#"{spoils}; exec bash -c 'exec -a "$0" {moved:?} "$@"' "$0" "$@""#));
        world.recipe("toolchain.path = '~/rocm'");

        reused_by(&world, "");
        add_a_field(&world, "added");

        assert_eq!(reused_by(&world, ""), [""; 0]);
        assert_eq!(read(tries).lines().count(), 1);
    }
}
