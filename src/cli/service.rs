//! `rocbake service`

use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use console::style;
use serde::Serialize;

use super::{App, print};
use crate::actions::service::{self, Activity, DEFAULT_NAME, Server, ServiceStatus};
use crate::error::Result;
use crate::types::{Name, Service};

/// Keep a server running, also after the machine restarts
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake service install --model my.gguf -- -c 65536
  rocbake service status
  rocbake service logs --follow")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Which service, where there are several
    #[arg(long, global = true)]
    name: Option<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    Install(Install),
    /// Show whether the server runs, where, and on which build
    Status,
    /// Print the server's log
    Logs {
        /// Go on printing what it adds
        #[arg(short, long)]
        follow: bool,
        /// How many of the last lines to print
        #[arg(short = 'n', long, value_name = "N", default_value_t = 200)]
        lines: u32,
    },
    /// Start the server anew, and wait until it is ready
    Restart,
    /// Stop the server, and do not start it again
    Remove,
}

/// Start a server, or change the one that is installed
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake service install --model my.gguf -- -c 65536
  rocbake service install --model other.gguf --name other -- --port 8081")]
struct Install {
    /// The GGUF file to serve
    #[arg(short, long, value_name = "FILE")]
    model: PathBuf,
    /// Follow this variant [default: whichever build is current]
    #[arg(long, value_name = "VARIANT")]
    build: Option<String>,
    /// Print the systemd unit, and install nothing
    #[arg(long)]
    print: bool,
    /// Arguments for llama-server
    #[arg(last = true, value_name = "SERVER ARGS")]
    args: Vec<String>,
}

#[derive(Serialize)]
struct UnitJson {
    unit: String,
    text: String,
}

#[derive(Serialize)]
struct RemovedJson<'a> {
    removed: &'a Name,
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let cx = &app.cx;
        let name = self.name.as_deref();
        match self.command {
            Command::Install(install) => install.run(app, name.unwrap_or(DEFAULT_NAME)),
            Command::Status => status(app, name),
            Command::Logs { follow, lines } => {
                let mut journal = service::find(&cx.store, name)?.journal();
                journal.arg(format!("--lines={lines}"));
                if follow {
                    journal.arg("--follow");
                }
                Err(
                    std::io::Error::other(format!("could not run journalctl: {}", journal.exec()))
                        .into(),
                )
            }
            Command::Restart => {
                let server = service::find(&cx.store, name)?;
                server.restart(cx)?;
                say_it_is_ready(app, &server)
            }
            Command::Remove => {
                let server = service::find(&cx.store, name)?;
                service::uninstall(cx, &server)?;
                let removed = &server.name;
                app.report(&RemovedJson { removed }, || {
                    out!("Removed the service {removed}.")
                })
            }
        }
    }
}

impl Install {
    fn run(self, app: &App, name: &str) -> Result<()> {
        let cx = &app.cx;
        let wanted = Service {
            variant: None,
            model: cx.host.anchor(&cx.host.cwd, &self.model),
            args: self.args,
            folder: cx.host.cwd.clone(),
        };
        let server = service::prepare(cx, name, self.build.as_deref(), wanted)?;
        if self.print {
            let unit = server.unit();
            let json = UnitJson {
                unit: unit.name,
                text: unit.text,
            };
            return app.report(&json, || out!("# {}\n{}", json.unit, json.text.trim_end()));
        }
        service::install(cx, &server)?;
        say_it_is_ready(app, &server)
    }
}

fn say_it_is_ready(app: &App, server: &Server) -> Result<()> {
    app.report(&ServiceStatus::of(server)?, || {
        out!(
            "The server is ready. Open {}",
            style(&server.address).bold()
        );
    })
}

fn status(app: &App, name: Option<&str>) -> Result<()> {
    let servers = match name {
        Some(_) => vec![service::find(&app.cx.store, name)?],
        None => service::all(&app.cx.store)?,
    };
    let statuses = servers
        .iter()
        .map(ServiceStatus::of)
        .collect::<Result<Vec<_>>>()?;
    app.report(&statuses, || {
        if statuses.is_empty() {
            out!("No service is installed. To start one, run:\n  rocbake service install --model MODEL.gguf");
        }
        for status in &statuses {
            out!("{}", print::labelled(format!("{}:", status.name), &in_words(status)));
            let follows = status.variant.as_deref().unwrap_or("the current build");
            print::facts([("model", app.short(&status.model)), ("follows", follows.to_owned())]);
        }
    })
}

pub fn in_words(status: &ServiceStatus) -> String {
    let option = if &*status.name == DEFAULT_NAME {
        String::new()
    } else {
        format!(" --name {}", status.name)
    };
    match status.state {
        Activity::Stopped => format!("stopped; `rocbake service restart{option}` starts it"),
        Activity::Failing => format!("failing; `rocbake service logs{option}` says why"),
        Activity::Running if !status.healthy => "running, and not ready yet".to_owned(),
        Activity::Running if status.up_to_date == Some(false) => {
            format!(
                "ready at {}, on an earlier build\n`rocbake service restart{option}` moves it to the new one",
                status.address
            )
        }
        Activity::Running => format!("ready at {}", status.address),
    }
}
