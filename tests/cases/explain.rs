use std::io::Write;
use std::process::Stdio;

use crate::support::*;

fn explain(log: impl AsRef<[u8]>) -> Value {
    let world = World::without_toolchain();
    write(world.path("log"), log);
    world.json("explain ../log")
}

#[test]
fn the_root_cause_comes_first_and_once_through_colours_crlf_and_bad_bytes() {
    let log = b"ROCm error: invalid device function\r\n\xff\xfe\x00\r\n\
        \x1b[1mqueue aborting: HSA_STATUS_ERROR_\x1b[31mINVALID_ISA\x1b[0m\r\nHSA_STATUS_ERROR_INVALID_ISA";
    let findings = &explain(log)["findings"];
    assert_eq!(each(findings, "id"), ["gfx-override", "wrong-target"]);
    assert_eq!(
        findings[0]["line"],
        "queue aborting: HSA_STATUS_ERROR_INVALID_ISA"
    );
}

#[test]
fn an_unknown_failure_gets_its_first_real_error_and_no_guess() {
    let wrapped = "CMake Error at x.cmake:7 (message):\n  The HIP compiler\n\n  is not able to compile a simple test program.\n    a.hip:1:2: error: new kind\n";
    assert_eq!(
        explain(wrapped),
        json!({ "findings": [], "first_error": "a.hip:1:2: error: new kind" })
    );
    let own = "CMake Error at y.txt:9 (message):\n  At least HIP 6.3\n  is required\n\nninja: build stopped";
    assert_eq!(
        explain(own)["first_error"],
        "CMake Error at y.txt:9 (message): At least HIP 6.3 is required"
    );
    let model = "llama_model_load: error loading model: unknown model architecture: 'new'";
    assert_eq!(
        explain(format!("{model}\nmain: exiting due to model loading error"))["first_error"],
        model
    );
}

#[test]
fn a_known_warning_does_not_hide_an_unknown_error() {
    let world = World::without_toolchain();
    write(
        world.path("log"),
        "  Manually-specified variables were not used by the project:\na.cu:1:2: error: new kind",
    );
    world
        .run("explain ../log")
        .ok()
        .says("dead-option")
        .says("error: new kind");
}

#[test]
fn a_good_log_gets_no_finding() {
    let log = "-- Performing Test HAS_error - Failed\n[1/2] Building error.cpp.o\na.cu:1:1: warning: the optimizer was unable to unroll\n  1 | abort(\"fatal error\");\n/usr/include/hip/a.h:3:1: note: here\n";
    assert_eq!(explain(log), json!({ "findings": [], "first_error": null }));
}

#[test]
fn a_failed_build_shows_its_first_error_once_and_explain_finds_the_log() {
    let world = World::new();
    world
        .config("cache.enabled = false")
        .run("explain")
        .exits(2)
        .says("no build, night or server has failed");
    world.build("");
    world
        .run("explain '../my store/current/build.log'")
        .ok()
        .says("no error");
    world.repo.width("oops").commit();

    let stderr = world
        .run("build --ref master")
        .exits(1)
        .says("the whole log is")
        .stderr;
    assert_eq!(
        stderr.matches("'oops' was not declared").count(),
        1,
        "{stderr}"
    );
    world.run("explain").ok().says("'oops' was not declared");

    world
        .watch_compiler("echo \"fatal error: 'cmath' file not found\"; exit 1")
        .run("build")
        .exits(1)
        .says("[cxx-headers]");
    world
        .run("explain")
        .ok()
        .says("libstdc++-N-dev")
        .says("issues/6523");
}

#[test]
fn a_long_log_streams_through_in_flat_memory() {
    let world = World::without_toolchain();
    let mut child = world
        .command("explain --json")
        .stdin(Stdio::piped())
        .start();
    let mut stdin = child.stdin.take().unwrap();
    let peak = || {
        read(format!("/proc/{}/status", child.id()))
            .lines()
            .find_map(|line| {
                line.strip_prefix("VmHWM:")?
                    .trim()
                    .strip_suffix(" kB")?
                    .parse::<u64>()
                    .ok()
            })
            .unwrap()
    };
    let megabyte = vec![b'.'; 1 << 20];

    stdin.write_all(&megabyte).unwrap();
    let early = peak();
    (0..48).for_each(|_| stdin.write_all(&megabyte).unwrap());
    assert!(
        peak() < early + 8_000,
        "one line of 48 MB is not held whole"
    );
    stdin
        .write_all(b"\nerror: invalid argument: --no-mmap")
        .unwrap();
    drop(stdin);

    assert_eq!(
        each(&Run::from(child).ok().json()["findings"], "id"),
        ["removed-flag"]
    );
}

#[test]
fn a_consequence_is_not_given_as_a_cause() {
    for (log, ids) in [
        (
            "rocblaslt error: Cannot read \"TensileLibrary_lazy_gfx1201.dat\": No such file\nrocBLAS warning: hipBlasLT failed, falling back to tensile.",
            &["hipblaslt-fallback"][..],
        ),
        (
            "hipBLASLt error: Heuristic Fetch Failed!\nROCm error: out of memory",
            &["gpu-memory", "hipblaslt-fallback"],
        ),
        (
            "ROCm error: out of memory\nld.lld: error: undefined hidden symbol: __amd_streamOpsIncrement",
            &["mixed-rocm"],
        ),
        (
            "no ROCm-capable device is detected\nUnable to open /dev/kfd read-write: Permission denied",
            &["kfd-access"],
        ),
    ] {
        assert_eq!(each(&explain(log)["findings"], "id"), ids, "{log}");
    }
}

#[test]
fn a_log_with_an_unknown_complaint_is_never_called_free_of_errors() {
    for line in [
        "amdgpu 0000:03:00.0: amdgpu: Fatal error during GPU init",
        "hsa api call failure at: rocminfo.cc:1282",
        "llama-server[4242]: segfault at 0 ip 00007f",
        "srv    load_model: failed to load model, 'my.gguf'",
    ] {
        assert_eq!(explain(format!("all is well\n{line}"))["first_error"], line);
    }
    let good = "-- Performing Test HAVE_X - Failed\n-- Could NOT find Git\n[1/9] g++ -Werror=return-type -c error.cpp\nDefault Rounding Mode: Near";
    assert_eq!(
        explain(good),
        json!({ "findings": [], "first_error": null })
    );
}

#[test]
fn a_log_that_powershell_saved_as_utf16_reads_like_any_other() {
    let log = "\u{feff}loading\r\nROCm error: invalid device function\r\n";
    let utf16: Vec<_> = log.encode_utf16().flat_map(u16::to_le_bytes).collect();

    assert_eq!(each(&explain(utf16)["findings"], "id"), ["wrong-target"]);
}
