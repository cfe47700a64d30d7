//! How each service fares, and whether anything looks after it.

use jiff::{SignedDuration, Timestamp};

use crate::base::context::Context;
use crate::base::types::text::counted;
use crate::deploy::{
    Activity, HOW_TO_READ_THE_LOG, Server, ServiceStatus, UNREADABLE_LOG, is_watch_running,
};
use crate::diagnose::{self, Finding, Level, TRY_TROUBLESHOOT};

const ID: &str = "service";
const RECENT: SignedDuration = SignedDuration::from_hours(7 * 24);

/// A state that cannot be read gives no finding here, since the check of the store reports the damage.
pub fn findings(cx: &Context) -> Vec<Finding> {
    let Ok(state) = cx.store.state() else {
        return Vec::new();
    };
    let mut findings = Vec::new();
    let mut running = None;
    for server in Server::all(&cx.store, &state) {
        let Ok(status) = ServiceStatus::as_far_as_known(cx, &server) else {
            continue;
        };
        findings.push(missing_model(&server).unwrap_or_else(|| of_a_service(&status)));
        if status.uptime.is_some() {
            running.get_or_insert(server);
        }
    }
    if let Some(server) = running {
        if !server.has_a_readable_log() {
            findings.push(Finding::new(
                "journal",
                Level::Warning,
                UNREADABLE_LOG,
                HOW_TO_READ_THE_LOG,
            ));
        }
        findings.extend(missing_watch(cx, &server));
        findings.extend(diagnose::host::card_that_powers_down(&cx.host));
    }
    findings
}

/// Reports a model whose file is gone. A running server has its model in memory, and fails only at its next start.
fn missing_model(server: &Server) -> Option<Finding> {
    let gone = server
        .workload
        .sources()
        .into_iter()
        .find(|path| !path.exists())?;
    let cause = format!(
        "The model of the service {} is gone, so it cannot start: {}",
        server.name,
        gone.display()
    );
    let option = Server::option_for(&server.name);
    let fix = format!(
        "Put it back. Or else, to name another, run: rocbake service set{option} --model FILE_OR_NAME"
    );
    let level = if server.service.is_stopped {
        Level::Warning
    } else {
        Level::Error
    };
    Some(Finding::new(ID, level, cause, fix))
}

fn of_a_service(status: &ServiceStatus) -> Finding {
    let name = &status.name;
    let option = Server::option_for(name);
    let finding = |level, cause: String, fix: &str| Finding::new(ID, level, cause, fix.to_owned());
    match (status.state, &status.fault) {
        (Activity::Unknown, _) => finding(
            Level::Warning,
            format!(
                "systemd does not answer, so the service {name} cannot be looked at or changed."
            ),
            "Log in as the user who installed the service, without `su` or `sudo`.",
        ),
        (_, Some(fault)) => {
            let (cause, cure) = fault.split_once('\n').unwrap_or((fault, ""));
            finding(
                Level::Error,
                format!("The service {name} is failing: {cause}"),
                cure,
            )
        }
        (Activity::Failing, None) => finding(
            Level::Error,
            format!("The service {name} is failing."),
            &format!("To see why, run: rocbake service logs{option}\n{TRY_TROUBLESHOOT}"),
        ),
        (Activity::Stuck, None) => finding(
            Level::Error,
            format!("The service {name} is stuck."),
            &format!("To start it afresh, run: rocbake service restart{option}"),
        ),
        (Activity::Stopped, None) => {
            finding(Level::Ok, format!("The service {name} is stopped."), "")
        }
        (Activity::Paused, None) => {
            finding(Level::Ok, format!("The service {name} is paused."), "")
        }
        (Activity::Running, None) => of_a_running_service(status),
    }
}

fn of_a_running_service(status: &ServiceStatus) -> Finding {
    let name = &status.name;
    let state = if status.healthy { "ready" } else { "starting" };
    let week_ago = Timestamp::now() - RECENT;
    let recent = Vec::from_iter(status.incidents.iter().filter(|it| it.time > week_ago));
    let Some(last) = recent.last() else {
        return Finding::new(ID, Level::Ok, format!("The service {name} is {state}."), "");
    };
    let cause = format!(
        "The service {name} is {state}, but has had {} in the last week. {}",
        counted(recent.len(), "incident"),
        last.summary()
    );
    Finding::new(
        ID,
        Level::Warning,
        cause,
        "To see why, run: rocbake explain",
    )
}

fn missing_watch(cx: &Context, server: &Server) -> Option<Finding> {
    if !cx.config.service.watch || is_watch_running(cx).ok()? {
        return None;
    }
    let cause = "Nothing watches the server, so a stall or a lost GPU would go unnoticed.";
    let option = Server::option_for(&server.name);
    let fix = format!(
        "The watch comes with the next upgrade. To start it now, run: rocbake service restart{option}"
    );
    Some(Finding::new("watch", Level::Warning, cause, fix))
}
