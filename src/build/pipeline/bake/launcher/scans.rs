//! What a file holds that matters to a compile. The system's and ROCm's headers are read only once in a build.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::directives;
use crate::base::store::read_note;
use crate::base::types::Sha256;

/// The launchers of one build share this file of the work folder. The next build starts without it.
pub const SHARED: &str = "scans.json";
/// ggml defines a macro with this prefix for each back end, in every file that links to it. Few of those files use it.
pub const BACK_END_MACRO: &str = "GGML_USE_";

#[derive(Clone, Serialize, Deserialize)]
pub struct Scan {
    pub content: Sha256,
    /// The names in its directives.
    pub names: Vec<String>,
    pub back_end_macros: Vec<String>,
}

pub struct Scans {
    work: PathBuf,
    shared: OnceCell<HashMap<PathBuf, Scan>>,
    /// The scans that [`SHARED`] lacks.
    new: HashMap<PathBuf, Scan>,
}

impl Scans {
    pub fn new(work: &Path) -> Self {
        Self {
            work: work.to_owned(),
            shared: OnceCell::new(),
            new: HashMap::new(),
        }
    }

    pub fn of(&mut self, path: &Path) -> Scan {
        if self.may_be_generated(path) {
            return self.read(path);
        }
        let shared = self
            .shared
            .get_or_init(|| read_note(&self.work.join(SHARED)).unwrap_or_default());
        if let Some(scan) = shared.get(path) {
            return scan.clone();
        }
        let scan = self.read(path);
        self.new.insert(path.to_owned(), scan.clone());
        scan
    }

    /// Adds the new scans to [`SHARED`]. If that fails or two launchers race, a later launcher only reads some files
    /// again.
    pub fn share(self) {
        if self.new.is_empty() {
            return;
        }
        let mut all = self.shared.into_inner().unwrap_or_default();
        all.extend(self.new);
        if let Ok(json) = serde_json::to_vec(&all)
            && let Ok(draft) = tempfile::NamedTempFile::new_in(self.work.join("tmp"))
            && std::fs::write(&draft, json).is_ok()
        {
            let _only_slower = draft.persist(self.work.join(SHARED));
        }
    }

    /// Whether the build itself may write this file. A relative path starts in the work folder's `build`.
    fn may_be_generated(&self, path: &Path) -> bool {
        if path.is_absolute() {
            path.starts_with(&self.work) && !path.starts_with(self.work.join("rocm"))
        } else {
            !path.starts_with("../rocm")
        }
    }

    fn read(&self, path: &Path) -> Scan {
        // The compiler will report a file that cannot be read, if it really needs it.
        let text = std::fs::read(path).unwrap_or_default();
        // CMake's unity files name their parts by absolute paths.
        let include_from_work = format!("#include \"{}/", self.work.display());
        Scan {
            content: Sha256::of(text.replace(include_from_work, "#include \"/")),
            names: directives::names(&text)
                .into_iter()
                .map(str::to_owned)
                .collect(),
            back_end_macros: back_end_macros_in(&text).collect(),
        }
    }
}

pub fn back_end_macros_in(text: &[u8]) -> impl Iterator<Item = String> {
    text.find_iter(BACK_END_MACRO).map(|start| {
        let is_in_a_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
        let name = text[start..].iter().take_while(is_in_a_name);
        name.map(|byte| char::from(*byte)).collect()
    })
}
