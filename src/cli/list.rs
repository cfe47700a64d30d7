use serde::Serialize;

use super::json::BuildJson;
use super::{App, print};
use crate::error::Result;
use crate::model::Name;
use crate::store::{Build, State, disk_usage};

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    build: BuildJson<'a>,
    size: u64,
    newest_of: &'a [Name],
}

pub fn run(app: &App) -> Result<()> {
    let state = app.cx.store.state()?;
    let rows = app.cx.store.builds().into_iter().map(|build| {
        let heads = heads(&state, &build);
        let current = state
            .current
            .as_ref()
            .filter(|current| current.id == *build.id())
            .map(|current| &current.variant);
        let variant = current.or(heads.first()).unwrap_or(&build.variant).clone();
        (disk_usage(&build.path), heads, Build { variant, ..build })
    });
    let rows: Vec<_> = rows.collect();
    let documents = rows.iter().map(|(size, heads, build)| Json {
        build: BuildJson::new(build, state.is_current(build.id())),
        size: *size,
        newest_of: heads,
    });
    app.report(&documents.collect::<Vec<_>>(), || {
        if rows.is_empty() {
            return out!("There are no builds yet. `rocbake build` makes one.");
        }
        let cells = rows.iter().map(|(size, heads, build)| {
            let pins = &build.manifest.pins;
            [
                format!(
                    "{} {:.8}",
                    if state.is_current(build.id()) {
                        "*"
                    } else {
                        " "
                    },
                    build.id()
                ),
                if heads.is_empty() {
                    format!("({})", build.variant)
                } else {
                    crate::model::text::join(heads, ", ")
                },
                format!("{:.14}", pins.built_source().reference),
                pins.toolchain
                    .version
                    .as_ref()
                    .map(ToString::to_string)
                    .unwrap_or_default(),
                build
                    .manifest
                    .created
                    .map(|time| time.strftime("%F").to_string())
                    .unwrap_or_default(),
                print::size(*size),
            ]
        });
        print::table(
            &["  ID", "VARIANT", "LLAMA.CPP", "ROCM", "MADE", "SIZE"],
            cells,
        );
        app.cx
            .progress
            .note("* is current; a variant in brackets points at another build");
    })
}

/// The variants whose link points at this build.
fn heads(state: &State, build: &Build) -> Vec<Name> {
    let heads = state
        .variants
        .iter()
        .filter(|(_, variant)| variant.head().is_some_and(|head| head.id == *build.id()));
    heads.map(|(name, _)| name.clone()).collect()
}
