//! `rocbake verify`

use super::{App, Exit, Resources};
use crate::actions::verify::{Subject, Verification, verify};
use crate::error::Result;
use crate::types::Name;

/// Build it again from scratch, and compare the bytes
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rocbake verify\n  rocbake verify ./manifest.json")]
pub struct Args {
    /// An id, the start of one, a variant, or the path of a manifest [default: the current build]
    build: Option<String>,
    #[command(flatten)]
    resources: Resources,
}

impl Args {
    pub fn run(self, app: &mut App) -> Result<Exit> {
        self.resources.apply(&mut app.cx);
        let subject = Subject::find(&app.cx, self.build.as_deref())?;
        let verification = verify(&app.cx, &subject)?;
        app.report(&verification, || {
            in_words(&verification, &subject.manifest.variant)
        })?;
        Ok(Exit::of(verification.identical))
    }
}

fn in_words(verification: &Verification, variant: &Name) {
    let Verification {
        id,
        files_compared,
        differing_files,
        differing_inputs,
        ..
    } = verification;
    if verification.identical {
        say!("Verified {id}: a new build gave the same bytes in all {files_compared} files");
    } else if verification.method_changed {
        say!("{id} cannot be verified: rocbake's method of building has changed.");
        out!("The build still works. To get one that can be verified, run:");
        out!("  rocbake build {variant} && rocbake verify");
    } else if !verification.rebuilt {
        list(
            &format!("These files of {id} were changed after it was built:"),
            differing_files,
        );
        say!("To repair it, run: rocbake build {variant} --rebuild");
    } else {
        if differing_files.is_empty() {
            out!("The manifest of {id} describes a build with another id.");
        } else {
            list(&format!("A new build of {id} differs in:"), differing_files);
        }
        if differing_inputs.is_empty() {
            out!("No recorded input differs.");
        } else {
            list("These inputs differ (then -> now):", differing_inputs);
        }
        say!("To replace it with a new build, run: rocbake build {variant} --rebuild");
    }
}

fn list(heading: &str, items: &[String]) {
    out!("{heading}");
    for item in items {
        out!("  {item}");
    }
}
