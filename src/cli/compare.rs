use std::path::PathBuf;

use console::style;
use serde_json::json;

use super::check::ModelFlags;
use super::{App, chart, print};
use crate::error::Result;
use crate::gates::{CheckError, Hooks};
use crate::measure::bench::{self, Comparison, Race, Runner, Spread};
use crate::measure::model_args::LeftOut;
use crate::model::{Settings, Step};
use crate::store::{Build, write_atomically};

/// Which build wins can change with the depth, so one depth would mislead.
const DEFAULT_DEPTHS: [u32; 3] = [0, 4096, 16384];
/// A tie this far apart means noise, not equal speed.
const LARGE_CHANGE: f64 = 0.1;
const BAR_WIDTH: f64 = 20.0;

/// Benchmark two builds side by side
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake compare strix-halo strix-halo+rocwmma --model my.gguf --depth 0,32000
  rocbake compare strix-halo+vulkan:ROCm0 strix-halo+vulkan:Vulkan0 --model my.gguf --svg chart.svg")]
pub struct Args {
    /// A build, or BUILD:DEVICE
    a: String,
    /// The build to compare with it
    b: String,
    /// Print a Markdown table
    #[arg(long)]
    markdown: bool,
    /// Also write a chart
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    #[command(flatten)]
    model: ModelFlags,
}

struct Side<'a> {
    name: &'a str,
    device: Option<&'a str>,
    build: Build,
    settings: Settings,
}

impl<'a> Side<'a> {
    fn find(app: &App, name: &'a str) -> Result<Self> {
        let (build, device) = name
            .split_once(':')
            .map_or((name, None), |(build, device)| (build, Some(device)));
        let build = app.cx.store.find_build(Some(build))?;
        let settings =
            crate::recipe::settings_of(&build.variant, &app.cx.host, &app.cx.store.state()?);
        Ok(Self {
            name,
            device,
            build,
            settings,
        })
    }

    /// Each value in which `other` differs, as `name: mine -> theirs`.
    fn differences(&self, other: &Self) -> Vec<String> {
        let mut differences = self
            .build
            .manifest
            .inputs
            .differences(&other.build.manifest.inputs);
        let env = |side: &Self| {
            crate::model::text::join(
                side.settings
                    .env
                    .iter()
                    .map(|(name, value)| format!("{name}={value}")),
                " ",
            )
        };
        let more = [
            (
                "llama.cpp",
                [self, other].map(|side| side.build.manifest.pins.built_source().reference.clone()),
            ),
            (
                "ROCm",
                [self, other].map(|side| side.build.manifest.pins.toolchain.to_string()),
            ),
            (
                "device",
                [self, other].map(|side| side.device.unwrap_or("default").to_owned()),
            ),
            ("[env]", [self, other].map(env)),
        ];
        differences.splice(
            0..0,
            more.iter()
                .filter(|(_, [a, b])| a != b)
                .map(|(name, [a, b])| format!("{name}: {a} -> {b}")),
        );
        differences
    }
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let (cx, a, b) = (
            &app.cx,
            Side::find(app, &self.a)?,
            Side::find(app, &self.b)?,
        );
        // Both sides are measured one way, each in its own environment.
        let mut check = self.model.over(&cx.host, a.settings.clone())?.check;
        check.depths.get_or_insert(DEFAULT_DEPTHS.into());
        let model = check.model.as_ref().ok_or(CheckError::NoModel {
            what: "compare".into(),
            otherwise: "",
        })?;
        let mut left_out = LeftOut::default();
        let mut measurer = |side: &Side<'_>| -> Result<_> {
            let settings = Settings {
                env: side.settings.env.clone(),
                check: check.clone(),
            };
            let (runner, name) = (
                Runner::new(
                    cx,
                    &side.build,
                    &settings,
                    model,
                    side.device,
                    &mut left_out,
                )?,
                side.name.to_owned(),
            );
            Ok(move || -> Result<_> {
                let _step = cx
                    .progress
                    .start(Step::Check, format!("the speed of {name}"));
                let finished = runner.run()?;
                let speeds = finished
                    .success()
                    .and_then(|()| bench::speeds(&finished).ok_or("it printed no result".into()));
                Ok(speeds.map_err(|reason| CheckError::Bench {
                    side: name.clone(),
                    reason,
                })?)
            })
        };
        let (mut race, measure_a, measure_b) = (Race::default(), measurer(&a)?, measurer(&b)?);
        left_out.mention(&*cx.progress);
        Hooks {
            cx,
            check: &check,
            variant: &a.build.variant,
        }
        .around(|| race.run(bench::rounds(&check), [&measure_a, &measure_b]))?;

        let (results, names, differences) = (race.results(), [a.name, b.name], a.differences(&b));
        if results
            .iter()
            .any(|result| result.is_tie && result.change.abs() > LARGE_CHANGE)
        {
            cx.progress
                .note("the runs were too noisy to tell; close other programs, or raise --rounds");
        }
        let side = |side: &Side<'_>| json!({ "id": side.build.id(), "variant": side.build.variant, "device": side.device });
        let document = json!({ "a": side(&a), "b": side(&b), "model": model, "results": results, "differences": differences });
        app.report(&document, || {
            if self.markdown {
                as_markdown(names, &results)
            } else {
                with_bars(names, &results)
            }
            match &differences[..] {
                [] => out!("\nThe two have the same inputs."),
                lines => out!(
                    "\nThey differ in ({} -> {}):\n- {}",
                    a.name,
                    b.name,
                    lines.join("\n- ")
                ),
            }
        })?;
        let svg = self.svg.map(|path| cx.host.anchor(&cx.host.cwd, &path));
        Ok(svg.map_or(Ok(()), |path| {
            write_atomically(
                &path,
                chart::svg(crate::host::file_name(model), names, &results),
            )
        })?)
    }
}

fn figure(speed: Spread) -> String {
    format!("{:.1} ± {:.1}", speed.mean, speed.deviation)
}

pub fn change(result: &Comparison) -> String {
    let percent = result.change * 100.0;
    if result.is_tie {
        format!("tie ({percent:+.1}%)")
    } else {
        format!("{percent:+.1}%")
    }
}

fn with_bars(names: [&str; 2], results: &[Comparison]) {
    let rows = results.iter().flat_map(|result| {
        let same_kind = results
            .iter()
            .filter(|other| other.test.kind() == result.test.kind());
        let fastest = same_kind
            .map(|other| other.a.mean.max(other.b.mean))
            .fold(0.0, f64::max);
        let bar =
            |speed: Spread| style("█".repeat((speed.mean / fastest * BAR_WIDTH).ceil() as usize));
        let (kind, depth) = (
            result.test.kind().to_owned(),
            result.test.n_depth.to_string(),
        );
        [
            [
                kind,
                depth,
                names[0].into(),
                figure(result.a),
                bar(result.a).blue().to_string(),
                String::new(),
            ],
            [
                String::new(),
                String::new(),
                names[1].into(),
                figure(result.b),
                bar(result.b).yellow().to_string(),
                change(result),
            ],
        ]
    });
    print::table(&["TEST", "DEPTH", "BUILD", "TOKENS/S", "", "CHANGE"], rows);
}

fn as_markdown([a, b]: [&str; 2], results: &[Comparison]) {
    out!("| test | depth | {a} (t/s) | {b} (t/s) | change |\n| --- | ---: | ---: | ---: | ---: |");
    for it in results {
        out!(
            "| {} | {} | {} | {} | {} |",
            it.test.kind(),
            it.test.n_depth,
            figure(it.a),
            figure(it.b),
            change(it)
        );
    }
}
