//! Examines a GGUF model: whether its files are whole, and the few numbers that decide what it needs.

mod header;

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use self::header::Header;
use super::ModelError;
use crate::base::error::Result;

const DRAFT_ARCHITECTURES: [&str; 3] = ["eagle3", "dflash", "dspark"];
const DOWNLOAD_AGAIN: &str =
    "download it again; given its name or its address on huggingface.co, rocbake does that";

#[derive(Default)]
pub struct Shape {
    pub layers: u32,
    pub experts: u32,
    /// How many of the model's own layers draft the next tokens.
    pub draft_layers: u32,
    /// The size in bytes of all the model's files together.
    pub size: u64,
    /// The size of the weights that a GPU can take. The token embeddings always stay with the CPU.
    pub size_for_a_gpu: u64,
    /// How many numbers the key cache holds for one token, over all layers. 0 if the usual formula does not apply.
    pub keys_per_token: u64,
    /// The ggml operations that this model uses, besides those that every model uses.
    pub operations: BTreeSet<&'static str>,
}

static PART: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(.*)-\d{5}-of-(\d{5})\.gguf$").expect("the pattern is valid"));

/// The files of a model. A large model comes as `NAME-00001-of-00003.gguf` and so on. Any other has just one file.
pub fn all_parts(path: &str) -> Vec<String> {
    let Some((_, [name, count])) = PART.captures(path).map(|found| found.extract()) else {
        return vec![path.to_owned()];
    };
    let numbers = 1..=count.parse().unwrap_or(1).max(1);
    numbers
        .map(|part: u32| format!("{name}-{part:05}-of-{count}.gguf"))
        .collect()
}

pub fn name_without_part(path: &str) -> &str {
    match PART.captures(path) {
        Some(found) => found.extract::<2>().1[0],
        None => path.strip_suffix(".gguf").unwrap_or(path),
    }
}

/// Reads a model's shape. If llama.cpp could not load the file, the error says why.
pub fn examine(model: &Path) -> Result<Shape> {
    if !model.is_file() {
        return Err(ModelError::NoSuchModel(model.to_owned()).into());
    }
    let parts = all_parts(&model.to_string_lossy());
    if Path::new(&parts[0]) != model {
        return Err(unusable(
            model,
            "is not the first part of its model",
            "name the one with 00001 in its name",
        ));
    }
    let mut headers = Vec::new();
    for part in &parts {
        headers.push(examine_part(part.as_ref())?);
    }
    if headers[0].architecture == "clip" {
        let cure =
            "name the model that it belongs to, and end the command with `-- --mmproj THIS_FILE`";
        return Err(unusable(
            model,
            "is no model, but the part that lets one see or hear",
            cure,
        ));
    }
    if headers[0].is_an_adapter {
        let cure =
            "name the model that it was made for, and end the command with `-- --lora THIS_FILE`";
        return Err(unusable(model, "is no model, but an adapter for one", cure));
    }
    if DRAFT_ARCHITECTURES.contains(&headers[0].architecture.as_str()) {
        let cure = "name the model that it belongs to, and end the command with `-- -md THIS_FILE`";
        return Err(unusable(
            model,
            "is no model, but a draft that speeds one up",
            cure,
        ));
    }
    let mut shape = headers[0].shape();
    for header in &headers {
        shape.size += header.file_size;
        shape.operations.extend(&header.operations);
        shape.size_for_a_gpu = shape.size_for_a_gpu.saturating_add(header.size_for_a_gpu);
    }
    Ok(shape)
}

fn examine_part(path: &Path) -> Result<Header> {
    if !path.is_file() {
        return Err(unusable(
            path,
            "is missing, and the model needs all its parts",
            DOWNLOAD_AGAIN,
        ));
    }
    let file = fs_err::File::open(path)?;
    let size = file.metadata()?.len();
    let mut reader = BufReader::new(file);
    let start = reader.fill_buf()?.to_ascii_lowercase();
    match start.strip_prefix(b"gguf") {
        Some([0, 0, 0, 1..=3, ..]) => {
            return Err(unusable(
                path,
                "is for big-endian machines",
                "take the usual file of this model",
            ));
        }
        Some([1, 0, 0, 0, ..]) => {
            return Err(unusable(
                path,
                "is in a format of 2023, which llama.cpp no longer reads",
                "take a newer upload of this model",
            ));
        }
        _ => {}
    }
    let problem = match start.trim_ascii_start() {
        [] if size == 0 => "is empty",
        [b'<', ..] => "is a web page, and no model",
        text if text.starts_with(b"version https://git-lfs") => "is only git's pointer to a model",
        text if !text.starts_with(b"gguf") => "is no GGUF file, and llama.cpp runs no other kind",
        _ => match Header::read(reader, size) {
            Ok(header) if header.end <= size => return Ok(header),
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                return Err(unusable(
                    path,
                    "has a header beyond rocbake's limit of 256 MiB",
                    "start it with `rocbake run llama-server`",
                ));
            }
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => "is damaged",
            _ => "is cut short",
        },
    };
    Err(unusable(path, problem, DOWNLOAD_AGAIN))
}

fn unusable(path: &Path, problem: &'static str, cure: &'static str) -> crate::base::error::Error {
    ModelError::Unusable {
        path: path.to_owned(),
        problem,
        cure,
    }
    .into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::header::{ARRAY, STRING, U32};
    use super::*;

    /// A file with an array, two numbers, and one tensor of 256 numbers in F16.
    fn small_file() -> Vec<u8> {
        let text = |text: &str| [&(text.len() as u64).to_le_bytes()[..], text.as_bytes()].concat();
        let words =
            |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
        let mut file = [
            b"GGUF".into(),
            words(&[3, 1, 0, 3, 0]),
            text("tokens"),
            words(&[ARRAY, STRING, 1, 0]),
            text("a"),
            text("moe.expert_count"),
            words(&[U32, 128]),
            text("moe.nextn_predict_layers"),
            words(&[U32, 1]),
            text("weight"),
            words(&[1, 256, 0, 1, 0, 0]),
        ]
        .concat();
        file.resize(file.len().next_multiple_of(32) + 512, 0);
        file
    }

    fn examine_bytes(bytes: &[u8]) -> Result<Shape> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        examine(file.path())
    }

    #[test]
    fn the_numbers_are_found_behind_an_array_and_every_cut_is_noticed() {
        let file = small_file();
        let shape = examine_bytes(&file).unwrap();
        assert_eq!(
            (shape.experts, shape.draft_layers, shape.size_for_a_gpu),
            (128, 1, 512)
        );
        for length in 4..file.len() {
            let error = examine_bytes(&file[..length]).err().unwrap();
            assert!(
                error.to_string().ends_with("is cut short"),
                "{length}: {error}"
            );
        }
    }

    #[test]
    fn a_sound_file_that_cannot_be_used_is_not_called_damaged() {
        for (version, problem) in [
            ([0, 0, 0, 3], "big-endian"),
            ([1, 0, 0, 0], "format of 2023"),
        ] {
            let mut file = small_file();
            file[4..8].copy_from_slice(&version);
            assert!(
                examine_bytes(&file)
                    .err()
                    .unwrap()
                    .to_string()
                    .contains(problem)
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_changed_header_gives_a_shape_or_a_refusal(place in 0..190usize, byte: u8) {
            let mut file = small_file();
            file[place] = byte;
            match examine_bytes(&file) {
                Ok(shape) => prop_assert_eq!(shape.size, file.len() as u64),
                Err(error) => prop_assert!(error.downcast::<ModelError>().is_some()),
            }
        }
    }
}
