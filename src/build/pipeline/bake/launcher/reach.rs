//! Every file that a compile could read, found without running the compiler.
//!
//! The compiler's own list names only what it read last time, and only on the host's side. That misses a new header
//! that shadows an old one, and a file that `__has_include` now finds. So this follows every name in every directive,
//! under whatever condition, into every folder that is searched. It finds too much, but never too little.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::scans::{BACK_END_MACRO, Scan, Scans, back_end_macros_in};
use crate::base::host::{entries, file_name};
use crate::base::types::Sha256;

const FOLDER_FLAGS: [&str; 4] = ["-I", "-isystem", "-iquote", "-idirafter"];
const HEADER_FLAGS: [&str; 4] = ["-include", "--include=", "--include", "-imacros"];
const OUTPUT_FLAGS: [&str; 4] = ["-o", "-MF", "-MT", "-MQ"];

pub struct Reach {
    /// The hash of which name leads to which content. It covers no folder's path, so it is the same in every store.
    pub digest: Sha256,
    files: HashSet<FileId>,
    back_end_macros: HashSet<String>,
}

/// The device and the inode.
type FileId = (u64, u64);

impl Reach {
    /// `built_in` and `implied` are the folders and the headers that the compiler uses without being told to.
    pub fn of(arguments: &[String], work: &Path, built_in: Vec<PathBuf>, implied: &[&str]) -> Self {
        let mut walk = Walk::new(work);
        let named = walk.read_command(arguments);
        walk.folders.extend(built_in.into_iter().map(Folder::list));
        for name in named.into_iter().chain(implied.iter().copied()) {
            walk.look_up(name, Path::new("."));
        }
        let mut back_end_macros = HashSet::new();
        for argument in arguments.iter().filter(|it| it.contains('=')) {
            back_end_macros.extend(back_end_macros_in(argument.as_bytes()));
        }
        while let Some((folder, scan)) = walk.unfollowed.pop() {
            for name in &scan.names {
                walk.look_up(name, &folder);
            }
            back_end_macros.extend(scan.back_end_macros);
        }
        walk.scans.share();
        Self {
            digest: Sha256::of_value(&walk.finds),
            files: walk.scanned.into_keys().map(|(file, _)| file).collect(),
            back_end_macros,
        }
    }

    /// The arguments without the `-DGGML_USE_...` macros that no file mentions, so that a new back end recompiles
    /// little.
    pub fn arguments_that_count<'a>(&self, arguments: &'a [String]) -> Vec<&'a str> {
        // With these flags, the compiler may write its macros or its whole command into the object.
        let is_recorded = |flag: &String| flag.starts_with("-g") || flag.starts_with("-frecord");
        let all_count = arguments.iter().any(is_recorded);
        let is_idle = |argument: &str| {
            argument.strip_prefix("-D").is_some_and(|name| {
                // A file may hold only the start of the name, and paste the rest to it.
                let mut named = self.back_end_macros.iter();
                name.starts_with(BACK_END_MACRO) && !named.any(|start| name.starts_with(start))
            })
        };
        let arguments = arguments.iter().map(String::as_str);
        arguments.filter(|it| all_count || !is_idle(it)).collect()
    }

    pub fn holds(&self, path: &Path) -> bool {
        file_id(path).is_some_and(|id| self.files.contains(&id))
    }
}

/// A folder on the include path. It is listed once, which saves a system call for each name that it lacks.
struct Folder {
    path: PathBuf,
    /// They are in lower case, since some file systems ignore the case.
    entries: HashSet<String>,
}

impl Folder {
    fn list(path: PathBuf) -> Self {
        let found = entries(&path);
        let entries = found
            .iter()
            .map(|it| file_name(it).to_lowercase())
            .collect();
        Self { path, entries }
    }

    fn may_hold(&self, first_step: &str) -> bool {
        matches!(first_step, "" | "." | "..") || self.entries.contains(first_step)
    }
}

struct Walk {
    scans: Scans,
    folders: Vec<Folder>,
    /// The names that have been looked for in [`Self::folders`].
    searched: HashSet<String>,
    /// A file counts again in another folder, since a link to it looks for its own includes beside the link.
    scanned: HashMap<(FileId, Option<FileId>), Sha256>,
    /// The content at each path that was tried, if there is a file.
    tried: HashMap<OsString, Option<Sha256>>,
    /// The scans whose names are still to be followed, each with the folder of its file.
    unfollowed: Vec<(PathBuf, Scan)>,
    lookups: usize,
    /// For each file that was found: by which look-up, in which folder, and with what content.
    finds: Vec<(usize, usize, Sha256)>,
}

