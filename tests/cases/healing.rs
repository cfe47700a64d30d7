//! A switch never breaks `current`, and the store heals.

use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Child;

use crate::support::*;

/// Gives the ids of an old build, and of the current one, which has another ROCm.
fn two_builds(world: &World) -> [String; 2] {
    let old = world.build("");
    world.offer("11.0.0");
    world.repo.width(64).release("v1.0.0");
    world.run("update").ok();
    [old, world.build("")]
}

fn inside(world: &World, id: &str, path: &str) -> PathBuf {
    world.store.join("builds").join(id).join(path)
}

#[track_caller]
fn assert_noticed_and_repaired(world: &World, what: &str) {
    world
        .run("doctor")
        .exits(1)
        .says(what)
        .says("rocbake build box");
    world.run("build").ok().says("is damaged");
    world.run("doctor").says("are whole");
    assert!(world.features().contains("width="));
}

#[test]
fn a_switch_repairs_the_rocm_that_it_needs() {
    let world = World::new();
    let [old, new] = two_builds(&world);

    std::fs::remove_file(inside(&world, &old, "rocm/lib/libhsa-runtime64.so.1.0")).unwrap();
    world.run("rollback").ok();
    assert!(world.features().ends_with("width=32"));

    std::fs::remove_dir_all(inside(&world, &new, "rocm").canonicalize().unwrap()).unwrap();
    world.run(&format!("use {new}")).ok();
    assert!(world.features().ends_with("width=64"));
}

#[test]
fn a_switch_to_a_damaged_build_is_refused() {
    let world = World::new();
    let [old, new] = two_builds(&world);
    let lock = world.lock();
    write(inside(&world, &old, "bin/libggml-hip.so"), "");

    for line in ["rollback", "rollback box", &format!("use {old}")] {
        world
            .run(line)
            .exits(1)
            .says("nothing was switched")
            .says("libggml-hip.so");
    }

    assert_eq!((world.link("current"), world.lock()), (new, lock));
}

#[test]
fn a_damaged_rocm_or_build_is_noticed_and_repaired() {
    let world = World::new();
    let id = world.build("");

    std::fs::remove_file(inside(&world, &id, "rocm/lib/librocblas.so.1.0")).unwrap();
    assert_noticed_and_repaired(&world, "librocblas");

    write(inside(&world, &id, "rocm/include/hip/hip_runtime.h"), "");
    assert_noticed_and_repaired(&world, "hip_runtime.h");

    write(inside(&world, &id, "bin/llama-cli"), "");
    assert_noticed_and_repaired(&world, "llama-cli");

    write(inside(&world, &id, "manifest.json"), "");
    assert_noticed_and_repaired(&world, "manifest.json");
}

#[test]
fn a_damaged_copy_of_the_source_is_noticed_and_repaired() {
    let world = World::new();
    world.build("");
    let repository = world
        .store
        .join("inputs/git")
        .join(&world.stored("inputs/git")[0]);
    let damage = |script| {
        world
            .program("sh")
            .args(["-c", script])
            .current_dir(&repository)
            .run()
            .ok()
    };

    for script in ["find objects -type f -exec truncate -s 20 {} +", ": > HEAD"] {
        damage(script);
        assert_noticed_and_repaired(&world, "copy of the source");
    }

    damage("find objects -type f -delete");
    world.repo.width(64).release("v1.0.0");
    world.run("nightly --no-model").ok().says("Upgraded");
}

#[test]
fn a_build_starts_where_the_stores_folders_are_links() {
    let world = World::new();
    std::fs::create_dir_all(&world.store).unwrap();
    for area in ["builds", "toolchains"] {
        let folder = world.path("other disk").join(area).join("far");
        std::fs::create_dir_all(&folder).unwrap();
        symlink(folder, world.store.join(area)).unwrap();
    }

    world.build("");
    world.run("gc --keep 0").ok();

    assert!(world.features().ends_with("width=32"));
}

#[test]
fn a_silent_git_server_is_given_up_and_git_dies_with_rocbake() {
    let world = World::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!(
        "plan --repo git://{}/llama.cpp",
        server.local_addr().unwrap()
    );

    let mut rocbake = world.command(&line).start();
    let (mut connection, _) = server.accept().unwrap();
    rocbake.kill().and_then(|()| rocbake.wait()).unwrap();
    connection
        .set_read_timeout(Some(std::time::Duration::from_secs(60)))
        .unwrap();
    std::io::copy(&mut connection, &mut std::io::sink()).expect("git hangs up");

    world
        .config("download.stall_timeout = 1")
        .run(&line)
        .exits(1)
        .says("was silent for 1 s");
}

/// Starts a command whose compile waits until it is let go.
fn held_up(world: &World, line: &str) -> Child {
    world.watch_compiler("touch $dir/waits; until [ -e $dir/go ]; do sleep 0.1; done");
    let child = world.command(line).start();
    wait_until("it compiles", || world.path("compiler/waits").exists());
    child
}

fn let_go(world: &World, child: Child) -> Run {
    write(world.path("compiler/go"), "");
    Run::from(child)
}

#[test]
fn a_running_build_does_not_undo_an_update() {
    let world = World::new();
    let build = held_up(&world, "build");
    world.repo.release("v1.0.0");
    world.run("update").ok();

    let_go(&world, build).ok();

    assert!(world.lock().contains("v1.0.0"));
}

#[test]
fn a_running_build_or_night_does_not_undo_a_rollback() {
    for line in ["build", "nightly --no-model"] {
        let world = World::new();
        let [old, _] = two_builds(&world);
        world.repo.width(7).release("v1.1.0");
        world.run("update").ok();
        let child = held_up(&world, line);
        world.run("rollback").ok();

        let run = let_go(&world, child);

        assert_eq!(
            (world.link("current"), world.link("variants/box")),
            (old.clone(), old)
        );
        assert!(world.lock().contains("v0.9.0"));
        run.says("moved to another build meanwhile");
    }
}
