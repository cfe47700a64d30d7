//! Kills, other rocbakes, and stores that something else has changed.

use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

const SIGNALS: [Signal; 2] = [Signal::KILL, Signal::INT];

/// A world with a working build, and a newer source in its lock.
fn about_to_update(hook: &str) -> World {
    let world = World::new();
    world
        .config("cache.enabled = false")
        .watch_compiler("")
        .build("");
    world.repo.width(64).release("v1.0.0");
    world.watch_compiler(hook).run("update").ok();
    world.compiled();
    world
}

#[track_caller]
fn stop(world: &World, child: Child, signal: Signal) {
    kill_process(Pid::from_child(&child), signal).unwrap();
    assert_eq!(
        Run::from(child).code,
        (signal == Signal::INT).then_some(130)
    );
    assert!(
        world.features().ends_with("width=32"),
        "the current build still runs"
    );
}

#[test]
fn a_stopped_download_and_unpack_go_on() {
    for signal in SIGNALS {
        let world = about_to_update("");
        let tarball = Tarball::rocm("11.0.0").padded(20).pack();
        world.mirror.put(&tarball_name("11.0.0"), &*tarball);
        world.config("download = { connections = 1, stall_timeout = 600 }");
        // The first piece arrives and is being unpacked when the second stalls.
        world.mirror.site().faults = [
            Fault::DropAfter(8 << 20),
            Fault::Status(503),
            Fault::StallAfter(100),
        ]
        .into();
        let before = world.mirror.site().tarball_bytes_sent;

        let child = world.command("build --rocm 11 --use").start();
        let has_saved = || {
            world
                .program("grep")
                .args(["-rq", "8388708", "--include=*.json"])
                .arg(&world.store)
                .run()
                .code
                == Some(0)
        };
        wait_until("the progress is saved", has_saved);
        stop(&world, child, signal);
        world.build("--rocm 11 --use");

        assert_eq!(
            world.mirror.site().tarball_bytes_sent - before,
            tarball.len()
        );
        assert_eq!(
            world.stored("tmp"),
            [""; 0],
            "the half-unpacked tree is gone"
        );
    }
}

#[test]
fn a_stopped_compile_leaves_no_compiler_and_goes_on() {
    for signal in SIGNALS {
        let world =
            about_to_update("[[ $source != *scale.cu ]] || { echo $$ > $dir/pid; sleep 600; }");

        let child = world.command("build -j 1").start();
        wait_until("the last file compiles", || {
            std::fs::read(world.path("compiler/pid")).is_ok_and(|pid| !pid.is_empty())
        });
        stop(&world, child, signal);
        wait_until("the compiler has ended", || {
            !is_running(&read(world.path("compiler/pid")))
        });
        world.watch_compiler("").build("");

        assert_eq!(
            world.compiled(),
            [
                "fattn.cu precompiled",
                "ggml-cuda.cu precompiled",
                "scale.cu precompiled"
            ]
        );
        assert!(world.features().ends_with("width=64"));
    }
}

#[test]
fn a_stopped_checkout_is_completed() {
    for signal in SIGNALS {
        let world = about_to_update("");
        // This git stops answering part of the way through the files.
        let git = world
            .program("sh")
            .args(["-c", "command -v git"])
            .run()
            .stdout;
        let hold = format!(
            "while read -r blob; do [ $blob = {} ] && : > {:?} && exec cat; echo $blob | {} \"$@\"; done",
            world.repo.git("rev-parse HEAD:ggml/src/ggml-cuda/scale.cu"),
            world.path("held"),
            git.trim()
        );
        script(
            world.path("bin/git"),
            &format!(
                "[ \"$2\" = --batch ] || exec {} \"$@\"\n{}",
                git.trim(),
                hold.replace("exec cat", "read -r never")
            ),
        );
        let path = world.path_with_own_bin();

        let child = world.command("build").env("PATH", path).start();
        wait_until("the checkout is half done", || world.path("held").exists());
        stop(&world, child, signal);
        world.build("");

        assert!(world.features().ends_with("width=64"));
    }
}

#[test]
fn a_stop_while_publishing_publishes_nothing_and_compiles_nothing_again() {
    for signal in SIGNALS {
        let world = about_to_update("");
        let (hold, held) = (world.path("hold"), world.path("held"));
        write(&hold, "");
        world
            .repo
            .program(
                "llama-server",
                &format!("[ ! -e {hold:?} ] || {{ echo $$ > {held:?}; exec /bin/sleep 600; }}"),
            )
            .release("v1.1.0");
        world.run("update").ok();

        let child = world.command("build").start();
        wait_until("the finished build is being tried", || {
            std::fs::read(&held).is_ok_and(|pid| !pid.is_empty())
        });
        stop(&world, child, signal);
        wait_until("the program has ended", || !is_running(&read(&held)));
        assert_eq!(
            (world.stored("builds").len(), world.compiled().len()),
            (1, 3)
        );
        std::fs::remove_file(hold).unwrap();
        world.build("");

        assert_eq!(
            (
                world.stored("builds").len(),
                world.compiled().len(),
                world.stored("tmp").len()
            ),
            (2, 0, 0)
        );
    }
}

