//! What was set stays set, and a command that is typed again changes nothing.

use crate::support::*;

const TIMER: &str = ".config/systemd/user/rocbake-nightly.service";

fn with_another_variant(recipe: &str, flags: &str) -> WithSystemd {
    let world = WithSystemd::with_a_build("");
    write(
        world.path("other/rocbake.toml"),
        "targets = ['gfx1151']\ncmake.CMAKE_OTHER = true",
    );
    world.build("../other");
    world.recipe(recipe).build("");
    world
        .run(&format!("service install -m 'my model.gguf' {flags}"))
        .ok();
    world
}

#[test]
fn a_key_and_a_port_from_a_recipe_outlast_a_switch() {
    let world = with_another_variant("", "-- --host llama.sock");
    let port = world.port;
    world.recipe(&format!(
        "env = {{ LLAMA_API_KEY = 'mine', LLAMA_ARG_PORT = {port} }}"
    ));
    world.build("");
    world.run("service set --unset --host").ok();

    world
        .run("use other")
        .ok()
        .says("keeps its LLAMA_API_KEY, LLAMA_ARG_PORT");

    assert_eq!(world.server()["build"], world.link("variants/other"));
    assert_eq!(world.server()["keys"], json!(["mine"]));
    world.run("service set --env LLAMA_API_KEY=fresh").ok();
    assert_eq!(world.server()["keys"], json!(["fresh"]));
}

#[test]
fn a_services_own_variables_outlast_a_switch_and_reach_the_gates() {
    let world = with_another_variant(
        "env.GGML_A = 'recipe'",
        "--env GGML_A=mine -- --host llama.sock",
    );
    let port = world.port;
    world
        .run(&format!(
            "service set --env GGML_B=2 --unset --host -- --port {port}"
        ))
        .ok();

    world.run("use other").ok();

    assert_eq!(world.server()["env"]["GGML_A"], "mine");
    world
        .run("check --gate command --command 'test $GGML_A$GGML_B = mine2'")
        .ok();
    world.run("service status").says("GGML_A=mine GGML_B=2");
    world.run("service set --unset GGML_B").ok();
    assert_eq!(world.server()["env"]["GGML_B"], Value::Null);
}

#[test]
fn a_gpu_variable_in_the_shell_is_not_dropped_in_silence() {
    let world = WithSystemd::with_a_build("");

    let mut install = world.command("service install -m 'my model.gguf' -- --host llama.sock");

    install
        .env("HIP_VISIBLE_DEVICES", "1")
        .run()
        .ok()
        .says("--env HIP_VISIBLE_DEVICES=");
}

#[test]
fn the_configuration_gives_every_variant_variables_and_checks_under_the_recipes() {
    let world = WithSystemd::serving("env.GGML_A = 'recipe'", "");
    world.config(
        "env = { GGML_A = 'machine', GGML_B = 2 }\ncheck.command = 'echo $GGML_A $GGML_B > seen'",
    );

    world.run("check --gate command").ok();
    world.run("service restart").ok();

    assert_eq!(read(world.path(".config/rocbake/seen")), "recipe 2\n");
    assert_eq!(world.server()["env"]["GGML_A"], "recipe");
    assert_eq!(world.server()["env"]["GGML_B"], "2");
}

#[test]
fn schedule_changes_only_what_it_names_until_it_is_removed() {
    let world = WithSystemd::with_a_build("");
    let mut first =
        world.command("schedule --no-model --keep 5 --publish ../www --on-failure 'touch failed'");
    first.env("https_proxy", "http://127.0.0.1:3128").run().ok();
    let before = read(world.path(TIMER));

    world.run("schedule --at 05:00").ok().says("03:00 -> 05:00");

    assert_eq!(read(world.path(TIMER)), before);
    let shown = world
        .run("schedule --show")
        .ok()
        .says("Every night at 05:00")
        .says("5 earlier builds");
    shown.says("runs `touch ...`").says("www");
    world
        .run("schedule -m 'my model.gguf'")
        .ok()
        .says("took away");
    world.run("schedule --remove").ok();
    world
        .run("schedule --no-model")
        .ok()
        .says("03:00")
        .never_says("www");
}

