//! `rocbake build`

use std::collections::BTreeMap;

use console::style;
use serde::Serialize;

use super::json::{BuildJson, VersionsJson};
use super::recipe_args::RecipeArgs;
use super::switch::Restart;
use super::{App, print, show};
use crate::actions::build::{self, Activated, Use};
use crate::base::error::Result;
use crate::base::store::Origin;
use crate::base::types::text::{counted, join, quote_sh};
use crate::base::types::{Recipe, SourceRequest, Step};
use crate::build::pipeline::Built;
use crate::build::pipeline::bake::CacheUse;
use crate::build::source::rocwmma::{LAST_TAG, LAST_TAG_PATCH};
use crate::deploy::SwitchResult;

/// Build llama.cpp and make it the current build
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake build                          What is in use, or else for this GPU
  rocbake build --target \"RX 6700 XT\"    For another one
  rocbake build strix-halo -p rocwmma    A built-in recipe, with rocWMMA
  rocbake build --ref pr/12345           Try a pull request, without switching")]
pub struct Args {
    #[command(flatten)]
    wanted: UseFlags,
    /// Compile every file afresh, and replace the build if it is there already
    #[arg(long)]
    rebuild: bool,
    /// Install missing tools with the system's package manager
    #[arg(long)]
    install_deps: bool,
    #[command(flatten)]
    restart: Restart,
    #[command(flatten)]
    recipe: RecipeArgs,
}

#[derive(clap::Args)]
pub struct UseFlags {
    /// Leave the current build as it is
    #[arg(long)]
    no_use: bool,
    /// Make the build current even if it is a trial, failed its checks, or does not suit this GPU
    #[arg(long = "use", conflicts_with = "no_use")]
    use_it: bool,
}

impl UseFlags {
    pub fn to_use(&self) -> Use {
        if self.no_use {
            Use::No
        } else if self.use_it {
            Use::Yes
        } else {
            Use::Unsaid
        }
    }
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    build: BuildJson<'a>,
    reused: bool,
    /// Only `follow` sets this.
    #[serde(skip_serializing_if = "Option::is_none")]
    changed: Option<bool>,
    seconds: BTreeMap<Step, f64>,
    cache: Option<CacheUse>,
    warnings: Vec<String>,
}

impl Args {
    pub fn run(self, app: &mut App) -> Result<()> {
        let variant = self.recipe.load(app)?;
        let cx = &app.cx;
        if self.install_deps && variant.selection.publisher().is_none() {
            build::install_tools(cx, &variant.recipe)?;
        }
        let mut command = self.recipe.build_command(cx, &variant);
        command.rebuilds = self.rebuild;
        let activated = command.build(cx, self.wanted.to_use(), self.restart.policy())?;
        report(app, &variant.recipe, &activated, None)
    }
}

pub fn report(
    app: &App,
    recipe: &Recipe,
    activated: &Activated,
    changed: Option<bool>,
) -> Result<()> {
    let cx = &app.cx;
    let Activated { built, result } = activated;
    if let Some(errors @ 1..) = built.cache.map(|cache| cache.remote_errors) {
        cx.progress.note(format!(
            "the remote compile cache could not be reached ({errors} times), which only cost time"
        ));
    }
    if !built.reused {
        app.terminal.recall_warnings();
    }
    let mut build = BuildJson::new(&built.build, *result == SwitchResult::Current);
    build.versions = VersionsJson::new(recipe, &built.pins);
    let has_service = !cx.store.state()?.services.is_empty();
    let json = Json {
        build,
        reused: built.reused,
        changed,
        seconds: app.terminal.seconds(),
        cache: built.cache,
        warnings: app.terminal.warnings(),
    };
    app.report(&json, || {
        summarise(app, built, *result);
        say_what_is_next(built, *result, has_service);
        if recipe.rocwmma && built.build.origin == Origin::CompiledHere {
            propose_a_fair_comparison(built);
        }
    })
}

