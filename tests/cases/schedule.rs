use crate::support::*;

#[test]
fn the_timer_is_installed_shown_and_removed() {
    let mut world = World::without_toolchain();
    world.store = world.path("100% \"store\"");
    script(
        world.path("bin/systemctl"),
        &format!("echo \"$*\" >> {:?}", world.path("calls")),
    );
    write(world.path("box/a $model.gguf"), "");
    let run = |line| {
        world
            .command(line)
            .env("PATH", world.path("bin"))
            .env("USER", "me")
            .run()
    };
    let units = world.path(".config/systemd/user");

    run("schedule").exits(2).says("--no-model");
    run("schedule -p rocwmma --at 4:30 --model 'a $model.gguf'")
        .ok()
        .says("loginctl enable-linger");

    assert!(read(world.path("calls")).contains("--user enable --now rocbake-nightly.timer"));
    world.system("var/lib/systemd/linger/me", "");
    let shown = run("schedule --show")
        .ok()
        .never_says("linger")
        .says("Persistent=true")
        .says("04:30:00")
        .says("Nice=19");
    shown
        .says(&format!(
            "\"{}+rocwmma\"",
            world.path("box/rocbake.toml").display()
        ))
        .says("a $$model.gguf")
        .says(r#"100%% \"store\""#);
    let mut verify = world.program("systemd-analyze");
    verify
        .args(["verify", "--man=no"])
        .args(names_in(&units).iter().map(|name| units.join(name)))
        .run()
        .ok()
        .never_says("rocbake-nightly");

    run("schedule --remove").ok();
    assert_eq!(names_in(units), [""; 0]);
}

#[test]
fn the_cron_line_runs_a_nightly_from_any_folder() {
    let world = World::new();
    let line = world.run("schedule -p debug --no-model --cron").ok().stdout;

    let command = line.strip_prefix("0 3 * * * ").unwrap();
    world
        .program("sh")
        .args(["-c", command])
        .current_dir("/")
        .env_remove("ROCBAKE_HOME")
        .run()
        .ok()
        .says("promoted box+debug");

    assert_eq!(world.stored("variants"), ["box+debug", "box+debug.env"]);
    world
        .run("schedule --no-model --cron")
        .ok()
        .says("will not move the current build");
}
