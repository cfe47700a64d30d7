//! Writes values into the commented examples.

use toml_edit::{DocumentMut, Item, Table, Value};

const HEADING: &str = "\
# A rocbake recipe. Every key is optional; a line that starts with # shows a default or an example.
# `rocbake build` builds it, and `rocbake plan` shows what that would do.
";
/// Each value in this is an example, which is either replaced or commented out.
const EXAMPLES: &str = include_str!("examples.toml");

/// A value to write, under its dotted key.
pub struct Setting {
    pub key: String,
    pub value: Value,
}

impl Setting {
    pub fn new(key: impl Into<String>, value: impl Into<Value>) -> Self {
        Self {
            key: key.into(),
            value: value.into(),
        }
    }
}

pub fn render(settings: Vec<Setting>) -> String {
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
