//! Every file that a compile could read, found without running the compiler.
//!
//! The compiler's own list names only what it read last time, and only on the host's side. That misses a new header
//! that shadows an old one, and a file that `__has_include` now finds. So this follows every name in every directive,
//! under whatever condition, into every folder that is searched. It finds too much, but never too little.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::types::Sha256;

const FOLDER_FLAGS: [&str; 4] = ["-I", "-isystem", "-iquote", "-idirafter"];
const HEADER_FLAGS: [&str; 4] = ["-include", "--include=", "--include", "-imacros"];
const OUTPUT_FLAGS: [&str; 4] = ["-o", "-MF", "-MT", "-MQ"];

pub struct Reach {
    /// It covers which name leads to which content, and no folder's path, so it is the same in every store.
    pub digest: Sha256,
    files: HashSet<FileId>,
}

/// The device and the inode.
type FileId = (u64, u64);

impl Reach {
    /// `built_in` and `implied` are the folders and the headers that the compiler uses without being told to.
    pub fn of(arguments: &[String], built_in: Vec<PathBuf>, implied: &[&str]) -> Self {
        let mut walk = Walk::default();
        let named = walk.read_command(arguments);
        walk.folders.extend(built_in);
        for name in named.into_iter().chain(implied.iter().copied()) {
            walk.look_up(name, Path::new("."));
        }
        while let Some((folder, text)) = walk.unscanned.pop() {
            for name in names_in_directives(&text) {
                walk.look_up(name, &folder);
            }
        }
        Self {
            digest: Sha256::of_value(&walk.finds),
            files: walk.scanned.into_keys().map(|(file, _)| file).collect(),
        }
    }

    pub fn holds(&self, path: &Path) -> bool {
        file_id(path).is_some_and(|id| self.files.contains(&id))
    }
}

#[derive(Default)]
struct Walk {
    folders: Vec<PathBuf>,
    /// The names that have been looked for in [`Self::folders`].
    searched: HashSet<String>,
    /// A file counts again in another folder, since a link to it looks for its own includes beside the link.
    scanned: HashMap<(FileId, Option<FileId>), Sha256>,
    /// Each text with the folder that it lies in.
    unscanned: Vec<(PathBuf, Vec<u8>)>,
    lookups: usize,
    /// For each file that was found: by which look-up, in which folder, and with what content.
    finds: Vec<(usize, usize, Sha256)>,
}

impl Walk {
    /// Notes the folders to search, and gives whatever else in the command may name a file.
    fn read_command<'a>(&mut self, arguments: &'a [String]) -> Vec<&'a str> {
        let mut named = Vec::new();
        let mut arguments = arguments.iter().map(String::as_str);
        while let Some(argument) = arguments.next() {
            if OUTPUT_FLAGS.contains(&argument) {
                arguments.next();
            } else if let Some(folder) = value(&FOLDER_FLAGS, argument, &mut arguments) {
                self.folders.push(folder.into());
            } else if let Some(header) = value(&HEADER_FLAGS, argument, &mut arguments) {
                named.push(header);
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
            for index in 0..self.folders.len() {
                self.visit(&self.folders[index].join(name), index + 1);
            }
        }
    }

    /// `place` tells the folders apart.
    fn visit(&mut self, path: &Path, place: usize) {
        let Some(file) = regular_file(path) else {
            return;
        };
        let folder = path.parent().unwrap_or(path);
        let content = *self
            .scanned
            .entry((file, file_id(folder)))
            .or_insert_with(|| {
                // The compiler will report a file that cannot be read, if it really needs it.
                let text = std::fs::read(path).unwrap_or_default();
                let content = Sha256::of(&text);
                self.unscanned.push((folder.to_owned(), text));
                content
            });
        self.finds.push((self.lookups, place, content));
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

/// Whatever stands in quotes or angle brackets after a `#`, up to the end of that line and the lines that continue it.
fn names_in_directives(text: &[u8]) -> Vec<&str> {
    let mut names = Vec::new();
    let mut rest = text;
    while let Some(start) = memchr::memchr(b'#', rest) {
        let (directive, after) = split_off_line(&rest[start..]);
        for open in memchr::memchr2_iter(b'"', b'<', directive) {
            let close = if directive[open] == b'<' { b'>' } else { b'"' };
            let inside = &directive[open + 1..];
            if let Some(length @ 1..) = memchr::memchr(close, inside) {
                names.extend(std::str::from_utf8(&inside[..length]));
            }
        }
        rest = after;
    }
    names
}

fn split_off_line(text: &[u8]) -> (&[u8], &[u8]) {
    let is_continued = |end: usize| text[..end].trim_ascii_end().ends_with(b"\\");
    let end = memchr::memchr_iter(b'\n', text).find(|end| !is_continued(*end));
    text.split_at(end.unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_in_any_directive() {
        let text = b"#include <a/b.h>\nputs(\"no\");\n # if 0 && \\\r\n __has_include(\"c.h\")\n#define D \"d.inc\"";
        assert_eq!(names_in_directives(text), ["a/b.h", "c.h", "d.inc"]);
    }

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
        let digest = || Reach::of(&arguments, vec![root.path().join("system")], &[]).digest;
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
