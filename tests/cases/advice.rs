//! Advice for the failures of running a model, and messages that say a thing once. The right answers are model-labelled.

use crate::support::*;

fn explain(world: &World, log: &str) -> Value {
    write(world.path("box/log"), log);
    world.json("explain log")
}

#[test]
fn each_sample_gets_its_cause_alone_and_the_line_that_shows_it() {
    let world = World::without_toolchain();
    for (log, id, advice, first_error) in [
        (
            "vulkan-watchdog",
            "job-timeout",
            "amdgpu.lockup_timeout",
            "CS has been cancelled",
        ),
        (
            "kv-pair",
            "cache-types",
            "-p all-quants",
            "quantized V cache",
        ),
        (
            "fork-quant",
            "fork-quant",
            "stock quant",
            "invalid ggml type 101",
        ),
        (
            "no-mtp-layers",
            "no-draft-head",
            "draft-mtp",
            "doesn't contain MTP layers",
        ),
        (
            "invalid-device",
            "no-such-device",
            "--device Vulkan0",
            "invalid device",
        ),
        (
            "igpu-visible",
            "igpu-visible",
            "Hide the iGPU",
            "Segmentation fault",
        ),
        (
            "mlock",
            "mlock-crash",
            "Do without mlock",
            "GGML_ASSERT(addr)",
        ),
        (
            "renamed-program",
            "renamed-program",
            "ggml-rpc-server",
            "command not found",
        ),
        (
            "kfd-not-permitted",
            "kfd-access",
            "container",
            "Operation not permitted",
        ),
        (
            "symbol-lookup",
            "mixed-rocm",
            "LD_LIBRARY_PATH",
            "LLVMInitializeSPIRVTarget",
        ),
        ("flag-dio", "removed-flag", "--load-mode dio", "-dio"),
        ("oom-kill", "memory", "--cache-ram", "OOM killer"),
    ] {
        let found = explain(&world, &sample(&format!("{log}.log")));
        assert_eq!(each(&found["findings"], "id"), [id], "{log}");
        assert!(
            text(&found["findings"][0]["fix"]).contains(advice),
            "{found}"
        );
        assert!(text(&found["first_error"]).contains(first_error), "{found}");
    }
}

#[test]
fn the_first_error_of_an_unknown_failure_is_its_cause_and_not_what_follows() {
    let world = World::without_toolchain();
    for (log, cause) in [
        (
            "0.00.1.000 E gguf_init: something new\n0.00.1.001 E llama_model_load: error loading model: failed to load model from m",
            "something new",
        ),
        (
            "terminate called after throwing an instance of 'std::runtime_error'\n  what():  something new\nAborted (core dumped)",
            "something new",
        ),
        (
            "load: unable to do something new\nSegmentation fault (core dumped)",
            "something new",
        ),
        ("Segmentation fault (core dumped)", "Segmentation fault"),
    ] {
        assert!(
            text(&explain(&world, log)["first_error"]).contains(cause),
            "{log}"
        );
    }
}

#[test]
fn a_removed_flag_is_refused_with_its_replacement_before_the_service_is_touched() {
    let world = WithSystemd::serving("", "");
    world.release("v1.1.0", "lists-flags");
    world.run("update").ok();
    world.run("build").ok();
    world.orders();

    world
        .install("", "--no_mmap")
        .exits(2)
        .says("use `--load-mode none` in place of `--no_mmap`");
    world
        .run("service set -- -dio")
        .exits(2)
        .says("--load-mode dio");

    assert_eq!(world.orders(), [""; 0]);
}

fn finding(world: &World, id: &str) -> Value {
    let findings = world.run("doctor --json").json()["findings"].take();
    let found = findings
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["id"] == id);
    found.cloned().unwrap_or_default()
}

#[test]
fn memory_that_the_bios_sets_aside_is_counted_once_and_build_does_not_repeat_the_advice() {
    let world = World::new();
    let device = "sys/class/drm/renderD128/device";
    world
        .gpu(STRIX_HALO)
        .system(
            "proc/meminfo",
            "MemTotal: 65011712 kB\nMemAvailable: 32505856 kB\n",
        )
        .system(&format!("{device}/mem_info_vram_total"), "68719476736")
        .system(&format!("{device}/mem_info_gtt_total"), "33285996544");

    let memory = finding(&world, "gtt-size");

    assert_eq!(world.json("doctor")["gpus"][0]["memory"], 64u64 << 30);
    assert_eq!(memory["level"], "warning");
    assert!(text(&memory["cause"]).contains("64.00 GiB of this machine's 126.00 GiB"));
    assert!(
        text(&memory["fix"]).contains("ttm.pages_limit=28835840")
            && text(&memory["fix"]).contains("BIOS")
    );
    world.run("plan").ok().never_says("gtt-size");
}

