//! What a build must show before it is published.

use crate::support::*;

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
