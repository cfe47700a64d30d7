//! With the real HIP compiler. tests/testbed/test runs these, as root and inside the testbed.

use std::path::Path;
use std::process::Command;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

use super::bisect::history;
use super::incremental::play_a_history;
use super::nightly::{GATE, following_nightlies, night};
use crate::support::*;

static TARBALL: LazyLock<Arc<Vec<u8>>> = LazyLock::new(|| tarball_in("/testbed/mirror"));

fn tarball_in(mirror: &str) -> Arc<Vec<u8>> {
    Arc::new(
        std::fs::read(Path::new(mirror).join(tarball_name("6.4.4")))
            .expect("run tests/testbed/test"),
    )
}

/// The plain tree has no configuration beside its compiler, like older tarballs.
pub fn plain() -> World {
    offering(tarball_in("/testbed/plain-mirror"))
}

/// Held for writing by the test that spoils the testbed's own folders.
pub static ROOT: RwLock<()> = RwLock::new(());

pub fn real() -> World {
    offering(TARBALL.clone())
}

fn offering(tarball: Arc<Vec<u8>>) -> World {
    let world = World::without_toolchain();
    world.mirror.share(&tarball_name("6.4.4"), tarball);
    world
        .program("git")
        .args(["fetch", "-q", "--force", "--tags", "/testbed/slim.git"])
        .current_dir(&world.repo.0)
        .run()
        .ok();
    world
}

/// Each test is ignored unless asked for, and shares the testbed with the others.
macro_rules! testbed_tests {
    ($(fn $name:ident() $body:block)*) => {$(
        #[test]
        #[ignore = "needs the testbed: run tests/testbed/test"]
        fn $name() {
            let _shared = super::real::ROOT.read().unwrap_or_else(std::sync::PoisonError::into_inner);
            $body
        }
    )*};
}
pub(super) use testbed_tests;

#[test]
#[ignore = "needs the testbed: run tests/testbed/test"]
fn a_user_with_a_stale_shell_and_a_spoilt_system_gets_a_build() {
    let _alone = ROOT.write().unwrap_or_else(PoisonError::into_inner);
    let world = real();
    let spoilt = [
        "/usr/include/hip",
        "/usr/lib/gcc/x86_64-linux-gnu/98",
        "/usr/lib/gcc/x86_64-linux-gnu/99",
    ];
    std::fs::create_dir_all(spoilt[2]).unwrap();
    write(
        "/usr/include/hip/hip_runtime.h",
        "#error the distribution's old HIP",
    );
    write("/usr/lib/gcc/x86_64-linux-gnu/98/crtbegin.o", "");
    let stale = [
        ("HIP_PATH", "/opt/rocm/hip"),
        ("HIP_DEVICE_LIB_PATH", "/dead"),
        ("HIPCXX", "hipcc"),
        ("CXX", "hipcc"),
        ("CXXFLAGS", "-bad"),
    ];

    let built = world.unprivileged("build").envs(stale).run();
    let with_wrong_gcc = by_hand(&world, &[]);
    let wrong_gcc_log = read(world.path("box/log"));
    spoilt[1..]
        .iter()
        .for_each(|folder| std::fs::remove_dir_all(folder).unwrap());
    let shadowed = by_hand(&world, &[]);
    std::fs::remove_dir_all(spoilt[0]).unwrap();

    built.ok().never_says("rejected");
    assert_eq!(world.features(), "rocwmma=0 mma512=0 width=32");
    assert!(
        with_wrong_gcc.is_err() && wrong_gcc_log.contains("Configuring incomplete"),
        "{wrong_gcc_log}"
    );
    assert_eq!(shadowed.unwrap_err(), ["distro-hip"]);
}

