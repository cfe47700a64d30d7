//! Real ggml with no ROCm in reach, under Debian's llama-server. tests/testbed/test runs these.

use super::programs::{MODEL, ON_LLVMPIPE};
use crate::support::*;

/// Debian's programs run on this version of ggml.
const VERSION: &str = "v0.27.0";
const WITHOUT_OPTIMISATION: &str =
    "cmake.CMAKE_C_FLAGS_RELEASE = '-O0'\ncmake.CMAKE_CXX_FLAGS_RELEASE = '-O0'";

/// Builds, serves, takes a change to one file through the gates, and verifies.
fn serves_upgrades_and_verifies(profile: &str, recipe: &str) -> (WithSystemd, Value) {
    let world = WithSystemd::new(World::without_toolchain());
    world
        .repo
        .git(&format!("fetch -q /testbed/llama.git {VERSION}"));
    world.repo.git("reset -q --hard FETCH_HEAD");
    // Shaders that are not optimised compile in a fraction of the time.
    let shader_tool = "ggml/src/ggml-vulkan/vulkan-shaders/vulkan-shaders-gen.cpp";
    let text = world.repo.git(&format!("show HEAD:{shader_tool}"));
    world
        .repo
        .write(shader_tool, &text.replace("cmd.push_back(\"-O\");", ""))
        .release("v2.0.0");
    let sdk = std::fs::read(format!("/testbed/{SDK}")).unwrap();
    world.mirror.put(SDK, sdk);
    script(
        world.path("bin/glslc"),
        r#"exec /testbed/old-glslc/glslc "$@""#,
    );
    world.mesa("25.0.0").recipe(&format!(
        "cmake.PREBUILT_PROGRAMS = '/testbed/programs/llama'\n{WITHOUT_OPTIMISATION}\n{recipe}"
    ));
    let (built, port) = (world.run(&format!("build -p {profile}")).ok(), world.port);
    let install = format!("service install -m {MODEL} -- --port {port} -c 256 -t 1");
    world.run(&install).ok();

    world
        .repo
        .append("ggml/src/ggml-threading.cpp", "int added;")
        .release("v2.1.0");
    let upgrade = world.run(&format!("upgrade --json box+{profile}"));
    let verified = world.run("verify");

    println!(
        "{}{}{}",
        built.output(),
        upgrade.output(),
        verified.output()
    );
    verified.ok().says("the same bytes");
    let night = upgrade.ok().json()[0].take();
    assert_eq!(night["outcome"], "promoted");
    assert!(
        world
            .mirror
            .site()
            .requests
            .iter()
            .all(|it| it.contains(SDK))
    );
    (world, night)
}

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn the_cpu_alone() {
    // Without optimisation, the CPU's speed would only be noise.
    let quick =
        "cmake.LLAMA_BUILD_TESTS = false\ncheck.gates = ['starts', 'answers', 'perplexity']";

    let (_, night) = serves_upgrades_and_verifies("cpu-only", quick);

    assert_eq!(each(&night["gates"], "status"), ["passed"; 3]);
}

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_vulkan_alone_with_an_old_glslc() {
    let recipe = format!("{ON_LLVMPIPE}\ncheck.ops = ['SCALE']");

    let (world, night) = serves_upgrades_and_verifies("vulkan-only", &recipe);

    assert_eq!(each(&night["gates"], "status")[..6], ["passed"; 6]);
    assert!(text(&night["gates"][3]["detail"]).ends_with("on the GPU"));
    let log = read(world.store.join("current/build.log"));
    assert!(log.contains("GL_EXT_integer_dot_product supported by glslc"));
    let library = read(world.store.join("current/bin/libggml-vulkan.so"));
    assert!(library.contains("matmul_q4_0_q8_1"));
}