#[test]
fn links_that_a_kill_left_behind_the_state_are_put_right() {
    let world = World::new();
    let id = world.build("");
    std::fs::remove_file(world.store.join("current")).unwrap();
    write(
        world
            .store
            .join("inputs/git")
            .join(&world.stored("inputs/git")[0])
            .join("refs/heads/master.lock"),
        "",
    );
    world.repo.commit();

    world.run("update").ok();

    assert_eq!(world.link("current"), id);
}

#[test]
fn eight_rocbakes_share_one_store_and_one_download() {
    let world = World::without_toolchain();
    let tarball = Tarball::rocm(STABLE).with_rocwmma([2, 2, 0]).pack();
    world.mirror.put(&tarball_name(STABLE), &*tarball);
    world
        .config("download.stall_timeout = 3")
        .mirror
        .site()
        .faults
        .push_back(Fault::StallAfter(1000));
    let lines = [
        "build",
        "build",
        "gc --keep 0",
        "build -p rocwmma",
        "build strix-halo",
        "build -p debug",
        "fetch",
    ];

    let mut children = lines.map(|line| world.command(line).start());
    while children
        .iter_mut()
        .any(|child| child.try_wait().unwrap().is_none())
    {
        world.run("gc --keep 0").ok();
    }

    let said = children.map(|child| Run::from(child).ok().stderr).concat();
    assert!(
        said.contains("waiting for another rocbake that is downloading"),
        "{said}"
    );
    assert_eq!(world.mirror.site().tarball_bytes_sent, tarball.len());
    assert_eq!(
        (
            world.stored("builds").len(),
            world.lock().matches(".source]").count()
        ),
        (3, 3)
    );
    for variant in ["box", "box+rocwmma", "box+debug", "strix-halo"] {
        world
            .run(&format!("run --build {variant} llama-cli --features"))
            .ok();
    }
}

#[test]
fn a_deleted_cache_toolchain_or_program_is_made_good_without_the_network() {
    let world = World::new();
    let id = world.build("");
    for folder in ["cache", "toolchains"] {
        std::fs::remove_dir_all(world.store.join(folder)).unwrap();
    }
    world
        .run("run llama-cli --features")
        .ok()
        .says("Unpacking ROCm");
    std::fs::remove_dir_all(world.store.join("toolchains")).unwrap();

    world.run("build --offline").ok().says("Reused");
    std::fs::remove_file(world.store.join("current/bin/llama-cli")).unwrap();
    assert_eq!(world.build("--offline"), id);

    assert!(world.features().ends_with("width=32"));
}

#[test]
fn a_damaged_tarball_in_the_store_is_downloaded_again() {
    let world = World::new();
    world.run("fetch").ok();
    std::fs::remove_dir_all(world.store.join("toolchains")).unwrap();
    write(
        world
            .store
            .join("inputs/files")
            .join(&world.stored("inputs/files")[0]),
        "rot",
    );

    world.run("fetch").ok().says("is damaged");

    assert_eq!(world.stored("toolchains").len(), 1);
}

#[test]
fn a_moved_store_runs_and_builds() {
    let mut world = about_to_update("");
    std::fs::rename(&world.store, world.path("moved")).unwrap();
    world.store = world.path("moved");

    assert!(world.features().ends_with("width=32"));
    world.build("--offline");

    assert!(
        world.features().ends_with("width=64")
            && read(world.store.join("current.env")).contains("moved/current")
    );
}

#[test]
fn a_read_only_store_runs_and_says_why_it_cannot_build() {
    let world = about_to_update("");
    world
        .program("chmod")
        .args(["-R", "a-w"])
        .arg(&world.store)
        .run()
        .ok();

    for line in ["list", "show", "env", "run llama-cli --features"] {
        world.unprivileged(line).run().ok();
    }
    world
        .unprivileged("build")
        .run()
        .exits(1)
        .says("Permission denied")
        .says("ROCBAKE_HOME");

    world
        .program("chmod")
        .args(["-R", "u+w"])
        .arg(&world.store)
        .run()
        .ok();
}

#[test]
fn a_killed_compiler_is_tried_again_with_fewer_jobs() {
    let world = World::new();
    world.watch_compiler("[[ $source != *scale.cu ]] || ! mkdir $dir/once || kill -9 $$");
    world.run("build -j 4").ok().says("going on with -j 2");
    assert_eq!(world.compiled().len(), 3);
}

#[test]
fn a_store_path_that_cmake_cannot_take_is_refused_at_once() {
    let mut world = World::new();
    world.store = world.path("a;b");
    world.run("build").exits(2).says("set ROCBAKE_HOME");
}
