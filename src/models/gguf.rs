//! Reads from a GGUF file's header the few numbers that decide which flags are worth a try.

use std::io::{self, BufReader, Read};
use std::path::Path;

/// No key is longer, by the format's own rule.
const LONGEST_KEY: u64 = 65_535;
const U32: u32 = 4;
const I32: u32 = 5;
const STRING: u32 = 8;
const ARRAY: u32 = 9;

#[derive(Default)]
pub struct Shape {
    pub layers: u32,
    pub experts: u32,
    /// The layers of its own with which it drafts the next tokens.
    pub draft_layers: u32,
    /// That of all its parts.
    pub size: u64,
}

impl Shape {
    /// Of a file that is damaged, this holds what could be read. llama.cpp says what is wrong with it.
    pub fn of(model: &Path) -> Self {
        let mut shape = Self {
            size: size_of_all_parts(model),
            ..Self::default()
        };
        let _ = std::fs::File::open(model)
            .and_then(|file| shape.read(&mut Header(BufReader::new(file))));
        shape
    }

    fn read(&mut self, header: &mut Header<impl Read>) -> io::Result<()> {
        if header.bytes()? != *b"GGUF" {
            return Ok(());
        }
        // Next are the format's version and the number of tensors.
        header.skip(4 + 8)?;
        for _ in 0..header.u64()? {
            let key = header.key()?;
            let kind = header.u32()?;
            let field = match key.rsplit('.').next() {
                Some("block_count") => Some(&mut self.layers),
                Some("expert_count") => Some(&mut self.experts),
                Some("nextn_predict_layers") => Some(&mut self.draft_layers),
                _ => None,
            };
            match field {
                Some(field) if kind == U32 || kind == I32 => *field = header.u32()?,
                _ => header.skip_value(kind)?,
            }
        }
        Ok(())
    }
}

/// A large model comes as `NAME-00001-of-00003.gguf` and so on.
fn size_of_all_parts(model: &Path) -> u64 {
    let size = |path: &Path| path.metadata().map_or(0, |file| file.len());
    let Some((name, count)) = crate::host::file_name(model).split_once("-00001-of-") else {
        return size(model);
    };
    let parts =
        (1..).map(|part| size(&model.with_file_name(format!("{name}-{part:05}-of-{count}"))));
    parts.take_while(|size| *size > 0).sum()
}

struct Header<R>(R);

impl<R: Read> Header<R> {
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

    fn key(&mut self) -> io::Result<String> {
        let length = self.u64()?.min(LONGEST_KEY);
        io::read_to_string(self.0.by_ref().take(length))
    }

    fn skip(&mut self, count: u64) -> io::Result<()> {
        if io::copy(&mut self.0.by_ref().take(count), &mut io::sink())? < count {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }

    fn skip_value(&mut self, kind: u32) -> io::Result<()> {
        if kind != ARRAY {
            return self.skip_item(kind);
        }
        let kind = self.u32()?;
        for _ in 0..self.u64()? {
            self.skip_item(kind)?;
        }
        Ok(())
    }

    fn skip_item(&mut self, kind: u32) -> io::Result<()> {
        let size = match kind {
            0 | 1 | 7 => 1,
            2 | 3 => 2,
            4..=6 => 4,
            10..=12 => 8,
            STRING => self.u64()?,
            // llama.cpp reads no array of arrays either.
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        self.skip(size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_numbers_are_found_behind_an_array_and_a_cut_file_does_no_harm() {
        let text = |text: &str| [&(text.len() as u64).to_le_bytes()[..], text.as_bytes()].concat();
        let number = |key, value: u32| {
            [
                text(key),
                U32.to_le_bytes().into(),
                value.to_le_bytes().into(),
            ]
            .concat()
        };
        let mut file = [&b"GGUF"[..], &[0; 12], &3u64.to_le_bytes()].concat();
        file.extend(
            [
                &text("tokens")[..],
                &ARRAY.to_le_bytes(),
                &STRING.to_le_bytes(),
                &1u64.to_le_bytes(),
                &text("a"),
            ]
            .concat(),
        );
        file.extend(
            [
                number("moe.expert_count", 128),
                number("moe.nextn_predict_layers", 1),
            ]
            .concat(),
        );

        for length in 0..=file.len() {
            let mut shape = Shape::default();
            let _ = shape.read(&mut Header(&file[..length]));
            assert_eq!(
                (shape.experts, shape.draft_layers) == (128, 1),
                length == file.len()
            );
        }
    }
}
