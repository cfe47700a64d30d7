use console::style;
use serde_json::json;

use super::recipe_args::RecipeArgs;
use super::{App, print, show};
use crate::actions::switch::{self, Switch};
use crate::context::Context;
use crate::error::Result;
use crate::host::{Distro, Tools};
use crate::model::text::join;
use crate::model::{Pins, Recipe};
use crate::pipeline::{self, Built};
use crate::recipe::Variant;

/// Build llama.cpp and make it the current build
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake build                          For the GPU in this machine
  rocbake build --target \"RX 6700 XT\"    For another one
  rocbake build strix-halo -p rocwmma    A built-in recipe, with rocWMMA
  rocbake build --ref pr/12345           Try a pull request, and leave the current build alone")]
pub struct Args {
    /// Leave the current build as it is
    #[arg(long)]
    no_use: bool,
    /// Make the build current even if it is a trial
    #[arg(long = "use", conflicts_with = "no_use")]
    use_it: bool,
    /// Install missing tools with the system's package manager
    #[arg(long)]
    install_deps: bool,
    #[command(flatten)]
    recipe: RecipeArgs,
}

impl Args {
    pub fn run(self, app: &mut App) -> Result<()> {
        let variant = self.recipe.load(app)?;
        let cx = &app.cx;
        if self.install_deps {
            install_tools(cx, &variant.recipe)?;
        }
        mention_gpus_left_out(cx, &variant);
        let built = self.recipe.resolving(cx, &variant, None, |resolver| {
            pipeline::build(&variant, resolver)
        })?;
        let switch = match (self.no_use, self.use_it || variant.parent.is_none()) {
            (true, _) => Switch::Never,
            (false, true) => Switch::Always,
            (false, false) => Switch::IfNoneIsCurrent,
        };
        let is_current = switch::advance(cx, &variant, built.build.id(), &built.pins, switch)?;

        if let Some(errors @ 1..) = built.cache.map(|cache| cache.remote_errors) {
            cx.progress
                .note(format!("the remote compile cache could not be reached ({errors} times), which only cost time"));
        }
        if !built.reused {
            app.terminal.repeat_warnings();
        }
        let (seconds, warnings) = (app.terminal.seconds(), app.terminal.warnings());
        let more = json!({ "reused": built.reused, "seconds": seconds, "cache": built.cache, "warnings": warnings });
        let document = show::merged(
            show::document(&built.build, is_current),
            show::inputs(&variant.recipe, &built.pins),
        );
        app.report(&show::merged(document, more), || {
            summarise(app, &built, is_current)
        })
    }
}

fn install_tools(cx: &Context, recipe: &Recipe) -> Result<()> {
    let needs = Tools::with_useful(&cx.host, Tools::missing(&cx.host, recipe.has_vulkan()));
    let Some(line) = Distro::of(&cx.host)
        .install_line(&needs)
        .filter(|_| !needs.is_empty())
    else {
        return Ok(());
    };
    cx.progress.note(format!("running: {line}"));
    // If what a build needs is still missing afterwards, the build says so.
    if !std::process::Command::new("/bin/sh")
        .args(["-c", &line])
        .stdout(std::io::stderr())
        .status()?
        .success()
    {
        cx.progress.warn("the package manager failed");
    }
    Ok(())
}

pub fn mention_gpus_left_out(cx: &Context, variant: &Variant) {
    let targets = &variant.recipe.targets;
    for gpu in cx
        .host
        .gpus
        .iter()
        .filter(|gpu| !targets.contains(&gpu.target))
    {
        let (target, product) = (&gpu.target, gpu.target.product());
        if cx.host.has_gpu_for(targets) {
            cx.progress
                .note(format!("leaving out {target} ({product}); `rocbake run` hides it, and --target would add it"));
        } else {
            cx.progress.warn(format!(
                "this build will not run on this machine's {target} ({product})"
            ));
        }
    }
}

fn summarise(
    app: &App,
    Built {
        build,
        pins,
        reused,
        cache,
    }: &Built,
    is_current: bool,
) {
    let (store, name) = (&app.cx.store, &build.variant);
    let verb = style(if *reused { "Reused" } else { "Built" })
        .green()
        .bold();
    out!(
        "{verb} {name} ({}){}",
        build.id(),
        if is_current {
            ", now the current build"
        } else {
            ""
        }
    );
    let steps = app
        .terminal
        .seconds()
        .into_iter()
        .map(|(step, took)| format!("{step:?} {}", print::duration(took)).to_lowercase());
    let cache = cache
        .filter(|cache| cache.hits + cache.misses > 0)
        .map(|cache| {
            let all = cache.hits + cache.misses;
            format!(
                "{} of {all} files were hits ({}%)",
                cache.hits,
                cache.hits * 100 / all
            )
        });
    let link = if is_current {
        store.current_path()
    } else {
        store.variant_path(name)
    };
    let more = [
        ("programs", app.short(&link.join("bin"))),
        ("time", join(steps, ", ")),
        ("cache", cache.unwrap_or_default()),
        (
            "pinned",
            age(app, pins, *reused)
                .map(|age| format!("{age}; `rocbake update {name}` looks for newer"))
                .unwrap_or_default(),
        ),
    ];
    print::facts(
        show::facts(&build.manifest.recipe, pins, &build.manifest.patches)
            .into_iter()
            .chain(more),
    );

    let which = if is_current {
        String::new()
    } else {
        format!("--build {name} ")
    };
    let program = if build.program("llama-server").is_some() {
        "llama-server -m MODEL.gguf"
    } else {
        "llama-cli --list-devices"
    };
    out!(
        "\nNext: {}",
        style(format!("rocbake run {which}{program}")).bold()
    );
    if !is_current {
        out!(
            "  or: {} to make it current",
            style(format!("rocbake use {name}")).bold()
        );
    }
}

fn age(app: &App, pins: &Pins, reused: bool) -> Option<String> {
    match (app.cx.host.today - pins.source.resolved.min(pins.toolchain.resolved)).get_days() {
        ..=0 => reused.then(|| "today".into()),
        1 => Some("yesterday".into()),
        days => Some(format!("{days} days ago")),
    }
}
