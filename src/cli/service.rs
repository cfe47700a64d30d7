//! `rocbake service`

use std::os::unix::process::CommandExt;

use clap::ArgAction;
use clap::builder::{BoolValueParser, TypedValueParser};
use console::style;
use serde::Serialize;

use super::{App, Network, print, service_status, typed_model};
use crate::actions::build;
use crate::actions::service::{self, Changed, Follow, ModelRequest, ServiceChange, ServiceEdit};
use crate::base::error::Result;
use crate::base::flags::ServerArgs;
use crate::base::host::file_name;
use crate::base::types::{Invalid, ModelChoice, Name, Service, VariableName};
use crate::build::recipe::VariantRequest;
use crate::deploy::{
    Activity, DEFAULT_NAME, HOW_TO_READ_THE_LOG, MissingKey, PROGRAM, Server, ServiceStatus,
    UNREADABLE_LOG,
};

/// Keep a server running, also after the machine restarts
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake service install --model unsloth/Qwen3-8B-GGUF:Q4_K_M
  rocbake service set -- -c 32768
  rocbake service status
  rocbake service logs --follow")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// Which service [default: llama, or the only one]
    #[arg(long, global = true)]
    name: Option<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    Install(Install),
    Set(Set),
    /// Show whether the server runs, where, and with what
    Status,
    /// Print the server's log
    Logs(Logs),
    /// Stop the server until you start it, also through reboots
    Stop,
    /// Start a server that is stopped, and wait until it is ready
    Start,
    /// Start the server anew, and wait until it is ready
    Restart,
    /// Stop the server, and forget its model and flags
    Remove,
}

#[derive(clap::Args)]
struct Logs {
    /// Go on printing what it adds
    #[arg(short, long)]
    follow: bool,
    /// How many of the last lines to print
    #[arg(short = 'n', long, value_name = "N", default_value_t = 200)]
    lines: u32,
}

/// Start a server, or replace the model and all flags of one
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake service install --model unsloth/Qwen3-8B-GGUF:Q4_K_M
  rocbake service install --model my.gguf -- -c 65536
  rocbake service install --model ~/models --name several -- --port 8081")]
struct Install {
    /// A GGUF file, a folder of them, or OWNER/REPO:QUANT from huggingface.co
    #[arg(short, long)]
    model: Option<ModelChoice>,
    #[command(flatten)]
    finding: ModelFinding,
    /// Follow this variant [default: whichever build is current]
    #[arg(long, value_name = "VARIANT")]
    build: Option<String>,
    /// Let other machines use the server without a key
    #[arg(long, action = ArgAction::SetTrue, value_parser = missing_key())]
    no_key: MissingKey,
    /// Give the server a variable; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Where nothing is built yet, install missing tools with the system's package manager
    #[arg(long)]
    install_deps: bool,
    /// Print the systemd unit, and install nothing
    #[arg(long)]
    print: bool,
    /// Arguments for llama-server
    #[arg(last = true, value_name = "SERVER ARGS")]
    args: Vec<String>,
}

/// Change the model or some flags, and keep the rest
#[derive(clap::Args)]
#[command(
    after_help = "\
Examples:
  rocbake service set -- -c 32768
  rocbake service set --model other.gguf --unset --mmproj",
    group = clap::ArgGroup::new("change").required(true).multiple(true)
)]
struct Set {
    /// A GGUF file, a folder of them, or OWNER/REPO:QUANT from huggingface.co
    #[arg(short, long, group = "change")]
    model: Option<ModelChoice>,
    #[command(flatten)]
    finding: ModelFinding,
    /// Follow this variant, or `current`
    #[arg(long, value_name = "VARIANT", group = "change")]
    build: Option<String>,
    /// Give the server a variable; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable, group = "change")]
    env: Vec<(String, String)>,
    /// Take this flag or variable away; may be repeated
    #[arg(
        long,
        value_name = "FLAG|NAME",
        allow_hyphen_values = true,
        group = "change"
    )]
    unset: Vec<String>,
    /// Let other machines use the server without a key
    #[arg(long, group = "change", action = ArgAction::SetTrue, value_parser = missing_key())]
    no_key: MissingKey,
    /// Flags for llama-server, to add or to give new values
    #[arg(last = true, value_name = "SERVER ARGS", group = "change")]
    args: Vec<String>,
}

