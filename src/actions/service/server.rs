//! One service: its unit, and the server that systemd runs for it.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use super::{Address, ServiceError};
use crate::actions::systemd::{self, Unit, systemctl};
use crate::context::Context;
use crate::diagnose;
use crate::error::Result;
use crate::host::Distro;
use crate::measure::time_limit;
use crate::store::{Build, State, Store};
use crate::types::{Name, Service, Settings, Step};

pub const PROGRAM: &str = "llama-server";
const POLL: Duration = Duration::from_millis(250);

pub struct Server {
    pub name: Name,
    pub service: Service,
    /// The stable path that it runs from.
    pub link: PathBuf,
    pub address: Address,
    /// How long it may take to load its model.
    timeout: Duration,
}

impl Server {
    pub fn new(store: &Store, state: &State, name: Name, service: Service) -> Self {
        let link = match &service.variant {
            Some(variant) => store.variant_path(variant),
            None => store.current_path(),
        };
        let settings = match state.followed_by(&service) {
            Some(variant) => state.settings(variant),
            None => Settings::default(),
        };
        Self {
            address: Address::of(&service, &settings.env),
            timeout: time_limit(&settings.check),
            name,
            service,
            link,
        }
    }

    /// The build that the stable path leads to. A server that started before a switch still runs an earlier one.
    pub fn build(&self, store: &Store) -> Result<Build> {
        store.find_build(self.service.variant.as_deref())
    }

    pub fn unit_name(&self) -> String {
        format!("rocbake-{}.service", self.name)
    }

    pub fn arguments(&self) -> Vec<String> {
        let mut arguments = vec!["-m".to_owned(), self.service.model.display().to_string()];
        arguments.extend(self.address.flags_besides(&self.service.args));
        arguments.extend_from_slice(&self.service.args);
        arguments
    }

    pub fn unit(&self) -> Unit {
        let program = self.link.join("bin").join(PROGRAM);
        let mut unit = format!(
            "[Unit]\nDescription=llama-server ({}), kept current by rocbake\n",
            self.name
        );
        // After a boot the GPU's driver, or the model's disk, may come later than the first few tries.
        unit += "StartLimitIntervalSec=0\n\n[Service]\n";
        unit += &systemd::path_line("EnvironmentFile=", &Store::env_file(&self.link));
        // The hyphen lets the server start even if that folder is gone.
        unit += &systemd::path_line("WorkingDirectory=-", &self.service.folder);
        unit += &systemd::exec_start_line(&program.to_string_lossy(), &self.arguments());
        unit += "Restart=on-failure\nRestartSec=10\n\n[Install]\nWantedBy=default.target\n";
        Unit {
            name: self.unit_name(),
            text: unit,
        }
    }

    pub fn systemctl(&self, verb: &str) -> Result<String, ServiceError> {
        let unit = self.unit_name();
        systemctl(&[verb, &unit]).map_err(|error| ServiceError::Systemctl {
            reason: error.to_string(),
            unit,
        })
    }

    pub fn activity(&self) -> Activity {
        match systemd::active_state(&self.unit_name()).as_str() {
            "active" => Activity::Running,
            "activating" | "failed" => Activity::Failing,
            _ => Activity::Stopped,
        }
    }

    /// Starts the server anew, and waits until it has loaded its model.
    pub fn restart(&self, cx: &Context) -> Result<()> {
        let _step = cx
            .progress
            .start(Step::Serve, format!("the server at {}", self.address));
        let probe = self.address.probe()?;
        self.systemctl("stop")?;
        // Another program's answer would pass for this one's.
        if probe.answers() {
            return Err(ServiceError::AddressTaken(self.address.to_string()).into());
        }
        let since = jiff::Timestamp::now();
        let start = Instant::now();
        self.systemctl("restart")?;
        let what = loop {
            if probe.is_healthy() {
                return Ok(());
            }
            if self.activity() != Activity::Running {
                break "stopped before it was ready".to_owned();
            }
            if start.elapsed() > self.timeout {
                break format!("was not ready after {} s", self.timeout.as_secs());
            }
            std::thread::sleep(POLL);
        };
        let mut journal = self.journal();
        journal.arg(format!(
            "--since=@{}.{:06}",
            since.as_second(),
            since.subsec_microsecond()
        ));
        let log = journal
            .output()
            .map(|output| output.stdout)
            .unwrap_or_default();
        let diagnosis = diagnose::explain(log.as_slice(), &Distro::of(&cx.host))?;
        Err(ServiceError::Unhealthy {
            name: self.name.clone(),
            what,
            diagnosis,
        }
        .into())
    }

    /// The command that prints the server's log.
    pub fn journal(&self) -> Command {
        let mut command = Command::new("journalctl");
        command.args([
            "--user-unit",
            &self.unit_name(),
            "--no-pager",
            "--quiet",
            "--output=cat",
        ]);
        command
    }

    /// The folder of the build that the running process was started from.
    pub fn running_from(&self) -> Option<PathBuf> {
        let pid = systemctl(&["show", "--value", "--property=MainPID", &self.unit_name()]).ok()?;
        let program = std::fs::read_link(format!("/proc/{}/exe", pid.parse::<u32>().ok()?)).ok()?;
        Some(program.parent()?.parent()?.to_owned())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    Running,
    /// It has crashed, and systemd is waiting to try again or has given up.
    Failing,
    Stopped,
}
