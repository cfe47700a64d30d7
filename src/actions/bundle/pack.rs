//! Packs the members into a tar.gz that records no time and no owner, and only the modes 644 and 755.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::TempPath;

use super::members::{Member, Members};
use crate::base::context::Context;
use crate::base::types::Step;

/// The caller renames the file, so that it appears under its name only once it is whole.
pub fn into_temporary(
    cx: &Context,
    members: &Members,
    folder: &Path,
    label: &str,
) -> io::Result<TempPath> {
    fs_err::create_dir_all(folder)?;
    let file = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(folder)?;
    pack(cx, members, file.as_file(), label)?;
    file.as_file().sync_all()?;
    Ok(file.into_temp_path())
}

fn pack(cx: &Context, members: &Members, file: &File, label: &str) -> io::Result<()> {
    let step = cx.progress.start(Step::Bundle, label);
    let gzip = GzEncoder::new(BufWriter::new(file), Compression::new(4));
    let mut archive = tar::Builder::new(gzip);
    let total = members.iter().len() as u64;
    for (done, (name, member)) in (0..).zip(members.iter()) {
        step.advance(done, Some(total));
        append(&mut archive, name, member)?;
    }
    archive.into_inner()?.finish()?.flush()
}

fn append(archive: &mut tar::Builder<impl Write>, name: &Path, member: &Member) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_mtime(0);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mode(0o644);
    header.set_size(0);
    match member {
        Member::File(path) => {
            let metadata = fs_err::metadata(path)?;
            header.set_size(metadata.len());
            let is_program = metadata.permissions().mode() & 0o100 != 0;
            if is_program {
                header.set_mode(0o755);
            }
            archive.append_data(&mut header, name, fs_err::File::open(path)?)
        }
        Member::Link(target) => {
            header.set_entry_type(tar::EntryType::Symlink);
            archive.append_link(&mut header, name, target)
        }
        Member::Text(text) => {
            header.set_size(text.len() as u64);
            archive.append_data(&mut header, name, text.as_slice())
        }
    }
}
