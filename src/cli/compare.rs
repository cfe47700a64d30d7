//! `rocbake compare`.

use std::path::{Path, PathBuf};

use console::style;
use serde::Serialize;

use super::check::ModelFlags;
use super::{App, chart, print};
use crate::actions::compare::{self, Side};
use crate::error::Result;
use crate::host::file_name;
use crate::measure::statistics::{Comparison, Spread};
use crate::model::{BuildId, Name};
use crate::store::write_atomically;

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

#[derive(Serialize)]
struct Json<'a> {
    a: SideJson<'a>,
    b: SideJson<'a>,
    model: &'a Path,
    results: &'a [Comparison],
    differences: &'a [String],
}

#[derive(Serialize)]
struct SideJson<'a> {
    id: &'a BuildId,
    variant: &'a Name,
    device: Option<&'a str>,
}

impl<'a> SideJson<'a> {
    fn new(side: &'a Side<'_>) -> Self {
        Self {
            id: side.build.id(),
            variant: &side.build.variant,
            device: side.device,
        }
    }
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let cx = &app.cx;
        let a = Side::find(cx, &self.a)?;
        let b = Side::find(cx, &self.b)?;
        let compared = compare::run(cx, &a, &b, self.model.to_check(&cx.host))?;

        let names = [a.name, b.name];
        let json = Json {
            a: SideJson::new(&a),
            b: SideJson::new(&b),
            model: &compared.model,
            results: &compared.results,
            differences: &compared.differences,
        };
        app.report(&json, || {
            if self.markdown {
                print_markdown(names, &compared.results);
            } else {
                print_bars(names, &compared.results);
            }
            print_differences(names, &compared.differences);
        })?;
        if let Some(path) = &self.svg {
            let svg = chart::svg(file_name(&compared.model), names, &compared.results);
            write_atomically(&cx.host.anchor(&cx.host.cwd, path), svg)?;
        }
        Ok(())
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

fn print_differences([a, b]: [&str; 2], differences: &[String]) {
    if differences.is_empty() {
        out!("\nThe two have the same inputs.");
    } else {
        out!(
            "\nThey differ in ({a} -> {b}):\n- {}",
            differences.join("\n- ")
        );
    }
}

fn print_bars([a, b]: [&str; 2], results: &[Comparison]) {
    let mut rows = Vec::new();
    for result in results {
        let kind = result.test.kind();
        let fastest = fastest(results, kind);
        rows.push([
            kind.to_owned(),
            result.test.n_depth.to_string(),
            a.to_owned(),
            figure(result.a),
            style(bar(result.a, fastest)).blue().to_string(),
            String::new(),
        ]);
        rows.push([
            String::new(),
            String::new(),
            b.to_owned(),
            figure(result.b),
            style(bar(result.b, fastest)).yellow().to_string(),
            change(result),
        ]);
    }
    print::table(&["TEST", "DEPTH", "BUILD", "TOKENS/S", "", "CHANGE"], rows);
}

/// The bars of one kind of test share a scale.
fn fastest(results: &[Comparison], kind: &str) -> f64 {
    results
        .iter()
        .filter(|result| result.test.kind() == kind)
        .map(|result| result.a.mean.max(result.b.mean))
        .fold(0.0, f64::max)
}

fn bar(speed: Spread, fastest: f64) -> String {
    let width = (speed.mean / fastest * BAR_WIDTH).ceil();
    "█".repeat(width as usize)
}

fn print_markdown([a, b]: [&str; 2], results: &[Comparison]) {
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
