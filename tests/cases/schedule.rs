use crate::support::*;

#[test]
fn the_timer_is_installed_shown_and_removed() {
    let mut world = World::without_toolchain();
    world.store = world.path("100% \"store\"");
    script(
        world.path("bin/systemctl"),
        &format!("echo \"$*\" >> {:?}", world.path("calls")),
    );
    write(world.path("box/a $model.gguf"), GGUF);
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
    run("schedule --show")
        .ok()
        .never_says("linger")
        .says("Every night at 04:30");
    run("schedule --print")
        .says("Persistent=true")
        .says("04:30:00")
        .says("Nice=19")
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
        .says("Upgraded box+debug");

    assert_eq!(world.stored("variants"), ["box+debug", "box+debug.env"]);
}

#[test]
fn the_timer_gets_the_proxies_and_keep_and_no_flag_is_dropped() {
    let world = World::without_toolchain();
    let proxy = ("https_proxy", "http://127.0.0.1:3128");

    let units = world
        .command("schedule --no-model --print --keep 5")
        .envs([proxy])
        .run();

    units
        .ok()
        .says("https_proxy=http://127.0.0.1:3128")
        .says(r#""--keep" "5""#);
    for flag in ["--offline", "--locked"] {
        world
            .run(&format!("schedule --no-model --print {flag}"))
            .exits(2)
            .says("leave it out");
    }
}

#[test]
fn a_timers_night_waits_for_the_network() {
    let world = World::new();
    let line = world.run("schedule --no-model --cron").ok().stdout;
    std::fs::rename(&world.repo.0, world.path("away")).unwrap();
    let command = format!("{} 2> log", line.trim().strip_prefix("0 3 * * * ").unwrap());

    let night = world.program("sh").args(["-c", &command]).start();
    let log = || std::fs::read_to_string(world.path("box/log")).unwrap_or_default();
    wait_until("the first try has failed", || {
        log().contains("waiting for the network")
    });
    std::fs::rename(world.path("away"), &world.repo.0).unwrap();

    Run::from(night).ok().says("Upgraded");
}

#[test]
fn an_argument_in_a_cron_line_stays_one_word() {
    let world = World::without_toolchain();
    let cron = |argument| {
        world
            .command("schedule --no-model --cron --")
            .arg(argument)
            .run()
    };
    let argument = r"it's 5\% or \\ 6%";

    let line = cron(argument).ok().stdout;

    // This is how Debian's cron reads a line.
    let (_, word) = line.split_once(" -- ").unwrap();
    let word = word.replace(r"\\", "\0").replace(r"\%", "\u{1}");
    assert!(!word.contains('%'), "{line}");
    let word = word.replace('\0', r"\").replace('\u{1}', "%");
    let echoed = world
        .program("sh")
        .args(["-c", &format!("printf %s {word}")])
        .run();
    assert_eq!(echoed.stdout, argument);
    cron("two\n* * * * * lines").exits(2).says("one line");
}

#[test]
fn a_timer_takes_the_gates_flags_and_runs_the_command_where_it_was_typed() {
    let world = WithSystemd::with_a_build("");
    script(world.path("box/refuse"), "echo not tonight; exit 1");
    let flags = "--gate starts,command --require speed --depth 0,64 --command ./refuse";
    world
        .run(&format!("schedule -m 'my model.gguf' {flags} -- -c 1024"))
        .ok();
    world.release("v1.1.0", "");

    world.systemctl("start rocbake-nightly.service").ok();

    wait_until("the night is over", || {
        world.store.join("nightly.jsonl").exists()
    });
    let gates = &world.json("nightly --history")[0]["gates"];
    assert_eq!(each(gates, "name"), ["starts", "speed", "command"]);
    assert!(text(&gates[1]["detail"]).contains("at depth 64"));
    assert!(text(&gates[2]["detail"]).contains("not tonight"));
}
