//! What a program or a library asks of the dynamic loader.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use object::read::elf::FileHeader;
use object::{Endianness, ReadCache, elf};

#[derive(Default)]
pub struct Needs {
    pub libraries: Vec<String>,
    /// The folders of its `DT_RPATH`, which wins over `LD_LIBRARY_PATH`.
    pub rpath: Vec<String>,
    /// The folders of its `DT_RUNPATH`, which loses to it.
    pub runpath: Vec<String>,
    /// The newest `GLIBC_x.y` among the symbol versions.
    pub glibc: Option<Vec<u32>>,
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
        while let Ok(Some((_, mut versions))) = files.next() {
            while let Ok(Some(version)) = versions.next() {
                let name = version.name(endian, strings).map(text).unwrap_or_default();
                needs.glibc = needs.glibc.max(glibc_version(&name));
            }
        }
    }
    Some(needs)
}

fn glibc_version(symbol_version: &str) -> Option<Vec<u32>> {
    let numbers = symbol_version.strip_prefix("GLIBC_")?.split('.');
    numbers.map(|number| number.parse().ok()).collect()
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