/// Follows the hand recipe with some variables changed. If it fails, gives the ids that `explain` finds in its log.
fn by_hand(world: &World, changed: &[(&str, &str)]) -> Result<(), Vec<String>> {
    let recipe = r#"rm -rf b && { cmake -S ../llama.cpp -B b -G Ninja -DGGML_HIP=ON -DGPU_TARGETS=gfx1151 &&
        cmake --build b && b/bin/llama-cli --list-devices; } > log 2>&1"#;
    let rocm = world.path("rocm");
    let _ = std::os::unix::fs::symlink(
        world
            .store
            .join("toolchains")
            .join(&world.stored("toolchains")[0]),
        &rocm,
    );
    let mut shell = world.program("sh");
    shell
        .args(["-c", recipe])
        .env("ROCM_PATH", &rocm)
        .env("HIP_PATH", &rocm)
        .env("HIP_PLATFORM", "amd");
    shell
        .env("HIPCXX", rocm.join("llvm/bin/clang"))
        .env("HIP_DEVICE_LIB_PATH", rocm.join("lib/llvm/amdgcn/bitcode"));
    shell.env("PATH", format!("{}:/usr/bin", rocm.join("bin").display()));
    let run = shell
        .env("LD_LIBRARY_PATH", rocm.join("lib"))
        .envs(changed.iter().copied())
        .run();
    if run.code == Some(0) {
        return Ok(());
    }
    Err(each(&world.json("explain log")["findings"], "id")
        .into_iter()
        .map(str::to_owned)
        .collect())
}

/// The hashes of the current build's files, computed here.
fn hashes(world: &World) -> Vec<String> {
    world
        .stored("current/bin")
        .iter()
        .map(|name| sha256(std::fs::read(world.store.join("current/bin").join(name)).unwrap()))
        .collect()
}

