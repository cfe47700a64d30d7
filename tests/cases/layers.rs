//! The source keeps the order that docs/architecture.md describes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::support::*;

/// Each may use only those after it.
const LAYERS: [&str; 9] = [
    "cli", "actions", "judge", "deploy", "history", "server", "build", "diagnose", "base",
];

/// The names that follow `prefix` anywhere in a file, or in a folder's files.
fn named_after(prefix: &str, path: &Path) -> BTreeSet<String> {
    let pattern = regex::Regex::new(&format!(r"{prefix}(\w+|\{{[^;]*)")).unwrap();
    let first_word = regex::Regex::new(r"(?:^|[{,]\s*)(\w+)").unwrap();
    let mut names = BTreeSet::new();
    for entry in walkdir::WalkDir::new(path).into_iter().map(Result::unwrap) {
        if entry.path().extension().is_some_and(|it| it == "rs") {
            for found in pattern.captures_iter(&read(entry.path())) {
                names.extend(
                    first_word
                        .captures_iter(&found[1])
                        .map(|word| word[1].to_owned()),
                );
            }
        }
    }
    names
}

#[test]
fn each_layer_uses_only_those_below_it() {
    let source = fixture("../src");
    let mut expected = Vec::from(LAYERS);
    expected.push("main.rs");
    expected.sort();
    assert_eq!(names_in(&source), expected);

    for (place, layer) in LAYERS.iter().enumerate() {
        let used = named_after("crate::", &source.join(layer));
        assert!(used.contains("base"));
        for higher in &LAYERS[..place] {
            assert!(!used.contains(*higher), "{layer} uses {higher}");
        }
    }
}

#[test]
fn no_actions_use_each_other_in_a_circle() {
    let folder = fixture("../src/actions");
    let mut uses = BTreeMap::new();
    for file in names_in(&folder) {
        let path = folder.join(&file);
        let mut used = named_after("crate::actions::", &path);
        used.extend(named_after(
            "super::",
            &if path.is_dir() {
                path.join("mod.rs")
            } else {
                path
            },
        ));
        let name = file.trim_end_matches(".rs").to_owned();
        used.remove(&name);
        uses.insert(name, used);
    }
    assert!(uses["schedule"].contains("nightly"));

    let is_left = |uses: &BTreeMap<String, _>, name: &String| uses.contains_key(name);
    while let Some((name, _)) = uses
        .iter()
        .find(|(_, used)| !used.iter().any(|it| is_left(&uses, it)))
    {
        uses.remove(&name.clone());
    }

    assert!(uses.is_empty(), "a circle is among {:?}", uses.keys());
}
