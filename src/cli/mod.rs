//! The command line. Only this module prints.

#[macro_use]
mod print;

mod bisect;
mod build;
mod bundle;
mod chart;
mod check;
mod compare;
mod doctor;
mod env;
mod explain;
mod fetch;
mod gc;
mod init;
mod json;
mod list;
mod nightly;
mod plan;
mod recipe_args;
mod recipes;
mod run;
mod schedule;
mod show;
mod switch;
mod terminal;
mod toolchains;
mod verify;

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::{CommandFactory, Parser};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::context::Config;
use crate::context::Context;
use crate::error::Result;
use crate::fetch::Http;
use crate::host::Host;
use crate::process::tether;
use crate::store::Store;
use terminal::{Terminal, Verbosity};

/// Builds llama.cpp for AMD GPUs, without root and without touching /opt/rocm or your shell
#[derive(Parser)]
#[command(
    version,
    max_term_width = 110,
    after_help = "\
Examples:
  rocbake build                          Build for the GPU in this machine
  rocbake run llama-server -m my.gguf    Run what was built
  rocbake build -p rocwmma               Switch to rocWMMA; `rocbake build` switches back
  rocbake doctor                         Find out why something does not work"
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
    /// Also print what cmake and the compilers say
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
    Run(run::Args),
    Doctor(doctor::Args),
    /// List the builds
    #[command(after_help = "Example:\n  rocbake list --json")]
    List,
    Use(switch::Use),
    Rollback(switch::Rollback),
    Update(fetch::Update),
    Explain(explain::Args),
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
    Compare(compare::Args),
    Nightly(nightly::Args),
    Schedule(schedule::Args),
    Bisect(bisect::Args),
    Verify(verify::Args),
    Bundle(bundle::Args),
    Gc(gc::Args),
    /// Print completions for a shell
    #[command(
        after_help = "Example:\n  rocbake completions fish > ~/.config/fish/completions/rocbake.fish"
    )]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// What every command gets.
struct App {
    cx: Context,
    terminal: Arc<Terminal>,
    json: bool,
}

impl App {
    fn new(cli: &Cli, terminal: Arc<Terminal>) -> Result<Self> {
        let host = Host::read()?;
        let config = Config::load(&host)?;
        let (store, http) = (Store::new(&host.store_root()), Http::new(config.download));
        Ok(Self {
            cx: Context {
                host,
                config,
                store,
                http,
                progress: terminal.clone(),
            },
            terminal,
            json: cli.json,
        })
    }

    /// Prints `document` for `--json`, and otherwise leaves it to `in_words`.
    fn report(&self, document: &impl serde::Serialize, in_words: impl FnOnce()) -> Result<()> {
        if self.json {
            out!("{}", serde_json::to_string_pretty(document)?);
        } else {
            in_words();
        }
        Ok(())
    }

    /// A path as the user would type it.
    fn short(&self, path: &std::path::Path) -> String {
        let below_home = path
            .strip_prefix(&self.cx.host.home)
            .ok()
            .filter(|_| self.cx.host.home.parent().is_some());
        below_home.map_or_else(
            || path.display().to_string(),
            |below| format!("~/{}", below.display()),
        )
    }
}

/// Flags of every command that may download or compile.
#[derive(clap::Args)]
struct Resources {
    /// Compile with N jobs [default: as many as the cores and the free memory allow]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Never use the network
    #[arg(long)]
    offline: bool,
}

impl Resources {
    fn apply(&self, cx: &mut Context) {
        cx.config.jobs = self.jobs.or(cx.config.jobs);
        cx.http.offline = self.offline;
    }
}

/// How a command ended that has nothing more to say.
enum Verdict {
    Done,
    Failed,
}

impl Verdict {
    fn of(is_good: bool) -> Self {
        if is_good { Self::Done } else { Self::Failed }
    }
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let verbosity = match () {
        () if cli.quiet => Verbosity::Quiet,
        () if cli.verbose => Verbosity::Verbose,
        () => Verbosity::Normal,
    };
    let terminal = Arc::new(Terminal::new(verbosity));
    let interrupted = handle_interrupts(terminal.clone());
    let verdict = App::new(&cli, terminal).and_then(|mut app| dispatch(cli.command, &mut app));
    match verdict {
        Ok(Verdict::Done) => ExitCode::SUCCESS,
        // Ctrl-C reaches git too, and its death is not the news.
        _ if interrupted.load(Ordering::SeqCst) => tether::exit_interrupted(),
        Ok(Verdict::Failed) => ExitCode::FAILURE,
        Err(error) => {
            print::error(&error);
            ExitCode::from(error.blame().exit_code())
        }
    }
}

/// The store survives a kill at any moment, so all that Ctrl-C has to add is ending the children.
fn handle_interrupts(terminal: Arc<Terminal>) -> Arc<AtomicBool> {
    let interrupted = Arc::new(AtomicBool::new(false));
    let hang_up = (!tether::ignores_hang_up()).then_some(SIGHUP);
    let signals = signal_hook::flag::register(SIGINT, interrupted.clone()).and_then(|_| {
        signal_hook::iterator::Signals::new([SIGINT, SIGTERM].into_iter().chain(hang_up))
    });
    if let Ok(mut signals) = signals {
        std::thread::spawn(move || {
            signals.forever().next();
            terminal.close("interrupted; nothing is lost, and the same command goes on from here");
            tether::exit_interrupted()
        });
    }
    interrupted
}

fn dispatch(command: Command, app: &mut App) -> Result<Verdict> {
    let done = |result: Result<()>| result.map(|()| Verdict::Done);
    match command {
        Command::Build(args) => done(args.run(app)),
        Command::Run(args) => done(args.run(app)),
        Command::Doctor(args) => args.run(app),
        Command::List => done(list::run(app)),
        Command::Use(args) => done(args.run(app)),
        Command::Rollback(args) => done(args.run(app)),
        Command::Update(args) => done(args.run(app)),
        Command::Explain(args) => done(args.run(app)),
        Command::Init(args) => done(args.run(app)),
        Command::Recipes => done(recipes::run(app)),
        Command::Plan(args) => done(args.run(app)),
        Command::Fetch(args) => done(args.run(app)),
        Command::Show(args) => done(args.run(app)),
        Command::Env(args) => done(args.run(app)),
        Command::Toolchains(args) => done(args.run(app)),
        Command::Check(args) => args.run(app),
        Command::Compare(args) => done(args.run(app)),
        Command::Nightly(args) => args.run(app),
        Command::Schedule(args) => done(args.run(app)),
        Command::Bisect(args) => done(args.run(app)),
        Command::Verify(args) => args.run(app),
        Command::Bundle(args) => done(args.run(app)),
        Command::Gc(args) => done(args.run(app)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "rocbake", &mut script);
            out!("{}", String::from_utf8_lossy(&script).trim_end());
            Ok(Verdict::Done)
        }
    }
}
