//! Sorts a repository's files into its models, and picks the one that a name means.

use std::sync::LazyLock;

use regex::Regex;

use super::gguf::{all_parts, name_without_part};
use crate::base::types::{FileChoice, Sha256};

#[derive(Clone)]
pub struct RepoFile {
    /// This starts at the repository's top, and stays inside it.
    pub path: String,
    pub size: u64,
    /// The name of its content in the cache. For all but tiny files that is their SHA-256.
    pub blob: String,
}

impl RepoFile {
    pub fn sha256(&self) -> Option<Sha256> {
        self.blob.parse().ok()
    }

    fn name(&self) -> String {
        self.path
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .to_lowercase()
    }

    fn folder(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    fn is_projector(&self) -> bool {
        self.name().contains("mmproj")
    }

    /// Repositories also hold GGUF files that only serve a model.
    fn is_model(&self) -> bool {
        let name = self.name();
        let is_draft = ["mtp-", "eagle3-", "dflash-"]
            .iter()
            .any(|start| name.starts_with(start));
        let is_matrix =
            name.starts_with("imatrix") || name.ends_with("imatrix.gguf") && !QUANT.is_match(&name);
        !self.is_projector() && !is_draft && !is_matrix
    }
}

static QUANT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)(?:^|[-._/])((?:UD-)?(?:[IT]?Q\d|B?FP?(?:16|32)|[MN][XV]FP\d)(?:_[A-Z0-9]{1,3})*)(?:[-./]|$)";
    Regex::new(pattern).expect("the pattern is valid")
});

/// One model, with all the files that it needs.
#[derive(Clone)]
pub struct Offer {
    /// There is at least one.
    pub parts: Vec<RepoFile>,
    pub projector: Option<RepoFile>,
    /// What to put after the colon for this one: its quant, or its path where that does not tell it from another.
    pub label: String,
}

impl Offer {
    pub const DEFAULT_QUANT: &str = "Q4_K_M";

    /// A model that lacks a part is left out. The smallest comes first.
    pub fn all_among(files: &[RepoFile]) -> Vec<Self> {
        let files: Vec<_> = files
            .iter()
            .filter(|file| file.name().ends_with(".gguf"))
            .collect();
        let mut offers = Vec::new();
        for first in files.iter().filter(|file| file.is_model()) {
            let paths = all_parts(&first.path);
            let find = |path: &String| {
                files
                    .iter()
                    .copied()
                    .find(|file| file.path == *path)
                    .cloned()
            };
            if paths[0] == first.path
                && let Some(parts) = paths.iter().map(find).collect()
            {
                offers.push(Self {
                    parts,
                    projector: projector_for(first, &files),
                    label: first.path.clone(),
                });
            }
        }
        let quants: Vec<_> = offers.iter().map(Self::quant).collect();
        for (offer, quant) in offers.iter_mut().zip(&quants) {
            if !quant.is_empty() && quants.iter().filter(|other| *other == quant).count() == 1 {
                offer.label.clone_from(quant);
            }
        }
        offers.sort_by_key(Self::size);
        offers
    }

    pub fn size(&self) -> u64 {
        self.parts
            .iter()
            .fold(0, |sum, part| sum.saturating_add(part.size))
    }

    fn quant(&self) -> String {
        let name = name_without_part(&self.parts[0].path);
        let last = QUANT.captures_iter(name).last();
        last.map(|found| found[1].to_uppercase())
            .unwrap_or_default()
    }

    /// A repository with one model needs no quant to be named.
    pub fn choose<'a>(offers: &'a [Self], choice: &FileChoice) -> Option<&'a Self> {
        match (choice, offers) {
            (FileChoice::Default, [only]) => Some(only),
            (FileChoice::Quant(quant), _) => Self::named(offers, choice)
                .or_else(|| Self::with_quant(offers, &format!("UD-{quant}"))),
            _ => Self::named(offers, choice),
        }
    }

    /// The one that is meant whatever else the repository has, of which a cache holds only some.
    pub fn named<'a>(offers: &'a [Self], choice: &FileChoice) -> Option<&'a Self> {
        match choice {
            FileChoice::Default => Self::with_quant(offers, Self::DEFAULT_QUANT),
            FileChoice::Quant(quant) => Self::with_quant(offers, quant),
            FileChoice::Path(path) => offers
                .iter()
                .find(|offer| offer.parts.iter().any(|part| part.path == *path)),
        }
    }

    /// Of several with the same quant, the one with the shortest name is the plain one.
    fn with_quant<'a>(offers: &'a [Self], quant: &str) -> Option<&'a Self> {
        let matching = offers
            .iter()
            .filter(|offer| offer.quant().eq_ignore_ascii_case(quant));
        matching.min_by_key(|offer| offer.parts[0].path.len())
    }
}

/// The nearest one, in F16 if there is that, since every back end is quick at it.
fn projector_for(model: &RepoFile, files: &[&RepoFile]) -> Option<RepoFile> {
    let is_near = |file: &&&RepoFile| file.folder().is_empty() || file.folder() == model.folder();
    let projectors = files
        .iter()
        .filter(|file| file.is_projector())
        .filter(is_near);
    let best = projectors.min_by_key(|file| {
        let is_f16 = file.name().contains("f16") && !file.name().contains("bf16");
        (file.folder() != model.folder(), !is_f16, file.size)
    });
    best.map(|file| (*file).clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_finds_its_model_among_what_repositories_hold() {
        let files = [
            "README.md",
            "imatrix_unsloth.gguf",
            "mmproj-BF16.gguf",
            "mmproj-F16.gguf",
            "mtp-M-Q4_K_M.gguf",
            "M-Q4_K_M.gguf",
            "M-Q6_K_L.gguf",
            "m.q6_k.gguf",
            "M-UD-Q4_K_XL.gguf",
            "M-MXFP4_MOE.gguf",
            "Q8_0/M-Q8_0-00001-of-00002.gguf",
            "Q8_0/M-Q8_0-00002-of-00002.gguf",
            "BF16/M-BF16-00001-of-00002.gguf",
        ];
        let offers = Offer::all_among(&files.map(|path| RepoFile {
            path: path.into(),
            size: 1,
            blob: String::new(),
        }));
        let chosen = |quant: &str| Offer::choose(&offers, &FileChoice::Quant(quant.into()));

        let labels: Vec<_> = offers.iter().map(|offer| offer.label.as_str()).collect();
        assert_eq!(
            labels,
            [
                "Q4_K_M",
                "Q6_K_L",
                "Q6_K",
                "UD-Q4_K_XL",
                "MXFP4_MOE",
                "Q8_0"
            ]
        );
        assert_eq!(chosen("Q6_K").unwrap().parts[0].path, "m.q6_k.gguf");
        assert_eq!(chosen("q4_k_xl").unwrap().label, "UD-Q4_K_XL");
        assert_eq!(chosen("q8_0").unwrap().parts.len(), 2);
        assert_eq!(
            chosen("q8_0").unwrap().projector.as_ref().unwrap().path,
            "mmproj-F16.gguf"
        );
        assert!(chosen("Q4_K").is_none() && chosen("BF16").is_none());
    }
}
