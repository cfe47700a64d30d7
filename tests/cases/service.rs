//! The `service` commands, with a stand-in server. programs.rs has the real llama-server.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn a_service_is_installed_shown_and_removed() {
    let world = WithSystemd::with_a_build("");
    let address = format!("http://127.0.0.1:{}", world.port);
    world
        .install("--print", "")
        .ok()
        .says(r#""--host" "127.0.0.1""#)
        .says("current/bin/llama-server");
    assert_eq!(world.orders(), [""; 0]);

    world
        .install("", "-c 4096")
        .ok()
        .says(&format!("Open {address}"));

    assert_eq!(world.server()["tag"], "v1.0.0");
    assert!(
        world
            .orders()
            .contains(&"loginctl --no-ask-password enable-linger".into())
    );
    let units = world.path(".config/systemd/user");
    for name in names_in(units.join("default.target.wants")) {
        let unit = units.join(&name);
        assert_eq!(unit.metadata().unwrap().permissions().mode() & 0o077, 0);
        let mut verify = world.program("systemd-analyze");
        verify
            .args(["verify", "--man=no"])
            .arg(unit)
            .run()
            .ok()
            .never_says(&name);
    }
    world
        .run("service status")
        .ok()
        .says(&format!("llama: ready at {address}"))
        .says("-c 4096")
        .says(&format!("{address}/v1"));
    world.run("service logs").ok().says("model buffer size");
    world
        .install("--name second", "")
        .exits(1)
        .says("another server already answers");

    world.run("service remove").ok();
    assert!(world.server().is_null());
    assert_eq!(names_in(&units), ["default.target.wants"]);
    assert_eq!(names_in(units.join("default.target.wants")), [""; 0]);
    world
        .run("service restart")
        .exits(1)
        .says("rocbake service install");
}

#[test]
fn a_first_server_that_fails_has_its_log_explained_and_leaves_nothing() {
    let world = WithSystemd::with_a_build("");
    world.release("v1.1.0", "no-memory");
    world.build("--ref v1.1.0 --use");

    world
        .install("", "")
        .exits(1)
        .says("stopped before it was ready")
        .says("[gpu-memory]")
        .says("Nothing was changed.");

    assert_eq!(world.json("service status"), json!([]));
    assert!(!world.path(UNIT).exists());
}