#[derive(clap::Args)]
struct ModelFinding {
    /// Try even a model that is larger than this machine's memory
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    network: Network,
}

impl ModelFinding {
    fn request(&self, app: &mut App, model: &Option<ModelChoice>) -> ModelRequest {
        self.network.apply(&mut app.cx);
        ModelRequest {
            choice: typed_model(&app.cx.host, model),
            is_forced: self.force,
        }
    }
}

/// Removes a leading `llama-server`, which a line pasted from a guide starts with.
fn without_the_program(mut words: Vec<String>) -> Vec<String> {
    if words
        .first()
        .is_some_and(|word| file_name(word.as_ref()) == PROGRAM)
    {
        words.remove(0);
    }
    words
}

fn variable(typed: &str) -> Result<(String, String), Invalid> {
    let Some((name, value)) = typed.split_once('=') else {
        return Err(Invalid::new(typed, "NAME=VALUE"));
    };
    Ok((name.parse::<VariableName>()?.0, value.to_owned()))
}

fn missing_key() -> impl TypedValueParser<Value = MissingKey> {
    BoolValueParser::new().map(|no_key| {
        if no_key {
            MissingKey::Allow
        } else {
            MissingKey::Make
        }
    })
}

#[derive(Serialize)]
struct UnitJson {
    unit: String,
    text: String,
}

#[derive(Serialize)]
struct ChangedJson<'a> {
    #[serde(flatten)]
    status: &'a ServiceStatus,
    changed: bool,
    changes: &'a [ServiceChange],
    new_key: Option<&'a str>,
}

#[derive(Serialize)]
struct RemovedJson {
    changed: bool,
    removed: Option<Name>,
}

impl Args {
    pub fn run(self, app: &mut App) -> Result<()> {
        let cx = &app.cx;
        let name = self.name.as_deref();
        match self.command {
            Command::Install(install) => install.run(app, name.unwrap_or(DEFAULT_NAME)),
            Command::Set(set) => set.run(app, name),
            Command::Status => service_status::run(app, name),
            Command::Logs(logs) => print_log(app, name, &logs),
            Command::Stop => report(app, &service::stop(cx, name)?),
            Command::Start => report(app, &service::start(cx, name)?),
            Command::Restart => report(app, &service::restart(cx, name)?),
            Command::Remove => {
                let removed = service::remove(cx, name)?;
                let json = RemovedJson {
                    changed: removed.is_some(),
                    removed,
                };
                app.report(&json, || match &json.removed {
                    Some(name) => out!("Removed the service {name}."),
                    None => match name {
                        Some(name) => out!("There is no service {name}."),
                        None => out!("No service is installed."),
                    },
                })
            }
        }
    }
}

fn print_log(app: &App, name: Option<&str>, logs: &Logs) -> Result<()> {
    let server = service::find(&app.cx, name)?;
    if !server.has_a_readable_log() {
        app.cx
            .progress
            .warn(format!("{UNREADABLE_LOG}\n{HOW_TO_READ_THE_LOG}"));
    }
    let mut journal = server.journal();
    journal.arg(format!("--lines={}", logs.lines));
    if logs.follow {
        journal.arg("--follow");
    }
    // This returns only if the program could not be started.
    let reason = journal.exec();
    Err(std::io::Error::other(format!("could not run journalctl: {reason}")).into())
}

