//! `rocbake status`

use indicatif::HumanBytes;
use serde::Serialize;

use super::schedule::TimerJson;
use super::show::ShowJson;
use super::{App, print, service_status};
use crate::actions::schedule::TimerState;
use crate::actions::status::MachineStatus;
use crate::actions::usage::Usage;
use crate::base::error::Result;
use crate::base::store::Build;
use crate::base::types::Name;
use crate::base::types::text::join;
use crate::deploy::ServiceStatus;
use crate::deploy::systemd::HOW_TO_LINGER;
use crate::history::probation::Probation;
use crate::history::{Incident, Night, Speed};

#[derive(Serialize)]
struct Json<'a> {
    current: Option<ShowJson<'a>>,
    service: Option<&'a ServiceStatus>,
    services: &'a [ServiceStatus],
    incidents: &'a [Incident],
    probation: Option<&'a Probation>,
    speed: Option<Speed>,
    timer: TimerJson<'a>,
    last_night: Option<&'a Night>,
    silent: Vec<&'a Name>,
    disk: &'a Usage,
}

pub fn run(app: &App) -> Result<()> {
    let status = MachineStatus::of(&app.cx)?;
    let service = status.services.first();
    let json = Json {
        current: status
            .current
            .as_ref()
            .map(|build| ShowJson::new(build, true)),
        service,
        incidents: service.map_or(&[], |service| &service.incidents),
        probation: service.and_then(|service| service.probation.as_ref()),
        speed: service.and_then(|service| service.speed),
        services: &status.services,
        timer: TimerJson::new(&status.timer),
        last_night: status.last_night.as_ref(),
        silent: status.silent.iter().map(|(name, _)| name).collect(),
        disk: &status.disk,
    };
    app.report(&json, || {
        print::facts([
            ("build", build(status.current.as_ref())),
            ("service", services(&status)),
            ("up for", of_each_service(&status, service_status::uptime)),
            ("speed", of_each_service(&status, service_status::speed)),
            (
                "probation",
                of_each_service(&status, service_status::probation),
            ),
            (
                "incidents",
                of_each_service(&status, |it| service_status::incidents(it, 1)),
            ),
            ("timer", timer(&status.timer)),
            (
                "upgrade",
                status.last_night.as_ref().map(night).unwrap_or_default(),
            ),
            ("publisher", silence(&status)),
            ("disk", disk(app, &status.disk)),
        ]);
    })
}

fn build(current: Option<&Build>) -> String {
    match current {
        Some(build) => format!(
            "{} ({})\n{}",
            build.variant,
            build.id(),
            build.manifest.pins
        ),
        None => "none yet; `rocbake build` makes one".into(),
    }
}

fn services(status: &MachineStatus) -> String {
    let mut lines = Vec::new();
    for service in &status.services {
        let mut line = format!("{}: {}", service.name, service_status::in_words(service));
        if service.up_to_date == Some(true) {
            match &service.variant {
                Some(variant) => line += &format!(", on {variant}"),
                None => line += ", on this build",
            }
        }
        lines.push(line);
        lines.extend(service_status::placements(service));
    }
    if lines.is_empty() {
        return "none; `rocbake service install --model FILE_OR_NAME` starts one".into();
    }
    lines.join("\n")
}

/// The services are named only where there are several.
fn of_each_service(status: &MachineStatus, fact: impl Fn(&ServiceStatus) -> String) -> String {
    if let [only] = &status.services[..] {
        return fact(only);
    }
    let facts = status
        .services
        .iter()
        .map(|service| (&service.name, fact(service)));
    let known = facts.filter(|(_, fact)| !fact.is_empty());
    join(known.map(|(name, fact)| format!("{name}: {fact}")), "\n")
}

fn silence(status: &MachineStatus) -> String {
    let lines = status.silent.iter().map(|(name, time)| {
        let day = time.strftime("%F");
        format!(
            "nothing new has been seen of {name} since {day}; `rocbake upgrade {name}` looks again"
        )
    });
    join(lines, "\n")
}

fn timer(timer: &TimerState) -> String {
    if timer.units.is_none() {
        return "none; `rocbake schedule` upgrades every night".into();
    }
    let mut text = match &timer.next_run {
        Ok(Some(time)) => format!("next run {time}"),
        Ok(None) => "installed, but systemd names no next run".into(),
        Err(_) => "installed, but systemd does not answer".into(),
    };
    if timer.needs_lingering {
        text += &format!("\n{HOW_TO_LINGER}");
    }
    text
}

fn night(night: &Night) -> String {
    let time = night.time.strftime("%F %R UTC");
    format!(
        "{}, {time}\n{}",
        super::nightly::heading(night),
        night.summary()
    )
}

fn disk(app: &App, disk: &Usage) -> String {
    let mut text = format!("{} in {}", HumanBytes(disk.used), app.short(&disk.path));
    if let Some(free) = disk.free {
        text += &format!(", and {} free", HumanBytes(free));
    }
    text += "\n`rocbake gc --dry-run` shows what takes it";
    if let Some(size @ 1..) = disk.models {
        text += &format!(
            "\n{} of models, which `rocbake models` lists",
            HumanBytes(size)
        );
    }
    text
}
