//! The command line. Only this module prints.

#[macro_use]
mod print;

mod app;
mod bisect;
mod build;
mod bundle;
mod chart;
mod check;
mod compare;
mod confirm;
mod diff;
mod doctor;
mod env;
mod explain;
mod fetch;
mod for_units;
mod gc;
mod help;
mod init;
mod interrupts;
mod json;
mod list;
mod models;
mod night_flags;
mod nightly;
mod plan;
mod publish;
mod recipe_args;
mod recipes;
mod run;
mod schedule;
mod secret_args;
mod service;
mod service_status;
mod show;
mod status;
mod switch;
mod terminal;
mod timer_words;
mod toolchains;
mod troubleshoot;
mod tune;
mod uninstall;
mod upgrade;
mod verify;
mod wrap;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser};

use crate::actions::watch;
use crate::base::error::Result;
use crate::base::flags;
use crate::base::host::Host;
use crate::base::process::tether;
use crate::base::types::redact;
use crate::deploy;
use crate::judge;
use app::{App, Exit, Network, Resources, typed_model};
use terminal::{Terminal, Verbosity};

/// Builds llama.cpp for AMD GPUs, and keeps it running and up to date
#[derive(Parser)]
#[command(
    version,
    max_term_width = 80,
    after_help = "\
A first day:
  rocbake service install --install-deps --model unsloth/Qwen3-8B-GGUF:Q4_K_M
  rocbake schedule"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON document
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
    /// Print no progress
    #[arg(short, long, global = true, help_heading = "Output")]
    quiet: bool,
    /// Print more, such as what cmake and the compilers say
    #[arg(
        short,
        long,
        global = true,
        help_heading = "Output",
        conflicts_with = "quiet"
    )]
    verbose: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    Build(build::Args),
    Service(service::Args),
    /// Show the build in use, the server, the timer and the disk
    #[command(after_help = "Example:\n  rocbake status")]
    Status,
    Models(models::Args),
    Upgrade(upgrade::Args),
    Run(run::Args),
    Doctor(doctor::Args),
    /// List the builds
    #[command(after_help = "Example:\n  rocbake list --json")]
    List,
    Use(switch::Use),
    Rollback(switch::Rollback),
    Update(fetch::Update),
    Explain(explain::Args),
    Troubleshoot(troubleshoot::Args),
    Init(init::Args),
    /// List the built-in recipes, profiles and patches
    #[command(after_help = "Example:\n  rocbake recipes")]
    Recipes,
    Plan(plan::Args),
    Fetch(fetch::Fetch),
    Show(show::Args),
    Env(env::Args),
    Toolchains(toolchains::Args),
    Check(check::Args),
    Diff(diff::Args),
    Compare(compare::Args),
    Tune(tune::Args),
    Nightly(nightly::Args),
    Schedule(schedule::Args),
    Bisect(bisect::Args),
    Verify(verify::Args),
    Bundle(bundle::Args),
    Publish(publish::Publish),
    Follow(publish::Follow),
    Gc(gc::Args),
    Uninstall(uninstall::Args),
    /// Write the man pages into a folder
    #[command(hide = true)]
    Manual {
        folder: PathBuf,
    },
    #[command(hide = true)]
    BeforeStart(for_units::BeforeStart),
    /// Put the servers back if a rocbake was interrupted
    #[command(hide = true)]
    Recover,
    /// Look after the services by day
    #[command(hide = true)]
    Watch,
    /// Print completions for a shell
    #[command(
        after_help = "Example:\n  rocbake completions fish > ~/.config/fish/completions/rocbake.fish"
    )]
    Completions {
        shell: clap_complete::Shell,
    },
}

pub fn main() -> ExitCode {
    let cli = parse().unwrap_or_else(|error| refuse(&error));
    let wants_json = cli.json;
    let interrupted = Arc::new(AtomicBool::new(false));
    match run(cli, interrupted.clone()) {
        Ok(Exit::Done) => ExitCode::SUCCESS,
        // Ctrl-C kills git too. Report the interruption, and not git's failure.
        _ if interrupted.load(Ordering::SeqCst) => tether::exit_interrupted(),
        Ok(Exit::Failed) => ExitCode::FAILURE,
        Err(error) => {
            print::error(&error);
            if wants_json {
                json::print_error(&error.to_string(), error.hint().as_deref(), error.log());
            }
            ExitCode::from(error.blame().exit_code())
        }
    }
}

fn parse() -> Result<Cli, clap::Error> {
    let mut command = help::grouped(Cli::command());
    let words = secret_args::command_line();
    if let Some(flag) = misplaced_server_flag(&words) {
        return Err(not_our_flag(flag));
    }
    let takes_server_flags = takes_server_flags(&command, &words);
    let matches = command.try_get_matches_from_mut(words).map_err(|error| {
        match error.get(ContextKind::InvalidArg) {
            Some(ContextValue::String(flag))
                if error.kind() == ErrorKind::UnknownArgument
                    && takes_server_flags
                    && flags::is_known(flag)
                    && flag.starts_with("--") =>
            {
                not_our_flag(flag)
            }
            _ => error,
        }
    })?;
    Cli::from_arg_matches(&matches)
}

/// Whether the command that `words` name takes llama-server's flags after `--`.
fn takes_server_flags(top: &clap::Command, words: &[OsString]) -> bool {
    let named = words.iter().fold(top, |command, word| {
        command.find_subcommand(word).unwrap_or(command)
    });
    named.get_arguments().any(clap::Arg::is_last_set)
}

