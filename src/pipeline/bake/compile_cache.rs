//! ccache's settings, and what it saved.

use std::collections::BTreeMap;
use std::path::Path;

use crate::context::Context;

pub const LOG: &str = "ccache.log";

#[derive(Debug, Clone, Copy, Default, serde::Serialize)]
pub struct CacheUse {
    pub hits: usize,
    pub misses: usize,
    /// Failures to reach the remote storage. Each one only cost time.
    pub remote_errors: usize,
}

pub fn variables(cx: &Context, work: &Path) -> BTreeMap<String, String> {
    let cache = &cx.config.cache;
    let dir = cache
        .dir
        .clone()
        .unwrap_or_else(|| cx.store.root().join("cache/ccache"));
    // ccache fails the compile if it cannot write its own folder.
    let is_writable = fs_err::create_dir_all(&dir).is_ok()
        && rustix::fs::access(&dir, rustix::fs::Access::WRITE_OK).is_ok();
    if !is_writable {
        cx.progress.warn(format!(
            "the compile cache {} cannot be written, so it is not used",
            dir.display()
        ));
    }
    let variables = [
        ("CCACHE_DISABLE", (!is_writable).then(|| "1".into())),
        ("CCACHE_DIR", Some(dir.display().to_string())),
        ("CCACHE_CONFIGPATH", Some("/dev/null".into())),
        ("CCACHE_MAXSIZE", Some(cache.max_size.clone())),
        (
            "CCACHE_TEMPDIR",
            Some(work.join("tmp").display().to_string()),
        ),
        (
            "CCACHE_STATSLOG",
            Some(work.join(LOG).display().to_string()),
        ),
        // Clang's own headers lie in the store's toolchain, so paths are made relative from the store down.
        (
            "CCACHE_BASEDIR",
            Some(cx.store.root().display().to_string()),
        ),
        // The sources have only just been written, but nothing changes them during the build.
        (
            "CCACHE_SLOPPINESS",
            Some("include_file_mtime,include_file_ctime".into()),
        ),
        ("CCACHE_NOHASHDIR", Some("1".into())),
        ("CCACHE_REMOTE_STORAGE", cache.remote.clone()),
        ("CCACHE_SECONDARY_STORAGE", cache.remote.clone()), // its name before ccache 4.7
    ];
    variables
        .into_iter()
        .filter_map(|(name, value)| Some((name.to_owned(), value?)))
        .collect()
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
