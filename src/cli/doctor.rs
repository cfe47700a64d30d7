//! `doctor`.

use console::style;
use indicatif::HumanBytes;

use super::{App, Exit, print};
use crate::actions::doctor::{self, Examination, GpuFacts, PrivateNames};
use crate::base::error::Result;
use crate::base::types::{Backend, text};
use crate::diagnose::{Finding, Level};

/// Check this machine, and say how to fix what is wrong
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rocbake doctor\n  rocbake doctor -v\n  rocbake doctor --report"
)]
pub struct Args {
    /// Print a block for a bug report, without your name, the host's name or your home folder
    #[arg(long)]
    report: bool,
}

impl Args {
    pub fn run(self, app: &App) -> Result<Exit> {
        let mut examination = doctor::examine(&app.cx);
        if self.report {
            console::set_colors_enabled(false);
            let names = PrivateNames::of(&app.cx.host);
            examination.make_anonymous(&names);
            app.report(&examination, || as_report(app, &examination, &names))?;
        } else {
            app.report(&examination, || in_words(app, &examination))?;
        }
        Ok(Exit::of(!examination.has_errors()))
    }
}

fn in_words(app: &App, examination: &Examination) {
    let kernel = examination.kernel.as_deref().unwrap_or("unknown");
    out!("{}, kernel {kernel}\n", examination.system);
    if !examination.gpus.is_empty() {
        let rows = examination.gpus.iter().map(gpu_row);
        print::table(&["GPU", "TARGET", "MEMORY", "TARBALL"], rows);
        out!();
    }
    let mut has_left_out_advice = false;
    for mut finding in examination.findings.iter().cloned() {
        if finding.level == Level::Ok && !app.verbose {
            has_left_out_advice |= !finding.fix.text.is_empty();
            finding.fix = "".into();
        }
        print_finding(&finding);
    }
    if has_left_out_advice {
        out!("\nWith -v, it also shows what you could still change.");
    }
}

fn gpu_row(gpu: &GpuFacts) -> [String; 4] {
    let tarball = if gpu.backend == Backend::Vulkan {
        "none: it runs through Vulkan".to_owned()
    } else if gpu.chosen {
        format!("therock-dist-linux-{}", gpu.family)
    } else {
        format!("none: left out (else {})", gpu.family)
    };
    [
        gpu.name.clone(),
        gpu.target.to_string(),
        gpu.memory
            .map(|bytes| HumanBytes(bytes).to_string())
            .unwrap_or_default(),
        tarball,
    ]
}

pub fn print_finding(finding: &Finding) {
    let level = match finding.level {
        Level::Ok => style("ok     ").green(),
        Level::Warning => style("warning").yellow().bold(),
        Level::Error => style("error  ").red().bold(),
    };
    let label = format!("{level} {:15}", finding.id);
    let text = format!("{}\n{}", finding.cause, finding.fix);
    out!("{}", print::labelled(label, &text));
}

fn as_report(app: &App, examination: &Examination, names: &PrivateNames) {
    out!("```text\nrocbake {}", env!("CARGO_PKG_VERSION"));
    if let Ok(build) = app.cx.store.find_build(None) {
        let recipe = &build.manifest.recipe;
        let pins = &build.manifest.pins;
        let rocwmma = if recipe.rocwmma { "with" } else { "without" };
        let targets = text::join(&recipe.targets, ", ");
        let mut line = format!("{pins} ({})", recipe.backends_in_words());
        if recipe.has_hip() {
            line += &format!(" for {targets}, {rocwmma} rocWMMA");
        }
        out!("current build: {}", names.hide_in_prose(&line));
    }
    in_words(app, examination);
    out!("```");
}
