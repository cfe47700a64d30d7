//! Reads one commit of a patch set. Of its repository's files, only the patches and `release.json` are fetched.

use indicatif::HumanBytes;

use super::PatchSetError;
use super::release::{self, Release};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::types::{PatchSetPin, SetFolder, Sha256, SourcePin};
use crate::build::recipe::LARGEST_PATCH;
use crate::build::recipe::patches::{is_a_cover_letter, is_a_diff};
use crate::build::source::Repository;
use crate::build::source::blobs::Blobs;

const MOST_PATCHES: usize = 1000;
/// This is the limit for all of a set's files together.
const LARGEST_SET: u64 = 4 * LARGEST_PATCH;

pub struct Series {
    pub pin: PatchSetPin,
    /// They are in the order in which they are applied.
    pub(super) files: Vec<PatchFile>,
}

pub(super) struct PatchFile {
    pub name: String,
    pub content: Vec<u8>,
}

/// A file of the repository, which may not have been fetched yet.
struct Listed {
    name: String,
    blob: String,
    size: Option<u64>,
}

impl Series {
    pub fn read(cx: &Context, source: &SourcePin, folder: &SetFolder) -> Result<Self> {
        let repository = Repository::open(cx, &source.asked.location())?;
        repository.set_apart()?;
        repository.require(source)?;
        let mut pin = PatchSetPin {
            folder: folder.clone(),
            release: None,
            base: None,
            result: None,
            patches: Sha256::of(""),
            source: source.clone(),
        };

        let mut files = read_files(&repository, &pin, &folder.in_git(), |name| {
            is_a_diff(name) || name == release::FILE
        })?;
        let beside_the_patches = files
            .extract_if(.., |file| file.name == release::FILE)
            .next();
        files.sort_by_key(|file| numbers_in(&file.name));
        let base_commit = files.iter().find_map(release::base_commit);
        files.retain(|file| !is_a_cover_letter(&file.name));
        if files.is_empty() {
            return Err(PatchSetError::NoPatches {
                set: pin.to_string(),
                folder: folder.clone(),
            }
            .into());
        }

        let release = release_of(&repository, &pin, beside_the_patches, &files)?;
        pin.release = release.name();
        release
            .check(&files)
            .map_err(|reason| PatchSetError::broken(&pin, reason))?;
        let hashes: Vec<_> = files.iter().map(|file| Sha256::of(&file.content)).collect();
        pin.patches = Sha256::of_value(&hashes);
        pin.base = release.base.or(base_commit);
        pin.result = release.tree;
        Ok(Self { pin, files })
    }
}

/// Patches go by the numbers in their names, so `block-9` comes before `block-10`. A name without any comes last.
fn numbers_in(name: &str) -> Vec<u64> {
    let runs = name.split(|c: char| !c.is_ascii_digit());
    runs.filter_map(|digits| digits.parse().ok())
        .chain([u64::MAX])
        .collect()
}

fn release_of(
    repository: &Repository<'_>,
    pin: &PatchSetPin,
    beside_the_patches: Option<PatchFile>,
    patches: &[PatchFile],
) -> Result<Release> {
    let parse = |file: PatchFile| {
        Release::parse(&file.content).map_err(|reason| PatchSetError::broken(pin, reason))
    };
    if let Some(file) = beside_the_patches {
        return Ok(parse(file)?);
    }
    let Some(at_the_top) = read_files(repository, pin, "", |name| name == release::FILE)?.pop()
    else {
        return Ok(Release::default());
    };
    // A `release.json` at the top describes the default folder. It counts for another folder only if it lists its
    // patches.
    match parse(at_the_top) {
        release if pin.folder.in_git() == *SetFolder::default() => Ok(release?),
        Ok(release) if release.lists_any_of(patches) => Ok(release),
        _ => Ok(Release::default()),
    }
}

/// The wanted files of one folder. Those that are not here yet are fetched.
fn read_files(
    repository: &Repository<'_>,
    pin: &PatchSetPin,
    folder: &str,
    is_wanted: fn(&str) -> bool,
) -> Result<Vec<PatchFile>> {
    let list = || list(repository, &pin.source, folder, is_wanted);
    let mut listed = list()?;
    if listed.len() > MOST_PATCHES {
        return Err(
            PatchSetError::broken(pin, format!("it has more than {MOST_PATCHES} patches")).into(),
        );
    }
    let missing = listed.iter().filter(|file| file.size.is_none());
    let missing: Vec<_> = missing.map(|file| file.blob.as_str()).collect();
    if !missing.is_empty() {
        repository.fetch_blobs(&missing)?;
        listed = list()?;
    }
    if listed.iter().filter_map(|file| file.size).sum::<u64>() > LARGEST_SET {
        let reason = format!(
            "its patches are larger than the limit of {}",
            HumanBytes(LARGEST_SET)
        );
        return Err(PatchSetError::broken(pin, reason).into());
    }

    let mut blobs = Blobs::open(&repository.git)?;
    let mut files = Vec::new();
    for Listed { name, blob, .. } in listed {
        files.push(PatchFile {
            name,
            content: blobs.read(&blob)?.to_vec(),
        });
    }
    Ok(files)
}

/// A folder that is not there has no files.
fn list(
    repository: &Repository<'_>,
    source: &SourcePin,
    folder: &str,
    is_wanted: fn(&str) -> bool,
) -> Result<Vec<Listed>> {
    let inside = format!("{folder}/");
    let mut arguments = vec![
        "--literal-pathspecs",
        "ls-tree",
        "-z",
        "--long",
        &source.tree,
    ];
    if !folder.is_empty() {
        arguments.extend(["--", &inside]);
    }
    let mut files = Vec::new();
    for line in repository.git.run(&arguments)?.split('\0') {
        let (details, path) = line.split_once('\t').unwrap_or_default();
        let name = path.strip_prefix(&inside).unwrap_or(path);
        if let [_, "blob", blob, size] = details.split_whitespace().collect::<Vec<_>>()[..]
            && is_wanted(name)
        {
            files.push(Listed {
                name: name.to_owned(),
                blob: blob.to_owned(),
                size: size.parse().ok(),
            });
        }
    }
    Ok(files)
}
