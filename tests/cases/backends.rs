//! Builds without HIP, and which GPUs get one unasked.

use crate::support::*;

const RX_580: &str = "0x67df";
const CEZANNE: u32 = 90012;
const RADV: &str = "Vulkan0: AMD Radeon RX 580 Series (RADV POLARIS10) (8192 MiB, 8000 MiB free)";
const LLVMPIPE: &str = "Vulkan0: llvmpipe (LLVM 19.1.7, 256 bits) (8192 MiB, 8000 MiB free)";

/// It has no recipe, and its mirror has no ROCm.
fn without_rocm() -> World {
    let world = World::without_toolchain();
    std::fs::remove_file(world.path("box/rocbake.toml")).unwrap();
    world.source_with_vulkan().repo.release("v1.0.0");
    world.offer_the_sdk("sdk").mesa("25.0.0");
    world
}

fn planned(world: &World, flags: &str) -> Value {
    let plan = world.json(&format!("plan {flags}"));
    json!([
        plan["backends"],
        plan["targets"],
        plan["toolchain"]["family"]
    ])
}

fn lists(world: &World, device: &str, tag: &str) {
    let listing = format!("echo '  {device}'");
    world.repo.replace_cli(&listing).release(tag);
}

#[test]
fn every_command_works_on_a_build_without_hip_and_nothing_of_rocm_is_touched() {
    for (profile, backends, bundle) in [
        ("vulkan-only", json!(["vulkan"]), "llama-vulkan.tar.gz"),
        ("cpu-only", json!([]), "llama-cpu.tar.gz"),
    ] {
        let world = without_rocm();
        let first = world.json(&format!("build -p {profile} -p portable"));
        assert_eq!(
            [&first["backends"], &first["toolchain"]],
            [&backends, &Value::Null]
        );

        let commits = [1, 2].map(|number| {
            let changed = world.repo.write("number", &number.to_string());
            changed.release(&format!("v1.{number}.0"))
        });
        world.run("upgrade --check").ok();
        world.run("upgrade --no-model").ok().says("Upgraded");
        let line = "--command '! llama-cli --version 2>&1 | grep -q \"version: 5\"'";
        let found = world.json(&format!("bisect --good v1.0.0 --bad current {line}"));
        assert_eq!(found["first_bad"], commits[1]);
        for line in [
            "verify",
            "bundle",
            "gc",
            "rollback",
            "list",
            "show",
            "status",
            "init --from current",
        ] {
            world.run(line).ok().never_says("ROCm 10");
        }

        assert!(world.path("box").join(bundle).exists());
        assert_eq!(world.json("plan --locked")["id"], first["id"]);
        let variables = world.run("env").ok().stdout + &read(world.store.join("current.env"));
        assert!(
            !variables.contains("ROC") && !variables.contains("HIP"),
            "{variables}"
        );
        assert!(!world.lock().contains("toolchain"));
        let requests = world.mirror.site().requests.clone();
        assert!(
            requests.iter().all(|it| it.contains("/vulkan/")),
            "{requests:?}"
        );
    }
}

#[test]
fn a_service_runs_a_build_for_the_cpu_even_beside_a_gpu() {
    let world = WithSystemd::with_a_compiled_build("");
    world.install("", "").ok();
    world.source_with_vulkan().gpu(STRIX_HALO);
    world.release("v1.1.0", "");
    world.run("update -p cpu-only").ok();

    world
        .run("build -p cpu-only")
        .ok()
        .says("now the current build");

    assert_eq!(world.json("service status")[0]["state"], "running");
    let gates = &world.json("check --gate device")["gates"];
    assert_eq!(each(gates, "status"), ["skipped"]);
}

#[test]
fn a_gpu_that_rocm_does_not_serve_gets_vulkan_and_is_told_why() {
    let by_pci = without_rocm();
    by_pci.pci_gpu(RX_580);
    let by_kfd = without_rocm();
    by_kfd.gpu(CEZANNE);
    let by_name = without_rocm();

    for (world, flags) in [
        (&by_pci, ""),
        (&by_kfd, "-p nightly"),
        (&by_name, "--target 'RX 580'"),
    ] {
        world.repo.git("tag b12111");
        assert_eq!(planned(world, flags), json!([["vulkan"], [], null]));
        world
            .run(&format!("plan {flags}"))
            .says("so this is built with Vulkan");
    }
    by_pci
        .run("doctor")
        .ok()
        .says("through Vulkan")
        .says("Mesa 25.0.0");
}

