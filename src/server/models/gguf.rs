//! Reads a GGUF file's header: whether the file is whole, and the few numbers that decide what it needs.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::ModelError;
use crate::base::error::Result;

/// Even a header with one of the largest vocabularies takes only a twentieth of this.
const HEADER_LIMIT: u64 = 256 << 20;
/// No key is longer, by the format's own rule.
const LONGEST_KEY: u64 = 65_535;
const U32: u32 = 4;
const I32: u32 = 5;
const STRING: u32 = 8;
const ARRAY: u32 = 9;
/// A model whose header has one of these in a key needs less memory for its context than the usual formula gives.
const THRIFTY_ATTENTION: [&str; 5] = [
    "sliding_window",
    ".ssm.",
    "kv_lora_rank",
    ".wkv.",
    "shortconv",
];
/// A layer with a tensor of this name spends its time in that operation, and not in plain attention.
const SPECIAL_OPERATIONS: [(&str, &str); 7] = [
    ("ssm_beta", "GATED_DELTA_NET"),
    ("ssm_ba", "GATED_DELTA_NET"),
    ("ssm_conv1d", "SSM_CONV"),
    ("shortconv", "SSM_CONV"),
    ("ssm_d", "SSM_SCAN"),
    ("time_mix_first", "RWKV_WKV6"),
    ("time_mix_k_k", "RWKV_WKV7"),
];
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

#[derive(Default)]
struct Header {
    architecture: String,
    /// The whole numbers, by their keys without the architecture's name.
    numbers: BTreeMap<String, u32>,
    is_an_adapter: bool,
    has_thrifty_attention: bool,
    operations: BTreeSet<&'static str>,
    size_for_a_gpu: u64,
    /// Where the last tensor ends.
    end: u64,
    file_size: u64,
}

impl Header {
    fn read(file: impl Read, file_size: u64) -> io::Result<Self> {
        let mut fields = Fields(file.take(HEADER_LIMIT));
        match Self::read_fields(&mut fields, file_size) {
            Err(_) if fields.0.limit() == 0 => Err(io::ErrorKind::FileTooLarge.into()),
            header => header,
        }
    }

    fn read_fields(fields: &mut Fields<io::Take<impl Read>>, file_size: u64) -> io::Result<Self> {
        let mut header = Self {
            file_size,
            ..Self::default()
        };
        // Skip the magic `GGUF` and the format's version.
        fields.skip(4 + 4)?;
        let tensors = fields.u64()?;
        for _ in 0..fields.u64()? {
            header.read_setting(fields)?;
        }
        for _ in 0..tensors {
            header.read_tensor(fields)?;
        }
        if tensors > 0 {
            let alignment = header.number("alignment").unwrap_or(32).max(1);
            let start = (HEADER_LIMIT - fields.0.limit()).next_multiple_of(alignment);
            header.end = header.end.saturating_add(start);
        }
        Ok(header)
    }

    fn read_setting(&mut self, fields: &mut Fields<impl Read>) -> io::Result<()> {
        let key = fields.text()?;
        self.has_thrifty_attention |= THRIFTY_ATTENTION.iter().any(|word| key.contains(word));
        match (fields.u32()?, key.split_once('.')) {
            (STRING, Some(("general", "architecture"))) => self.architecture = fields.text()?,
            (STRING, Some(("general", "type"))) => self.is_an_adapter = fields.text()? == "adapter",
            (U32 | I32, Some((_, name))) => {
                self.numbers.insert(name.to_owned(), fields.u32()?);
            }
            (kind, _) => fields.skip_value(kind)?,
        }
        Ok(())
    }

    fn read_tensor(&mut self, fields: &mut Fields<impl Read>) -> io::Result<()> {
        let name = fields.text()?;
        for (tensor, operation) in SPECIAL_OPERATIONS {
            if name.split('.').any(|part| part == tensor) {
                self.operations.insert(operation);
            }
        }
        let mut count: u64 = 1;
        for _ in 0..fields.u32()? {
            count = count.saturating_mul(fields.u64()?);
        }
        let size = count.saturating_mul(bytes_for_256(fields.u32()?)) / 256;
        self.end = self.end.max(fields.u64()?.saturating_add(size));
        if !name.contains("_embd") {
            self.size_for_a_gpu = self.size_for_a_gpu.saturating_add(size);
        }
        Ok(())
    }

    fn number(&self, key: &str) -> Option<u64> {
        self.numbers.get(key).copied().map(u64::from)
    }

    fn shape(&self) -> Shape {
        let count = |key| self.numbers.get(key).copied().unwrap_or(0);
        Shape {
            layers: count("block_count"),
            experts: count("expert_count"),
            draft_layers: count("nextn_predict_layers"),
            keys_per_token: if self.has_thrifty_attention {
                0
            } else {
                self.keys_per_token().unwrap_or(0)
            },
            ..Shape::default()
        }
    }

    fn keys_per_token(&self) -> Option<u64> {
        let by_heads = || {
            self.number("embedding_length")?
                .checked_div(self.number("attention.head_count")?)
        };
        let length = self.number("attention.key_length").or_else(by_heads)?;
        let per_layer = length.checked_mul(self.number("attention.head_count_kv")?)?;
        per_layer.checked_mul(self.number("block_count")?)
    }
}

/// How many bytes 256 numbers take in each of ggml's types. An unknown type counts as 0.
fn bytes_for_256(kind: u32) -> u64 {
    match kind {
        0 | 26 => 1024,
        1 | 25 | 30 => 512,
        2 | 12 | 20 | 40 => 144,
        3 => 160,
        6 | 13 => 176,
        7 => 192,
        8 => 272,
        10 => 84,
        11 | 21 => 110,
        14 => 210,
        16 | 35 => 66,
        17 => 74,
        18 => 98,
        19 => 50,
        22 => 82,
        23 | 39 => 136,
        24 | 43 => 256,
        27 | 28 => 2048,
        29 => 56,
        34 => 54,
        41 => 36,
        42 => 72,
        _ => 0,
    }
}

struct Fields<R>(R);

impl<R: Read> Fields<R> {
    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.0.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn u32(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> io::Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn text(&mut self) -> io::Result<String> {
        let length = self.u64()?;
        if length > LONGEST_KEY {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut bytes = vec![0; length as usize];
        self.0.read_exact(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn skip(&mut self, count: u64) -> io::Result<()> {
        if io::copy(&mut self.0.by_ref().take(count), &mut io::sink())? < count {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }

    fn skip_value(&mut self, kind: u32) -> io::Result<()> {
        if kind != ARRAY {
            return self.skip_items(kind, 1);
        }
        let kind = self.u32()?;
        let count = self.u64()?;
        self.skip_items(kind, count)
    }

    fn skip_items(&mut self, kind: u32, count: u64) -> io::Result<()> {
        let size = match kind {
            0 | 1 | 7 => 1,
            2 | 3 => 2,
            4..=6 => 4,
            10..=12 => 8,
            STRING => {
                for _ in 0..count {
                    let length = self.u64()?;
                    self.skip(length)?;
                }
                return Ok(());
            }
            // This includes an array of arrays, which llama.cpp does not read either.
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        self.skip(count.saturating_mul(size))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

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
