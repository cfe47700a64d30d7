//! Reads ELF files: above all, what a program or a library asks of the dynamic loader.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, ReadCache, elf};

#[derive(Default)]
pub struct Needs {
    pub libraries: Vec<String>,
    /// The folders of its `DT_RPATH`, which wins over `LD_LIBRARY_PATH`.
    pub rpath: Vec<String>,
    /// The folders of its `DT_RUNPATH`, which loses to it.
    pub runpath: Vec<String>,
    /// The versions of the symbols that it takes from each library, such as `GLIBC_2.34`.
    pub versions: BTreeMap<String, BTreeSet<String>>,
}

/// `None` for anything but a 64-bit ELF file. Only the few pages that matter are read.
pub fn needs(path: &Path) -> Option<Needs> {
    let data = &ReadCache::new(std::fs::File::open(path).ok()?);
    let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, data).ok()?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();

    let dynamic = sections.dynamic_table(endian, data).ok()?;
    let mut needs = Needs::default();
    for entry in dynamic.iter() {
        let list = match entry.tag {
            elf::DT_NEEDED => &mut needs.libraries,
            elf::DT_RPATH => &mut needs.rpath,
            elf::DT_RUNPATH => &mut needs.runpath,
            _ => continue,
        };
        list.extend(
            text(dynamic.string(entry).ok()?)
                .split(':')
                .map(str::to_owned),
        );
    }

    if let Ok(Some((mut files, link))) = sections.gnu_verneed(endian, data) {
        let strings = sections.strings(endian, data, link).ok()?;
        while let Ok(Some((file, mut versions))) = files.next() {
            let library = text(file.file(endian, strings).ok()?);
            let names = needs.versions.entry(library).or_default();
            while let Ok(Some(version)) = versions.next() {
                names.insert(text(version.name(endian, strings).ok()?));
            }
        }
    }
    Some(needs)
}

/// The versions that a library's own symbols have. It is `None` for anything but a 64-bit ELF file.
pub fn defined_versions(path: &Path) -> Option<BTreeSet<String>> {
    let data = &ReadCache::new(std::fs::File::open(path).ok()?);
    let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, data).ok()?;
    let mut names = BTreeSet::new();
    if let Ok(Some((mut versions, link))) = sections.gnu_verdef(endian, data) {
        let strings = sections.strings(endian, data, link).ok()?;
        while let Ok(Some((_, mut own_names))) = versions.next() {
            let name = own_names.next().ok()??.name(endian, strings).ok()?;
            names.insert(String::from_utf8_lossy(name).into_owned());
        }
    }
    Some(names)
}

/// The content of one section of a 64-bit ELF file.
pub fn section<'a>(file: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let header = elf::FileHeader64::<Endianness>::parse(file).ok()?;
    let endian = header.endian().ok()?;
    let sections = header.sections(endian, file).ok()?;
    let (_, section) = sections.section_by_name(endian, name.as_bytes())?;
    section.data(endian, file).ok()
}

/// The numbers of a version such as `GLIBC_2.34`, by which it is sorted.
pub fn numbers_of(version: &str) -> Vec<u32> {
    let numbers = version.split(['_', '.']);
    numbers.filter_map(|number| number.parse().ok()).collect()
}

/// The libraries that loading `names` brings in, as far as `find` knows them.
pub fn closure(
    names: impl IntoIterator<Item = String>,
    find: impl Fn(&str) -> Option<PathBuf>,
) -> BTreeMap<String, PathBuf> {
    let mut found = BTreeMap::new();
    let mut pending = Vec::from_iter(names);
    while let Some(name) = pending.pop() {
        if !found.contains_key(&name)
            && !name.contains('/')
            && let Some(path) = find(&name)
        {
            pending.extend(needs(&path).unwrap_or_default().libraries);
            found.insert(name, path);
        }
    }
    found
}
