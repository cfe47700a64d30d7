//! The objects of earlier builds, each with a receipt that says what it was made from.
//!
//! They are all that one build leaves to the next, and no time stamp has a say in whether one is used.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::base::store::read_note;
use crate::base::types::Sha256;

pub const FOLDER: &str = "objects";
/// This lists the objects that were reused in the present build.
pub const REUSED: &str = "reused.txt";

#[derive(Serialize, Deserialize)]
struct Receipt {
    key: Sha256,
    /// The hash of the object, since a power cut can leave a file that exists but has lost its content.
    object: Sha256,
    /// The files that the compiler read and that the key does not cover, each with its hash.
    others: Others,
}

type Others = BTreeMap<PathBuf, Option<Sha256>>;

/// Two hashes of the compiler, the files that it can reach, and its arguments.
pub struct Keys {
    /// Leaves out the back-end macros that none of those files mentions.
    pub narrow: Sha256,
    pub whole: Sha256,
}

impl Keys {
    /// The key to use. If the compiler read `others`, that is the whole key, since those files may use any macro.
    fn given(&self, others: &Others) -> Sha256 {
        if others.is_empty() {
            self.narrow
        } else {
            self.whole
        }
    }
}

/// The place for one output of the compiler. It holds the latest only.
pub struct KeptObject<'a> {
    work: &'a Path,
    output: &'a str,
    keys: Keys,
    object: PathBuf,
    receipt: PathBuf,
}

impl<'a> KeptObject<'a> {
    pub fn new(work: &'a Path, output: &'a str, keys: Keys) -> io::Result<Self> {
        let folder = work.join(FOLDER);
        fs_err::create_dir_all(&folder)?;
        let name = folder.join(Sha256::of(output).prefix());
        Ok(Self {
            work,
            output,
            keys,
            object: name.with_extension("o"),
            receipt: name.with_extension("json"),
        })
    }

    /// Puts the object where the compiler would have, if it is still right. Says whether it did.
    pub fn reuse(&self) -> io::Result<bool> {
        if !self.is_right() {
            return Ok(false);
        }
        fs_err::copy(&self.object, self.output)?;
        add_to_list(&self.work.join(REUSED), self.output)?;
        Ok(true)
    }

    fn is_right(&self) -> bool {
        let Some(receipt) = read_note::<Receipt>(&self.receipt) else {
            return false;
        };
        receipt.key == self.keys.given(&receipt.others)
            && hash(&self.object) == Some(receipt.object)
            && receipt
                .others
                .iter()
                .all(|(path, content)| hash(path) == *content)
    }

    /// Keeps what the compiler has just written.
    pub fn keep(&self, others: Vec<PathBuf>) -> io::Result<()> {
        let Some(object) = hash(self.output.as_ref()) else {
            return Ok(());
        };
        let others = others
            .into_iter()
            .map(|path| (path.clone(), hash(&path)))
            .collect();
        fs_err::copy(self.output, &self.object)?;
        fs_err::write(
            &self.receipt,
            serde_json::to_vec(&Receipt {
                key: self.keys.given(&others),
                object,
                others,
            })?,
        )
    }
}

fn hash(path: &Path) -> Option<Sha256> {
    Sha256::of_reader(std::fs::File::open(path).ok()?).ok()
}

/// Appends to a list in a single write, so that launchers can do so in parallel.
pub fn add_to_list(list: &Path, object: &str) -> io::Result<()> {
    let mut file = fs_err::OpenOptions::new()
        .append(true)
        .create(true)
        .open(list)?;
    file.write_all(format!("{object}\n").as_bytes())
}

/// The objects in a list, as ninja names them.
pub fn listed_in(list: &Path) -> BTreeSet<String> {
    let list = std::fs::read_to_string(list).unwrap_or_default();
    list.lines().map(str::to_owned).collect()
}
