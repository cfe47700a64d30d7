//! `run`, `env` and the .env files.

use crate::support::*;

const AWKWARD: &str = "it's \"$HOME\" `id` \\ \n;*";

#[test]
fn env_and_the_env_files_carry_any_value() {
    let world = World::new();
    world.recipe(&format!("env = {{ MINE = {}, ON = true }}", json!(AWKWARD))).build("");
    write(world.path("box/env.sh"), world.run("env --shell bash").ok().stdout);

    for file in [world.path("box/env.sh"), world.store.join("current.env"), world.store.join("variants/box.env")] {
        let line = r#". "$0"; test -d "$ROCM_PATH/lib" && printf %s "$ON$MINE""#;
        assert_eq!(world.program("bash").args(["-c", line]).arg(file).run().ok().stdout, format!("1{AWKWARD}"));
    }
    assert_eq!(world.run("run printenv MINE").ok().stdout, format!("{AWKWARD}\n"));
    world.run("env --shell fish").ok().says("set -gx HIP_PLATFORM amd;");
}

#[test]
fn run_passes_on_arguments_and_the_exit_code() {
    let world = World::new();
    world.build("");
    world.run("run llama-cli --help").exits(2).says("usage: ");
    assert_eq!(world.run("run printf %s, -v --json -- --build").ok().stdout, "-v,--json,--,--build,");
    world.run("run llama-cl").exits(2).says("did you mean `llama-cli`");
}

#[test]
fn run_drops_what_is_stale_and_hides_the_igpu() {
    let world = World::new();
    world.gpu(RAPHAEL).gpu(RX_7900).recipe("targets = []\ntoolchain.family = 'gfx1151'").build("");
    write(world.path("old/lib/libamdhip64.so.6"), "");
    let libraries = format!("{}:/usr/games", world.path("old/lib").display());
    let stale =
        [("HSA_OVERRIDE_GFX_VERSION", "11.0.0"), ("HIP_PATH", "/opt/rocm/hip"), ("LD_LIBRARY_PATH", &libraries)];

    let run = world.command("run env").envs(stale).run().ok().says("HSA_OVERRIDE_GFX_VERSION").says("hiding gfx1036");

    assert!(["HSA_OVERRIDE", "/opt/rocm", "old/lib"].iter().all(|gone| !run.stdout.contains(gone)), "{}", run.stdout);
    assert!(run.stdout.contains("ROCR_VISIBLE_DEVICES=1\n") && run.stdout.contains(":/usr/games"));
    assert!(read(world.store.join("current.env")).contains("ROCR_VISIBLE_DEVICES=1\n"));
    world.command("run env").env("HIP_VISIBLE_DEVICES", "0").run().ok().never_says("ROCR_VISIBLE_DEVICES");
}

#[test]
fn an_override_that_the_gpu_needs_is_kept() {
    let world = World::new();
    world
        .gpu(RX_6700)
        .recipe("targets = 'gfx1030'\ntoolchain.family = 'gfx1151'")
        .run("build")
        .ok()
        .says("will not run on");
    world
        .command("run env")
        .env("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
        .run()
        .ok()
        .says("HSA_OVERRIDE_GFX_VERSION=10.3.0");
}

#[test]
fn another_rocm_in_ld_library_path_is_never_loaded() {
    let world = World::new();
    world.build("");
    for library in ["amdhip64", "hipblas", "rocblas", "hsa-runtime64"] {
        write(world.path(&format!("old/lib{library}.so.1")), "not a library that can be loaded");
    }
    world
        .program(world.store.join("current/bin/llama-cli"))
        .arg("--features")
        .env("LD_LIBRARY_PATH", world.path("old"))
        .run()
        .ok();
}
