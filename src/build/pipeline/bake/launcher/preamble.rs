//! Tells whether a file starts with the precompiled header.

use std::path::{Path, PathBuf};

const HEADER: &str = "common.cuh";
/// The chain of first includes is two or three files long.
const DEEPEST: usize = 8;

/// Whether the first thing that the compiler would see in `file` is [`HEADER`], maybe by way of other headers.
///
/// Only then does reading it first change nothing. Any macro, condition or code ahead of it rules the file out.
pub fn starts_with_header(file: &Path, header: &Path) -> bool {
    let chain = std::iter::successors(Some(file.to_owned()), |file| {
        let text = std::fs::read_to_string(file).ok()?;
        locate(first_include(&text)?, file, header)
    });
    let real = header.canonicalize().ok();
    chain
        .take(DEEPEST)
        .any(|file| file.ends_with(HEADER) && file.canonicalize().ok() == real)
}

/// The name in the `#include "name"` that `text` starts with.
fn included(text: &str) -> Option<&str> {
    text.strip_prefix('#')?
        .trim_start()
        .strip_prefix("include")?
        .trim_start()
        .strip_prefix('"')?
        .split('"')
        .next()
}

/// Finds an included file. It looks beside `named_in`, and then in the folder above the header's, which is on the
/// include path.
fn locate(name: &str, named_in: &Path, header: &Path) -> Option<PathBuf> {
    let folders = [named_in.parent()?, header.parent()?.parent()?];
    folders
        .map(|folder| folder.join(name))
        .into_iter()
        .find(|path| path.is_file())
}

fn first_include(mut text: &str) -> Option<&str> {
    loop {
        text = text.trim_start();
        text = if let Some(rest) = text.strip_prefix("/*") {
            rest.split_once("*/")?.1
        } else if text.starts_with("//") || text.starts_with("#pragma once") {
            text.split_once('\n')
                .filter(|(line, _)| !line.trim_end().ends_with('\\'))?
                .1
        } else {
            return included(text);
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_comments_may_come_before_the_include() {
        assert_eq!(
            first_include("// a\n/* b\n*/ #pragma once\n\n#include \"../x.cuh\"\n"),
            Some("../x.cuh")
        );
        assert_eq!(
            first_include("#define USE_CUB\n#include \"common.cuh\""),
            None
        );
        assert_eq!(
            first_include("#if A\n#include \"common.cuh\"\n#endif"),
            None
        );
        assert_eq!(
            first_include("#include <cmath>\n#include \"common.cuh\""),
            None
        );
    }
}
