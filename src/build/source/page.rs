//! llama-server's web page.
//!
//! Left alone, the build runs npm or downloads whatever page is newest. A page that is already in the tree wins over
//! both, so rocbake puts a pinned one there.

use std::path::PathBuf;

use super::Tree;
use crate::base::context::{Context, KeptDownload};
use crate::base::error::{Blame, Error, Problem, Result};
use crate::base::fetch::{Packing, unpack};
use crate::base::host::entries;
use crate::base::store::Scratch;
use crate::base::types::{FilePin, Location, PagePin, Sha256, Step};

const BUCKET: &str = "https://huggingface.co/buckets/ggml-org/llama-ui/resolve";
const RELEASES: &str = "https://github.com/ggml-org/llama.cpp/releases/download";
/// The page unpacks to about this many times its size.
const GROWTH: u64 = 5;
pub const SCRIPT: &str = "scripts/ui-assets.cmake";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
enum PageError {
    #[error("{0} holds no index.html")]
    #[diagnostic(help(
        "`rocbake update` looks again, and `ui = false` under [build] does without the page"
    ))]
    NoIndex(Location),

    #[error("llama-server's web page cannot be had just now: {0}")]
    #[diagnostic(help(
        "run this again later; `ui = false` under [build] in a recipe does without the page"
    ))]
    Unreachable(String),
}

impl Problem for PageError {
    fn blame(&self) -> Blame {
        Blame::Network
    }
}

/// Whether a finished page is part of the source.
pub fn is_built_in(tree: &Tree) -> bool {
    tree.paths()
        .any(|path| path.contains("ui/") && path.ends_with("/dist/index.html"))
}

/// Whether the source downloads its page during the build. Older sources carry the page themselves.
pub fn is_downloaded_by(tree: &Tree) -> bool {
    tree.has(SCRIPT) && !is_built_in(tree)
}

/// The script looks in `dist` beside the CMakeLists.txt that calls it, which upstream moves now and then.
fn destination(tree: &Tree) -> Result<String> {
    let mut caller = "tools/ui".to_owned();
    tree.each(
        |path| path.ends_with("/CMakeLists.txt"),
        |path, _, text| {
            if memchr::memmem::find(text, SCRIPT.as_bytes()).is_some() {
                caller = path.trim_end_matches("/CMakeLists.txt").to_owned();
            }
            Ok(())
        },
    )?;
    Ok(caller + "/dist")
}

fn in_bucket(bucket: &Location, tag: u64) -> Location {
    bucket.join(&format!("b{tag}/dist.tar.gz"))
}

fn addresses(cx: &Context, tag: u64) -> Vec<Location> {
    match &cx.config.mirrors.ui {
        Some(mirror) => vec![in_bucket(mirror, tag)],
        None => vec![
            in_bucket(&Location::fixed(BUCKET), tag),
            Location::fixed(RELEASES).join(&format!("b{tag}/llama-b{tag}-ui.tar.gz")),
        ],
    }
}

/// "No page" is pinned only if every host clearly says that it has none.
pub fn pin(cx: &Context, tag: u64) -> Result<PagePin> {
    let mut outage = None;
    for url in addresses(cx, tag) {
        match download(cx, &url) {
            Ok(None) => {}
            Ok(file) => return Ok(PagePin { tag, file }),
            Err(error) if matches!(error.downcast(), Some(PageError::NoIndex(_))) => {
                cx.progress.warn(error.to_string())
            }
            Err(error) if error.blame() == Blame::Network => outage = outage.or(Some(error)),
            Err(error) => return Err(error),
        }
    }
    match outage {
        Some(error) => Err(PageError::Unreachable(error.to_string()).into()),
        None => Ok(PagePin { tag, file: None }),
    }
}

fn download(cx: &Context, url: &Location) -> Result<Option<FilePin>> {
    if cx.http.probe(url)?.for_certain(url)?.is_none() {
        return Ok(None);
    }
    let (file, _) = open(cx, url, published_hash(cx, url)?)?;
    Ok(Some(file))
}

fn published_hash(cx: &Context, url: &Location) -> Result<Option<Sha256>> {
    let beside = url.reveal().replacen(".tar.gz", ".tar.gz.sha256", 1);
    let text = cx.http.text(&beside.parse()?, 4096)?;
    let text = text.found().unwrap_or_default();
    let hash = text.split_whitespace().next();
    Ok(hash.and_then(|hash| hash.parse().ok()))
}

/// A page on the disk, for as long as this lives.
struct Unpacked {
    folder: PathBuf,
    _scratch: Scratch,
}

/// Unpacks the archive, and finds the page in it: GitHub's has a folder around it.
fn open(cx: &Context, url: &Location, sha256: Option<Sha256>) -> Result<(FilePin, Unpacked)> {
    KeptDownload::reserve(cx, url, sha256)?.read(GROWTH, &mut |packed| {
        let scratch = cx.store.scratch()?;
        let root = scratch.path();
        let step = cx.progress.start(Step::Unpack, "the web page");
        unpack(packed, Packing::Gzip, root, &|_| true, None, &step)?;
        let mut places = std::iter::once(root.to_owned()).chain(entries(root));
        let Some(folder) = places.find(|place| place.join("index.html").is_file()) else {
            return Err(Error::from(PageError::NoIndex(url.clone())).into());
        };
        Ok(Unpacked {
            folder,
            _scratch: scratch,
        })
    })
}

/// A mirror stands in for the host that the page was pinned from.
fn address(cx: &Context, tag: u64, file: &FilePin) -> Location {
    match &cx.config.mirrors.ui {
        Some(mirror) => in_bucket(mirror, tag),
        None => file.url.clone(),
    }
}

/// Makes sure that the store holds the pinned page.
pub fn keep(cx: &Context, pin: &PagePin) -> Result<()> {
    if let Some(file) = &pin.file {
        KeptDownload::keep(cx, &address(cx, pin.tag, file), file.sha256)?;
    }
    Ok(())
}

pub fn add_to(cx: &Context, pin: &PagePin, tree: &mut Tree) -> Result<()> {
    let Some(file) = &pin.file else { return Ok(()) };
    let (_, page) = open(cx, &address(cx, pin.tag, file), Some(file.sha256))?;
    let destination = destination(tree)?;
    for entry in walkdir::WalkDir::new(&page.folder) {
        let entry = entry?;
        if entry.file_type().is_file()
            && let Ok(name) = entry.path().strip_prefix(&page.folder)
        {
            let mut content = fs_err::read(entry.path())?;
            // llama.cpp can embed an empty file only if it compresses the page, which rocbake turns off.
            if content.is_empty() {
                content.push(b'\n');
            }
            tree.put(&format!("{destination}/{}", name.display()), content)?;
        }
    }
    Ok(())
}
