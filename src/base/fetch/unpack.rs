//! Unpacks a tar.gz or a tar.xz from a stream, and refuses one that could write outside its folder.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::OpenOptionsExt;
use tar::EntryType;

use super::ConsumeError;
use super::inflate::{Inflater, Packing};
use super::links::{Links, below_root};
use crate::base::error::{Blame, Problem};
use crate::base::types::Running;

/// A one-family tarball unpacks to 13 GB at most, in tens of thousands of entries.
const MOST_BYTES: u64 = 200 << 30;
const MOST_ENTRIES: u64 = 2_000_000;
/// A file of this size is sent to the disk as soon as it is written.
const LARGE_FILE: u64 = 1 << 20;
/// The tar crate holds a long name or an extended header in memory.
const LARGEST_HEADER: u64 = 1 << 20;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[diagnostic(help("nothing was installed; check the address, or choose another version"))]
pub enum ArchiveError {
    #[error(
        "the download is a web page, not an archive; a login page or a proxy may have answered in its place"
    )]
    WebPage,
    #[error("the archive is damaged or cut short: {0}")]
    Damaged(String),
    #[error("the archive is not safe to unpack: `{}` {reason}", path.display())]
    Unsafe { path: PathBuf, reason: &'static str },
    #[error("the archive holds more than the limit of 200 GiB or {MOST_ENTRIES} entries")]
    TooLarge,
}

impl Problem for ArchiveError {
    fn blame(&self) -> Blame {
        match self {
            Self::WebPage { .. } => Blame::Network,
            // A mirror or a proxy may have spoilt it.
            Self::Damaged { .. } => Blame::Unclear,
            Self::Unsafe { .. } | Self::TooLarge { .. } => Blame::Versions,
        }
    }
}

fn damaged(error: io::Error) -> ArchiveError {
    ArchiveError::Damaged(error.to_string().replace(char::is_control, "?"))
}

/// Unpacks what is wanted into the empty folder `root`, and gives the paths of the rest.
///
/// `size` is that of the packed stream, for the progress bar.
pub fn unpack(
    packed: &mut (dyn Read + Send),
    packing: Packing,
    root: &Path,
    is_wanted: &dyn Fn(&Path) -> bool,
    size: Option<u64>,
    step: &Running<'_>,
) -> Result<BTreeSet<PathBuf>, ConsumeError> {
    let mut start = Vec::new();
    packed.take(64).read_to_end(&mut start)?;
    if is_web_page(&start) {
        return Err(ArchiveError::WebPage.into());
    }
    let mut done = 0;
    let packed = Metered(start.chain(packed), |count| {
        done += count;
        step.advance(done, size);
        Ok(())
    });
    let mut tree = Tree {
        root,
        is_wanted,
        links: Links::default(),
        skipped: BTreeSet::new(),
        buffer: vec![0; 1 << 18],
    };
    std::thread::scope(|scope| extract(Inflater::spawn(scope, packed, packing), &mut tree))?;
    warn_of_left_out(&tree.links.create(root)?, step);
    Ok(tree.skipped)
}

/// The tree that is being written.
struct Tree<'a> {
    root: &'a Path,
    is_wanted: &'a dyn Fn(&Path) -> bool,
    links: Links,
    skipped: BTreeSet<PathBuf>,
    buffer: Vec<u8>,
}

fn is_web_page(start: &[u8]) -> bool {
    let text = String::from_utf8_lossy(start);
    text.trim_start_matches('\u{feff}')
        .trim_start()
        .starts_with('<')
}

fn warn_of_left_out(links: &[PathBuf], step: &Running<'_>) {
    let named = match links {
        [] => return,
        [only] => format!("{only:?}"),
        [first, others @ ..] => format!("{first:?}, and {} more", others.len()),
    };
    step.warn(format!(
        "left out a link that leaves the archive's tree: {named}"
    ));
}

