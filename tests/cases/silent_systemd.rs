//! A systemd that does not answer is never taken to say that nothing runs.

use std::process::Command;

use crate::support::*;

/// A rocbake with a `systemctl` that runs the shell's `lines` before it hands over to the stand-in.
pub fn with_systemctl(world: &WithSystemd, lines: &str, line: &str) -> Command {
    let stand_ins = fixture("systemd");
    let wrapper = world.path("wrapper");
    let hand_over = format!("exec {:?} \"$@\"", stand_ins.join("systemctl"));
    script(wrapper.join("systemctl"), &format!("{lines}\n{hand_over}"));
    let path = format!(
        "{}:{}:{}",
        wrapper.display(),
        stand_ins.display(),
        world.path_with_own_bin()
    );
    let mut command = world.command(line);
    command.env("PATH", path);
    command
}

pub fn run_with_systemctl(world: &WithSystemd, lines: &str, line: &str) -> Run {
    with_systemctl(world, lines, line).run()
}

fn without_an_answer(world: &WithSystemd, command: &str) -> Run {
    run_with_systemctl(
        world,
        "echo 'Failed to connect to bus' >&2; exit 1",
        command,
    )
}

#[test]
fn no_change_to_a_service_claims_success_while_systemd_is_silent() {
    let world = WithSystemd::serving("", "--api-key old");
    let state = || read(world.store.join("state.json"));
    let before = state();

    for command in [
        "service stop",
        "service set -- --api-key new",
        "service remove",
        "uninstall --yes --keep-program",
    ] {
        without_an_answer(&world, command)
            .exits(1)
            .says("systemd does not answer");
        assert_eq!(state(), before, "{command}");
    }

    assert_eq!(world.server()["keys"], json!(["old"]));
}

#[test]
fn status_and_doctor_tell_what_they_can_while_systemd_is_silent() {
    let world = WithSystemd::serving("", "");

    let status = without_an_answer(&world, "status --json").ok().json();

    assert_eq!(status["service"]["state"], "unknown");
    assert_eq!(status["service"]["healthy"], true);
    without_an_answer(&world, "service status")
        .ok()
        .says("answering at");
    without_an_answer(&world, "doctor").says("systemd does not answer");
}

#[test]
fn an_enabled_timer_is_not_called_removed_while_systemd_is_silent() {
    let world = WithSystemd::new(World::without_toolchain());
    world.run("schedule --no-model").ok();
    let units = world.path(".config/systemd/user");
    let timer = units.join("rocbake-nightly.timer");
    let link = units.join("timers.target.wants/rocbake-nightly.timer");
    write(&link, "");

    without_an_answer(&world, "schedule --remove")
        .exits(1)
        .says("Failed to connect to bus");

    assert!(timer.exists());
    without_an_answer(&world, "status")
        .ok()
        .says("systemd does not answer");
}

#[test]
fn a_timer_that_systemd_never_took_is_removed_without_systemd() {
    let world = WithSystemd::new(World::without_toolchain());
    without_an_answer(&world, "schedule --no-model").exits(1);

    without_an_answer(&world, "schedule --remove")
        .ok()
        .says("Removed the timer");
}
