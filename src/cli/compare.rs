//! `rocbake compare`.

use std::path::{Path, PathBuf};

use console::style;
use serde::Serialize;

use super::check::ModelFlags;
use super::switch::Restart;
use super::{App, chart, print};
use crate::actions::compare::{self, Compared, Side};
use crate::actions::doctor::PrivateNames;
use crate::base::error::Result;
use crate::base::flags::ServerArgs;
use crate::base::host::file_name;
use crate::base::store::write_atomically;
use crate::base::types::text::join;
use crate::base::types::{BuildId, Name};
use crate::judge::speeds::Test;
use crate::judge::statistics::{Comparison, Spread, TOO_NOISY};
use crate::server::private;

const BAR_WIDTH: f64 = 16.0;

/// Measure how fast a build is, or which of two is faster
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake compare
  rocbake compare strix-halo rocwmma --model my.gguf --depth 0,32000
  rocbake compare vulkan:ROCm0 vulkan:Vulkan0 --model my.gguf --svg chart.svg")]
pub struct Args {
    /// A build, or BUILD:DEVICE
    #[arg(default_value = "current")]
    a: String,
    /// The build to compare with it
    b: Option<String>,
    /// Print Markdown that can be posted as it is
    #[arg(long)]
    markdown: bool,
    /// Also write a chart of the two
    #[arg(long, value_name = "FILE", requires = "b")]
    svg: Option<PathBuf>,
    #[command(flatten)]
    restart: Restart,
    #[command(flatten)]
    network: super::Network,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    mesa: Option<&'a str>,
    verdict: String,
}

#[derive(Serialize)]
struct AloneJson<'a> {
    a: SideJson<'a>,
    model: &'a Path,
    results: Vec<SpeedJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mesa: Option<&'a str>,
}

#[derive(Serialize)]
struct SpeedJson {
    #[serde(flatten)]
    test: Test,
    a: Spread,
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
    pub fn run(self, app: &mut App) -> Result<()> {
        self.network.apply(&mut app.cx);
        let cx = &app.cx;
        let a = Side::find(cx, &self.a)?;
        let b = self
            .b
            .as_ref()
            .map(|name| Side::find(cx, name))
            .transpose()?;
        let flags = self.model.to_check(&cx.host);
        let compared = compare::run(cx, &a, b.as_ref(), flags, self.restart.policy())?;
        match b {
            Some(b) => self.report_both(app, a, b, &compared),
            None => self.report_one(app, &a, &compared),
        }
    }

    fn report_one(&self, app: &App, side: &Side<'_>, compared: &Compared) -> Result<()> {
        let results = compared.results.iter();
        let json = AloneJson {
            a: SideJson::new(side),
            model: &compared.model,
            results: results
                .clone()
                .map(|it| SpeedJson {
                    test: it.test,
                    a: it.a,
                })
                .collect(),
            mesa: compared.mesa.as_deref(),
        };
        let rows = results.map(|it| {
            [
                it.test.kind().to_owned(),
                it.test.n_depth.to_string(),
                figure(it.a),
            ]
        });
        app.report(&json, || {
            if self.markdown {
                print_setting(app, &[side], compared);
                out!("| test | depth | t/s |\n| --- | ---: | ---: |");
                for row in rows {
                    out!("| {} |", row.join(" | "));
                }
            } else {
                say!(
                    "{} with {}\n",
                    side.build.variant,
                    file_name(&compared.model)
                );
                print::table(&["TEST", "DEPTH", "TOKENS/S"], rows);
            }
        })
    }

    fn report_both(&self, app: &App, a: Side<'_>, b: Side<'_>, compared: &Compared) -> Result<()> {
        let names = [a.name, b.name];
        let json = Json {
            a: SideJson::new(&a),
            b: SideJson::new(&b),
            model: &compared.model,
            results: &compared.results,
            differences: &compared.differences,
            mesa: compared.mesa.as_deref(),
            verdict: verdict(names, &compared.results),
        };
        let drawn = self.draw(app, names, compared);
        // `--json` prints one document, so leave out the results if the chart's error is to be printed.
        if drawn.is_ok() || !app.json {
            app.report(&json, || {
                if self.markdown {
                    print_setting(app, &[&a, &b], compared);
                    print_markdown(names, &compared.results);
                } else {
                    print_bars(names, &compared.results);
                }
                print_differences(&compared.differences);
                if let Some(mesa) = json.mesa
                    && !self.markdown
                {
                    out!("\nVulkan ran on Mesa {mesa}.");
                }
                say!("\n{}", json.verdict);
            })?;
        }
        drawn
    }

    fn draw(&self, app: &App, names: [&str; 2], compared: &Compared) -> Result<()> {
        if let Some(path) = &self.svg {
            let host = &app.cx.host;
            let svg = chart::svg(file_name(&compared.model), names, &compared.results);
            write_atomically(&host.anchor(&host.cwd, path), svg)?;
        }
        Ok(())
    }
}