#[test]
fn linux_7s_limit_on_a_job_is_named_with_each_boot_loaders_commands_until_it_is_raised() {
    for (release, file, command) in [
        (
            "ID=cachyos\nID_LIKE=arch",
            "etc/sdboot-manage.conf",
            "sudo sdboot-manage gen",
        ),
        (
            "PRETTY_NAME=EndeavourOS\nID_LIKE=arch",
            "etc/kernel/cmdline",
            "sudo reinstall-kernels",
        ),
    ] {
        let world = World::without_toolchain();
        world
            .pci_gpu("0x67df")
            .system("etc/os-release", release)
            .system(file, "")
            .system("boot/loader/entries/a.conf", "");
        assert_eq!(finding(&world, "job-timeout"), Value::Null);

        let limit = finding(world.kernel("7.0.0-31-generic"), "job-timeout");
        assert_eq!(limit["level"], "warning");
        assert!(text(&limit["fix"]).ends_with(command), "{limit}");

        world.system("proc/cmdline", "quiet amdgpu.lockup_timeout=60000");
        assert_eq!(finding(&world, "job-timeout"), Value::Null);
    }
}

#[test]
fn on_rhels_kin_ninja_is_found_and_a_missing_ccache_fails_nothing() {
    let world = World::new();
    world.system(
        "etc/os-release",
        "ID=rocky\nID_LIKE=\"rhel centos fedora\"\nVERSION_ID=9.6",
    );
    let link = r#"for tool in /usr/bin/*; do case $tool in */ninja*|*/ccache|*/sudo) ;; *) ln -s $tool ../bin/ 2>/dev/null;; esac; done; :"#;
    script(world.path("bin/sudo"), r#"exec "$@""#);
    let dnf = r#"case $* in *ccache*) exit 1;; *ninja-build*--enablerepo=crb) ln -s /usr/bin/ninja "${0%/*}/";; esac"#;
    script(world.path("bin/dnf"), dnf);
    world.program("sh").args(["-c", link]).run().ok();

    let built = world
        .command("build --install-deps")
        .env("PATH", world.path("bin"))
        .run();

    built.ok().never_says("package manager failed");
}

#[test]
fn doctor_says_why_a_build_does_not_find_the_gpu() {
    let world = World::new();
    world.gpu(STRIX_HALO);
    world
        .repo
        .replace_cli("echo 'failed to initialize ROCm: no ROCm-capable device is detected'")
        .release("v1.0.0");

    world.run("build").ok().says("`rocbake doctor` says why");

    assert!(
        text(&finding(&world, "build-gpu")["cause"])
            .ends_with("no ROCm-capable device is detected")
    );
}

#[test]
fn stable_passes_over_the_rocm_that_faults_under_wsl_on_an_apu() {
    let world = World::new();
    world.offer("10.1.0");
    let version = || world.json("plan")["toolchain"]["version"].take();
    assert_eq!(version(), "10.2.0");

    world
        .kernel("6.6.87.2-microsoft-standard-WSL2")
        .system("dev/dxg", "");

    assert_eq!(version(), "10.1.0");
    world.run("plan --rocm 10.2.0").ok().says("[wsl-apu]");
}

#[test]
fn a_runtime_that_lies_only_in_llvms_new_place_is_bundled() {
    let world = World::without_toolchain();
    let name = "lib/llvm/lib/x86_64-unknown-linux-gnu/libhiprtc-builtins.so.1";
    world.mirror.put(
        &tarball_name(STABLE),
        Tarball::rocm(STABLE).file(name, "").pack(),
    );
    world.build("");

    world.run("bundle box -o b.tar.gz").ok();

    world
        .program("tar")
        .args(["-tf", "b.tar.gz"])
        .run()
        .says(name);
}

fn recipe_from(guide: &str) -> (toml::Table, String) {
    let world = World::without_toolchain();
    let mut init = world.command("init new.toml --json --from-cmake");
    let dropped = init.arg(guide).run().ok().json()["dropped"].take();
    (
        read(world.path("box/new.toml")).parse().unwrap(),
        each(&dropped, "what").join("\n"),
    )
}

#[test]
fn a_dockerfile_keeps_its_arguments_and_its_rocm() {
    let guide = sample("dockerfile.txt").replace("=gfx1151 -D", "=${GFX} -D") + " 2>&1 > build.log";
    let (recipe, dropped) = recipe_from(&guide);

    assert_eq!(recipe["targets"][0].as_str(), Some("gfx1151"));
    assert_eq!(recipe["toolchain"]["version"].as_str(), Some("7.14.0"));
    assert_eq!(recipe["cmake"].to_string(), "{ GGML_RPC = true }");
    assert!(
        dropped.contains("LLAMA_HIP_UMA") && !dropped.contains(['>']) && !dropped.contains("GFX"),
        "{dropped}"
    );
}

#[test]
fn a_shell_array_gives_its_options_and_an_unclosed_quote_is_called_that() {
    let (recipe, _) = recipe_from(&sample("pkgbuild.txt"));

    let options: Vec<_> = recipe["cmake"].as_table().unwrap().keys().collect();
    assert_eq!(
        options,
        [
            "BUILD_SHARED_LIBS",
            "GGML_CUDA_FA_QUANTS",
            "GGML_CUDA_FORCE_MMQ",
            "GGML_LTO",
            "GGML_RPC"
        ]
    );
    assert_eq!(recipe["build"]["hip_flags"].as_array().unwrap().len(), 3);
    assert!(!recipe.contains_key("rocwmma"));
    World::without_toolchain()
        .run("init new.toml --from-cmake 'cmake -DA=\"b'")
        .exits(2)
        .says("a quote is not closed");
}

#[test]
fn a_name_that_works_in_one_command_works_in_the_others() {
    let world = WithSystemd::serving("", "");
    world.repo.git("update-ref refs/pull/101/head HEAD");
    let trial = world.run("build --patch pr/101").ok();
    assert_eq!(
        trial.stderr.matches("Fetching").count(),
        1,
        "{}",
        trial.stderr
    );
    world.run("build -p debug --no-use").ok();

    for line in [
        "show pr-101",
        "plan pr-101",
        "init --from debug shared/",
        "plan shared",
        "gc --forget pr-101",
    ] {
        world.run(line).ok();
    }
    world
        .run("build --patch pr/999")
        .exits(2)
        .says("pull request's page")
        .never_says("--ref");
    world
        .run("service install -hf me/M")
        .exits(2)
        .says("after `--`");
    world.run("service remove").ok().says("Removed");
    world
        .run("service remove")
        .ok()
        .says("No service is installed");
    world.run("use debug").ok().never_says("server");
    world
        .run("schedule --no-model --at 04:30")
        .ok()
        .says("Every night at 04:30, rocbake upgrades the build in use.");
}

/// These lines are from public reports, most of which no rule knew when it first met them.
#[test]
fn reported_failures_of_requests_and_of_other_machines_get_their_cause_alone() {
    let world = World::without_toolchain();
    for (log, id) in [
        (
            "error loading model: unable to allocate RPC0[192.0.2.7:50052] buffer",
            "rpc",
        ),
        (
            "apply(): Assertion `status == LLAMA_MEMORY_STATUS_SUCCESS' failed.",
            "assertion",
        ),
        (
            "llama.cpp:3549: GGML_ASSERT(cell.has_seq_id(seq_id)) failed",
            "assertion",
        ),
        ("GGML_ASSERT(max_blocks_per_sm > 0);", "fattn-occupancy"),
        ("no\u{a0}backends\u{a0}are loaded", "no-back-ends"),
        (
            "cudaMalloc failed: out of memory\nGGML_ASSERT(buffer) failed",
            "gpu-memory",
        ),
        (
            "ROCm error: invalid device function\nGGML_ASSERT(!\"ROCm error\") failed",
            "wrong-target",
        ),
        (
            "Unable to generate parser for this template\nJinja Exception: roles must alternate",
            "message-order",
        ),
    ] {
        assert_eq!(each(&explain(&world, log)["findings"], "id"), [id], "{log}");
    }
}
