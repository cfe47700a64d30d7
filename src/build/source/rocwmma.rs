//! rocWMMA is headers only. They come from the toolchain, a folder or a git checkout.

use super::Tree;
use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::types::{GfxTarget, RocmVersion, Rocwmma, SourcePin, SourceRequest, text};

pub const OPTION: &str = "GGML_HIP_ROCWMMA_FATTN";
/// The last source known to have [`OPTION`], and the patch that APUs need with it.
pub const LAST_TAG: &str = "b10043";
pub const LAST_TAG_PATCH: &str = "apu-integrated";
pub const VERSION_HEADER: &str = "rocwmma/rocwmma-version.hpp";
const VERSION_PARTS: [&str; 3] = ["MAJOR", "MINOR", "PATCH"];
const TEMPLATE: &str = "rocwmma/internal/rocwmma-version.hpp.in";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum RocwmmaError {
    #[error("llama.cpp {0} has no rocWMMA support: upstream removed {OPTION} on 2026-07-24")]
    #[diagnostic(help(
        "leave the ref out, or use {LAST_TAG}, to build the last source that has it; or use `-p hip`"
    ))]
    NotInSource(String),

    #[error(
        "llama.cpp {0} has no rocWMMA support, and its repository has no {LAST_TAG} to build in its place"
    )]
    #[diagnostic(help("name a ref that still has {OPTION}, or use `-p hip`"))]
    NoFallback(String),

    #[error("rocWMMA does not support {0}")]
    #[diagnostic(help(
        "it needs a Radeon 7000 or later, Strix Halo or an Instinct GPU; use `-p hip` for this one"
    ))]
    NoTarget(String),

    #[error("rocWMMA {version} does not work on {target}")]
    #[diagnostic(help("take a newer ROCm, or point `rocwmma_headers` at a newer rocWMMA"))]
    WrongVersion {
        version: RocmVersion,
        target: GfxTarget,
    },

    #[error("{0} holds no rocWMMA headers")]
    #[diagnostic(help(
        "point `rocwmma_headers` at a checkout of rocWMMA, or at the folder that holds {VERSION_HEADER}"
    ))]
    NoHeaders(String),
}

impl Problem for RocwmmaError {
    fn blame(&self) -> Blame {
        Blame::Usage
    }

    fn key(&self) -> Option<String> {
        match self {
            Self::NoHeaders(_) => Some("rocwmma_headers".into()),
            _ => Some("rocwmma".into()),
        }
    }
}

pub fn require_a_target(cx: &Context, targets: &[GfxTarget]) -> Result<()> {
    let having = |support| {
        targets
            .iter()
            .filter(|target| *target.rocwmma() == support)
            .collect::<Vec<_>>()
    };
    let unsupported = having(Rocwmma::No);
    if unsupported.len() == targets.len() {
        return Err(RocwmmaError::NoTarget(text::join(targets, ", ")).into());
    }
    for target in unsupported {
        cx.progress.warn(format!(
            "rocWMMA does not support {target}, which keeps the HIP-only kernels"
        ));
    }
    for target in having(Rocwmma::Unsure) {
        cx.progress.warn(format!(
            "rocWMMA may not support {target}; if the compile fails, use `-p hip`"
        ));
    }
    Ok(())
}

/// `header` is the text of [`VERSION_HEADER`].
pub fn require_version(header: &str, targets: &[GfxTarget]) -> Result<()> {
    let Some(version) = version_in_header(header) else {
        return Ok(());
    };
    for target in targets {
        let works = match target.rocwmma() {
            Rocwmma::Since(first) => version >= *first,
            Rocwmma::Except(broken) => version != *broken,
            Rocwmma::No | Rocwmma::Yes | Rocwmma::Unsure => true,
        };
        if !works {
            let target = target.clone();
            return Err(RocwmmaError::WrongVersion { version, target }.into());
        }
    }
    Ok(())
}

fn version_in_header(header: &str) -> Option<RocmVersion> {
    let mut numbers = Vec::new();
    for part in VERSION_PARTS {
        let (_, rest) = header.split_once(&format!("define ROCWMMA_VERSION_{part}"))?;
        numbers.push(rest.split_whitespace().next()?);
    }
    numbers.join(".").parse().ok()
}

/// Replaces the `library/include` of a checkout with the checkout's root, since the version is stated there.
pub fn widen(request: &SourceRequest) -> SourceRequest {
    match request {
        SourceRequest::Folder { path }
            if path.ends_with("library/include") && !path.join(VERSION_HEADER).exists() =>
        {
            SourceRequest::Folder {
                path: path.ancestors().nth(2).unwrap_or(path).to_owned(),
            }
        }
        other => other.clone(),
    }
}

/// A pinned tree as an include folder.
pub fn headers(cx: &Context, pin: &SourcePin) -> Result<Tree> {
    let mut tree = Tree::of(cx, pin)?;
    let no_headers = || RocwmmaError::NoHeaders(pin.asked.location().to_string());
    if let Some(folder) = folder_of(&tree, VERSION_HEADER) {
        return Ok(tree.below(&folder));
    }
    // A checkout has only the template that rocWMMA's own build fills in.
    let folder = folder_of(&tree, TEMPLATE).ok_or_else(no_headers)?;
    let root = folder.trim_end_matches("library/include/");
    let project = tree
        .text(&format!("{root}CMakeLists.txt"))?
        .unwrap_or_default();
    let version = version_in_project(&project).ok_or_else(no_headers)?;
    let template = format!("{folder}{TEMPLATE}");
    let mut header = tree.text(&template)?.unwrap_or_default();
    for (part, number) in VERSION_PARTS.iter().zip(version.split('.')) {
        header = header.replace(&format!("@rocwmma_VERSION_{part}@"), number);
    }
    tree.put(&format!("{folder}{VERSION_HEADER}"), header)?;
    Ok(tree.below(&folder))
}

fn folder_of(tree: &Tree, file: &str) -> Option<String> {
    let folder = tree.paths().find_map(|path| path.strip_suffix(file))?;
    Some(folder.to_owned())
}

/// Reads `set(VERSION_STRING "2.0.0")` in rocWMMA's CMakeLists.txt.
fn version_in_project(project: &str) -> Option<&str> {
    for rest in project.split("VERSION_STRING").skip(1) {
        let value = rest.trim_start().trim_start_matches('"');
        let word = value.split(['"', ' ', ')']).next().unwrap_or_default();
        if word.parse::<RocmVersion>().is_ok() {
            return Some(word);
        }
    }
    None
}