#[test]
fn every_sweep_goes_by_the_timers_keep() {
    let world = WithSystemd::with_a_build("");
    world.run("schedule --no-model --keep 4").ok();

    for tag in ["v1.1.0", "v1.2.0", "v1.3.0", "v1.4.0"] {
        world.release(tag, "");
        world.run("upgrade --no-model").ok();
    }
    world.run("gc").ok();

    assert_eq!(world.stored("builds").len(), 5);
}

#[test]
fn with_a_second_service_a_command_without_a_name_means_the_default_one() {
    let world = WithSystemd::serving("", "");
    world
        .run("service install --name second -m 'my model.gguf' -- --host second.sock")
        .ok();

    let changed = [1, 2].map(|_| world.json("service stop")["changed"].take());

    assert_eq!(changed, [true, false]);
    assert_eq!(
        each(&world.json("service status"), "state"),
        ["stopped", "running"]
    );
}

#[test]
fn a_trial_that_is_in_use_is_switched_to_its_new_build_and_says_that_it_is_pinned() {
    let world = WithSystemd::with_a_build("");
    world.build("--ref master --use");
    world.release("v1.1.0", "");

    let newest = world.build("--ref master");

    assert_eq!(world.link("current"), newest);
    world.build("--ref v1.0.0 --use");
    for line in ["upgrade --check", "upgrade --no-model"] {
        world
            .run(line)
            .ok()
            .says("is pinned to llama.cpp v1.0.0")
            .says("run: rocbake build box");
    }
}

#[test]
fn the_timer_finds_a_rocbake_that_has_moved() {
    let world = WithSystemd::with_a_build("");
    world.run("schedule --no-model").ok();
    let rocbake = env!("CARGO_BIN_EXE_rocbake");
    let unit = read(world.path(TIMER));
    assert!(
        unit.starts_with("# rocbake has generated") && unit.contains("service.d/override.conf")
    );
    write(world.path(TIMER), unit.replace(rocbake, "/gone/rocbake"));
    script(
        world.path(".local/bin/rocbake"),
        &format!("exec {rocbake} \"$@\""),
    );

    world.systemctl("start rocbake-nightly.service").ok();

    wait_until("a night has run", || {
        world.store.join("nightly.jsonl").exists()
    });
}

#[test]
fn doctor_notices_a_night_that_is_overdue() {
    let world = WithSystemd::with_a_build("");
    world.run("schedule --no-model").ok();
    world.run("doctor").never_says("overdue");

    world
        .program("touch")
        .args(["-d", "3 days ago"])
        .arg(world.path(TIMER))
        .run()
        .ok();

    world.run("doctor").says("The timer is overdue");
}

#[test]
fn a_key_that_no_client_could_send_is_refused_at_once() {
    let world = WithSystemd::with_a_build("");

    world
        .install("", "--api-key schlüssel")
        .exits(2)
        .says("\\u{fc}")
        .never_says("schl");
}

#[test]
fn a_service_runs_in_a_folder_whose_name_ends_in_a_backslash() {
    let world = WithSystemd::with_a_build("");
    write(world.path("odd\\/chat.jinja"), "");
    let line = format!(
        "service install -m '../box/my model.gguf' -- --port {} --chat-template-file chat.jinja",
        world.port
    );

    world
        .command(&line)
        .current_dir(world.path("odd\\"))
        .run()
        .ok();

    assert_eq!(world.server()["tag"], "v1.0.0");
}

#[test]
fn a_file_of_the_users_outlives_the_build_that_it_was_put_into() {
    let world = WithSystemd::with_a_build("");
    let id = world.link("current");
    write(world.store.join("current/bin/start.sh"), "mine");
    world.run("build --rebuild").ok().says("your-files");
    write(world.store.join("current/notes.txt"), "mine too");
    world.release("v1.1.0", "");
    world.run("upgrade --no-model").ok();

    world.run("gc --keep 0").ok().says("your-files");

    let rescued = world.store.join("your-files").join(id);
    assert_eq!(read(rescued.join("bin/start.sh")), "mine");
    assert_eq!(read(rescued.join("notes.txt")), "mine too");
}