testbed_tests! {
    fn explain_names_each_failure_of_the_hand_recipe() {
        let world = plain();
        world.run("fetch").ok();
        let hipcc = world.path("rocm/bin/hipcc");
        assert_eq!(by_hand(&world, &[]), Ok(()), "{}", read(world.path("box/log")));
        assert_eq!(world.json("explain log")["findings"], json!([]));
        assert_eq!(by_hand(&world, &[("HIP_PATH", "/opt/rocm/hip")]).unwrap_err()[0], "hip-runtime");
        assert_eq!(by_hand(&world, &[("HIP_DEVICE_LIB_PATH", "/opt/rocm/dead")]).unwrap_err(), ["device-libs"]);
        assert_eq!(by_hand(&world, &[("HIPCXX", hipcc.to_str().unwrap())]).unwrap_err(), ["hipcc-wrapper"]);
        assert_eq!(by_hand(&world, &[("LD_LIBRARY_PATH", "")]).unwrap_err(), ["missing-library"]);
        world.run("explain log").ok().says("belongs to ROCm");

        world.build("");
        world.run("verify").ok().says("the same bytes");
    }

    fn rocwmma_goes_on_and_off() {
        let world = real();
        write(world.path("headers/rocwmma/rocwmma-version.hpp"), "#pragma once");
        world.recipe("rocwmma_headers = '~/headers'\npatches = ['fattn-occupancy', 'fattn-mma-512']").build("");
        let with = world.build("-p rocwmma");
        assert_eq!(world.features(), "rocwmma=1 mma512=1 width=32");

        assert_eq!(world.mirror.requests_during(|| drop(world.run("build").ok().says("Reused").never_says("Fetching"))), 0);
        world.build("--no-patch fattn-mma-512");
        assert_eq!(world.features(), "rocwmma=0 mma512=1 width=32");
        world.run("rollback").ok();
        assert_eq!(world.link("current"), with);
        world.run("build -p rocwmma --ref v0.9.0").exits(2).says("upstream removed");
        world.run("build -p rocwmma --target gfx1031").exits(2).says("does not support gfx1031");
    }

    fn the_bytes_depend_on_nothing_but_the_recipe_and_the_lock() {
        let mut world = real();
        world.config("cache.dir = '~/shared'");
        assert_eq!(world.json("build -j 1")["cache"]["hits"], 0);
        let cold = hashes(&world);

        world.store = world.path("a/deeper/store");
        let line = format!("umask 077; exec {:?} build -j 3 --locked --json", env!("CARGO_BIN_EXE_rocbake"));
        let warm = world.program("sh").args(["-c", &line]).envs([("LC_ALL", "C.UTF-8"), ("TZ", "Asia/Tokyo")]).run().ok().json();
        assert_eq!((hashes(&world), &warm["cache"]["misses"]), (cold, &json!(0)));
        world.run("verify").ok();

        let library = world.store.join("current/bin/libggml-hip.so");
        let mut bytes = std::fs::read(&library).unwrap();
        bytes[5000] ^= 1;
        write(library, bytes);
        world.run("verify").exits(1).says("bin/libggml-hip.so").never_says("llama-cli");
    }

    fn a_bundle_runs_without_the_store_and_without_another_rocm() {
        let world = real();
        world.build("-D BUILD_SHARED_LIBS=OFF");
        world.build("");
        world.run("bundle -o ../bundle.tar.gz").ok();
        std::fs::remove_dir_all(&world.store).unwrap();

        world.program("tar").args(["xzf", "../bundle.tar.gz"]).run().ok();
        let with_the_stores_path = world.program("grep").arg("-rlF").arg(&world.store).arg(".").run().stdout;
        assert_eq!(with_the_stores_path, "");
        assert!(world.path("box/rocm/lib/rocm_sysdeps/lib/librocm_sysdeps_z.so.1").exists());
        assert!(world.path("box/rocm/.kpack/blas_lib_gfx1151.kpack").exists());
        names_in(world.path("box/rocm/lib")).iter().for_each(|name| write(world.path("old").join(name), "not a library"));

        for env in [vec![], vec![("LD_LIBRARY_PATH", world.path("old"))]] {
            Command::new(world.path("box/bin/llama-cli")).arg("--list-devices").env_clear().envs(env).run().ok().says("Available devices:");
        }
    }

    fn llama_cpps_own_top_level_is_built_verified_and_bundled() {
        let world = real();
        for (folder, place) in [("front", "."), ("bridge", "ggml/bridge")] {
            world.program("cp").arg("-rT").arg(fixture("testbed").join(folder)).arg(world.repo.0.join(place)).run().ok();
        }
        world.repo.append("ggml/CMakeLists.txt", "add_subdirectory(bridge)").release("v1.0.0");
        world.repo.git("tag b20000");
        let files = (2..95).map(|number| format!("assets/{number}.js"));
        let page = files.fold(Tarball::default(), |page, name| page.file(&name, "code"));
        world.mirror.put("ui/b20000/dist.tar.gz", page.file("index.html", "page").file("empty.css", "").pack());

        world.run("build").ok().never_says("web page was").never_says("did not take");
        world.run("verify").ok().says("the same bytes");
        world.run("bundle -o ../bundle.tar.gz").ok();
        let built = world.stored("current/bin");
        std::fs::remove_dir_all(&world.store).unwrap();
        world.program("tar").args(["xzf", "../bundle.tar.gz"]).run().ok();

        let server = |flag| Command::new(world.path("box/bin/llama-server")).arg(flag).env_clear().run().ok();
        server("--list-devices").says("Available devices:");
        assert_eq!(server("--page").says("index.html").stdout.lines().skip(1).count(), 95);
        assert!(world.path("box/bin/libllama.so.0").is_symlink());
        assert!(built.iter().all(|name| name.starts_with("lib") || name.starts_with("llama-")), "{built:?}");
    }

    fn the_cpu_code_uses_the_hosts_openmp_and_an_old_ld_library_path_changes_nothing() {
        let world = real();
        world.repo.write("cpu.c", "#include <omp.h>\nint threads(void) { return omp_get_max_threads(); }");
        world.repo.append("cli.cpp", "extern \"C\" int threads();\nint count = threads();");
        let lists = "find_package(OpenMP REQUIRED C)\nadd_library(ggml-cpu cpu.c)\n\
                     target_link_libraries(ggml-cpu PRIVATE OpenMP::OpenMP_C)\ntarget_link_libraries(llama-cli PRIVATE ggml-cpu)";
        world.repo.append("CMakeLists.txt", lists).release("v1.0.0");

        for flags in ["-D BUILD_SHARED_LIBS=OFF --use", ""] {
            world.build(flags);
            for name in world.stored("current/rocm/lib") {
                write(world.path("old").join(name), "not a library");
            }
            let cli = world.store.join("current/bin/llama-cli");
            let loads = || world.program("ldd").arg(&cli).env("LD_LIBRARY_PATH", world.path("old")).run().ok();
            loads().says("libgomp.so.1 => /usr/lib/").says("rocm/lib/libhsa-runtime64").never_says("/old/");
            world.command("run ldd").arg(&cli).run().ok().says("libgomp.so.1 => /usr/lib/");
        }
        world.run("run printenv LD_LIBRARY_PATH").ok().never_says("llvm");
    }

    fn an_edit_to_the_precompiled_header_of_the_same_size_and_time_reaches_every_file() {
        let world = real();
        let header = world.repo.0.join("ggml/src/ggml-cuda/common.cuh");
        let time = header.metadata().unwrap().modified().unwrap();
        for (width, config) in [(41, ""), (42, ""), (43, "cache.enabled = false")] {
            world.config(config).repo.width(width);
            std::fs::File::open(&header).unwrap().set_modified(time).unwrap();

            world.run("build --source ../llama.cpp --use").ok().never_says("rejected");

            assert!(world.features().ends_with(&format!("width={width}")));
            assert_eq!(read(world.store.join("current/build.log")).matches("Building HIP object").count(), 3);
        }
        world.repo.append("ggml/src/ggml-cuda/scale.cu", "int added;");
        world.build("--source ../llama.cpp --use");
        assert_eq!(read(world.store.join("current/build.log")).matches("Building HIP object").count(), 1);
        world.run("verify").ok();
    }

    fn long_form_of_a_random_history_with_clean_bytes() {
        // Each change costs two real builds.
        play_a_history(&real(), 3, usize::MAX);
    }

    fn an_edit_to_a_header_that_only_the_gpu_side_includes_is_compiled() {
        let world = real();
        world.repo.append("ggml/src/ggml-cuda/scale.cu", "#ifdef __HIP_DEVICE_COMPILE__\n#include \"device.cuh\"\n#endif");
        world.repo.write("ggml/src/ggml-cuda/device.cuh", "// fine");
        world.build("--source ../llama.cpp");

        world.repo.write("ggml/src/ggml-cuda/device.cuh", "#error seen");

        world.run("build --source ../llama.cpp").exits(1).says("error: seen");
    }

    fn the_built_in_patches_fit_every_real_ggml() {
        let world = real();
        world.recipe("targets = 'gfx1031'\ntoolchain.family = 'gfx1151'\nsource.repo = '/testbed/llama.git'\n\
                      patches = ['fattn-occupancy', 'fattn-mma-512', 'apu-integrated']");
        for tag in Repo("/testbed/llama.git".into()).git("tag").lines() {
            let third = if tag == "v0.17.0" { "applied" } else { "present" };
            assert_eq!(each(&world.json(&format!("plan --ref {tag}"))["patches"], "status"), ["applied", "applied", third], "{tag}");
        }
        for option in ["GGML_HIP_ROCWMA_FATTN", "LLAMA_HIPBLAS"] {
            world.run(&format!("build -D {option}=ON")).exits(2).says("has no option");
        }
        world.run("plan -v -D LLAMA_CURL=ON").ok().says("LLAMA_CURL is ignored").says("-DLLAMA_BUILD_EXAMPLES=OFF");

        // fattn.cu is among the first files of the HIP library, and the rest would take a quarter of an hour.
        let mut build = world.command("build").start();
        wait_until("the work folder is there", || !world.stored("cache/work").is_empty());
        let log = world.store.join("cache/work").join(&world.stored("cache/work")[0]).join("build.log");
        let is_done = |log: String| log.contains("/fattn.cu.o\n");
        while !std::fs::read_to_string(&log).is_ok_and(is_done) && build.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_millis(200));
        }
        build.kill().and_then(|()| build.wait()).unwrap();
        assert!(is_done(read(&log)) && !read(&log).contains("FAILED"), "{}", read(&log));
    }

    fn nights_and_a_bisection_over_a_history() {
        let world = real();
        world.mirror.share(&tarball_name("7.0.0a20990101"), TARBALL.clone());
        following_nightlies(&world, "");
        night(&world, "", "unchanged").never_says("Compiling");
        world.repo.width("oops").release("b12111");
        night(&world, "", "failed").says("undeclared identifier 'oops'");
        world.repo.width(13).release("b12112");
        night(&world, "", "held");
        world.repo.width(32).release("b12113");
        night(&world, "", "promoted");
        world.mirror.put(&tarball_name("7.0.0a20990102"), &TARBALL[..9 << 20]);
        night(&world, "", "failed").says("cut short");

        let commits = history(&world, 9, &[]);
        let found = world.run(&format!("bisect --json --good box --bad master --command '{GATE}'")).ok();
        assert_eq!((text(&found.json()["first_bad"]), found.stderr.matches("Compiling").count()), (&*commits[9], 5));
    }

    fn long_form_of_finding_a_planted_nightly() {
        let world = real();
        // A gzip stream may go on with empty members, which makes each nightly a file of its own.
        let nightly = |day| [&TARBALL[..], &Tarball::default().pack_without_end().repeat(day)].concat();
        let planted = [3, 4].map(|day| sha256(nightly(day))[..16].to_owned()).join("\\|");
        (1..=4).for_each(|day| world.mirror.put(&tarball_name(&format!("7.0.0a2099010{day}")), nightly(day)));
        world.build("--rocm 7.0.0a20990101");

        let command = format!("! realpath \"$ROCM_PATH\" | grep \"{planted}\"");
        let found = world.json(&format!("bisect --good 7.0.0a20990101 --bad 7.0.0a20990104 --command '{command}'"));

        assert_eq!(found["first_bad"], "7.0.0a20990103");
    }

    fn stacked_requests_and_a_submodule_are_in_the_program() {
        super::forks::stacked_requests_and_a_submodule_can_be_shared(plain());
    }

    fn gc_works_on_a_full_disk() {
        let world = World::new();
        std::fs::create_dir(&world.store).unwrap();
        mount("tmpfs", &world.store, "tmpfs", MountFlags::empty(), c"size=1200m").unwrap();
        world.build("");
        world.repo.width(7).release("v1.0.0");
        world.run("update").ok();
        let current = world.build("");
        world.build("--ref b10043");
        world.program("cp").arg("/dev/zero").arg(world.store.join("filler")).run().says("No space left");

        world.run("gc --keep 0 --forget box@b10043").ok();

        assert_eq!(world.stored("builds"), [current]);
        unmount(&world.store, UnmountFlags::DETACH).unwrap();
    }

    fn nights_go_on_where_the_disk_has_room_for_two_rocms() {
        let world = World::without_toolchain();
        std::fs::create_dir(&world.store).unwrap();
        // A build asks for 1 GiB, and each ROCm takes 200 MB with its download.
        mount("tmpfs", &world.store, "tmpfs", MountFlags::empty(), c"size=1600m").unwrap();
        for version in ["10.1.0", "10.2.0", "10.3.0", "10.4.0"] {
            world.mirror.put(&tarball_name(version), Tarball::rocm(version).padded(100).pack());
            world.run("nightly --no-model --keep 1").ok().says("Upgraded");
            world.mirror.remove(&tarball_name(version));
        }
        world.run("rollback").ok().says("10.3.0");
        unmount(&world.store, UnmountFlags::DETACH).unwrap();
    }

    fn a_full_disk_costs_nothing_and_says_what_to_do() {
        let world = World::new();
        std::fs::create_dir(&world.store).unwrap();
        mount("tmpfs", &world.store, "tmpfs", MountFlags::empty(), c"size=1200m").unwrap();
        let fill = |spare: u64| {
            let _ = std::fs::remove_file(world.store.join("filler"));
            let free = rustix::fs::statvfs(&world.store).map(|disk| disk.f_bavail * disk.f_frsize).unwrap();
            let filler = std::fs::File::create(world.store.join("filler")).unwrap();
            rustix::fs::fallocate(filler, rustix::fs::FallocateFlags::empty(), 0, free - spare).unwrap();
        };
        world.build("");
        world.mirror.put(&tarball_name("11.0.0"), Tarball::rocm("11").padded(4).pack());

        fill(2 << 20);
        world.run("build --rocm 11 --use").exits(1).says("needs about").says("rocbake gc");
        world.mirror.site().hides_length = true;
        world.run("build --rocm 11 --use").exits(1).says("No space left").says("rocbake gc");
        fill(0);
        world.run("build -p debug").exits(1).says("rocbake gc");
        assert!(world.features().ends_with("width=32"));
        world.run("gc").ok();

        std::fs::remove_file(world.store.join("filler")).unwrap();
        world.build("--rocm 11 --use");
        unmount(&world.store, UnmountFlags::DETACH).unwrap();
    }
}
