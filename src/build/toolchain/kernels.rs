//! The GPU code that ROCm's BLAS libraries load from files beside them.

use std::path::{Path, PathBuf};

use crate::base::host::files_below;
use crate::base::types::{Advice, GfxTarget, Warning};

/// The libraries look for their kernels relative to themselves.
const FOLDERS: [&str; 6] = [
    ".kpack",
    "lib/rocblas",
    "lib/hipblaslt",
    "lib64/rocblas",
    "lib64/hipblaslt",
    "lib/x86_64-linux-gnu/rocblas",
];

/// The kernel files of one ROCm, by their paths below its root.
pub struct Kernels(Vec<String>);

impl Kernels {
    pub fn of(root: &Path) -> Self {
        let paths = FOLDERS
            .iter()
            .flat_map(|folder| files_below(&root.join(folder)));
        let names =
            paths.filter_map(|path| Some(path.strip_prefix(root).ok()?.to_str()?.to_owned()));
        Self(names.collect())
    }

    /// The files that a build for `targets` may load.
    pub fn needed_for(&self, targets: &[GfxTarget]) -> impl Iterator<Item = PathBuf> {
        let is_needed = |name: &&String| {
            let is_for_all = targets_in(name).next().is_none();
            // Other libraries' packs, such as those for FFTs, are large and never loaded.
            let is_blas = name.contains("blas") || name.contains("solver");
            is_for_all || is_blas && targets.iter().any(|target| is_for(name, target))
        };
        self.0.iter().filter(is_needed).map(PathBuf::from)
    }

    /// The targets that rocBLAS has nothing for. hipBLASLt's kernels are no substitute.
    pub fn lacking<'a>(&self, targets: &'a [GfxTarget]) -> impl Iterator<Item = &'a GfxTarget> {
        let of_rocblas = self
            .0
            .iter()
            .filter(|name| name.contains("rocblas") || name.starts_with(".kpack/blas"));
        targets
            .iter()
            .filter(move |target| !of_rocblas.clone().any(|name| is_for(name, target)))
    }

    pub fn warnings(&self, targets: &[GfxTarget]) -> Vec<Warning> {
        let advice = Advice::build_with(
            "A nightly ROCm covers more GPUs. To take one",
            "--rocm nightly --use",
        );
        let warning = |target| {
            let text = format!(
                "This ROCm has no BLAS kernels for {target}, so most models will stop with a rocBLAS error."
            );
            Warning::known("blas-kernels", text, Some(advice.clone()))
        };
        self.lacking(targets).map(warning).collect()
    }
}

fn targets_in(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| word.starts_with("gfx"))
}

/// Whether a file's name holds `target`, or a family such as `gfx110X` that stands for it.
fn is_for(name: &str, target: &GfxTarget) -> bool {
    let target = target.to_string();
    targets_in(name).any(|word| match word.strip_suffix('X') {
        Some(family) => word.len() == target.len() && target.starts_with(family),
        None => word == target,
    })
}
