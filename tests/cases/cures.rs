//! A known fault of the pinned versions gets its built-in patch unasked.

use crate::support::*;

const RDNA2: &str = "therock-dist-linux-gfx103X-all";

fn patches(world: &World, line: &str) -> String {
    each(&world.json(line)["patches"], "name").join(" ")
}

fn with_the_apu_fault() -> World {
    let world = World::new();
    let fault = "// info.devices[id].integrated = prop.integrated;";
    world
        .repo
        .append("ggml/src/ggml-cuda/ggml-cuda.cu", fault)
        .release("v1.0.0");
    world
}

#[test]
fn a_source_that_garbles_on_an_apu_is_patched_unless_that_is_declined() {
    let world = with_the_apu_fault();

    let built = world.run("build").ok();

    built
        .says("The patch apu-integrated cures that")
        .says("apu-integrated (applied)")
        .never_says("[apu-garbage]");
    world.run("verify").ok();
    assert_eq!(patches(&world, "plan --no-patch apu-integrated"), "");
    assert_eq!(patches(&world, "plan --ref v0.9.0"), "");
}

#[test]
fn a_lock_from_before_the_cure_stays_as_it_is_until_update() {
    let world = with_the_apu_fault();
    world.run("fetch").ok();
    let old_lock = world.lock().replace("cures = [\"apu-integrated\"]\n", "");
    assert_ne!(old_lock, world.lock());
    write(world.path("box/rocbake.lock"), &old_lock);

    assert_eq!(patches(&world, "fetch --locked"), "");
    assert_eq!(patches(&world, "fetch"), "");
    assert_eq!(world.lock(), old_lock);
    assert_eq!(patches(&world, "update"), "apu-integrated");
    assert_eq!(patches(&world, "plan --locked"), "apu-integrated");
}

#[test]
fn flash_attention_is_patched_on_the_rocms_that_abort_even_if_only_the_tarball_tells_its_version() {
    let world = World::without_toolchain();
    for version in ["7.13.0", "7.14.0"] {
        let tarball = Tarball::rocm(version).pack();
        world
            .mirror
            .put(&format!("{RDNA2}-{version}.tar.gz"), tarball);
    }
    write(
        world.path("box/mine.tar.gz"),
        Tarball::rocm("7.13.0").pack(),
    );
    world.recipe("targets = ['gfx1031']");

    assert_eq!(patches(&world, "plan --rocm 7.13"), "fattn-occupancy");
    assert_eq!(patches(&world, "plan --rocm 7.14"), "");
    assert_eq!(
        patches(&world, "fetch --rocm mine.tar.gz"),
        "fattn-occupancy"
    );
}