fn verdict(names: [&str; 2], results: &[Comparison]) -> String {
    let unclear: Vec<_> = results
        .iter()
        .filter(|result| result.could_not_tell)
        .collect();
    if unclear.is_empty() {
        return clear_differences(names, results);
    }
    let doubt = format!(
        "For {}, rocbake could not tell: {TOO_NOISY}. Close other programs, or raise --rounds.",
        tests(&unclear, results)
    );
    if results.iter().all(|result| result.is_tie) {
        return doubt;
    }
    format!("{} {doubt}", clear_differences(names, results))
}

fn clear_differences([a, b]: [&str; 2], results: &[Comparison]) -> String {
    let clear = results.iter().filter(|result| !result.is_tie);
    let (gains, losses): (Vec<_>, Vec<_>) = clear.partition(|result| result.change > 0.0);
    match (&gains[..], &losses[..]) {
        ([], []) => "There is no clear difference between the two.".into(),
        (_, []) => format!(
            "{b} is faster at {}, and never clearly slower.",
            tests(&gains, results)
        ),
        ([], _) => format!(
            "{a} is faster at {}, and never clearly slower.",
            tests(&losses, results)
        ),
        _ => format!(
            "It depends: {b} is faster at {}, and {a} at {}.",
            tests(&gains, results),
            tests(&losses, results)
        ),
    }
}

/// Names each kind of test among `some`, with its depths unless those are all that were measured.
fn tests(some: &[&Comparison], all: &[Comparison]) -> String {
    let mut phrases = Vec::new();
    for group in some.chunk_by(|a, b| a.test.kind() == b.test.kind()) {
        let kind = group[0].test.kind();
        if group.len()
            == all
                .iter()
                .filter(|result| result.test.kind() == kind)
                .count()
        {
            phrases.push(kind.to_owned());
        } else {
            let depths = join(group.iter().map(|result| result.test.n_depth), ", ");
            phrases.push(format!("{kind} at depth {depths}"));
        }
    }
    phrases.join(" and ")
}

fn figure(speed: Spread) -> String {
    format!("{:.1} ± {:.1}", speed.mean, speed.deviation)
}

fn print_differences(differences: &[String]) {
    if differences.is_empty() {
        out!("\nThe two have the same inputs.");
        return;
    }
    out!("\nFrom the first to the second, this differs:");
    for difference in differences {
        out!("{}", print::labelled("-", difference));
    }
}

fn print_bars([a, b]: [&str; 2], results: &[Comparison]) {
    out!("A is {a}\nB is {b}\n");
    let mut rows = Vec::new();
    for result in results {
        let kind = result.test.kind();
        let fastest = fastest(results, kind);
        rows.push([
            kind.to_owned(),
            result.test.n_depth.to_string(),
            "A".to_owned(),
            figure(result.a),
            style(bar(result.a, fastest)).blue().to_string(),
            String::new(),
        ]);
        rows.push([
            String::new(),
            String::new(),
            "B".to_owned(),
            figure(result.b),
            style(bar(result.b, fastest)).yellow().to_string(),
            print::speed_change(result),
        ]);
    }
    print::table(&["TEST", "DEPTH", "", "TOKENS/S", "", "CHANGE"], rows);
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

/// What a reader of a forum needs to know beside the figures. It names no home folder and no user.
fn print_setting(app: &App, sides: &[&Side<'_>], compared: &Compared) {
    let host = &app.cx.host;
    let gpus = host
        .chosen_gpus()
        .into_iter()
        .map(|gpu| format!("{} ({})", gpu.target.product(), gpu.target));
    let mut facts = vec![
        ("GPU", join(gpus, ", ")),
        ("Model", file_name(&compared.model).to_owned()),
        ("Flags", in_backticks(&compared.args)),
        ("Kernel", host.kernel().unwrap_or_default()),
    ];
    for side in sides {
        let manifest = &side.build.manifest;
        let mut versions = format!(
            "{}, for {}",
            manifest.pins,
            manifest.recipe.backends_in_words()
        );
        if manifest.recipe.rocwmma {
            versions += " with rocWMMA";
        }
        for patch in &manifest.patches {
            versions += &format!(", {patch}");
        }
        facts.push((side.name, versions));
    }
    facts.extend(compared.mesa.clone().map(|version| ("Mesa", version)));

    let names = PrivateNames::of(host);
    for (name, value) in facts {
        let value = if value.is_empty() { "none" } else { &value };
        out!("- **{name}:** {}", names.hide_in_prose(value));
    }
    out!();
}

/// The model's flags, without secrets and without those, such as the address, that do not affect its speed.
fn in_backticks(args: &ServerArgs) -> String {
    let mut shown = args.without_secrets();
    for flag in private::left_out() {
        shown.remove(flag);
    }
    if shown.is_empty() {
        return String::new();
    }
    format!("`{shown}`")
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
            print::speed_change(it)
        );
    }
}