impl Walk {
    fn new(work: &Path) -> Self {
        Self {
            scans: Scans::new(work),
            folders: Vec::new(),
            searched: HashSet::new(),
            scanned: HashMap::new(),
            tried: HashMap::new(),
            unfollowed: Vec::new(),
            lookups: 0,
            finds: Vec::new(),
        }
    }

    /// Notes the folders to search, and gives whatever else in the command may name a file.
    fn read_command<'a>(&mut self, arguments: &'a [String]) -> Vec<&'a str> {
        let mut named = Vec::new();
        let mut arguments = arguments.iter().map(String::as_str);
        while let Some(argument) = arguments.next() {
            if OUTPUT_FLAGS.contains(&argument) {
                arguments.next();
            } else if let Some(folder) = value(&FOLDER_FLAGS, argument, &mut arguments) {
                self.folders.push(Folder::list(folder.into()));
            } else if let Some(header) = value(&HEADER_FLAGS, argument, &mut arguments) {
                named.push(header);
            } else if argument.starts_with("-D") && !argument.contains('=') {
                continue;
            } else {
                // This takes in the source, `-DHEADER="x.h"`, `-fprofile-use=FILE`, `-Wp,-include,FILE` and `@FILE`.
                named.push(argument);
                named.extend(argument.split(['=', ',', '@', '"', '<', '>']).skip(1));
            }
        }
        named
    }

    fn look_up(&mut self, name: &str, beside: &Path) {
        self.lookups += 1;
        self.visit(&beside.join(name), 0);
        if self.searched.insert(name.to_owned()) {
            let first_step = name.split('/').next().unwrap_or_default().to_lowercase();
            for index in 0..self.folders.len() {
                let folder = &self.folders[index];
                if folder.may_hold(&first_step) {
                    self.visit(&folder.path.join(name), index + 1);
                }
            }
        }
    }

    /// Records the file at `path`, if there is one. `place` is the number of the folder that is searched.
    fn visit(&mut self, path: &Path, place: usize) {
        let content = match self.tried.get(path.as_os_str()) {
            Some(content) => *content,
            None => {
                let content = self.content(path);
                self.tried.insert(path.into(), content);
                content
            }
        };
        if let Some(content) = content {
            self.finds.push((self.lookups, place, content));
        }
    }

    fn content(&mut self, path: &Path) -> Option<Sha256> {
        let file = regular_file(path)?;
        let folder = path.parent().unwrap_or(path);
        let known = self.scanned.entry((file, file_id(folder)));
        Some(*known.or_insert_with(|| {
            let scan = self.scans.of(path);
            let content = scan.content;
            self.unfollowed.push((folder.to_owned(), scan));
            content
        }))
    }
}

fn regular_file(path: &Path) -> Option<FileId> {
    let metadata = path.metadata().ok()?;
    metadata.is_file().then(|| (metadata.dev(), metadata.ino()))
}

fn file_id(path: &Path) -> Option<FileId> {
    let metadata = path.metadata().ok()?;
    Some((metadata.dev(), metadata.ino()))
}

/// The value of one of these flags, whether it is attached or is the next argument.
fn value<'a>(
    flags: &[&str],
    argument: &'a str,
    rest: &mut impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    match flags.iter().find_map(|flag| argument.strip_prefix(flag))? {
        "" => rest.next(),
        attached => Some(attached),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_file_that_could_be_read_changes_the_digest() {
        let root = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            let path = root.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        };
        let arguments = [
            "-I@/first",
            "-isystem",
            "@/second",
            "-include",
            "forced.h",
            "-o",
            "@/x.o",
            "@/x.c",
        ]
        .map(|argument| argument.replace('@', root.path().to_str().unwrap()));
        let digest = || {
            Reach::of(
                &arguments,
                root.path(),
                vec![root.path().join("system")],
                &[],
            )
            .digest
        };
        write("x.c", "#include <stdio.h>");
        write(
            "system/stdio.h",
            "#include <features.h>\n#include \"stdio.h\"",
        );

        for (file, is_reached) in [
            ("second/features.h", true),
            ("first/features.h", true),
            ("system/forced.h", true),
            ("first/other.h", false),
            ("x.o", false),
        ] {
            let before = digest();
            write(file, "");
            assert_eq!(digest() != before, is_reached, "{file}");
        }
    }
}
