//! A night that goes wrong is recorded, and the user hears of it.

use crate::support::*;

const HOOK: &str = "check.on_failure = 'echo \"$ROCBAKE_VARIANT $ROCBAKE_DETAIL\" >> heard'";

fn outcomes(world: &World) -> Vec<String> {
    let nights = world.json("nightly --history");
    each(&nights, "outcome")
        .into_iter()
        .map(str::to_owned)
        .collect()
}

#[test]
fn without_a_model_an_upgrade_stops_before_it_builds() {
    let world = World::new();
    world.build("");
    world.repo.release("v1.1.0");

    for line in ["upgrade", "nightly"] {
        world
            .run(line)
            .exits(2)
            .says("--model FILE_OR_NAME")
            .says("--no-model");
    }

    assert_eq!(world.stored("builds").len(), 1);
    world.run("upgrade --no-model").ok().says("Upgraded");
}

#[test]
fn a_timer_without_a_model_keeps_working_and_one_that_loses_its_model_stops() {
    let world = World::new();
    write(world.path("box/model.gguf"), GGUF);
    world.recipe("check.model = 'model.gguf'").build("");
    let [with, without] =
        ["", "--no-model"].map(|flag| world.json(&format!("schedule --cron {flag}")));
    let fire = |timer: &Value| {
        let line = text(&timer["cron"]).split_once("* * * ").unwrap().1;
        world.program("sh").args(["-c", line]).run()
    };
    world.recipe("");

    fire(&with).exits(2);
    fire(&without).ok();
}

#[test]
fn only_an_installed_timer_of_the_first_release_does_without_a_model_unasked() {
    let world = World::new();
    world.build("");
    let line = "nightly box --rocm-every 7 --wait-for-network 600";

    world.run(line).exits(2).says("needs a model");

    let words = format!("\"/usr/bin/rocbake\" \"{}\"", line.replace(' ', "\" \""));
    let unit = world.path(".config/systemd/user/rocbake-nightly.service");
    write(
        unit,
        format!(
            "[Service]\nEnvironment=\"ROCBAKE_HOME={}\"\nExecStart={words}\n",
            world.store.display()
        ),
    );
    world.run(line).ok();
}

#[test]
fn a_typo_in_the_recipe_or_the_configuration_is_recorded_and_runs_the_hook() {
    let world = World::new();
    world.recipe(HOOK).build("");
    let from_anywhere = |recipe: &str| {
        let mut command = world.command("nightly --no-model");
        command.arg(recipe).current_dir("/").run().exits(2)
    };

    world.recipe("rocwma = true");
    from_anywhere("current");
    from_anywhere(&world.path("box/rocbake.toml").to_string_lossy());
    world.recipe("").config("jbos = 1");
    from_anywhere("box");

    let heard = read(world.path("box/heard"));
    assert_eq!(heard.matches("box ").count(), 3, "{heard}");
    assert!(
        heard.contains("rocwma") && heard.contains("jbos"),
        "{heard}"
    );
    assert_eq!(outcomes(world.config("")), ["failed"; 3]);
}

#[test]
fn the_timers_own_hook_runs_where_it_was_typed() {
    let world = World::new();
    world.build("");
    let timer =
        world.json("schedule --cron --no-model --on-failure 'echo $ROCBAKE_OUTCOME > heard'");
    world.recipe("rocwma = true");

    let line = text(&timer["cron"]).split_once("* * * ").unwrap().1;
    world
        .program("sh")
        .args(["-c", line])
        .current_dir("/")
        .run()
        .exits(2);

    assert_eq!(read(world.path("box/heard")), "failed\n");
}

#[test]
fn without_a_hook_a_desktop_gets_a_notification_and_doctor_and_explain_know_why() {
    let world = World::new();
    world.build("");
    world.repo.width(13).release("v1.1.0");
    let shown = world.path("shown");
    script(
        world.path("bin/notify-send"),
        &format!("echo \"$*\" > {shown:?}"),
    );
    let gate = "llama-cli --features | grep -v width=13 || { echo it is too narrow; false; }";

    let mut night = world.command(&format!("nightly --command '{gate}'"));
    night
        .env("PATH", world.path_with_own_bin())
        .env("WAYLAND_DISPLAY", "wayland-0")
        .run()
        .exits(1);

    assert!(read(shown).contains("llama.cpp was not upgraded"));
    world.run("doctor").says("box was not upgraded on");
    world.run("explain").ok().says("it is too narrow");
}

#[test]
fn a_cut_last_line_does_not_swallow_the_next_record() {
    let world = World::new();
    write(world.store.join("nightly.jsonl"), r#"{"time":"2026-"#);

    world.run("nightly --no-model").ok();

    assert_eq!(outcomes(&world), ["promoted"]);
}

#[test]
fn a_night_that_is_killed_is_made_known_by_the_next() {
    let world = World::new();
    world.recipe(HOOK).build("");
    world.repo.release("v1.1.0");
    // The command's parent is rocbake's helper, and that one's parent is rocbake.
    world.run("nightly --command 'kill -9 $(cut -d\\  -f4 /proc/$PPID/stat)'");

    world.run("nightly --no-model").ok();

    assert_eq!(outcomes(&world), ["failed", "promoted"]);
    assert!(read(world.path("box/heard")).contains("cut short"));
}
