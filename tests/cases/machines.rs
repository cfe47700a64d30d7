//! Advice that works on the machines that people really have.

use std::os::unix::fs::{PermissionsExt, chown};

use crate::support::*;

const MI50: u32 = 90006;
const RDNA4: u32 = 120001;
const CARD: &str = "sys/class/drm/renderD128/device";

fn machine(release: &str, gpu: u32) -> World {
    let world = World::without_toolchain();
    world.system("etc/os-release", release).gpu(gpu);
    world
}

fn wsl() -> World {
    let world = World::new();
    world
        .kernel("6.6.87.2-microsoft-standard-WSL2")
        .system("dev/dxg", "")
        .system("usr/lib/wsl/lib/libdxcore.so", "")
        .offer("10.1.0");
    world
}

#[test]
fn wsl_has_its_own_checks_and_asks_for_a_target() {
    let world = wsl();
    world
        .run("doctor")
        .ok()
        .says("Windows shares its GPU")
        .says("--target")
        .never_says("modprobe");

    world.build("");
    world
        .run("check --gate device")
        .exits(1)
        .says("lists no GPU");
    world
        .recipe("env.STANDIN_GPUS = 1")
        .run("check --gate device")
        .ok()
        .says("passed  device");
    assert!(read(world.store.join("current.env")).contains("HSA_ENABLE_DXG_DETECTION=1"));

    std::fs::remove_file(world.path("sysroot/dev/dxg")).unwrap();
    world.run("doctor").exits(1).says("wsl --update");
}

#[test]
fn wsl_finds_the_gpu_by_its_windows_name() {
    let world = wsl();
    script(
        world.path("bin/powershell.exe"),
        r"printf 'NVIDIA GeForce RTX 5070\r\nAMD Radeon(TM) 8060S Graphics\r\n'",
    );
    let run = |line| {
        world
            .command(line)
            .env("PATH", world.path_with_own_bin())
            .run()
            .ok()
    };

    assert_eq!(run("plan auto --json").json()["variant"], "strix-halo");
    run("doctor")
        .says("Radeon(TM) 8060S")
        .never_says("strix-kernel")
        .never_says("kfd-access");
}

#[test]
fn no_package_manager_is_run_where_it_would_refuse() {
    for (release, marker) in [
        ("ID=bazzite\nID_LIKE=fedora", "run/ostree-booted"),
        ("ID=steamos\nID_LIKE=arch", "x"),
        ("ID=nixos", "x"),
    ] {
        let world = machine(release, STRIX_HALO);
        world.system(marker, "");
        let mut build = world.command("build --install-deps");
        build
            .env("PATH", "/nowhere")
            .run()
            .exits(1)
            .says("distrobox")
            .never_says("running:")
            .never_says("dnf ");
    }
    let toolbox = machine("ID=fedora", STRIX_HALO);
    toolbox
        .system("run/ostree-booted", "")
        .system("run/.containerenv", "");
    toolbox
        .command("doctor")
        .env("PATH", "/nowhere")
        .run()
        .says("dnf install");
}

#[test]
fn nixos_is_told_of_nix_ld_before_the_download() {
    let world = World::new();
    world.system("etc/os-release", "ID=nixos");
    world.run("plan").ok().says("programs.nix-ld.enable");
    world.assert_nothing_downloaded();
    world
        .system("run/current-system/sw/share/nix-ld/lib", "")
        .run("plan")
        .ok()
        .never_says("nix-ld");
}

#[test]
fn the_real_error_of_opening_the_gpu_is_given() {
    let world = machine("ID=arch", RX_7900);
    let kfd = world.path("sysroot/dev/kfd");
    std::fs::remove_file(&kfd).unwrap();
    std::fs::create_dir(&kfd).unwrap();
    world
        .run("doctor")
        .exits(1)
        .says("Is a directory")
        .says("dmesg")
        .never_says("usermod");
}

#[test]
fn a_rootless_container_is_told_of_its_options() {
    let world = machine("ID=fedora", STRIX_HALO);
    world
        .system("run/.containerenv", "")
        .system("etc/group", "nobody:x:65534:");
    let mut doctor = world.unprivileged("doctor");
    let kfd = world.path("sysroot/dev/kfd");
    std::fs::set_permissions(&kfd, PermissionsExt::from_mode(0o000)).unwrap();
    // Only root can give the file the group that an unmapped one shows as.
    let option = if chown(&kfd, None, Some(65534)).is_ok() {
        "--group-add keep-groups"
    } else {
        "--group-add"
    };
    doctor.run().exits(1).says(option).never_says("usermod");
}

