use crate::support::*;

/// The findings that are not ok, but for `tools`, which is about the real machine.
#[track_caller]
fn troubles(world: &World, env: &[(&str, &str)]) -> String {
    let run = world
        .command("doctor --json")
        .envs(env.iter().copied())
        .run();
    let findings = run.json()["findings"].as_array().unwrap().clone();
    assert_eq!(
        run.code,
        Some(findings.iter().any(|it| it["level"] == "error").into())
    );
    let troubles = findings
        .iter()
        .filter(|it| it["level"] != "ok" && it["id"] != "tools");
    troubles
        .map(|it| format!("{} {}", text(&it["level"]), text(&it["id"])))
        .collect::<Vec<_>>()
        .join(", ")
}

fn machine(gpu: u32) -> World {
    let world = World::without_toolchain();
    world.gpu(gpu);
    world
}

#[test]
fn strix_halo_needs_a_kernel_with_the_fix() {
    let world = machine(STRIX_HALO);
    for old in [
        "6.17.0-5-generic",
        "6.14.0-1017-oem",
        "6.17.0-18-generic",
        "6.18.3-arch1-1",
        "6.17.2",
    ] {
        assert_eq!(
            troubles(world.kernel(old), &[]),
            "warning strix-kernel",
            "{old}"
        );
    }
    world
        .run("doctor")
        .ok()
        .says("apt-get dist-upgrade")
        .says("LR compute workaround");
    for fixed in [
        "6.14.0-1018-oem",
        "6.17.0-19-generic",
        "6.18.4-200.fc43.x86_64",
        "7.0.0",
    ] {
        assert_eq!(troubles(world.kernel(fixed), &[]), "", "{fixed}");
    }
    let properties = "simd_count 80\ngfx_target_version 110501\ncwsr_size 19185664";
    assert_eq!(
        troubles(
            world
                .kernel("6.12.0")
                .system("sys/class/kfd/kfd/topology/nodes/1/properties", properties),
            &[]
        ),
        ""
    );
    assert!(!world.store.exists(), "doctor changes nothing");
}

#[test]
fn faulty_firmware_and_a_small_gtt_are_found() {
    let world = machine(STRIX_HALO);
    std::fs::remove_dir_all(world.path("sysroot/sys/class/drm")).unwrap();
    assert_eq!(troubles(&world, &[]), "", "both files may be absent");
    world.system(
        "sys/class/drm/renderD128/device/fw_version/mes_fw_version",
        "0x00000083\n",
    );
    assert_eq!(troubles(&world, &[]), "error strix-firmware");
    world.system(
        "sys/class/drm/renderD128/device/mem_info_gtt_total",
        (64u64 << 30).to_string(),
    );
    world
        .run("doctor")
        .says("gtt-size")
        .says("ttm.pages_limit=29360128");
}

#[test]
fn a_stale_shell_is_found_and_a_consistent_one_is_not() {
    let world = machine(RX_6700);
    assert_eq!(
        troubles(
            world.kernel("6.8.0"),
            &[("HSA_OVERRIDE_GFX_VERSION", "10.3.0")]
        ),
        "warning gfx-override"
    );
    let [one, libraries, other] =
        ["one", "one/lib", "other/lib"].map(|name| world.path(name).display().to_string());
    [&libraries, &other]
        .iter()
        .for_each(|folder| write(format!("{folder}/libamdhip64.so"), ""));
    assert_eq!(
        troubles(
            &world,
            &[("ROCM_PATH", &one), ("LD_LIBRARY_PATH", &libraries)]
        ),
        ""
    );
    assert_eq!(
        troubles(&world, &[("ROCM_PATH", &one), ("LD_LIBRARY_PATH", &other)]),
        "warning stale-env"
    );
    assert_eq!(
        troubles(&world, &[("HIP_PATH", "/nowhere/hip")]),
        "warning stale-env"
    );
    assert_eq!(
        troubles(world.system("usr/include/hip/hip_runtime.h", ""), &[]),
        "warning distro-hip"
    );
}

