//! Sorts a repository's files into its models, and picks the one that a name means.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::gguf::{all_parts, name_without_part};
use crate::base::types::{FileChoice, Sha256};
use crate::server::workload::DRAFTS;

/// A name without a quant means the first of these that there is.
const DEFAULT_QUANTS: [&str; 2] = ["Q4_K_M", "Q8_0"];

#[derive(Debug, Clone)]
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

    fn is_draft(&self) -> bool {
        let name = self.name();
        DRAFTS.iter().any(|start| name.starts_with(start))
    }

    /// Repositories also hold GGUF files that only serve a model. `largest` is the size of the largest file.
    fn is_model(&self, largest: u64) -> bool {
        let name = self.name();
        let is_matrix = name.starts_with("imatrix")
            || (name.ends_with("imatrix.gguf") && self.quant().is_empty());
        // A model that an adapter was merged into may be named after it too.
        let is_adapter = words_of(&self.path).any(|word| ["lora", "adapter"].contains(&&*word))
            && self.size < largest / 4
            && all_parts(&self.path).len() == 1;
        !self.is_projector() && !self.is_draft() && !is_matrix && !is_adapter
    }

    /// A name can hold two precisions, as in `X-BF16-Q4_K_M`. The last is the quant.
    fn quant(&self) -> String {
        let name = name_without_part(&self.path);
        let mut last = "";
        let mut start = 0;
        while let Some(quant) = QUANT
            .captures_at(name, start)
            .and_then(|found| found.get(1))
        {
            last = quant.as_str();
            start = quant.end();
        }
        last.to_uppercase()
    }

    /// How many bits its quant gives to a weight, roughly.
    fn bits(&self) -> u32 {
        let quant = self.quant();
        let mut numbers = quant.split(|sign: char| !sign.is_ascii_digit());
        numbers.find_map(|number| number.parse().ok()).unwrap_or(0)
    }
}

static QUANT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)(?:^|[-._/])((?:UD-)?(?:[IT]?Q\d|B?FP?(?:16|32)|[MN][XV]FP\d)(?:_[A-Z0-9]{1,3})*)(?:[-./]|$)";
    Regex::new(pattern).expect("the pattern is valid")
});

fn words_of(text: &str) -> impl Iterator<Item = String> {
    text.split(['-', '.', '/', '_']).map(str::to_lowercase)
}

/// One model, with all the files that it may need.
#[derive(Clone)]
pub struct Offer {
    /// There is at least one.
    pub parts: Vec<RepoFile>,
    pub projector: Option<RepoFile>,
    /// The best one of each kind.
    pub drafts: Vec<RepoFile>,
    /// What to put after the colon for this one: its quant, or its path where that does not tell it from another.
    pub label: String,
}

impl Offer {
    pub const DEFAULT_QUANT: &str = DEFAULT_QUANTS[0];

    /// A model that lacks a part is left out. The smallest comes first.
    pub fn all_among(files: &[RepoFile]) -> Vec<Self> {
        let files = Vec::from_iter(files.iter().filter(|file| file.name().ends_with(".gguf")));
        let largest = files.iter().map(|file| file.size).max().unwrap_or(0);
        let mut offers = Vec::new();
        for first in files.iter().filter(|file| file.is_model(largest)) {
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
                let is_above =
                    |file: &RepoFile| Path::new(first.folder()).starts_with(file.folder());
                let draft = |start| closest(first, &files, |file| file.name().starts_with(start));
                offers.push(Self {
                    parts,
                    projector: closest(first, &files, |file| file.is_projector() && is_above(file)),
                    drafts: DRAFTS.into_iter().filter_map(draft).collect(),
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

    pub fn path(&self) -> &str {
        &self.parts[0].path
    }

    pub fn size(&self) -> u64 {
        self.parts
            .iter()
            .fold(0, |sum, part| sum.saturating_add(part.size))
    }

    pub fn draft(&self, start: &str) -> Option<&RepoFile> {
        self.drafts
            .iter()
            .find(|draft| draft.name().starts_with(start))
    }

    fn quant(&self) -> String {
        self.parts[0].quant()
    }

    /// Whether its name says no more than the repository's and its quant. Then no other file has a better claim to that quant.
    pub fn is_the_plain_one_of(&self, repo: &str) -> bool {
        let quant = self.quant();
        let known = Vec::from_iter(words_of(repo).chain(words_of(&quant)));
        words_of(name_without_part(self.path())).all(|word| known.contains(&word))
    }

    /// The one that llama-server's `-hf` would take. Where that would guess, this takes none.
    pub fn choose<'a>(offers: &'a [Self], choice: &FileChoice) -> Option<&'a Self> {
        let with_quant = |quant: &str| {
            let with =
                |quant: &str| shortest(offers, |offer| offer.quant().eq_ignore_ascii_case(quant));
            with(quant).or_else(|| with(&format!("UD-{quant}")))
        };
        match (choice, offers) {
            (FileChoice::Default, [only]) => Some(only),
            (FileChoice::Default, _) => DEFAULT_QUANTS.into_iter().find_map(with_quant),
            (FileChoice::Quant(label), _) if is_a_quant(label) => with_quant(label),
            (FileChoice::Quant(label), _) => shortest(offers, |offer| offer.has_the_label(label)),
            (FileChoice::Path(path), _) => offers
                .iter()
                .find(|offer| offer.parts.iter().any(|part| part.path == *path)),
        }
    }

    /// Whether a label such as `I-Compact` stands in its name, as whole words.
    fn has_the_label(&self, label: &str) -> bool {
        let words = Vec::from_iter(words_of(name_without_part(self.path())));
        let wanted = Vec::from_iter(words_of(label));
        words.windows(wanted.len()).any(|run| run == wanted)
    }
}

fn is_a_quant(label: &str) -> bool {
    QUANT
        .captures(label)
        .is_some_and(|found| found[1].len() == label.len())
}

/// Of several that match, the one with the shortest name is the plain one.
fn shortest(offers: &[Offer], matches: impl Fn(&Offer) -> bool) -> Option<&Offer> {
    let matching = offers.iter().filter(|offer| matches(offer));
    matching.min_by_key(|offer| (offer.path().len(), offer.path()))
}

/// As llama.cpp does, this takes the nearest folder, and then the nearest precision. Of BF16 and F16 that leaves BF16.
fn closest(
    model: &RepoFile,
    files: &[&RepoFile],
    matches: impl Fn(&RepoFile) -> bool,
) -> Option<RepoFile> {
    let matching = files
        .iter()
        .copied()
        .filter(|file| matches(file) && all_parts(&file.path).len() == 1);
    let best = matching.min_by_key(|file| {
        (
            file.folder() != model.folder(),
            file.bits().abs_diff(model.bits()),
            &file.path,
        )
    });
    best.cloned()
}

#[cfg(test)]
mod tests;
