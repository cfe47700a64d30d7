use console::style;
use serde::Serialize;

use super::{App, Verdict, print};
use crate::diagnose::{self, Finding, Level};
use crate::error::Result;
use crate::host::{Distro, Gpu, Host};
use crate::model::GfxTarget;

/// Check this machine, and say how to fix what is wrong
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rocbake doctor\n  rocbake doctor --report")]
pub struct Args {
    /// Print a block for a bug report, without your name, the host's name or your home folder
    #[arg(long)]
    report: bool,
}

#[derive(Serialize)]
struct Examination {
    system: String,
    kernel: Option<String>,
    gpus: Vec<GpuFacts>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct GpuFacts {
    target: GfxTarget,
    name: String,
    integrated: bool,
    memory: Option<u64>,
    /// The first family of tarballs to be tried.
    family: String,
    /// Whether `rocbake build` takes it unasked.
    chosen: bool,
}

impl Args {
    pub fn run(self, app: &App) -> Result<Verdict> {
        let host = &app.cx.host;
        let describe = |gpu: &Gpu| GpuFacts {
            target: gpu.target.clone(),
            name: gpu.target.product().to_owned(),
            integrated: gpu.target.is_integrated(),
            memory: gpu
                .memory
                .map(|own| own + gpu.gtt.filter(|_| gpu.target.is_integrated()).unwrap_or(0)),
            family: gpu.target.families().swap_remove(0),
            chosen: host
                .chosen_gpus()
                .0
                .iter()
                .any(|chosen| chosen.index == gpu.index),
        };
        let mut examination = Examination {
            system: Distro::of(host).name,
            kernel: host.kernel(),
            gpus: host.gpus.iter().map(describe).collect(),
            findings: diagnose::host::all_findings(host, &app.cx.store),
        };
        if self.report {
            console::set_colors_enabled(false);
            let texts = examination
                .findings
                .iter_mut()
                .flat_map(|finding| [&mut finding.cause, &mut finding.fix]);
            texts
                .chain(&mut examination.kernel)
                .for_each(|text| *text = anonymous(host, text));
        }
        app.report(&examination, || {
            if self.report {
                as_report(app, &examination)
            } else {
                in_words(&examination)
            }
        })?;
        Ok(Verdict::of(
            examination
                .findings
                .iter()
                .all(|finding| finding.level < Level::Error),
        ))
    }
}

fn in_words(
    Examination {
        system,
        kernel,
        gpus,
        findings,
    }: &Examination,
) {
    out!(
        "{system}, kernel {}\n",
        kernel.as_deref().unwrap_or("unknown")
    );
    let rows = gpus.iter().map(|gpu| {
        let tarball = if gpu.chosen {
            format!("therock-dist-linux-{}", gpu.family)
        } else {
            format!("none: left out (else {})", gpu.family)
        };
        [
            gpu.name.clone(),
            gpu.target.to_string(),
            gpu.memory.map(print::size).unwrap_or_default(),
            tarball,
        ]
    });
    if !gpus.is_empty() {
        print::table(&["GPU", "TARGET", "MEMORY", "TARBALL"], rows);
        out!();
    }
    for Finding {
        id,
        level,
        cause,
        fix,
        ..
    } in findings
    {
        let level = match level {
            Level::Ok => style("ok     ").green(),
            Level::Warning => style("warning").yellow().bold(),
            Level::Error => style("error  ").red().bold(),
        };
        out!(
            "{}",
            print::labelled(format!("{level} {id:15}"), &format!("{cause}\n{fix}"))
        );
    }
}

fn as_report(app: &App, examination: &Examination) {
    out!("```text\nrocbake {}", env!("CARGO_PKG_VERSION"));
    if let Ok(build) = app.cx.store.find_build(None) {
        let (recipe, pins) = (&build.manifest.recipe, &build.manifest.pins);
        let rocwmma = if recipe.rocwmma { "with" } else { "without" };
        let line = format!(
            "{pins} for {}, {rocwmma} rocWMMA",
            crate::model::text::join(&recipe.targets, ", ")
        );
        out!("current build: {}", anonymous(&app.cx.host, &line));
    }
    in_words(examination);
    out!("```");
}

fn anonymous(host: &Host, text: &str) -> String {
    let home = host.home.to_string_lossy();
    let text = if home.len() > 1 {
        text.replace(&*home, "~")
    } else {
        text.to_owned()
    };
    let hostname = host
        .read_system("/proc/sys/kernel/hostname")
        .or_else(|| host.read_system("/etc/hostname"));
    let user = [
        host.var("USER"),
        host.var("LOGNAME"),
        Some(crate::host::file_name(&host.home)),
    ];
    let private: Vec<_> = user
        .into_iter()
        .chain([hostname.as_deref(), host.var("HOSTNAME")])
        .flatten()
        .collect();
    // Names are looked for within paths and addresses only, so that a user called "build" does not garble the prose.
    let scrub = |word: &str| {
        let hide = |word: String, name: &&str| {
            if name.is_empty() {
                word
            } else {
                word.replace(*name, "***")
            }
        };
        if word.contains(['/', '@', '-']) {
            private.iter().fold(word.to_owned(), hide)
        } else {
            word.to_owned()
        }
    };
    text.split(' ').map(scrub).collect::<Vec<_>>().join(" ")
}
