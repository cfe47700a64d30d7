//! The ways in which a compile, or what it made, can be wrong.

use std::path::{Path, PathBuf};

use crate::base::error::{Blame, Problem};
use crate::base::process::Failure;
use crate::base::types::{Advice, GfxTarget};
use crate::diagnose::{Diagnosis, TRY_OTHER_VERSIONS};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum BakeError {
    #[error("the build failed\n{}", diagnosis.culprit().unwrap_or("the log shows no error"))]
    Compile {
        diagnosis: Box<Diagnosis>,
        log: PathBuf,
        /// Whether the source is the user's working copy. The mistake is then most likely theirs, so other versions
        /// would not help.
        is_a_working_copy: bool,
    },

    #[error("the build failed, and may need a part of ROCm that could not be unpacked")]
    #[diagnostic(help("free some disk space, and run this again; the whole log is {}", log.display()))]
    OnLeanRocm { log: PathBuf },

    #[error("the compiler rejected the precompiled headers")]
    #[diagnostic(help("`-p no-pch` builds without them"))]
    HeadersRejected,

    #[error("the build made no program")]
    #[diagnostic(help("take out the options that turn llama.cpp's tools off"))]
    NoPrograms,

    #[error("the HIP library holds no code for {0}")]
    NoCode(GfxTarget),

    #[error("{file} would load {library} from {place}")]
    #[diagnostic(help(
        "install the package that holds that library; if it is one of ROCm's, try another ROCm with --rocm"
    ))]
    WrongLibrary {
        file: String,
        library: String,
        place: String,
    },

    #[error("{file} was linked with {fault}, so it could load another ROCm's libraries")]
    #[diagnostic(help(
        "nothing was published; take out the linker flag or the patch that sets a library path"
    ))]
    WrongSearchPath { file: String, fault: String },

    #[error("{program} does not start: {reason}")]
    #[diagnostic(help(
        "nothing was published; try another ROCm or source, and see `rocbake doctor`"
    ))]
    DoesNotStart { program: String, reason: Failure },
}

impl Problem for BakeError {
    fn blame(&self) -> Blame {
        match self {
            Self::Compile { diagnosis, .. } => diagnosis.blame(),
            Self::DoesNotStart { reason, .. } if reason.is_disturbance => Blame::Machine,
            Self::WrongLibrary { .. } | Self::OnLeanRocm { .. } | Self::HeadersRejected => {
                Blame::Unclear
            }
            Self::NoPrograms { .. }
            | Self::NoCode { .. }
            | Self::WrongSearchPath { .. }
            | Self::DoesNotStart { .. } => Blame::Versions,
        }
    }

    fn advice(&self) -> Vec<Advice> {
        match self {
            Self::Compile {
                diagnosis,
                log,
                is_a_working_copy,
            } => {
                let mut lines = Vec::new();
                for finding in diagnosis.causes() {
                    lines.push(format!("{} [{}]", finding.cause, finding.id).into());
                    lines.push(finding.fix.clone());
                }
                lines.push(format!("the whole log is {}", log.display()).into());
                if diagnosis.causes().is_empty() && !is_a_working_copy {
                    lines.push(TRY_OTHER_VERSIONS.into());
                }
                lines
            }
            Self::NoCode(_) => vec![Advice::build_with(
                "this source or one of its patches overrides the targets; to build the newest release",
                "--ref release --use",
            )],
            _ => Vec::new(),
        }
    }

    fn log(&self) -> Option<&Path> {
        match self {
            Self::Compile { log, .. } | Self::OnLeanRocm { log } => Some(log),
            _ => None,
        }
    }

    fn is_failure_to_start(&self) -> bool {
        matches!(self, Self::DoesNotStart { .. })
    }
}
