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
    /// The path relative to the repository's top. It never leads outside the repository.
    pub path: String,
    pub size: u64,
    /// The name of the file's content in the cache. For all but tiny files, this is the SHA-256.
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

    /// False for a projector, a draft, an importance matrix or an adapter. `largest` is the size of the largest file.
    fn is_model(&self, largest: u64) -> bool {
        let name = self.name();
        let is_matrix = name.starts_with("imatrix")
            || (name.ends_with("imatrix.gguf") && self.quant().is_empty());
        // A full model with a merged adapter may have "lora" in its name too, so an adapter must also be small.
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
    /// The model's files, in order. Never empty.
    pub parts: Vec<RepoFile>,
    pub projector: Option<RepoFile>,
    /// The best draft of each kind.
    pub drafts: Vec<RepoFile>,
    /// What to type after the colon for this model: its quant, or its path if the quant is missing or not unique.
    pub label: String,
}

impl Offer {
    pub const DEFAULT_QUANT: &str = DEFAULT_QUANTS[0];

    /// All the models among these files, smallest first. A model that lacks a part is left out.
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

    /// Whether the file's name has only words from the repository's name and the quant.
    /// Such a file is the best match for that quant.
    pub fn is_the_plain_one_of(&self, repo: &str) -> bool {
        let quant = self.quant();
        let known = Vec::from_iter(words_of(repo).chain(words_of(&quant)));
        words_of(name_without_part(self.path())).all(|word| known.contains(&word))
    }

    /// The model that llama-server's `-hf` would take. `None` where llama-server would only guess.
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

/// The matching model with the shortest path, which is taken to be the plain version.
fn shortest(offers: &[Offer], matches: impl Fn(&Offer) -> bool) -> Option<&Offer> {
    let matching = offers.iter().filter(|offer| matches(offer));
    matching.min_by_key(|offer| (offer.path().len(), offer.path()))
}

/// Picks as llama.cpp does: by the nearest folder, and then the nearest precision. BF16 wins a tie with F16.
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