#[test]
fn the_memory_setting_heeds_ttm_and_comes_with_this_boot_loaders_commands() {
    for (release, file, command) in [
        ("ID=ubuntu", "x", "sudo update-grub"),
        (
            "ID=pop\nID_LIKE=ubuntu",
            "etc/kernelstub/configuration",
            "kernelstub -a 'ttm.pages_limit=29360128'",
        ),
        (
            "ID=fedora",
            "x",
            "grubby --update-kernel=ALL --args='ttm.pages_limit=29360128'",
        ),
        (
            "ID=bazzite",
            "run/ostree-booted",
            "rpm-ostree kargs --append=ttm.pages_limit=29360128",
        ),
        (
            "ID=arch",
            "boot/loader/entries/arch.conf",
            "/boot/loader/entries/*.conf",
        ),
        (
            "ID=nixos",
            "x",
            r#"boot.kernelParams = [ "ttm.pages_limit=29360128" ]"#,
        ),
        ("ID=ubuntu", ".dockerenv", "On the host"),
    ] {
        let world = machine(release, STRIX_HALO);
        world
            .system(file, "")
            .system("sys/module/ttm/parameters/pages_limit", "3145728\n");
        world
            .run("doctor")
            .says("can use 12.00 GiB")
            .says("`ttm.pages_limit` does not")
            .says(command);
    }
}

#[test]
fn a_kernel_warning_says_what_to_run_and_what_to_expect() {
    let world = machine("PRETTY_NAME='Ubuntu 24.04.3 LTS'\nID=ubuntu", STRIX_HALO);
    world
        .kernel("6.8.0-90-generic")
        .run("doctor")
        .says("linux-generic-hwe-24.04")
        .says("`uname -r` should then show 6.18.4");
    world
        .system("run/ostree-booted", "")
        .system("etc/os-release", "ID=bazzite")
        .run("doctor")
        .says("rpm-ostree upgrade");
}

#[test]
fn a_card_is_shown_by_its_own_name() {
    let world = machine("", RDNA4);
    let name = || text(&world.json("doctor")["gpus"][0]["name"]).to_owned();
    assert_eq!(name(), "RX 9070 / R9700");
    world.system(&format!("{CARD}/mem_info_vram_total"), "34208743424");
    assert_eq!(name(), "AI PRO R9700 / R9600D");

    world
        .system(&format!("{CARD}/device"), "0x7551\n")
        .system(&format!("{CARD}/revision"), "0xc0\n");
    world.system(
        "usr/share/misc/pci.ids",
        "1001  Other\n\t7551  Wrong\n1002  AMD\n\t7551  Navi 48 [Radeon of pci.ids]\n",
    );
    assert_eq!(name(), "Radeon of pci.ids");
    world.system(
        "usr/share/libdrm/amdgpu.ids",
        "1.0.0\n7551,\tC8,\tAMD Wrong\n7551,\tC0,\tAMD Radeon AI PRO R9700\n",
    );
    assert_eq!(name(), "Radeon AI PRO R9700");
}

#[test]
fn an_mi50_takes_a_current_rocm_unless_another_was_chosen() {
    let world = machine("", MI50);
    for name in [
        "gfx90X-dcgpu-7.11.0",
        "gfx906-11.0.0a20990101",
        "multiarch-10.2.0",
        "multiarch-11.0.0a20990101",
    ] {
        world.mirror.put(
            &format!("therock-dist-linux-{name}.tar.gz"),
            Tarball::rocm(STABLE).pack(),
        );
    }
    world
        .run("plan auto")
        .ok()
        .says("gfx906-11.0.0a20990101")
        .never_says("unroll-regression");

    world
        .recipe("targets = ['gfx906']\ntoolchain.version = 'stable'")
        .run("fetch")
        .ok()
        .says("--rocm nightly --use");
    world
        .recipe("targets = ['gfx906']")
        .run("plan --locked")
        .ok()
        .says("7.11.0");

    world
        .gpu(RX_7900)
        .run("plan auto")
        .ok()
        .says("multiarch-11.0.0a20990101");
    world
        .run("plan auto --rocm stable")
        .ok()
        .says("no BLAS kernels for gfx900, gfx906");
}

#[test]
fn the_cures_for_two_cards_and_for_the_780m_can_be_found() {
    let world = machine("ID=fedora", 110003);
    world
        .run("doctor")
        .ok()
        .says("780m-hang")
        .says("With -v")
        .never_says("cwsr_enable");
    world
        .run("doctor -v")
        .ok()
        .says("--args='amdgpu.cwsr_enable=0'")
        .never_says("gibberish");

    world.offer(STABLE);
    world
        .gpu(RDNA4)
        .gpu(RDNA4)
        .run("doctor -v")
        .ok()
        .says("gibberish")
        .says("-p no-peer-copy");
    world
        .repo
        .append("CMakeLists.txt", "option(GGML_CUDA_NO_PEER_COPY \"\" OFF)")
        .release("v1.0.0");
    world
        .run("plan -v -p no-peer-copy")
        .ok()
        .says("-DGGML_CUDA_NO_PEER_COPY=ON");
}