impl Install {
    fn run(self, app: &mut App, name: &str) -> Result<()> {
        let request = self.finding.request(app, &self.model);
        let cx = &app.cx;
        let follow = Follow::parse(cx, self.build.as_deref().unwrap_or("current"))?;
        let wanted = Service {
            variant: follow.into_variant(),
            args: without_the_program(self.args),
            env: self.env.into_iter().collect(),
            folder: cx.host.cwd.clone(),
            ..Service::default()
        };
        if cx.store.state()?.current.is_none() && wanted.variant.is_none() && !self.print {
            Server::checked_name(name)?;
            let variant = VariantRequest::default().load(cx)?;
            let install_tools = || {
                if self.install_deps {
                    build::install_tools(cx, &variant.recipe)
                } else {
                    Ok(())
                }
            };
            let activated =
                service::build_beside_the_download(cx, &variant, &wanted, &request, install_tools)?;
            let build = &activated.built.build;
            cx.progress
                .note(format!("built {}: {}", build.variant, build.manifest.pins));
            app.terminal.recall_warnings();
        }
        let server = service::prepare(cx, name, &wanted, request)?;
        if !self.print {
            return report(app, &service::install(cx, &server, self.no_key)?);
        }
        let unit = service::unit_of(cx, server, self.no_key);
        let json = UnitJson {
            unit: unit.name,
            text: unit.text,
        };
        app.report(&json, || {
            out!("# {}\n{}", json.unit, json.text.trim_end());
            if let Some(script) = &unit.script {
                out!("\n# {}.sh\n{}", json.unit, script.trim_end());
            }
        })
    }
}

impl Set {
    fn run(self, app: &mut App, name: Option<&str>) -> Result<()> {
        let request = self.finding.request(app, &self.model);
        let cx = &app.cx;
        let follow = self.build.map(|typed| Follow::parse(cx, &typed));
        let edit = ServiceEdit {
            model: None,
            follow: follow.transpose()?,
            env: self.env.into_iter().collect(),
            unset: self.unset,
            args: ServerArgs::parse(&without_the_program(self.args)),
            folder: cx.host.cwd.clone(),
        };
        report(app, &service::set(cx, name, edit, request, self.no_key)?)
    }
}

fn report(app: &App, changed: &Changed) -> Result<()> {
    let status = ServiceStatus::of(&app.cx, &changed.server)?;
    let json = ChangedJson {
        status: &status,
        changed: !changed.was_left_alone,
        changes: &changed.changes,
        new_key: changed.new_key.as_deref(),
    };
    app.report(&json, || {
        if changed.was_left_alone {
            out!("Nothing needed to change.");
        }
        print_changes(&changed.changes);
        let is_for_a_browser = status.api_address.is_some();
        if status.state == Activity::Running && is_for_a_browser {
            out!(
                "The server is ready. Open {}",
                style(&status.address).bold()
            );
        } else {
            say!("The server is {}", service_status::in_words(&status));
        }
        for line in service_status::placements(&status) {
            say!("{line}");
        }
        if let Some(address) = &status.network_address {
            out!("From other machines: {address}");
        }
        if let Some(key) = &changed.new_key {
            let file = app.cx.store.secrets_path(&status.name);
            let reason = if status.network_address.is_some() {
                "others can reach it"
            } else {
                "it offers tools"
            };
            out!("\nSince {reason}, it asks for this key:\n  {key}");
            say!("It is kept in {}", app.short(&file));
        }
    })
}

pub fn print_changes(changes: &[ServiceChange]) {
    if changes.is_empty() {
        return;
    }
    out!("Changed:");
    print::facts(changes.iter().map(|change| {
        let text = match (&change.old, &change.new) {
            (Some(old), Some(new)) => format!("{old} -> {new}"),
            (Some(old), None) => format!("took away {old}"),
            (None, Some(new)) => format!("added {new}"),
            (None, None) => String::new(),
        };
        (change.what.as_str(), text)
    }));
}