fn summarise(app: &App, built: &Built, result: SwitchResult) {
    let Built { build, pins, .. } = built;
    let name = &build.variant;
    let verb = if built.reused {
        "Reused"
    } else if build.origin == Origin::Publisher {
        "Downloaded"
    } else {
        "Built"
    };
    let mark = if result == SwitchResult::Current {
        ", now the current build"
    } else {
        ""
    };
    say!(
        "{} {name} ({}){mark}",
        style(verb).green().bold(),
        build.id()
    );

    let store = &app.cx.store;
    let link = match result {
        SwitchResult::Current => store.current_path(),
        SwitchResult::Newest => store.variant_path(name),
        SwitchResult::SetAside => build.path.clone(),
    };
    let seconds = app.terminal.seconds();
    let steps = seconds
        .iter()
        .map(|(step, took)| format!("{step:?} {}", print::duration(*took)).to_lowercase());
    let mut facts = show::facts(&build.manifest.recipe, pins, &build.manifest.patches);
    facts.push(("programs", app.short(&link.join("bin"))));
    let steps: Vec<_> = steps.collect();
    facts.push((
        "time",
        join(steps.chunks(3).map(|line| line.join(", ")), ",\n"),
    ));
    if let Some(CacheUse { hits, misses, .. }) = built.cache
        && hits + misses > 0
    {
        let all = hits + misses;
        facts.push((
            "cache",
            format!("{hits} of {all} files were hits ({}%)", hits * 100 / all),
        ));
    }
    if built.reused_kernels > 0 {
        let files = counted(built.reused_kernels, "file");
        facts.push(("GPU code", format!("reused for {files}")));
    }
    if let Some(age) = age_of_pins(app, built) {
        facts.push((
            "pinned",
            format!("{age}; `rocbake upgrade {name}` looks for newer"),
        ));
    }
    print::facts(facts);
}

/// Pins that were resolved for this very build are not worth a line.
fn age_of_pins(app: &App, built: &Built) -> Option<String> {
    let oldest = built.pins.dates().min()?;
    match (app.cx.host.today - oldest).get_days() {
        ..=0 if built.reused => Some("today".into()),
        ..=0 => None,
        1 => Some("yesterday".into()),
        days => Some(format!("{days} days ago")),
    }
}

fn say_what_is_next(built: &Built, result: SwitchResult, has_service: bool) {
    let name: &str = match result {
        SwitchResult::SetAside => built.build.id(),
        SwitchResult::Current | SwitchResult::Newest => &built.build.variant,
    };
    let has_server = built.build.program("llama-server").is_some();
    let program = if has_server {
        "llama-server -m MODEL.gguf"
    } else {
        "llama-cli --list-devices"
    };
    let bold = |command: &str| style(format!("rocbake {command}")).bold();
    if result != SwitchResult::Current {
        out!("\nNext: {}", bold(&format!("run --build {name} {program}")));
        out!("  or: {} to make it current", bold(&format!("use {name}")));
    } else if !has_service {
        out!("\nNext: {}", bold(&format!("run {program}")));
        if has_server {
            out!(
                "  or: {} to keep it running",
                bold("service install --model FILE_OR_NAME")
            );
        }
    }
}

/// Prints the commands that compare the same source with and without rocWMMA. The usual build has a newer source, so a
/// comparison with it would not show what rocWMMA does.
fn propose_a_fair_comparison(built: &Built) {
    let name = &built.build.variant;
    let source = built.pins.built_source();
    let same_source = match &source.asked {
        _ if built.pins.fallback.is_some() => format!("--ref {LAST_TAG} --patch {LAST_TAG_PATCH}"),
        _ if built.pins.leading_patch_set().is_some() => String::new(),
        SourceRequest::Git { .. } => format!("--ref {}", source.commit.short()),
        SourceRequest::Folder { path } => format!("--source {}", quote_sh(&path.to_string_lossy())),
    };
    out!("\nTo see what rocWMMA gains, compare it with the same source without it:");
    out!("  rocbake build {name} -p hip {same_source} \\\n    --as no-rocwmma");
    out!("  rocbake compare no-rocwmma {name} --model MODEL.gguf");
}
