//! `run`, `env` and the .env files.

use crate::support::*;

const AWKWARD: &str = "it's \"$HOME\" `id` \\ \n;*";

#[test]
fn env_and_the_env_files_carry_any_value() {
    let world = World::new();
    world
        .recipe(&format!("env = {{ MINE = {}, ON = true }}", json!(AWKWARD)))
        .build("");
    write(
        world.path("box/env.sh"),
        world.run("env --shell bash").ok().stdout,
    );

    for file in [
        world.path("box/env.sh"),
        world.store.join("current.env"),
        world.store.join("variants/box.env"),
    ] {
        let line = r#". "$0"; test -d "$ROCM_PATH/lib" && printf %s "$ON$MINE""#;
        assert_eq!(
            world
                .program("bash")
                .args(["-c", line])
                .arg(file)
                .run()
                .ok()
                .stdout,
            format!("1{AWKWARD}")
        );
    }
    assert_eq!(
        world.run("run printenv MINE").ok().stdout,
        format!("{AWKWARD}\n")
    );
    world
        .run("env --shell fish")
        .ok()
        .says("set -gx HIP_PLATFORM amd;");
}

#[test]
fn run_passes_on_arguments_and_the_exit_code() {
    let world = World::new();
    world.build("");
    world.run("run llama-cli --help").exits(2).says("usage: ");
    assert_eq!(
        world.run("run printf %s, -v --json -- --build").ok().stdout,
        "-v,--json,--,--build,"
    );
    world
        .run("run llama-cl")
        .exits(2)
        .says("did you mean `llama-cli`");
}

#[test]
fn run_drops_what_is_stale_and_hides_the_igpu() {
    let world = World::new();
    world
        .gpu(RAPHAEL)
        .gpu(RX_7900)
        .recipe("targets = []\ntoolchain.family = 'gfx1151'")
        .build("");
    write(world.path("old/lib/libamdhip64.so.6"), "");
    let libraries = format!("{}:/usr/games", world.path("old/lib").display());
    let stale = [
        ("HSA_OVERRIDE_GFX_VERSION", "11.0.0"),
        ("HIP_PATH", "/opt/rocm/hip"),
        ("LD_LIBRARY_PATH", &libraries),
    ];

    let run = world
        .command("run env")
        .envs(stale)
        .run()
        .ok()
        .says("HSA_OVERRIDE_GFX_VERSION")
        .says("hiding gfx1036");

    assert!(
        ["HSA_OVERRIDE", "/opt/rocm", "old/lib"]
            .iter()
            .all(|gone| !run.stdout.contains(gone)),
        "{}",
        run.stdout
    );
    assert!(run.stdout.contains("ROCR_VISIBLE_DEVICES=1\n") && run.stdout.contains(":/usr/games"));
    assert!(read(world.store.join("current.env")).contains("ROCR_VISIBLE_DEVICES=1\n"));
    world
        .command("run env")
        .env("HIP_VISIBLE_DEVICES", "0")
        .run()
        .ok()
        .never_says("ROCR_VISIBLE_DEVICES");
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
        write(
            world.path(&format!("old/lib{library}.so.1")),
            "not a library that can be loaded",
        );
    }
    world
        .program(world.store.join("current/bin/llama-cli"))
        .arg("--features")
        .env("LD_LIBRARY_PATH", world.path("old"))
        .run()
        .ok();
}

#[test]
fn each_toolchain_has_its_own_comgr_cache_and_redirects_are_dropped() {
    let world = World::new();
    world.offer("10.1.0");
    let cache = || {
        let stale = [
            ("AMD_COMGR_CACHE_DIR", "/shared"),
            ("LLVM_PATH", "/other"),
            ("ROCM_KPACK_PATH", "/other"),
        ];
        let run = world
            .command("run env")
            .envs(stale)
            .run()
            .ok()
            .says("LLVM_PATH, ROCM_KPACK_PATH");
        assert!(!run.stdout.contains("/other"));
        let cache = run
            .stdout
            .lines()
            .find_map(|line| line.strip_prefix("AMD_COMGR_CACHE_DIR="))
            .unwrap()
            .to_owned();
        assert!(read(world.store.join("current.env")).contains(&cache));
        world.run("env").ok().says(&cache);
        world
            .run(&format!(
                "check --command 'test \"$AMD_COMGR_CACHE_DIR\" = \"{cache}\"'"
            ))
            .ok();
        cache
    };

    world.build("");
    let first = cache();
    world.build("--rocm 10.1.0 --use");

    assert_ne!(cache(), first);
    assert!(first.starts_with(world.store.to_str().unwrap()));
}

#[test]
fn a_container_with_one_render_node_keeps_its_only_gpu() {
    let world = World::new();
    world
        .gpu(RAPHAEL)
        .gpu(RX_7900)
        .recipe("targets = []\ntoolchain.family = 'gfx1151'");
    std::fs::remove_file(world.path("sysroot/dev/dri/renderD128")).unwrap();

    assert_eq!(world.json("build")["targets"], json!(["gfx1100"]));

    world.run("run env").ok().never_says("ROCR_VISIBLE_DEVICES");
    assert!(!read(world.store.join("current.env")).contains("ROCR_VISIBLE_DEVICES"));
}