#[test]
fn an_old_gpu_is_left_out_beside_a_card_and_wins_over_a_small_igpu() {
    let world = without_rocm();
    world.pci_gpu(RX_580).gpu(RAPHAEL);
    assert_eq!(planned(&world, ""), json!([["vulkan"], [], null]));
    world
        .mirror
        .put("therock-dist-linux-gfx110X-all-10.2.0.tar.gz", "");

    world.gpu(RX_7900);

    for flags in ["", "--target gfx1100 --target 'RX 580'"] {
        assert_eq!(
            planned(&world, flags),
            json!([["hip"], ["gfx1100"], "gfx110X-all"])
        );
    }
}

#[test]
fn a_vega_igpu_that_was_built_with_hip_keeps_it() {
    let world = without_rocm();
    let tarball = Tarball::rocm(STABLE).pack();
    world
        .mirror
        .put("therock-dist-linux-gfx90c-11.0.0a20990101.tar.gz", tarball);
    let with_hip = json!([["hip"], ["gfx90c"], "gfx90c"]);
    // This writes the lock that rocbake 0.1.0 wrote for that GPU.
    world
        .recipe("targets = 'gfx90c'\nbackends = 'hip'")
        .run("fetch")
        .ok();

    world.recipe("targets = 'gfx90c'");

    assert_eq!(planned(&world, "--locked"), with_hip);
    assert_eq!(planned(&world, "-p vulkan-only")[0], json!(["vulkan"]));
}

#[test]
fn the_last_layer_chooses_the_back_ends_and_what_needs_hip_is_refused_without_it() {
    let world = without_rocm();
    world.offer(STABLE);
    world.recipe("backends = ['vulkan']\ntoolchain.version = '10.2'");

    for (flags, backends) in [
        ("", json!(["vulkan"])),
        ("-p hip", json!(["hip"])),
        ("-p vulkan", json!(["hip", "vulkan"])),
        ("-p vulkan -p cpu-only", json!([])),
    ] {
        assert_eq!(planned(&world, flags)[0], backends, "{flags}");
    }
    world.run("plan -p rocwmma").exits(2).says("rocWMMA needs");
    world.run("plan --rocm 10.2").exits(2).says("-p hip");
    world.run("plan -D GGML_HIP=ON").exits(2).says("`backends`");
    world
        .recipe("backends = ['cuda']")
        .run("plan")
        .exits(2)
        .says("hip, vulkan");
}

#[test]
fn a_software_device_does_not_count_on_a_machine_with_an_amd_gpu() {
    let world = without_rocm();
    lists(&world, RADV, "v1.1.0");
    world.pci_gpu(RX_580).build("");
    world.run("check --gate device").ok().says("Vulkan0");
    lists(&world, LLVMPIPE, "v1.2.0");

    let night = world.run("upgrade --no-model").exits(1);

    night.says("Kept the old build").says("but no AMD GPU");
}

#[test]
fn doctor_names_a_missing_driver_with_its_packages() {
    let world = World::without_toolchain();

    let run = world.pci_gpu(RX_580).run("doctor").exits(1);

    run.says("libvulkan1 mesa-vulkan-drivers")
        .never_says("/dev/kfd");
}

#[test]
fn a_night_records_mesa_and_a_new_one_ends_a_ban() {
    let world = without_rocm();
    world.build("-p vulkan-only");
    world.repo.release("v1.1.0");
    let night = |outcome| {
        let command = "'! llama-cli --version 2>&1 | grep -q \"version: 4\" || test -e mended'";
        let night = world
            .run(&format!("nightly --json --command {command}"))
            .json()[0]
            .take();
        assert_eq!(night["outcome"], outcome, "{night}");
        night
    };
    assert_eq!(night("held")["mesa"], "25.0.0");
    write(world.path("box/mended"), "");
    night("unchanged");

    world.mesa("25.1.0");

    assert!(
        night("promoted")["changes"]
            .to_string()
            .contains("Mesa: 25.0.0 -> 25.1.0")
    );
}

#[test]
fn tune_names_the_command_that_builds_the_other_back_end_and_then_races_both() {
    let world = WithSystemd::with_a_compiled_build("");
    world
        .source_with_vulkan()
        .offer_the_sdk("sdk")
        .mesa("25.0.0");
    world.release("v1.1.0", "");
    world.run("update").ok();
    let tune = "tune --json --model 'my model.gguf' --minutes 0.2";
    let advised = "build box -p vulkan-only --no-use";
    world
        .run(tune)
        .ok()
        .says(&format!("run: rocbake {advised}"));

    world.run(advised).ok();

    let raced = world.run(tune).ok().never_says("is not built").json();
    assert!(each(&raced["results"], "variant").contains(&"box+vulkan-only"));
    let compared = world.json("compare box vulkan-only --model 'my model.gguf' --server");
    assert_eq!(compared["mesa"], "25.0.0");
    assert_eq!(compared["differences"][0], "back ends: HIP -> Vulkan");
}
