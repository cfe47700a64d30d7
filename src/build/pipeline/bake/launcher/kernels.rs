//! The GPU code of earlier compiles, kept once for the whole store. A failure here only costs time.

use std::cmp::Reverse;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::hip_command::HipCommand;
use crate::base::host::entries;
use crate::base::store::{read_note, write_atomically};
use crate::base::types::Sha256;

/// This file of the work folder lists the objects that the present build made around kept code.
pub const REUSED: &str = "reused-kernels.txt";
/// The kept code takes at most this many bytes after a build.
pub const LIMIT: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
pub struct KeptKernels {
    pub folder: PathBuf,
    /// The hash of clang, its device libraries, and the files that the recipe's flags name.
    pub compiler: Sha256,
    /// Whether all code is compiled anew, and replaces what was kept.
    pub is_renewed: bool,
}

/// Whether compiling the host's side around kept code gave the same object as a whole compile of that file.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Proof {
    SameObject,
    OtherObject,
}

impl KeptKernels {
    /// The hash of everything that turns IR into GPU code: the compiler, the targets and the flags.
    pub fn method(&self, command: &HipCommand<'_>) -> Sha256 {
        Sha256::of_value(&(
            self.compiler,
            &command.targets,
            command.flags_after_the_ir(),
        ))
    }

    pub fn proof(&self, method: Sha256) -> Option<Proof> {
        read_note(&self.proof_path(method))
    }

    /// Runs `prove` once for each method, while other callers wait. If it gives no result, the next file tries again.
    pub fn prove_once(&self, method: Sha256, prove: impl Fn() -> Option<Proof>) -> Option<Proof> {
        std::fs::create_dir_all(&self.folder).ok()?;
        let folder = File::open(&self.folder).ok()?;
        folder.lock().ok()?;
        if let Some(known) = self.proof(method) {
            return Some(known);
        }
        let proof = prove()?;
        write_atomically(&self.proof_path(method), serde_json::to_vec(&proof).ok()?).ok()?;
        Some(proof)
    }

    /// The code that was kept under this key, unless it is damaged.
    pub fn code(&self, key: Sha256) -> Option<Vec<u8>> {
        if self.is_renewed {
            return None;
        }
        let path = self.folder.join(key.to_string());
        let content = std::fs::read(&path).ok()?;
        let (heading, code) = content.split_at_checked(seal(key, b"").len())?;
        if heading != seal(key, code).as_bytes() {
            return None;
        }
        let _only_dropped_sooner =
            File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(code.to_vec())
    }

    pub fn keep(&self, key: Sha256, code: &[u8]) {
        if let Ok(mut draft) = tempfile::NamedTempFile::new_in(&self.folder)
            && draft
                .write_all(&[seal(key, code).as_bytes(), code].concat())
                .is_ok()
        {
            let _only_slower = draft.persist(self.folder.join(key.to_string()));
        }
    }

    fn proof_path(&self, method: Sha256) -> PathBuf {
        self.folder.join(format!("{method}.json"))
    }
}

/// The hash at the start of each kept file. It reveals damaged code, and code that is stored under the wrong key.
fn seal(key: Sha256, code: &[u8]) -> String {
    Sha256::of_value(&(key, Sha256::of(code))).to_string()
}

/// Removes the code that was used longest ago, until the rest fits into `limit` bytes.
pub fn trim(folder: &Path, limit: u64) {
    let mut files = Vec::new();
    for path in entries(folder) {
        let is_a_proof = path
            .extension()
            .is_some_and(|extension| extension == "json");
        if !is_a_proof && let Ok(metadata) = path.metadata() {
            files.push((metadata.modified().ok(), metadata.len(), path));
        }
    }
    files.sort_by_key(|(used, ..)| Reverse(*used));
    let mut total = 0;
    for (_, size, path) in files {
        total += size;
        if total > limit {
            let _removed_next_time = std::fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn kept_in(folder: &Path) -> KeptKernels {
        KeptKernels {
            folder: folder.to_owned(),
            compiler: Sha256::of("clang"),
            is_renewed: false,
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn damaged_code_is_never_given_out(code in prop::collection::vec(any::<u8>(), 1..99), at: prop::sample::Index, is_cut: bool) {
            let folder = tempfile::tempdir().unwrap();
            let kept = kept_in(folder.path());
            let key = Sha256::of("key");
            kept.keep(key, &code);
            prop_assert_eq!(kept.code(key), Some(code));

            let path = folder.path().join(key.to_string());
            let mut content = std::fs::read(&path).unwrap();
            let at = at.index(content.len());
            if is_cut {
                content.truncate(at);
            } else {
                content[at] ^= 1;
            }
            std::fs::write(path, content).unwrap();

            prop_assert_eq!(kept.code(key), None);
        }
    }

    #[test]
    fn the_code_that_was_used_longest_ago_goes_first() {
        let folder = tempfile::tempdir().unwrap();
        let kept = kept_in(folder.path());
        let keys = ["used again", "old", "new"].map(Sha256::of);
        for (second, key) in (1..).zip(keys) {
            kept.keep(key, &[0; 1000]);
            let time = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(second);
            File::open(folder.path().join(key.to_string()))
                .unwrap()
                .set_modified(time)
                .unwrap();
        }
        kept.code(keys[0]);

        trim(folder.path(), 2500);

        assert_eq!(
            keys.map(|key| kept.code(key).is_some()),
            [true, false, true]
        );
    }
}