fn not_our_flag(flag: &str) -> clap::Error {
    let message =
        format!("`{flag}` is a flag of llama-server's, and those go at the end, after `--`\n");
    clap::Error::raw(ErrorKind::UnknownArgument, message)
}

/// Finds a llama-server flag before `--`, since clap would read `-hf` as `-h -f` and `-md` as `-m d`. The words after
/// `run` belong to another program, and are not searched.
fn misplaced_server_flag(words: &[OsString]) -> Option<&str> {
    let words = words.iter().filter_map(|word| word.to_str());
    let mut own = words.take_while(|word| !matches!(*word, "--" | "run" | "--unset"));
    let has_one_hyphen = |word: &str| word.starts_with('-') && !word.starts_with("--");
    own.find(|word| word.len() > 2 && has_one_hyphen(word) && flags::is_known(word))
}

/// Prints clap's error with secrets hidden, and exits. clap repeats the refused argument, which may hold a password.
fn refuse(error: &clap::Error) -> ! {
    let message = error.to_string();
    let shown = redact(&message);
    let mut own_words = std::env::args_os().take_while(|word| word != "--");
    if error.use_stderr() && own_words.any(|word| word == "--json") {
        let (what, hint) = shown.split_once("\n\n").unwrap_or((&shown, ""));
        json::print_error(what.trim_start_matches("error: "), Some(hint.trim()), None);
    }
    if shown == message {
        error.exit()
    }
    print::aside(shown.trim_end());
    std::process::exit(error.exit_code())
}

fn run(cli: Cli, interrupted: Arc<AtomicBool>) -> Result<Exit> {
    let verbosity = if cli.quiet {
        Verbosity::Quiet
    } else if cli.verbose {
        Verbosity::Verbose
    } else {
        Verbosity::Normal
    };
    let terminal = Arc::new(Terminal::new(verbosity));
    interrupts::handle(terminal.clone(), interrupted)?;
    let host = Host::read()?;
    let mut app = App::new(host, terminal, cli.json, cli.verbose);
    // These commands skip config.toml, since a mistake in it must not keep a server down. They run no hooks either.
    if matches!(cli.command, Command::BeforeStart(_) | Command::Recover) {
        return dispatch(cli.command, &mut app);
    }
    if matches!(cli.command, Command::Watch) {
        if let Err(error) = app.read_config() {
            print::error(&error);
        }
        return dispatch(cli.command, &mut app);
    }
    if let Err(error) = app.read_config() {
        if let Command::Nightly(args) = &cli.command {
            args.record_failure(&app, &error)?;
        }
        return Err(error);
    }
    if !cli.command.promises_no_effect() {
        judge::run_pending_hooks(&app.cx);
    }
    dispatch(cli.command, &mut app)
}

impl Command {
    fn promises_no_effect(&self) -> bool {
        match self {
            Self::Gc(args) => args.dry_run,
            Self::Uninstall(args) => args.dry_run,
            Self::Upgrade(args) => args.check,
            Self::Doctor(_) | Self::Completions { .. } | Self::Env(_) | Self::Run(_) => true,
            _ => false,
        }
    }
}

fn dispatch(command: Command, app: &mut App) -> Result<Exit> {
    let done = |result: Result<()>| result.map(|()| Exit::Done);
    match command {
        Command::Build(args) => done(args.run(app)),
        Command::Service(args) => done(args.run(app)),
        Command::Status => done(status::run(app)),
        Command::Models(args) => args.run(app),
        Command::Upgrade(args) => args.run(app),
        Command::Uninstall(args) => done(args.run(app)),
        Command::Manual { folder } => done(help::write_man_pages(Cli::command(), &folder)),
        Command::BeforeStart(args) => done(args.run(app)),
        Command::Recover => done(deploy::recover(&app.cx)),
        Command::Watch => done(watch::run(&mut app.cx)),
        Command::Run(args) => done(args.run(app)),
        Command::Doctor(args) => args.run(app),
        Command::List => done(list::run(app)),
        Command::Use(args) => done(args.run(app)),
        Command::Rollback(args) => done(args.run(app)),
        Command::Update(args) => done(args.run(app)),
        Command::Explain(args) => done(args.run(app)),
        Command::Troubleshoot(args) => args.run(app),
        Command::Init(args) => done(args.run(app)),
        Command::Recipes => done(recipes::run(app)),
        Command::Plan(args) => done(args.run(app)),
        Command::Fetch(args) => done(args.run(app)),
        Command::Show(args) => done(args.run(app)),
        Command::Env(args) => done(args.run(app)),
        Command::Toolchains(args) => done(args.run(app)),
        Command::Check(args) => args.run(app),
        Command::Diff(args) => done(args.run(app)),
        Command::Tune(args) => done(args.run(app)),
        Command::Compare(args) => done(args.run(app)),
        Command::Nightly(args) => args.run(app),
        Command::Schedule(args) => done(args.run(app)),
        Command::Bisect(args) => done(args.run(app)),
        Command::Verify(args) => args.run(app),
        Command::Bundle(args) => done(args.run(app)),
        Command::Publish(args) => done(args.run(app)),
        Command::Follow(args) => done(args.run(app)),
        Command::Gc(args) => done(args.run(app)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "rocbake", &mut script);
            out!("{}", String::from_utf8_lossy(&script).trim_end());
            Ok(Exit::Done)
        }
    }
}
