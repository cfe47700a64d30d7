//! Writes a commented recipe to start from.

use std::io::Write;
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::OpenOptionsExt;
use toml_edit::{DocumentMut, Item, Table, Value};

use crate::context::Context;
use crate::error::Result;
use crate::model::{Invalid, RecipeRef};
use crate::recipe::{self, RecipeError, Request, Variant};

const HEADING: &str = "\
# A rocbake recipe. Every key is optional; a line that starts with # shows a default or an example.
# `rocbake build` builds it, and `rocbake plan` shows what that would do.
";
/// Each value in this is an example, which is either replaced or commented out.
const EXAMPLES: &str = include_str!("init.toml");

/// A value to write, under its dotted key.
struct Setting {
    key: String,
    value: Value,
}

/// Writes what `from` selects into a new file, and gives that file's path. `file` may be a folder.
pub fn write(cx: &Context, file: &Path, from: Request) -> Result<PathBuf> {
    let host = &cx.host;
    let state = cx.store.state()?;
    let mut path = host.anchor(&host.cwd, file);
    if path.is_dir() {
        path.push("rocbake.toml");
    }
    if path.symlink_metadata().is_ok() {
        return Err(RecipeError::Exists(path).into());
    }

    let selection = recipe::select(from, host, &state)?;
    let settings = match recipe::load(selection, host, &state) {
        Ok(variant) => {
            if let RecipeRef::File(original) = &variant.selection.recipe
                && original.parent() != path.parent()
            {
                cx.progress.note(
                    "relative paths were copied as they are, and now start from the new file",
                );
            }
            settings_of(&variant)?
        }
        Err(error) if matches!(error.downcast(), Some(RecipeError::NoGpu)) => {
            cx.progress
                .warn("no AMD GPU was found, so set `targets` in the file");
            Vec::new()
        }
        Err(error) => return Err(error),
    };
    let has_env = settings
        .iter()
        .any(|setting| setting.key.starts_with("env."));
    let mut file = fs_err::OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(if has_env { 0o600 } else { 0o666 })
        .open(&path)?;
    file.write_all(render(settings).as_bytes())?;
    Ok(path)
}

/// Every value that the variant's layers set, earliest first. The name stays with the original.
fn settings_of(variant: &Variant) -> Result<Vec<Setting>> {
    let mut settings = Vec::new();
    for origin in &variant.origins {
        let value = match origin.key.as_str() {
            "name" => continue,
            "targets" => variant
                .recipe
                .targets
                .iter()
                .map(ToString::to_string)
                .collect(),
            key => origin.value.parse().map_err(|_| {
                let expected = format!("a form that can be copied: write it as `{key} = [...]`");
                Invalid::new(&origin.value, expected)
            })?,
        };
        settings.push(Setting {
            key: origin.key.clone(),
            value,
        });
    }
    Ok(settings)
}

fn render(settings: Vec<Setting>) -> String {
    let mut document: DocumentMut = EXAMPLES.parse().expect("the embedded examples are valid");
    comment_out_unset(&mut document, "", &settings);
    for Setting { key, value } in settings {
        set(&mut document, &key, value);
    }
    format!("{HEADING}\n{document}")
}

/// `prefix` is what the dotted keys of this table start with.
fn comment_out_unset(table: &mut Table, prefix: &str, settings: &[Setting]) {
    for (mut key, item) in table.iter_mut() {
        let dotted = format!("{prefix}{}", key.get());
        if let Some(inner) = item.as_table_mut() {
            comment_out_unset(inner, &format!("{dotted}."), settings);
        } else if !settings.iter().any(|setting| setting.key == dotted) {
            let decor = key.leaf_decor_mut();
            let above = decor.prefix().and_then(|text| text.as_str());
            decor.set_prefix(format!("{}# ", above.unwrap_or_default()));
        }
    }
}

fn set(root: &mut Table, dotted: &str, value: Value) {
    let Some((name, key)) = dotted.split_once('.') else {
        put(root, dotted, Item::Value(value));
        return;
    };
    if !root.contains_table(name) {
        let mut table = Table::new();
        table.set_dotted(true);
        put(root, name, Item::Table(table));
    }
    if let Some(table) = root[name].as_table_mut() {
        put(table, key, Item::Value(value));
    }
}

/// Puts an item in place of its example or of its earlier value, or else at the start of its table.
fn put(table: &mut Table, key: &str, item: Item) {
    if let Some(old) = table.get_mut(key) {
        *old = item;
        return;
    }
    table.insert(key, item);
    let rank = |other: &toml_edit::Key| if other.get() == key { 0 } else { 1 };
    table.sort_values_by(|a, _, b, _| rank(a).cmp(&rank(b)));
}