fn extract(stream: impl Read, tree: &mut Tree<'_>) -> Result<(), ConsumeError> {
    // The tar crate may read this many bytes before it has to give the next entry.
    let allowance = Cell::new(LARGEST_HEADER);
    let mut archive = tar::Archive::new(Metered(stream, |count| {
        let Some(left) = allowance.get().checked_sub(count) else {
            return Err(io::Error::other("a header is too long"));
        };
        allowance.set(left);
        Ok(())
    }));
    let mut bytes = 0u64;
    for (count, entry) in (1..).zip(archive.entries().map_err(damaged)?) {
        let mut entry = entry.map_err(damaged)?;
        bytes = bytes.saturating_add(entry.size());
        if bytes > MOST_BYTES || count > MOST_ENTRIES {
            return Err(ArchiveError::TooLarge.into());
        }
        allowance.set(entry.size() + LARGEST_HEADER);
        extract_entry(&mut entry, tree)?;
    }
    // Reading to the end checks the stream's checksum. A whole tar ends in two empty blocks, and one has been read.
    allowance.set(MOST_BYTES);
    if io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)? < 512 {
        return Err(ArchiveError::Damaged("its end is missing".into()).into());
    }
    Ok(())
}

/// Writes a file or a folder. A link is only noted in `links`.
fn extract_entry(
    entry: &mut tar::Entry<'_, impl Read>,
    tree: &mut Tree<'_>,
) -> Result<(), ConsumeError> {
    let Tree {
        root,
        links,
        buffer,
        ..
    } = tree;
    let kind = entry.header().entry_type();
    if kind == EntryType::XGlobalHeader {
        return Ok(());
    }
    let path = inside(&entry.path().map_err(damaged)?)?;
    let target = entry.link_name().map_err(damaged)?;
    let target = target.unwrap_or_default().into_owned();
    // Skip a hard link whose target was skipped, since it is only another name for that file.
    let has_lost_its_file = kind == EntryType::Link
        && below_root(&target).is_some_and(|file| tree.skipped.contains(&file));
    if has_lost_its_file || !(tree.is_wanted)(&path) {
        // Read past the entry here, since the tar crate would do so in far smaller pieces.
        while entry.read(buffer).map_err(damaged)? > 0 {}
        if !kind.is_dir() {
            tree.skipped.insert(path);
        }
        return Ok(());
    }
    let folder = if kind.is_dir() {
        &path
    } else {
        path.parent().unwrap_or(&path)
    };
    fs_err::create_dir_all(root.join(folder))?;
    match kind {
        EntryType::Directory => {}
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            write_file(entry, &root.join(path), buffer)?;
        }
        EntryType::Symlink => {
            links.symbolic.insert(path, target);
        }
        EntryType::Link => links.hard.push((path, target)),
        _ => {
            let reason = "is a device or another special file";
            return Err(ArchiveError::Unsafe { path, reason }.into());
        }
    }
    Ok(())
}

fn inside(path: &Path) -> Result<PathBuf, ArchiveError> {
    below_root(path).ok_or_else(|| ArchiveError::Unsafe {
        path: path.to_owned(),
        reason: "lies outside the tree",
    })
}

fn write_file(
    entry: &mut tar::Entry<'_, impl Read>,
    path: &Path,
    buffer: &mut [u8],
) -> Result<(), ConsumeError> {
    let is_program = entry.header().mode().is_ok_and(|mode| mode & 0o100 != 0);
    let mut file = fs_err::OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(if is_program { 0o755 } else { 0o644 })
        .open(path)?;
    let mut left = entry.size();
    while left > 0 {
        let count = entry.read(buffer).map_err(damaged)?;
        if count == 0 {
            return Err(ArchiveError::Damaged("it ends in the middle of a file".into()).into());
        }
        file.write_all(&buffer[..count])?;
        left = left.saturating_sub(count as u64);
    }
    // Start writing a large file to the disk now, without waiting. The sync before publishing then has little to do.
    if entry.size() >= LARGE_FILE {
        let _ = rustix::fs::fadvise(file.file(), 0, None, rustix::fs::Advice::DontNeed);
    }
    Ok(())
}

/// A reader that reports the size of each read.
struct Metered<R, F: FnMut(u64) -> io::Result<()>>(R, F);

impl<R: Read, F: FnMut(u64) -> io::Result<()>> Read for Metered<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1(count as u64)?;
        Ok(count)
    }
}
