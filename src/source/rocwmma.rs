//! rocWMMA is headers only. They come from the toolchain, a folder or a git checkout.

use super::Tree;
use crate::context::Context;
use crate::error::{Blame, Problem, Result};
use crate::model::{GfxTarget, RocmVersion, Rocwmma, SourcePin, SourceRequest, text};

pub const OPTION: &str = "GGML_HIP_ROCWMMA_FATTN";
/// The last source known to have [`OPTION`], and the patch that APUs need with it.
pub const LAST_TAG: &str = "b10043";
pub const LAST_TAG_PATCH: &str = "apu-integrated";
pub const VERSION_HEADER: &str = "rocwmma/rocwmma-version.hpp";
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
        Blame::Call
    }

    fn key(&self) -> Option<String> {
        Some(
            if matches!(self, Self::NoHeaders(_)) {
                "rocwmma_headers"
            } else {
                "rocwmma"
            }
            .into(),
        )
    }
}

pub fn require_a_target(cx: &Context, targets: &[GfxTarget]) -> Result<()> {
    let having = |support| {
        targets
            .iter()
            .filter(|target| *target.rocwmma() == support)
            .collect::<Vec<_>>()
    };
    let (unsupported, unsure) = (having(Rocwmma::No), having(Rocwmma::Unsure));
    if unsupported.len() == targets.len() {
        return Err(RocwmmaError::NoTarget(text::join(targets, ", ")).into());
    }
    for target in unsupported {
        cx.progress.warn(format!(
            "rocWMMA does not support {target}, which keeps the HIP-only kernels"
        ));
    }
    for target in unsure {
        cx.progress.warn(format!(
            "rocWMMA may not support {target}; if the compile fails, use `-p hip`"
        ));
    }
    Ok(())
}

/// `header` is the text of [`VERSION_HEADER`].
pub fn require_version(header: &str, targets: &[GfxTarget]) -> Result<()> {
    let part = |name| {
        header
            .split_once(&format!("define ROCWMMA_VERSION_{name}"))?
            .1
            .split_whitespace()
            .next()
    };
    let version = ["MAJOR", "MINOR", "PATCH"]
        .map(|name| part(name).unwrap_or_default())
        .join(".");
    let Ok(version) = version.parse::<RocmVersion>() else {
        return Ok(());
    };
    let unfit = targets.iter().find(|target| match target.rocwmma() {
        Rocwmma::Since(first) => version < *first,
        Rocwmma::Except(broken) => version == *broken,
        Rocwmma::No | Rocwmma::Yes | Rocwmma::Unsure => false,
    });
    unfit.map_or(Ok(()), |target| {
        Err(RocwmmaError::WrongVersion {
            version,
            target: target.clone(),
        }
        .into())
    })
}

/// The `library/include` of a checkout is not enough: the version stands two folders further up.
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
    let folder_of = |tree: &Tree, file| {
        tree.paths()
            .find_map(|path| path.strip_suffix(file).map(str::to_owned))
    };
    if let Some(folder) = folder_of(&tree, VERSION_HEADER) {
        return Ok(tree.below(&folder));
    }
    // A checkout has only the template that rocWMMA's own build fills in.
    let folder = folder_of(&tree, TEMPLATE).ok_or_else(no_headers)?;
    let project = tree
        .text(&format!(
            "{}CMakeLists.txt",
            folder.trim_end_matches("library/include/")
        ))?
        .unwrap_or_default();
    let version = project.split("VERSION_STRING").skip(1).find_map(|rest| {
        let version = rest
            .trim_start()
            .trim_start_matches('"')
            .split(['"', ' ', ')'])
            .next()?;
        version.parse::<RocmVersion>().is_ok().then_some(version)
    });
    let mut header = tree
        .text(&format!("{folder}{TEMPLATE}"))?
        .unwrap_or_default();
    for (name, number) in ["MAJOR", "MINOR", "PATCH"]
        .iter()
        .zip(version.ok_or_else(no_headers)?.split('.'))
    {
        header = header.replace(&format!("@rocwmma_VERSION_{name}@"), number);
    }
    tree.put(&format!("{folder}{VERSION_HEADER}"), header)?;
    Ok(tree.below(&folder))
}
