//! `rocbake verify`

use super::confirm::is_confirmed;
use super::{App, Exit, Resources, print};
use crate::actions::verify::{Subject, Verification, verify};
use crate::base::error::{Blame, Problem, Result};
use crate::base::types::{Manifest, Name};

/// Build it again from scratch, and compare the bytes
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rocbake verify\n  rocbake verify ./manifest.json")]
pub struct Args {
    /// An id, the start of one, a variant, or the path of a manifest [default: the current build]
    build: Option<String>,
    /// Do not ask before building a manifest from a file
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    resources: Resources,
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("nothing was built, because you have not said that you trust this manifest")]
#[diagnostic(help("if you do, run this again with --yes"))]
struct NotTrusted;

impl Problem for NotTrusted {
    fn blame(&self) -> Blame {
        Blame::Usage
    }
}

impl Args {
    pub fn run(self, app: &mut App) -> Result<Exit> {
        self.resources.apply(&mut app.cx);
        let subject = Subject::find(&app.cx, self.build.as_deref())?;
        let verification = verify(&app.cx, &subject, |manifest| {
            if self.yes {
                return Ok(());
            }
            show_the_code_of(manifest);
            if !is_confirmed()? {
                return Err(NotTrusted.into());
            }
            Ok(())
        })?;
        app.report(&verification, || {
            in_words(&verification, &subject.manifest.variant)
        })?;
        Ok(Exit::of(verification.identical))
    }
}

fn show_the_code_of(manifest: &Manifest) {
    let Manifest { pins, recipe, .. } = manifest;
    let source = pins.built_source();
    let mut lines = vec![format!("source: {} at {source}", source.asked.location())];
    if let Some(set) = &pins.patch_set {
        lines.push(format!(
            "patch set: {} at {}",
            set.source.asked.location(),
            set.version()
        ));
    }
    if let Some(rocm) = &pins.toolchain {
        lines.push(format!("ROCm: {}", rocm.url));
    }
    if let Some(sdk) = &pins.vulkan_sdk {
        lines.push(format!("Vulkan SDK: {}", sdk.version));
    }
    if let Some(headers) = &pins.rocwmma_headers {
        let place = headers.asked.location();
        lines.push(format!("rocWMMA: {place} at {headers}"));
    }
    for patch in &recipe.patches {
        lines.push(format!("patch: {}", patch.name));
    }
    for (name, value) in &recipe.cmake {
        lines.push(format!("option: {name}={value}"));
    }
    for flag in &recipe.hip_flags {
        lines.push(format!("compiler flag: {flag}"));
    }
    print::aside("Verifying this manifest runs the code that it names, with your rights:");
    for line in lines {
        print::aside(format!("  {}", line.replace(char::is_control, "?")));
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
