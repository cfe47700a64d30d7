//! A shader compiler that is missing or too old is replaced by the SDK's.

use crate::support::*;

const INTEGER_DOT: &str = "GL_EXT_integer_dot_product";

fn with_a_glslc_without(extension: &str) -> World {
    let world = World::new();
    world.source_with_vulkan().repo.release("v1.0.0");
    world
        .hosts_glslc_without(extension)
        .offer_the_sdk("sdk")
        .mesa("25.0.0");
    world
}

fn compiler_of(world: &World, shader: &str) -> String {
    let compiled = read(world.store.join(format!("current/bin/{shader}.spv")));
    compiled.lines().next().unwrap().to_owned()
}

#[test]
fn an_old_glslc_gives_way_to_the_sdks_beside_hip_too() {
    let world = with_a_glslc_without(INTEGER_DOT);

    for profile in ["vulkan-only", "vulkan"] {
        world.run_with_own_bin(&format!("build -p {profile}")).ok();
        assert_eq!(compiler_of(&world, "fast"), "sdk");
    }

    assert!(
        world
            .lock()
            .contains(&sha256(std::fs::read(world.path("sdk.tar.xz")).unwrap()))
    );
    let unpacked = world
        .store
        .join("cache/vulkan")
        .join(&world.stored("cache/vulkan")[0]);
    assert_eq!(names_in(unpacked.join("1.4.363.0/x86_64/bin")), ["glslc"]);
}

#[test]
fn a_glslc_that_has_all_that_the_source_asks_for_costs_no_download() {
    let world = with_a_glslc_without("GL_EXT_not_asked_for");

    let requests = world.mirror.requests_during(|| {
        world.run_with_own_bin("build -p vulkan-only").ok();
    });

    assert_eq!(
        (compiler_of(&world, "fast").as_str(), requests),
        ("host", 0)
    );
}

#[test]
fn an_extension_that_would_give_an_amd_gpu_nothing_costs_no_download() {
    for extension in [
        "GL_NV_cooperative_matrix2",
        "GL_EXT_cooperative_matrix_maintenance1",
    ] {
        let world = with_a_glslc_without(extension);
        world
            .repo
            .append(
                "ggml/src/ggml-vulkan/CMakeLists.txt",
                &format!("# {extension}"),
            )
            .release("v1.1.0");

        world
            .run_with_own_bin("plan -p vulkan-only")
            .ok()
            .never_says("SDK");
    }
}

#[test]
fn a_file_of_the_real_sdks_size_must_have_its_hash() {
    let world = with_a_glslc_without(INTEGER_DOT);
    let file = world.path("lunarg").join(SDK);
    write(&file, std::fs::read(world.path("sdk.tar.xz")).unwrap());
    std::fs::File::options()
        .write(true)
        .open(file)
        .unwrap()
        .set_len(366_564_872)
        .unwrap();
    let config = world.path(".config/rocbake/config.toml");
    write(
        &config,
        read(&config).replace(
            &format!("{}vulkan", world.mirror.url),
            world.path("lunarg/vulkan").to_str().unwrap(),
        ),
    );

    let fetched = world.run_with_own_bin("fetch -p vulkan-only");

    fetched
        .exits(1)
        .says("is not the file that was pinned")
        .says("197962f5cbf80baf");
}

#[test]
fn plan_names_the_download_and_the_reason_and_makes_none() {
    let world = with_a_glslc_without(INTEGER_DOT);

    let plan = world.run_with_own_bin("plan -p vulkan-only").ok();

    plan.says(&format!("without {INTEGER_DOT}")).says(SDK);
    assert_eq!(world.stored("inputs/files"), [""; 0]);
}

#[test]
fn a_pinned_sdk_serves_on_any_host_and_is_part_of_the_id() {
    let mut world = with_a_glslc_without(INTEGER_DOT);
    let build = |world: &World, flags| {
        let line = format!("--json build -p vulkan-only {flags}");
        world.run_with_own_bin(&line).ok().json()["id"].clone()
    };
    let first = build(&world, "");
    world.hosts_glslc_without("GL_EXT_not_asked_for");

    world.store = world.path("second");
    assert_eq!(build(&world, "--locked"), first);

    world.store = world.path("third");
    world.offer_the_sdk("another");
    let replaced = world.run_with_own_bin("build -p vulkan-only");
    replaced.exits(1).says("is not the file that was pinned");
    world.run_with_own_bin("update -p vulkan-only").ok();
    assert_ne!(build(&world, ""), first);
    assert_eq!(compiler_of(&world, "fast"), "host");
}

#[test]
fn a_lock_from_a_newer_host_never_gives_slower_shaders_on_an_old_one() {
    let world = with_a_glslc_without("GL_EXT_not_asked_for");
    world.run_with_own_bin("fetch -p vulkan-only").ok();
    world.hosts_glslc_without(INTEGER_DOT);

    let locked = world.run_with_own_bin("build -p vulkan-only --locked");

    locked
        .exits(1)
        .says("the Vulkan SDK that this machine needs");
    world.run_with_own_bin("build -p vulkan-only").ok();
    assert_eq!(compiler_of(&world, "fast"), "sdk");
}

#[test]
fn after_gc_and_damage_a_changed_program_compiles_no_shader_and_needs_no_network() {
    let world = with_a_glslc_without(INTEGER_DOT);
    world.run_with_own_bin("build -p vulkan-only").ok();
    world.repo.append("cli.cpp", "int added;").release("v1.1.0");
    world.run("gc").ok();
    let unpacked = world
        .store
        .join("cache/vulkan")
        .join(&world.stored("cache/vulkan")[0]);
    write(unpacked.join("1.4.363.0/x86_64/bin/glslc"), "damaged");
    write(world.path("shaders"), "");

    let requests = world.mirror.requests_during(|| {
        let night = world.run_with_own_bin("upgrade --no-model");
        night.ok().says("Upgraded");
    });

    assert_eq!((read(world.path("shaders")).as_str(), requests), ("", 0));
    world.run_with_own_bin("verify --offline").ok();
}

#[test]
fn a_download_that_is_no_sdk_is_named_and_not_installed() {
    let world = with_a_glslc_without(INTEGER_DOT);

    world.mirror.put(SDK, "not an archive at all");
    world
        .run_with_own_bin("fetch -p vulkan-only")
        .exits(1)
        .says("damaged");
    world.mirror.remove(SDK);
    world
        .run_with_own_bin("fetch -p vulkan-only")
        .exits(1)
        .says("does not exist");

    assert_eq!(world.stored("cache/vulkan"), [""; 0]);
}
