//! `rocbake service status`, and a service's state in words.

use std::time::Duration;

use indicatif::HumanDuration;

use super::{App, print};
use crate::actions::service;
use crate::base::error::Result;
use crate::base::flags::ServerArgs;
use crate::base::types::text::{counted, join, quote_sh};
use crate::deploy::{Activity, Server, ServiceStatus};

const INCIDENTS_TO_LIST: usize = 5;

pub fn run(app: &App, name: Option<&str>) -> Result<()> {
    let cx = &app.cx;
    let servers = match name {
        Some(_) => vec![service::find(cx, name)?],
        None => Server::all(&cx.store, &cx.store.state()?),
    };
    let mut statuses = Vec::new();
    for server in &servers {
        statuses.push(ServiceStatus::as_far_as_known(cx, server)?);
    }
    app.report(&statuses, || {
        if statuses.is_empty() {
            out!("No service is installed. To start one, run:");
            out!("  rocbake service install --model FILE_OR_NAME");
        }
        for status in &statuses {
            print_status(app, status);
        }
    })
}

fn print_status(app: &App, status: &ServiceStatus) {
    let label = format!("{}:", status.name);
    out!("{}", print::labelled(label, &in_words(status)));
    let path = status.model.as_ref().map(|path| app.short(path));
    let model = status.model_name.clone().or(path);
    let follows = status.variant.as_deref().unwrap_or("the current build");
    let network = status.network_address.as_deref();
    let key = match (status.has_key, network) {
        (true, _) => "needed",
        (false, Some(_)) => "none, so anybody on your network can use it",
        (false, None) => "none",
    };
    print::facts([
        ("model", model.unwrap_or_default()),
        ("models", status.models.join(", ")),
        ("runs", where_it_runs(status)),
        ("flags", ServerArgs::parse(&status.args).to_string()),
        ("variables", join(status.env.iter().map(variable), " ")),
        ("follows", follows.to_owned()),
        ("for apps", status.api_address.clone().unwrap_or_default()),
        ("network", network.unwrap_or("this machine only").to_owned()),
        ("key", key.to_owned()),
        ("up for", uptime(status)),
        ("speed", speed(status)),
        ("probation", probation(status)),
        ("incidents", incidents(status, INCIDENTS_TO_LIST)),
    ]);
}

pub fn uptime(status: &ServiceStatus) -> String {
    let time = status.uptime.map(Duration::from_secs);
    time.map(|time| HumanDuration(time).to_string())
        .unwrap_or_default()
}

pub fn speed(status: &ServiceStatus) -> String {
    let Some(speed) = status.speed else {
        return String::new();
    };
    let parts = [("reads", speed.prompt), ("writes", speed.generation)];
    let known = parts
        .iter()
        .filter_map(|(verb, speed)| Some(format!("{verb} {:.0}", (*speed)?)));
    match join(known, " and ") {
        speeds if speeds.is_empty() => speeds,
        speeds => format!("{speeds} tokens a second, in recent requests"),
    }
}

pub fn probation(status: &ServiceStatus) -> String {
    let Some(probation) = &status.probation else {
        return String::new();
    };
    let day = probation.until.strftime("%F");
    match probation.incidents {
        0 => format!("until {day}, since the build is new"),
        count => format!(
            "until {day}, with {} against the build",
            counted(count as usize, "incident")
        ),
    }
}

/// The number of incidents, and a line for each of the newest `most`.
pub fn incidents(status: &ServiceStatus, most: usize) -> String {
    let all = &status.incidents;
    if all.is_empty() {
        return String::new();
    }
    let mut lines = vec![format!(
        "{}; `rocbake explain` tells of the last",
        all.len()
    )];
    for incident in all.iter().rev().take(most) {
        lines.push(format!(
            "{}: {}",
            incident.time.strftime("%F %R UTC"),
            incident.detail
        ));
    }
    lines.join("\n")
}

fn variable((name, value): (&String, &String)) -> String {
    if value.is_empty() {
        return name.clone();
    }
    format!("{name}={}", quote_sh(value))
}

fn where_it_runs(status: &ServiceStatus) -> String {
    if status.healthy && status.model.is_some() && status.placements.is_empty() {
        return "its log does not say on which device".into();
    }
    let lines = status
        .placements
        .iter()
        .map(|(name, placement)| match name.as_str() {
            "" => placement.to_string(),
            name => format!("{name} {placement}"),
        });
    join(lines, "\n")
}

/// A sentence for each model that is loaded.
pub fn placements(status: &ServiceStatus) -> impl Iterator<Item = String> {
    status
        .placements
        .iter()
        .map(|(name, placement)| match name.as_str() {
            "" => format!("The model runs {placement}."),
            name => format!("The model {name} runs {placement}."),
        })
}

pub fn in_words(status: &ServiceStatus) -> String {
    let option = Server::option_for(&status.name);
    if let Some(pause) = &status.paused {
        let since = jiff::tz::TimeZone::system().to_datetime(pause.since);
        return format!(
            "paused since {}, while {}",
            since.strftime("%R"),
            pause.reason
        );
    }
    let fault = status.fault.as_deref().unwrap_or_default();
    match status.state {
        Activity::Unknown if status.healthy => {
            format!("answering at {}, but {fault}", status.address)
        }
        Activity::Unknown => format!("not answering, and {fault}"),
        _ if !fault.is_empty() => format!("failing: {fault}"),
        Activity::Stopped | Activity::Paused => {
            format!("stopped; `rocbake service start{option}` starts it")
        }
        Activity::Stuck => format!("stuck; `rocbake service restart{option}` starts it afresh"),
        Activity::Failing => format!("failing; `rocbake service logs{option}` says why"),
        Activity::Running if !status.healthy => "running, and not ready yet".to_owned(),
        Activity::Running if status.up_to_date == Some(false) => format!(
            "ready at {}, on an earlier build\n`rocbake service restart{option}` moves it to the new one",
            status.address
        ),
        Activity::Running => format!("ready at {}", status.address),
    }
}
