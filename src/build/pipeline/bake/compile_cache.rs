//! ccache's settings, and what it saved.

use std::collections::BTreeMap;
use std::path::Path;

use super::Caching;
use crate::base::context::Context;

pub const LOG: &str = "ccache.log";

#[derive(Debug, Clone, Copy, Default, serde::Serialize)]
pub struct CacheUse {
    pub hits: usize,
    pub misses: usize,
    /// Failures to reach the remote storage. Each one only cost time.
    pub remote_errors: usize,
}

pub fn variables(cx: &Context, work: &Path, caching: Caching) -> BTreeMap<String, String> {
    let cache = &cx.config.cache;
    let dir = cache
        .dir
        .clone()
        .unwrap_or_else(|| cx.store.compile_cache_path());
    let mut variables = vec![
        ("CCACHE_DIR", dir.display().to_string()),
        ("CCACHE_CONFIGPATH", "/dev/null".into()),
        ("CCACHE_MAXSIZE", cache.max_size.to_string()),
        ("CCACHE_TEMPDIR", work.join("tmp").display().to_string()),
        ("CCACHE_STATSLOG", work.join(LOG).display().to_string()),
        // Clang's own headers lie in the store's toolchain, so paths are made relative from the store down.
        ("CCACHE_BASEDIR", cx.store.root().display().to_string()),
        // The sources have only just been written, but nothing changes them during the build.
        (
            "CCACHE_SLOPPINESS",
            "include_file_mtime,include_file_ctime".into(),
        ),
        ("CCACHE_NOHASHDIR", "1".into()),
    ];
    if caching == Caching::Renewed {
        variables.push(("CCACHE_RECACHE", "1".into()));
    }
    if let Some(remote) = &cache.remote {
        variables.push(("CCACHE_REMOTE_STORAGE", remote.to_string()));
        // The name of the same setting before ccache 4.7.
        variables.push(("CCACHE_SECONDARY_STORAGE", remote.to_string()));
    }
    // ccache fails the compile if it cannot write its own folder.
    if !can_write(&dir) {
        cx.progress.warn(format!(
            "the compile cache {} cannot be written, so it is not used",
            dir.display()
        ));
        variables.push(("CCACHE_DISABLE", "1".into()));
    }
    variables
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

fn can_write(dir: &Path) -> bool {
    fs_err::create_dir_all(dir).is_ok()
        && rustix::fs::access(dir, rustix::fs::Access::WRITE_OK).is_ok()
}

pub fn usage(work: &Path) -> CacheUse {
    let log = std::fs::read_to_string(work.join(LOG)).unwrap_or_default();
    let count = |events: &[&str]| log.lines().filter(|line| events.contains(line)).count();
    CacheUse {
        hits: count(&["direct_cache_hit", "preprocessed_cache_hit"]),
        misses: count(&["cache_miss"]),
        remote_errors: count(&["remote_storage_error", "remote_storage_timeout"]),
    }
}
