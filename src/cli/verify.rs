use super::{App, Resources, Verdict};
use crate::actions::verify::{Verification, verify};
use crate::error::Result;
use crate::model::Name;
use crate::store::{Build, Format, StoreError, read_versioned};

/// Build again from the manifest, in another folder and with no compile cache, and compare the bytes
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rocbake verify\n  rocbake verify ./manifest.json")]
pub struct Args {
    /// An id, the start of one, a variant, or the path of a manifest [default: the current build]
    build: Option<String>,
    #[command(flatten)]
    resources: Resources,
}

impl Args {
    pub fn run(self, app: &mut App) -> Result<Verdict> {
        self.resources.apply(&mut app.cx);
        let cx = &app.cx;
        let (manifest, published) = match self.build.as_deref() {
            Some(typed) if typed.contains('/') || typed.ends_with(".json") => {
                let path = cx.host.anchor(&cx.host.cwd, typed.as_ref());
                let (file, bin) = if path.is_dir() {
                    (path.join(Build::MANIFEST), Some(path.join("bin")))
                } else {
                    (path, None)
                };
                let missing = || StoreError::NoSuchBuild {
                    name: typed.into(),
                    hint: format!("{} does not exist", file.display()),
                };
                (
                    read_versioned(&file, Format::Json)?.ok_or_else(missing)?,
                    bin,
                )
            }
            name => cx
                .store
                .find_build(name)
                .map(|build| (build.manifest.clone(), Some(build.bin())))?,
        };
        let verification = verify(cx, &manifest, published.as_deref())?;
        app.report(&verification, || in_words(&verification, &manifest.variant))?;
        Ok(Verdict::of(verification.identical))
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
        return out!(
            "Verified {id}: a new build gave the same bytes in all {files_compared} files"
        );
    }
    if verification.method_changed {
        out!("{id} cannot be verified: rocbake's method of building has changed.");
        out!("The build still works. To get one that can be verified, run:");
        return out!("  rocbake build {variant} && rocbake verify");
    }
    out!(
        "{}",
        if verification.rebuilt {
            format!("A new build of {id} differs in:")
        } else {
            format!("These files of {id} were changed after it was built:")
        }
    );
    differing_files.iter().for_each(|file| out!("  {file}"));
    if !verification.rebuilt {
        out!("To repair it, delete those files and run `rocbake build` again.");
    } else if differing_inputs.is_empty() {
        out!("No recorded input differs.");
    } else {
        out!("These inputs differ (then -> now):");
        differing_inputs.iter().for_each(|input| out!("  {input}"));
    }
}
