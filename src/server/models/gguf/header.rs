//! Reads the fields of a GGUF file's header.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};

use super::Shape;

/// Even a header with one of the largest vocabularies takes only a twentieth of this.
const HEADER_LIMIT: u64 = 256 << 20;
/// No key is longer, by the format's own rule.
const LONGEST_KEY: u64 = 65_535;
pub const U32: u32 = 4;
const I32: u32 = 5;
pub const STRING: u32 = 8;
pub const ARRAY: u32 = 9;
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

#[derive(Default)]
pub struct Header {
    pub architecture: String,
    /// The whole numbers, by their keys without the architecture's name.
    numbers: BTreeMap<String, u32>,
    pub is_an_adapter: bool,
    has_thrifty_attention: bool,
    pub operations: BTreeSet<&'static str>,
    pub size_for_a_gpu: u64,
    /// Where the last tensor ends.
    pub end: u64,
    pub file_size: u64,
}

impl Header {
    pub fn read(file: impl Read, file_size: u64) -> io::Result<Self> {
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

    pub fn shape(&self) -> Shape {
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
