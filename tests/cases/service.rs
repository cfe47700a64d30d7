//! `service`, and what a switch and a night do about it. programs.rs does the same with the real llama-server.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

const UNIT: &str = ".config/systemd/user/rocbake-llama.service";

/// Releases a server that runs `first`, and then answers `/health` with its tag.
fn release(world: &World, tag: &str, first: &str) {
    let server = format!(
        r#"[ "$1" != --version ] || exit 0
        while [ "$1" != --port ]; do shift; done
        {first}
        cd "${{0%/*}}" && exec /usr/bin/python3 -m http.server --bind 127.0.0.1 "$2""#
    );
    world
        .repo
        .program("llama-server", &server)
        .write("health", tag);
    world.repo.append(
        "CMakeLists.txt",
        "file(COPY health DESTINATION ${CMAKE_BINARY_DIR}/bin)",
    );
    world.repo.release(tag);
}

fn built(recipe: &str) -> WithSystemd {
    let world = WithSystemd::new(World::new());
    write(world.path("box/my model.gguf"), "");
    release(&world, "v1.0.0", "");
    world.recipe(recipe).build("");
    world
}

fn install(world: &WithSystemd, flags: &str) -> Run {
    world.run(&format!(
        "service install --model 'my model.gguf' {flags} -- --port {} -c 4096",
        world.port
    ))
}

fn serving(recipe: &str) -> WithSystemd {
    let world = built(recipe);
    install(&world, "").ok();
    world.orders();
    world
}

#[track_caller]
fn assert_serves(world: &WithSystemd, tag: &str) {
    wait_until("the server answers", || world.ask("/health", &[]).is_some());
    assert_eq!(world.ask("/health", &[]).unwrap(), tag);
}

#[test]
fn a_service_is_installed_shown_and_removed() {
    let world = built("");
    let address = format!("http://127.0.0.1:{}", world.port);
    install(&world, "--print")
        .ok()
        .says(r#""--host" "127.0.0.1""#)
        .says("current/bin/llama-server");
    assert_eq!(world.orders(), [""; 0]);

    install(&world, "").ok().says(&format!("Open {address}"));

    assert_eq!(world.ask("/health", &[]).unwrap(), "v1.0.0");
    let orders = world.orders().join("\n");
    assert!(
        orders.contains("enable rocbake-llama.service\nloginctl --no-ask-password enable-linger"),
        "{orders}"
    );
    assert_eq!(
        world.path(UNIT).metadata().unwrap().permissions().mode() & 0o077,
        0
    );
    world
        .program("systemd-analyze")
        .args(["verify", "--man=no"])
        .arg(world.path(UNIT))
        .run()
        .ok()
        .never_says("rocbake-llama");
    world
        .run("service status")
        .ok()
        .says(&format!("llama: ready at {address}"));
    world.run("service logs").ok().says("GET /health");
    install(&world, "--name second")
        .exits(1)
        .says("another server already answers");

    world.run("service remove").ok();
    assert!(world.ask("/health", &[]).is_none() && !world.path(UNIT).exists());
    world
        .run("service restart")
        .exits(1)
        .says("rocbake service install");
}

#[test]
fn a_server_that_fails_has_its_log_explained() {
    let world = built("");
    release(
        &world,
        "v1.1.0",
        "echo 'cudaMalloc failed: out of memory'; exit 1",
    );
    world.build("--ref v1.1.0 --use");

    install(&world, "")
        .exits(1)
        .says("stopped before it was ready")
        .says("[gpu-memory]");

    world.run("service status").ok().says("stopped");
}

#[test]
fn what_cannot_be_served_is_refused_with_what_to_do() {
    let world = built("");
    world
        .run("service install --model gone.gguf")
        .exits(2)
        .says("gone.gguf does not exist");
    install(&world, "--name nightly")
        .exits(2)
        .says("cannot be a service's name");

    let mut without_systemd = world.command("service install --model 'my model.gguf'");
    without_systemd
        .env("PATH", "/nowhere")
        .run()
        .exits(1)
        .says("run: rocbake run llama-server -m '/");
    assert!(!world.path(UNIT).exists());
}

#[test]
fn a_switch_restarts_the_service_that_follows_it() {
    let world = serving("");
    release(&world, "v1.1.0", "");

    world.run("build --ref v1.1.0").ok();
    world.run("build").ok();
    assert_eq!(world.orders(), [""; 0], "neither moved the current build");
    world
        .run("use box@v1.1.0")
        .ok()
        .says("the service llama runs build");
    assert_serves(&world, "v1.1.0");
    world.run("rollback --no-restart").ok();
    assert_serves(&world, "v1.1.0");
    world.run("service restart").ok();
    assert_serves(&world, "v1.0.0");

    world.gpu(RX_7900);
    world
        .run("use box@v1.1.0")
        .ok()
        .says("cannot run on this machine's GPU");
    assert_serves(&world, "v1.0.0");
}

#[test]
fn a_night_takes_the_services_model_and_frees_the_gpu_for_the_gates() {
    let world = serving("");
    release(&world, "v1.1.0", "");
    let gate = format!(
        "! curl -s 127.0.0.1:{} && echo \"$ROCBAKE_MODEL $*\" > seen",
        world.port
    );

    world
        .run(&format!("nightly --command '{gate}'"))
        .ok()
        .says("promoted");

    assert_eq!(world.ask("/health", &[]).unwrap(), "v1.1.0");
    assert!(
        read(world.path("box/seen"))
            .ends_with(&format!("my model.gguf --port {} -c 4096\n", world.port))
    );
    release(&world, "v1.2.0", "");
    world.run("nightly --command false").exits(1).says("held");
    assert_serves(&world, "v1.1.0");
}

#[test]
fn a_night_goes_back_when_the_server_never_gets_healthy() {
    let world = serving("check.timeout = 8");
    let before = (world.link("current"), world.lock());
    release(&world, "v1.1.0", "exec /bin/sleep 600");

    world
        .run("nightly")
        .exits(1)
        .says("held")
        .says("was not ready after 8 s");

    assert_eq!(world.ask("/health", &[]).unwrap(), "v1.0.0");
    assert_eq!((world.link("current"), world.lock()), before);
    world.run("nightly").ok().says("not tried again");
}
