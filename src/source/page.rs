//! llama-server's web page.
//!
//! Left alone, the build runs npm or downloads whatever page is newest. A page that is already in the tree wins over
//! both, so rocbake puts a pinned one there.

use std::path::PathBuf;

use super::Tree;
use crate::context::Context;
use crate::context::KeptDownload;
use crate::error::{Blame, Problem, Result};
use crate::fetch::unpack;
use crate::host::entries;
use crate::model::{FilePin, Location, PagePin, Sha256, Step};
use crate::store::Scratch;

const BUCKET: &str = "https://huggingface.co/buckets/ggml-org/llama-ui/resolve";
const RELEASES: &str = "https://github.com/ggml-org/llama.cpp/releases/download";
pub const SCRIPT: &str = "scripts/ui-assets.cmake";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{0} holds no index.html")]
#[diagnostic(help(
    "`rocbake update` looks again, and `ui = false` under [build] does without the page"
))]
struct NoPage(Location);

impl Problem for NoPage {
    fn blame(&self) -> Blame {
        Blame::Network
    }
}

/// Whether a finished page is part of the source.
pub fn is_built_in(tree: &Tree) -> bool {
    tree.paths()
        .any(|path| path.contains("ui/") && path.ends_with("/dist/index.html"))
}

/// Older sources carry the page themselves.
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

fn addresses(cx: &Context, tag: u64) -> Vec<Location> {
    let in_bucket = |base: &Location| base.join(&format!("b{tag}/dist.tar.gz"));
    match &cx.config.mirrors.ui {
        Some(mirror) => vec![in_bucket(mirror)],
        None => vec![
            in_bucket(&Location::fixed(BUCKET)),
            Location::fixed(RELEASES).join(&format!("b{tag}/llama-b{tag}-ui.tar.gz")),
        ],
    }
}

/// A page that cannot be had costs a warning, not the build.
pub fn pin(cx: &Context, tag: u64) -> PagePin {
    let file = addresses(cx, tag).iter().find_map(|url| {
        download(cx, url).unwrap_or_else(|error| {
            cx.progress
                .warn(format!("the web page could not be had: {error}"));
            None
        })
    });
    PagePin { tag, file }
}

fn download(cx: &Context, url: &Location) -> Result<Option<FilePin>> {
    if cx.http.probe(url)?.is_none() {
        return Ok(None);
    }
    let beside = url
        .reveal()
        .replacen(".tar.gz", ".tar.gz.sha256", 1)
        .parse()?;
    let published = cx
        .http
        .text(&beside, 4096)?
        .and_then(|text| text.split_whitespace().next()?.parse().ok());
    Ok(Some(open(cx, url, published)?.0))
}

/// Unpacks the archive, and finds the page in it: GitHub's has a folder around it.
fn open(
    cx: &Context,
    url: &Location,
    sha256: Option<Sha256>,
) -> Result<(FilePin, (Scratch, PathBuf))> {
    KeptDownload::reserve(cx, url, sha256)?.read(5, &mut |packed| {
        let folder = cx.store.scratch()?;
        unpack(
            packed,
            folder.path(),
            None,
            &cx.progress.start(Step::Unpack, "the web page"),
        )?;
        let mut places = [folder.path().to_owned()]
            .into_iter()
            .chain(entries(folder.path()));
        let page = places
            .find(|place| place.join("index.html").is_file())
            .ok_or_else(|| NoPage(url.clone()))?;
        Ok((folder, page))
    })
}

fn address(cx: &Context, tag: u64, file: &FilePin) -> Location {
    cx.config
        .mirrors
        .ui
        .as_ref()
        .and_then(|_| addresses(cx, tag).pop())
        .unwrap_or_else(|| file.url.clone())
}

/// Makes sure that the store holds the pinned page.
pub fn keep(cx: &Context, pin: &PagePin) -> Result<()> {
    pin.file.iter().try_for_each(|file| {
        KeptDownload::keep(cx, &address(cx, pin.tag, file), file.sha256).map(drop)
    })
}

pub fn add_to(cx: &Context, pin: &PagePin, tree: &mut Tree) -> Result<()> {
    let Some(file) = &pin.file else { return Ok(()) };
    let (_, (_unpacked, page)) = open(cx, &address(cx, pin.tag, file), Some(file.sha256))?;
    tree.put_folder(&destination(tree)?, &page)
}
