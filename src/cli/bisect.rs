//! `rocbake bisect`.

use std::collections::BTreeMap;

use serde::Serialize;

use super::check::GateFlags;
use super::switch::Restart;
use super::{App, Resources};
use crate::actions::bisect::{Bisection, Test, Version};
use crate::base::error::Result;

/// Find the commit or the ROCm nightly that broke something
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
    restart: Restart,
    #[command(flatten)]
    gates: GateFlags,
}

#[derive(Serialize)]
struct Json<'a> {
    input: &'static str,
    first_bad: Option<&'a String>,
    last_good: String,
    suspects: &'a [String],
    tests: &'a BTreeMap<String, Test>,
    report: &'a str,
}

impl Args {
    pub fn run(self, app: &mut App) -> Result<()> {
        self.resources.apply(&mut app.cx);
        let flags = self.gates.to_check(&app.cx.host);
        let bisection =
            Bisection::between(&app.cx, &self.good, &self.bad, flags, self.restart.policy())?;
        let conclusion = bisection.run()?;
        let report = bisection.report(&conclusion)?;

        let suspects: Vec<_> = conclusion.suspects.iter().map(Version::to_string).collect();
        let json = Json {
            input: match conclusion.last_good {
                Version::Commit(_) => "source",
                Version::Rocm(_) => "rocm",
            },
            first_bad: suspects.last(),
            last_good: conclusion.last_good.to_string(),
            suspects: &suspects,
            tests: &conclusion.tests,
            report: &report,
        };
        let mut names = Vec::new();
        for suspect in &conclusion.suspects {
            names.push(bisection.name(suspect)?);
        }
        app.report(&json, || {
            if let [only] = &names[..] {
                say!("The first bad version is {only}");
            } else {
                let all = names.join("\n  ");
                out!("Some versions could not be tested, so the first bad one is among:\n  {all}");
            }
            out!("\nTo report it, paste this:\n\n{report}");
        })
    }
}
