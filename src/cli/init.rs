use std::io::Write;
use std::path::PathBuf;

use serde_json::json;

use super::App;
use crate::error::Result;
use crate::model::text::{join, quote_sh};
use crate::model::{GfxTarget, RecipeRef};
use crate::recipe::{self, Origin, RecipeError, Request};

/// Write a commented recipe for this machine
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rocbake init\n  rocbake init my.toml --from rx6700xt")]
pub struct Args {
    #[arg(default_value = "rocbake.toml")]
    file: PathBuf,
    /// Start from this recipe or variant
    #[arg(long, value_name = "RECIPE", default_value = "auto")]
    from: String,
    /// Write it for this GPU; may be repeated
    #[arg(long = "target", value_name = "GFX", value_parser = GfxTarget::parse_list)]
    targets: Vec<std::vec::Vec<GfxTarget>>,
}

impl Args {
    pub fn run(self, app: &App) -> Result<()> {
        let (host, state) = (&app.cx.host, app.cx.store.state()?);
        let path = host.anchor(&host.cwd, &self.file);
        let path = if path.is_dir() {
            path.join("rocbake.toml")
        } else {
            path
        };
        if path.symlink_metadata().is_ok() {
            return Err(RecipeError::Exists(path).into());
        }
        let request = Request {
            recipe: Some(self.from),
            targets: self.targets.concat(),
            ..Request::default()
        };
        let mut text = include_str!("init.toml").to_owned();
        match recipe::load(recipe::select(request, host, &state)?, host, &state) {
            Ok(variant) => {
                let targets = format!(
                    "[{}]",
                    join(
                        variant
                            .recipe
                            .targets
                            .iter()
                            .map(|target| format!("\"{target}\"")),
                        ", "
                    )
                );
                let copied = variant.origins.iter().filter(|origin| origin.key != "name");
                copied.for_each(|Origin { key, value, .. }| {
                    set(
                        &mut text,
                        key,
                        if key == "targets" { &targets } else { value },
                    )
                });
                if matches!(&variant.selection.recipe, RecipeRef::File(from) if from.parent() != path.parent())
                {
                    app.cx.progress.note(
                        "relative paths were copied as they are, and now start from the new file",
                    );
                }
            }
            Err(error) if matches!(error.downcast(), Some(RecipeError::NoGpu)) => {
                app.cx
                    .progress
                    .warn("no AMD GPU was found, so set `targets` in the file");
            }
            Err(error) => return Err(error),
        }
        fs_err::File::create_new(&path)?.write_all(text.as_bytes())?;
        let argument = if path == host.cwd.join("rocbake.toml") {
            String::new()
        } else {
            format!(" {}", quote_sh(&self.file.to_string_lossy()))
        };
        app.report(&json!({ "path": path }), || {
            out!(
                "Wrote {}\n\nNext: rocbake build{argument}",
                app.short(&path)
            )
        })
    }
}

/// Puts a value in place of its example or of its earlier value, or else at the start of its table.
fn set(text: &mut String, key: &str, value: &str) {
    let (table, key) = key.split_once('.').unwrap_or(("", key));
    let start = text
        .find(&format!("\n[{table}]\n"))
        .map(|at| at + table.len() + 3);
    let (start, key) = match start {
        Some(start) => (start, key.to_owned()),
        None => (
            text.find("\n\n").unwrap_or(0) + 1,
            if table.is_empty() {
                key.to_owned()
            } else {
                format!("{table}.{key}")
            },
        ),
    };
    let section = &text[start..];
    let section = &section[..section.find("\n[").unwrap_or(section.len())];
    let old = [format!("\n{key} = "), format!("\n# {key} = ")]
        .iter()
        .find_map(|line| section.find(line));
    let (from, to) = old.map_or((0, 0), |at| {
        (
            at,
            section[at + 1..]
                .find('\n')
                .map_or(section.len(), |end| at + 1 + end),
        )
    });
    text.replace_range(
        start + from..start + to,
        &format!("\n{key} = {}", value.replace('\n', "\n ")),
    );
}
