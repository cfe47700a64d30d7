//! What systemd says of a unit. If systemd does not answer, that is an error, and never means "stopped".

use std::path::PathBuf;

use super::{SystemctlError, systemctl};
use crate::base::host::{Host, field};

pub struct UnitState {
    pub active: ActiveState,
    /// The folder in /proc of the unit's main process.
    pub process: Option<PathBuf>,
    /// How often systemd has started it again after a failure.
    pub restarts: u32,
    /// How the last process ended. Set only while systemd waits to restart the unit.
    pub crash: Option<Crash>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Crash {
    pub pid: u32,
    pub ending: Ending,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Signal(i32),
    ExitCode(u32),
}

impl Ending {
    /// `code` is the kernel's `si_code`, where 1 means an exit.
    /// A shell or a distrobox reports a signal as an exit with 128 plus the signal's number.
    fn of(code: u32, status: u32) -> Self {
        match (code, status) {
            (1, 129..=192) => Self::Signal(status.cast_signed() - 128),
            (1, _) => Self::ExitCode(status),
            _ => Self::Signal(status.cast_signed()),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ActiveState {
    Active,
    Activating,
    Deactivating,
    Inactive,
    Failed,
}

pub fn signal_in_words(number: i32) -> String {
    signal_hook::low_level::signal_name(number).map_or(format!("signal {number}"), str::to_owned)
}

pub fn unit_state(host: &Host, unit: &str) -> Result<UnitState, SystemctlError> {
    let properties =
        "--property=ActiveState,SubState,MainPID,NRestarts,ExecMainPID,ExecMainCode,ExecMainStatus";
    let arguments = ["show", properties, unit];
    let answer = systemctl(host, &arguments)?;
    UnitState::parse(&answer).ok_or_else(|| SystemctlError {
        arguments: arguments.join(" "),
        reason: format!("its answer names no state that rocbake knows: {answer:?}"),
    })
}

/// When a timer fires next, in systemd's words.
pub fn next_run(host: &Host, timer: &str) -> Result<Option<String>, SystemctlError> {
    let property = "--property=NextElapseUSecRealtime";
    let time = systemctl(host, &["show", "--value", property, timer])?;
    Ok((!time.is_empty()).then_some(time))
}

impl UnitState {
    fn parse(answer: &str) -> Option<Self> {
        let number = |name| field(answer, name, '=')?.parse::<u32>().ok();
        let active = match field(answer, "ActiveState", '=')? {
            "active" | "reloading" | "refreshing" => ActiveState::Active,
            "activating" => ActiveState::Activating,
            "deactivating" => ActiveState::Deactivating,
            "inactive" | "maintenance" => ActiveState::Inactive,
            "failed" => ActiveState::Failed,
            _ => return None,
        };
        let pid = number("MainPID").filter(|pid| *pid != 0);
        let crash = || {
            Some(Crash {
                pid: number("ExecMainPID").filter(|pid| *pid != 0)?,
                ending: Ending::of(number("ExecMainCode")?, number("ExecMainStatus")?),
            })
        };
        let is_waiting = field(answer, "SubState", '=') == Some("auto-restart");
        Some(Self {
            crash: is_waiting.then(crash).flatten(),
            active,
            process: pid.map(|pid| format!("/proc/{pid}").into()),
            restarts: number("NRestarts").unwrap_or(0),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_properties_are_read_in_any_order() {
        let state = UnitState::parse("MainPID=7\nNRestarts=2\nActiveState=active").expect("valid");
        assert_eq!(state.active, ActiveState::Active);
        assert_eq!(state.process, Some("/proc/7".into()));
        assert_eq!(state.restarts, 2);
    }

    #[test]
    fn a_crash_shows_only_while_systemd_waits_to_start_the_unit_again() {
        let crash = |sub_state| {
            let ended = "ActiveState=activating\nExecMainPID=7\nExecMainCode=3\nExecMainStatus=11";
            UnitState::parse(&format!("{ended}\nSubState={sub_state}"))
                .expect("valid")
                .crash
        };
        let ending = Ending::Signal(11);
        assert_eq!(crash("auto-restart"), Some(Crash { pid: 7, ending }));
        assert_eq!(crash("start-pre"), None);
    }

    #[test]
    fn an_answer_without_a_known_state_is_refused() {
        for answer in ["", "MainPID=0", "ActiveState=", "ActiveState=new"] {
            assert!(UnitState::parse(answer).is_none(), "{answer}");
        }
    }
}
