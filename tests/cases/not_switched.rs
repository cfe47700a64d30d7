//! `build` keeps the build in use where the new one is known to be worse.

use super::nightly::{night, started};
use crate::support::*;

#[test]
fn a_build_for_another_gpu_becomes_current_only_with_use() {
    let world = World::new();
    world.mirror.put(
        "therock-dist-linux-gfx103X-all-10.2.0.tar.gz",
        Tarball::rocm(STABLE).pack(),
    );
    let own = world.build("");
    let without_a_gpu = world.build("--target gfx1031");
    assert_eq!(world.link("current"), without_a_gpu);
    world.gpu(STRIX_HALO).build("");

    let kept = world.run("build --target gfx1031").ok();

    kept.says("has no code for this machine's GPU")
        .says("run: rocbake build box+gfx1031 --use");
    assert_eq!(world.link("current"), own);
    world.build("--target gfx1031 --use");
    assert_eq!(world.link("current"), without_a_gpu);
}

#[test]
fn a_rocm_without_this_gpus_blas_kernels_moves_neither_current_nor_the_variant() {
    let world = World::without_toolchain();
    let name = "therock-dist-linux-gfx103X-all";
    let with_kernels = Tarball::rocm("10.1.0").file("lib/rocblas/library/gfx1031.dat", "");
    world
        .mirror
        .put(&format!("{name}-10.1.0.tar.gz"), with_kernels.pack());
    let good = world.gpu(RX_6700).recipe("targets = ['gfx1031']").build("");
    world.mirror.put(
        &format!("{name}-10.2.0.tar.gz"),
        Tarball::rocm(STABLE).pack(),
    );
    world.run("update").ok();

    let built = world.json("build");

    assert_eq!(built["current"], false);
    assert!(
        built["warnings"]
            .to_string()
            .contains("stays, because the new one has no BLAS")
    );
    assert_eq!(
        [world.link("current"), world.link("variants/box")],
        [&*good; 2]
    );
}

#[test]
fn a_build_that_no_longer_finds_the_gpu_does_not_replace_one_that_does() {
    let world = World::new();
    let good = world
        .gpu(STRIX_HALO)
        .recipe("env.STANDIN_GPUS = 1")
        .build("");
    world.repo.replace_cli("true").release("v1.0.0");
    world.run("update").ok();

    world
        .run("build")
        .ok()
        .says("does not find this machine's GPU");

    assert_eq!(world.link("current"), good);
}

#[test]
fn a_build_that_a_night_held_becomes_current_only_with_use() {
    let (world, good) = started("");
    world.repo.width(13).release("b12111");
    night(&world, "", "held");
    world.run("update").ok();

    world.run("build").ok().says("did not pass its checks");

    assert_eq!(
        [world.link("current"), world.link("variants/box")],
        [&*good; 2]
    );
    world.build("--use");
    assert!(world.features().ends_with("width=13"));
}
