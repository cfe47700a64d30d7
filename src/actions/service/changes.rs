//! How one service differs from another. No secret is shown.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::base::types::{Service, holds_a_secret};
use crate::server::models::name_of;
use crate::server::workload::Workload;

/// One changed setting. `old` or `new` is `None` where the setting is absent.
#[derive(Serialize)]
pub struct ServiceChange {
    pub what: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl ServiceChange {
    pub fn between(old: &Service, new: &Service) -> Vec<Self> {
        let no_env = Default::default();
        // Leave out the projector and the draft. They come with the model, and the user did not set those flags.
        let [before, after] = [old, new].map(|service| {
            let alone = Service {
                projector: None,
                draft: None,
                ..service.clone()
            };
            Workload::of_service(&alone, &no_env)
        });
        let mut changes = Vec::new();
        let mut compare = |what: &str, old: Option<String>, new: Option<String>| {
            if old != new {
                changes.push(Self {
                    what: what.to_owned(),
                    old,
                    new,
                });
            }
        };

        let [old_model, mut new_model] =
            [&before, &after].map(|it| it.model.as_deref().map(name_of));
        if old_model == new_model && before.model != after.model {
            new_model = Some("its new upload".to_owned());
        }
        compare("model", old_model, new_model);
        compare("follows", Some(follows(old)), Some(follows(new)));
        compare(
            "flags",
            flags_only_in(&before, &after),
            flags_only_in(&after, &before),
        );
        compare("folder", Some(folder(old)), Some(folder(new)));
        let [before, after] = [before, after].map(|workload| workload.own_variables());
        for name in BTreeSet::from_iter(before.keys().chain(after.keys())) {
            let (old, new) = (before.get(name), after.get(name));
            let what = match name.as_str() {
                "LLAMA_API_KEY" => "key",
                "HF_TOKEN" => "token",
                name => name,
            };
            if !old
                .iter()
                .chain(&new)
                .any(|value| holds_a_secret(name, value))
            {
                compare(what, old.cloned(), new.cloned());
            } else if old != new {
                compare(
                    what,
                    old.map(|_| "the old one".to_owned()),
                    new.map(|_| "a new one".to_owned()),
                );
            }
        }
        changes
    }
}

fn follows(service: &Service) -> String {
    let variant = service.variant.as_deref();
    variant.unwrap_or("the current build").to_owned()
}

fn folder(service: &Service) -> String {
    service.folder.display().to_string()
}

fn flags_only_in(one: &Workload, other: &Workload) -> Option<String> {
    let flags = one.args.not_in(&other.args);
    (!flags.is_empty()).then(|| flags.to_string())
}
