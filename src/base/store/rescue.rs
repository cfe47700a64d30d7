//! Files that the user has put into a build's folder are not deleted with the build.

use std::io;
use std::path::{Path, PathBuf};

use super::{Area, Build, Store};
use crate::base::host::{entries, file_name};
use crate::base::types::Progress;

const OWN: [&str; 5] = ["bin", "rocm", "build.log", Build::MANIFEST, Build::LICENCES];

impl Store {
    /// Moves the user's files out of a build that is about to be removed. Does nothing for a path that is not a build.
    pub fn rescue_files(&self, build: &Path) -> io::Result<()> {
        if build.parent() != Some(&self.area(Area::Builds)) {
            return Ok(());
        }
        for file in foreign_files(build) {
            let mut target = self
                .rescued_path(build)
                .join(file.strip_prefix(build).unwrap_or(&file));
            while target.symlink_metadata().is_ok() {
                target.add_extension("later");
            }
            fs_err::create_dir_all(target.parent().unwrap_or(&target))?;
            fs_err::rename(file, target)?;
        }
        Ok(())
    }

    pub fn mention_rescued_files(&self, build: &Path, progress: &(dyn Progress + 'static)) {
        let folder = self.rescued_path(build);
        if build.parent() == Some(&self.area(Area::Builds)) && folder.exists() {
            progress.warn(format!(
                "the files that you had put into that build are now in {}",
                folder.display()
            ));
        }
    }

    fn rescued_path(&self, build: &Path) -> PathBuf {
        self.root().join("your-files").join(file_name(build))
    }
}

/// The files in a build's folder that the user put there. Without a manifest, all of `bin` counts as the build's own.
fn foreign_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = entries(folder);
    files.retain(|path| !OWN.contains(&file_name(path)) && file_name(path) != ".next-link");
    let Ok(Some(build)) = Build::open(folder) else {
        return files;
    };
    let bin = build.bin();
    for entry in walkdir::WalkDir::new(&bin).into_iter().flatten() {
        let name = entry
            .path()
            .strip_prefix(&bin)
            .unwrap_or(entry.path())
            .to_string_lossy();
        if !entry.file_type().is_dir() && !build.manifest.files.contains_key(&*name) {
            files.push(entry.into_path());
        }
    }
    files
}
