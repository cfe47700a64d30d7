//! `rocbake diff`

use serde::Serialize;

use super::json::BuildJson;
use super::{App, print};
use crate::actions::diff;
use crate::base::error::Result;
use crate::base::store::{Build, Origin};
use crate::base::types::text::counted;
use crate::build::source::Commit;

/// Without -v, each list stops after this many commits.
const MOST_COMMITS: usize = 40;

/// Show how two builds differ, and the commits between them
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  rocbake diff strix-halo rocwmma\n  rocbake diff 3fa9 current -v"
)]
pub struct Args {
    /// An id, the start of one, or a variant
    a: String,
    /// The build to hold against it
    b: String,
}

#[derive(Serialize)]
struct Json<'a> {
    a: BuildJson<'a>,
    b: BuildJson<'a>,
    differences: Vec<String>,
    commits: Vec<Commit>,
    only_in_a: Vec<Commit>,
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let cx = &app.cx;
        let state = cx.store.state()?;
        let a = cx.store.find_build(Some(&self.a))?;
        let b = cx.store.find_build(Some(&self.b))?;
        let mut differences = diff::inputs(&a, &b);
        differences.extend(diff::variables(
            &state.settings(&a.variant),
            &state.settings(&b.variant),
        ));
        let json = Json {
            a: BuildJson::new(&a, state.is_current(a.id())),
            b: BuildJson::new(&b, state.is_current(b.id())),
            differences,
            commits: commits(app, &a, &b),
            only_in_a: commits(app, &b, &a),
        };
        app.report(&json, || {
            say!(
                "From {} ({:.8}) to {} ({:.8}):",
                a.variant,
                a.id(),
                b.variant,
                b.id()
            );
            if json.differences.is_empty() {
                out!("The two have the same inputs.");
            }
            for difference in &json.differences {
                out!("{}", print::labelled("-", difference));
            }
            print_commits(app, "only in the second", &json.commits);
            print_commits(app, "only in the first", &json.only_in_a);
        })
    }
}

/// The commits that only `new` has. An unreadable history is only a warning, since the other differences still help.
fn commits(app: &App, old: &Build, new: &Build) -> Vec<Commit> {
    // A published build's history would have to be fetched with git, which a follower may not have.
    if old.origin == Origin::Publisher || new.origin == Origin::Publisher {
        return Vec::new();
    }
    diff::commits(&app.cx, &old.manifest.pins, &new.manifest.pins).unwrap_or_else(|_| {
        app.cx.progress.warn(
            "the history of one of the two sources could not be read, so no commits are shown",
        );
        Vec::new()
    })
}

fn print_commits(app: &App, place: &str, commits: &[Commit]) {
    if commits.is_empty() {
        return;
    }
    out!("\n{} {place}:", counted(commits.len(), "commit"));
    let shown = if app.verbose {
        commits.len()
    } else {
        commits.len().min(MOST_COMMITS)
    };
    for commit in &commits[..shown] {
        let mark = if commit.hip { "HIP" } else { "" };
        out!(
            "  {} {mark:3} {}",
            commit.commit.short(),
            console::truncate_str(&commit.subject, 64, "...")
        );
    }
    if shown < commits.len() {
        out!("  and {} more, which -v shows", commits.len() - shown);
    }
}
