use serde_json::json;

use super::check::GateFlags;
use super::{App, Resources};
use crate::actions::bisect::{self, Bisection, Conclusion, Version};
use crate::context::Context;
use crate::error::Result;
use crate::host::Distro;
use crate::model::text::join;
use crate::model::{Gate, Pins, Settings};
use crate::source::Repository;
use crate::store::{Build, StoreError};

/// Find the llama.cpp commit or the ROCm nightly that broke something
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake bisect --good strix-halo --bad 3fa9 --gate speed --model my.gguf
  rocbake bisect --good b12000 --bad b12110 --command 'llama-bench -m my.gguf'
  rocbake bisect --good 10.3.0a20261101 --bad 10.3.0a20261126 --gate ops

The command's exit code is 0 for good, 125 for \"cannot tell\", and anything else for bad.")]
pub struct Args {
    /// A build, a llama.cpp ref or a ROCm version that works
    #[arg(long, value_name = "A")]
    good: String,
    /// A later one that does not
    #[arg(long, value_name = "B")]
    bad: String,
    #[command(flatten)]
    resources: Resources,
    #[command(flatten)]
    gates: GateFlags,
}

impl Args {
    pub fn run(self, app: &mut App) -> Result<()> {
        self.resources.apply(&mut app.cx);
        let cx = &app.cx;
        let (good, bad) = (find(cx, &self.good)?, find(cx, &self.bad)?);
        let template = bad
            .clone()
            .or(good.clone())
            .map_or_else(|| cx.store.find_build(None), Ok)?;
        let pins = |typed: &str, build: Option<Build>| -> Result<Pins> {
            let manifest = &template.manifest;
            build.map_or_else(
                || {
                    bisect::pin(
                        cx,
                        &template.variant,
                        &manifest.recipe,
                        &manifest.pins,
                        bisect::ask_for(typed)?,
                    )
                },
                |build| Ok(build.manifest.pins.into()),
            )
        };
        let mut settings = self.gates.over(
            &cx.host,
            crate::recipe::settings_of(&template.variant, &cx.host, &cx.store.state()?),
        )?;
        if self.gates.command.is_some() && !self.gates.names_gates() {
            settings.check.gates = Some(vec![Gate::Command]);
        }
        let (good, bad) = (pins(&self.good, good)?, pins(&self.bad, bad)?);
        let conclusion = Bisection {
            cx,
            template: &template,
            settings: &settings,
            good,
            bad,
        }
        .run()?;

        let report = report(cx, &conclusion, &template, &settings)?;
        let suspects: Vec<_> = conclusion.suspects.iter().map(Version::to_string).collect();
        let document = json!({
            "input": if matches!(conclusion.last_good, Version::Commit(_)) { "source" } else { "rocm" },
            "first_bad": suspects.last(), "last_good": conclusion.last_good.to_string(), "suspects": suspects,
            "tests": conclusion.tests, "report": report,
        });
        app.report(&document, || {
            match &suspects[..] {
                [only] => out!("The first bad version is {only}"),
                several => {
                    out!(
                        "Some versions could not be tested, so the first bad one is among: {}",
                        several.join(", ")
                    )
                }
            }
            out!("\nTo report it, paste this:\n\n{report}");
        })
    }
}

fn find(cx: &Context, typed: &str) -> Result<Option<Build>> {
    match cx.store.find_build(Some(typed)) {
        Err(error) if matches!(error.downcast(), Some(StoreError::NoSuchBuild { .. })) => Ok(None),
        found => found.map(Some),
    }
}

/// Markdown for an issue upstream.
fn report(
    cx: &Context,
    conclusion: &Conclusion,
    template: &Build,
    settings: &Settings,
) -> Result<String> {
    let Conclusion {
        last_good,
        suspects,
        base,
        tests,
    } = conclusion;
    let (recipe, check) = (&template.manifest.recipe, &settings.check);
    let describe = |version: &Version| match version {
        Version::Commit(commit) => Ok(format!(
            "{commit} ({})",
            Repository::open(cx, &base.source.asked.location())?.subject(commit)?
        )),
        Version::Rocm(version) => Ok::<_, crate::error::Error>(format!("ROCm {version}")),
    };
    let failure = suspects
        .last()
        .and_then(|bad| tests.get(&bad.to_string()))
        .map(|test| test.detail.clone());
    let fixed = match last_good {
        Version::Commit(_) => base.toolchain.to_string(),
        Version::Rocm(_) => format!("llama.cpp {}", base.built_source()),
    };
    let options = recipe
        .cmake
        .iter()
        .map(|(name, value)| format!("-D{name}={value}"));
    let model = check
        .model
        .iter()
        .map(|model| crate::host::file_name(model).to_owned());
    let lines = [
        (
            if suspects.len() == 1 {
                "First bad"
            } else {
                "First bad, one of"
            },
            suspects
                .iter()
                .map(describe)
                .collect::<Result<Vec<_>>>()?
                .join("; "),
        ),
        ("Last good", describe(last_good)?),
        ("Failure", failure.unwrap_or_default()),
        (
            "Command",
            check
                .command
                .as_ref()
                .map(|line| format!("`{}`", crate::model::redact(line)))
                .unwrap_or_default(),
        ),
        (
            "Model",
            join(model.chain(check.args.iter().flatten().cloned()), " "),
        ),
        ("Throughout", fixed),
        (
            "GPU",
            join(
                recipe
                    .targets
                    .iter()
                    .map(|target| format!("{target} ({})", target.product())),
                ", ",
            ),
        ),
        (
            "rocWMMA",
            if recipe.rocwmma { "on" } else { "off" }.to_owned(),
        ),
        ("Patches", join(&template.manifest.patches, ", ")),
        (
            "Options",
            join(options.chain(recipe.hip_flags.clone()), " "),
        ),
        (
            "System",
            format!(
                "{}, kernel {}",
                Distro::of(&cx.host).name,
                cx.host.kernel().as_deref().unwrap_or("unknown")
            ),
        ),
    ];
    Ok(join(
        lines
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| format!("- **{name}:** {value}")),
        "\n",
    ))
}