#[test]
fn each_gpu_is_shown_with_its_tarball() {
    let world = machine(RAPHAEL);
    assert_eq!(troubles(world.gpu(RX_7900), &[]), "");
    let gpus = &world.json("doctor")["gpus"];
    assert_eq!(
        (
            each(gpus, "target"),
            &gpus[0]["integrated"],
            &gpus[1]["integrated"]
        ),
        (vec!["gfx1036", "gfx1100"], &json!(true), &json!(false))
    );
    world
        .run("doctor")
        .ok()
        .says("RX 7900")
        .says("therock-dist-linux-gfx110X-all")
        .says("left out");
}

#[test]
fn devices_that_are_missing_or_closed_are_errors_and_no_gpu_is_not() {
    let world = World::without_toolchain();
    assert_eq!(troubles(&world, &[]), "warning no-device");
    assert_eq!(
        troubles(world.unlisted_gpu(), &[]),
        "warning no-device, error kfd-access"
    );

    let world = machine(STRIX_HALO);
    world
        .program("chmod")
        .args(["000", "../sysroot/dev/kfd"])
        .run()
        .ok();
    world.system(
        "etc/group",
        format!("compute:x:{}:", rustix::process::getegid().as_raw()),
    );
    world
        .unprivileged("doctor")
        .run()
        .exits(1)
        .says("usermod -aG compute");

    std::fs::remove_file(world.path("sysroot/dev/kfd")).unwrap();
    assert_eq!(troubles(&world, &[]), "error kfd-access");
    world.run("doctor").says("--device /dev/kfd");
}

#[test]
fn missing_tools_get_each_distributions_line() {
    let world = World::without_toolchain();
    for (release, line) in [
        (
            "ID=linuxmint\nID_LIKE=\"ubuntu debian\"",
            "apt-get install -y g++ cmake ninja-build git",
        ),
        ("ID=fedora", "dnf install -y gcc-c++ cmake ninja-build git"),
        (
            "ID=cachyos\nID_LIKE=arch",
            "pacman -S --needed --noconfirm gcc cmake ninja git",
        ),
        (
            "ID=\"opensuse-tumbleweed\"",
            "zypper install -y gcc-c++ cmake ninja git",
        ),
        ("ID=gentoo", "with your package manager"),
    ] {
        world
            .system("etc/os-release", release)
            .command("doctor")
            .env("PATH", "/nowhere")
            .run()
            .exits(1)
            .says(line);
    }
}

#[test]
fn the_report_names_nobody() {
    let world = machine(STRIX_HALO);
    world
        .system("proc/sys/kernel/hostname", "den")
        .kernel("6.18.4-den");
    let env = [
        ("USER", "kim".into()),
        ("HIP_PATH", world.path("gone")),
        ("ROCM_PATH", "/srv/kim/rocm".into()),
    ];

    let report = world
        .command("doctor --report")
        .envs(env)
        .run()
        .ok()
        .says("```text")
        .says("HIP_PATH=~/gone");

    report
        .never_says("kim")
        .never_says("-den")
        .never_says(world.path("").to_str().unwrap());
}

#[test]
fn build_warns_of_the_host_and_of_bad_versions_before_the_download_and_again_at_the_end() {
    let world = World::without_toolchain();
    world
        .gpu(STRIX_HALO)
        .kernel("6.17.0-5-generic")
        .offer("7.11.0");
    world
        .run("plan")
        .ok()
        .says("--amdgpu-unroll-threshold-local=600");

    let stderr = world.run("build -v").ok().stderr;

    let (before, after) = stderr.split_once("Downloading").unwrap();
    assert!(
        [before, after]
            .iter()
            .all(|part| part.contains("[strix-kernel]") && part.contains("[unroll-regression]")),
        "{stderr}"
    );
    let short = world.run("build -p debug").ok();
    short.says("[strix-kernel]").never_says("further up");
}

#[test]
fn unified_memory_is_named_whatever_its_value_and_wherever_it_is_set() {
    const NAME: &str = "GGML_CUDA_ENABLE_UNIFIED_MEMORY";
    let world = World::new();
    world.gpu(STRIX_HALO);
    for value in ["1", "0", ""] {
        assert_eq!(troubles(&world, &[(NAME, value)]), "warning unified-memory");
    }

    world.recipe(&format!("env.{NAME} = 0")).run("fetch").ok();

    world.run("doctor").says("under [env] of box");
}
