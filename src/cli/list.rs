//! `list`.

use indicatif::HumanBytes;
use serde::Serialize;

use super::json::BuildJson;
use super::{App, print};
use crate::actions::list::{self, Listed};
use crate::base::error::Result;
use crate::base::types::{Backend, Name, text};

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    build: BuildJson<'a>,
    size: u64,
    newest_of: &'a [Name],
}

impl<'a> Json<'a> {
    fn new(listed: &'a Listed) -> Self {
        Self {
            build: BuildJson::new(&listed.build, listed.is_current),
            size: listed.size,
            newest_of: &listed.newest_of,
        }
    }
}

pub fn run(app: &App) -> Result<()> {
    let builds = list::builds(&app.cx.store)?;
    let documents: Vec<_> = builds.iter().map(Json::new).collect();
    app.report(&documents, || in_words(app, &builds))
}

fn in_words(app: &App, builds: &[Listed]) {
    if builds.is_empty() {
        out!("There are no builds yet. `rocbake build` makes one.");
        return;
    }
    let heading = ["  ID", "VARIANT", "LLAMA.CPP", "ROCM", "MADE", "SIZE"];
    print::table(&heading, builds.iter().map(row));
    let mut note = "* is the current build".to_owned();
    if builds.iter().any(|listed| listed.newest_of.is_empty()) {
        note += "; a name in brackets is a variant that is on another build";
    }
    app.cx.progress.note(note);
}

fn row(listed: &Listed) -> [String; 6] {
    let manifest = &listed.build.manifest;
    let mark = if listed.is_current { "*" } else { " " };
    let variants = if listed.newest_of.is_empty() {
        format!("({})", listed.build.variant)
    } else {
        text::join(&listed.newest_of, ", ")
    };
    let rocm = match manifest.recipe.main_backend() {
        Some(Backend::Hip) => text::join(manifest.pins.rocm_version(), ""),
        Some(Backend::Vulkan) => "Vulkan".to_owned(),
        None => "CPU".to_owned(),
    };
    let made = manifest.created.map(|time| time.strftime("%F").to_string());
    [
        format!("{mark} {:.8}", manifest.id),
        variants,
        format!("{:.14}", manifest.pins.built_source().reference),
        rocm,
        made.unwrap_or_default(),
        HumanBytes(listed.size).to_string(),
    ]
}
