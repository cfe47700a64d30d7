//! The names of files in the preprocessor's directives, under whatever condition they stand.

use bstr::ByteSlice;

/// A directive with one of these words can read a file. `__has_include` is among them.
const READING: [&str; 3] = ["include", "import", "embed"];

/// Whatever stands in quotes or angle brackets after a `#`, up to the end of that line and the lines that continue it.
///
/// An absolute path counts only in a directive that can read it. Elsewhere it is one that the program opens when it
/// runs.
pub fn names(text: &[u8]) -> Vec<&str> {
    let mut names = Vec::new();
    let mut rest = text;
    while let Some(start) = memchr::memchr(b'#', rest) {
        let (directive, after) = split_off_line(&rest[start..]);
        for open in memchr::memchr2_iter(b'"', b'<', directive) {
            let close = if directive[open] == b'<' { b'>' } else { b'"' };
            let (before, inside) = directive.split_at(open + 1);
            let can_read = || READING.iter().any(|word| before.contains_str(word));
            if let Some(length @ 1..) = memchr::memchr(close, inside)
                && (!inside.starts_with(b"/") || can_read())
            {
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
        assert_eq!(names(text), ["a/b.h", "c.h", "d.inc"]);
    }

    #[test]
    fn an_absolute_path_counts_only_where_it_can_be_read() {
        let text =
            b"#define CONF \"/etc/resolv.conf\"\n#include \"/a.h\"\n#if __has_include(</b.h>)";
        assert_eq!(names(text), ["/a.h", "/b.h"]);
    }
}