#[test]
fn what_cannot_be_served_is_refused_with_what_to_do() {
    let world = WithSystemd::with_a_build("");
    world
        .run("service install --model gone.gguf")
        .exits(2)
        .says("gone.gguf does not exist");
    world
        .install("--name nightly", "")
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
fn an_install_says_what_it_changes_and_does_nothing_if_nothing_does() {
    let world = WithSystemd::serving("", "-c 4096 --jinja");
    let line = format!(
        "service install --model 'box/my model.gguf' -- --jinja --ctx-size 4096 --port {}",
        world.port
    );

    let same = world.command(&line).current_dir(world.path("")).run();

    same.ok().says("Nothing needed to change.");
    assert_eq!(world.loads(), [""; 0]);
    world
        .install("", "-c 512")
        .ok()
        .says("-c 4096 --jinja -> -c 512");
    assert_eq!(world.loads(), ["v1.0.0"]);
}

#[test]
fn set_changes_only_what_it_names() {
    let world = WithSystemd::serving("", "-c 4096 -ub 256 --jinja --api-key mine");
    write(world.path("box/other.gguf"), GGUF);
    let port = world.port.to_string();

    let status =
        world.json("service set --model other.gguf --unset --ubatch-size -- --ctx-size 512");

    assert_eq!(
        status["args"],
        json!(["--port", port, "--jinja", "--ctx-size", "512"])
    );
    let server = world.server();
    assert!(text(&server["args"][1]).ends_with("box/other.gguf"));
    assert_eq!(server["keys"], json!(["mine"]));
    world
        .run("service set --unset -fa")
        .ok()
        .says("has no `-fa` to take away");
    world.run("service set").exits(2);
}

#[test]
fn a_stop_lasts_through_switches_nights_and_reboots() {
    let world = WithSystemd::serving("", "");
    world.run("service stop").ok().says("rocbake service start");

    world.release("v1.1.0", "");
    world.run("nightly --gate starts").ok().says("Upgraded");
    world.run("service set -- -c 512").ok().says("stopped");
    world.reboot();

    assert_eq!(world.json("service status")[0]["state"], "stopped");
    assert_eq!(world.loads(), [""; 0]);
    world.run("service start").ok();
    world.reboot();
    wait_until("it is back", || world.server()["tag"] == "v1.1.0");
}

#[test]
fn a_switch_restarts_the_service_that_follows_it() {
    let world = WithSystemd::serving("", "");
    world.release("v1.1.0", "");

    world.run("build --ref v1.1.0").ok();
    world.run("build").ok();
    assert_eq!(world.orders(), [""; 0], "neither moved the current build");
    world
        .run("use box@v1.1.0")
        .ok()
        .says("the service llama runs build");
    assert_eq!(world.server()["tag"], "v1.1.0");
    world.run("rollback --no-restart").ok();
    assert_eq!(world.server()["tag"], "v1.1.0");
    world.run("service restart").ok();
    assert_eq!(world.server()["tag"], "v1.0.0");

    world.gpu(RX_7900);
    world
        .run("use box@v1.1.0")
        .ok()
        .says("cannot run on this machine's GPU");
    assert_eq!(world.server()["tag"], "v1.0.0");
}

#[test]
fn a_prefix_with_a_key_and_several_hosts_are_ready() {
    let world = WithSystemd::with_a_build("");

    world
        .install(
            "",
            "--api-prefix /llama --api_key mine --host 127.0.0.1,127.0.0.2",
        )
        .ok()
        .says(&format!("Open http://127.0.0.1:{}/llama", world.port));

    assert_eq!(world.json("service status")[0]["healthy"], true);
}

#[test]
fn a_server_on_a_socket_starts_again() {
    let world = WithSystemd::serving("", "--host llama.sock");

    world
        .run("service restart")
        .ok()
        .says("box/llama.sock")
        .never_says("Open");
    world.reboot();

    wait_until("it is back", || {
        world.json("service status")[0]["healthy"] == true
    });
}

#[test]
fn relative_paths_mean_what_they_meant_where_they_were_typed() {
    let world = WithSystemd::with_a_build("");
    write(world.path("box/first.jinja"), "");
    write(world.path("second.jinja"), "");
    world.install("", "--chat-template-file first.jinja").ok();
    let from_home = |line| world.command(line).current_dir(world.path("")).run();

    from_home("check --gate speed --server").ok().says("t/s");
    from_home("service set -- --chat-template-file second.jinja").ok();
}

#[test]
fn a_server_that_cannot_see_the_gpu_does_not_settle_on_the_cpu() {
    let world = WithSystemd::with_a_build("");
    world.gpu(STRIX_HALO);
    world.install("", "").ok();
    let device = world.path("sysroot/dev/kfd");

    std::fs::remove_file(&device).unwrap();
    world.reboot();

    assert!(world.server().is_null());
    world
        .run("status")
        .ok()
        .says("cannot see the GPU")
        .says("/dev/kfd")
        .says("reboot");
    write(&device, "");
    wait_until("systemd has tried again", || !world.server().is_null());
}

#[test]
fn flags_that_ask_for_the_cpu_need_no_gpu() {
    let world = WithSystemd::with_a_build("");
    world.unlisted_gpu();

    world
        .install("", "")
        .exits(1)
        .says("cannot see the GPU")
        .says("--device none");
    world.install("", "--device none").ok();
}

#[test]
fn from_a_distrobox_the_service_and_the_timer_run_inside_it() {
    let world = WithSystemd::with_a_build("");
    world.system("run/.containerenv", "");
    let in_the_box = |line: &str| world.command(line).env("CONTAINER_ID", "llama").run();
    let port = world.port;

    in_the_box(&format!(
        "service install -m 'my model.gguf' -- --port {port} --api-key mine"
    ))
    .ok();
    in_the_box("schedule").ok();
    world.release("v1.1.0", "");
    world.systemctl("start rocbake-nightly.service").ok();

    wait_until("the night is over", || {
        world.store.join("nightly.jsonl").exists()
    });
    let server = world.server();
    assert_eq!(server["tag"], "v1.1.0");
    assert_eq!(server["box"], "llama");
    assert_eq!(server["keys"], json!(["mine"]));
    in_the_box("service remove").ok();
    assert!(world.server().is_null());
}

#[test]
fn an_uninstall_that_refuses_has_removed_nothing() {
    let world = WithSystemd::serving("", "");
    world.run("schedule").ok();
    let lease = std::fs::File::open(world.store.join("current")).unwrap();
    lease.lock_shared().unwrap();

    world
        .run("uninstall --yes --keep-program")
        .exits(1)
        .says("another rocbake is using");

    assert_eq!(world.server()["tag"], "v1.0.0");
    assert_eq!(world.json("status")["timer"]["installed"], true);
}

#[test]
fn an_uninstall_stops_a_server_that_the_state_has_lost() {
    let world = WithSystemd::serving("", "--api-key mine");
    std::fs::remove_file(world.store.join("state.json")).unwrap();

    world
        .run("uninstall --yes --keep-program")
        .ok()
        .says("llama");

    assert!(world.server().is_null());
    assert!(!world.store.exists(), "{:?}", world.stored(""));
    assert_eq!(
        names_in(world.path(".config/systemd/user")),
        ["default.target.wants"]
    );
}
