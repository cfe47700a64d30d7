//! A service's key and address outlast every switch, even where they came from a recipe's variables.

use super::Variables;
use super::address::{DEFAULT_PORT, LOOPBACK};
use crate::base::flags::{self, ServerArgs};
use crate::base::types::Service;

/// The flags that decide access, each with its default. A flag without a default, such as a key, may be added later.
const ACCESS: [(&str, Option<&str>); 8] = [
    ("--host", Some(LOOPBACK)),
    ("--port", Some(DEFAULT_PORT)),
    ("--api-prefix", None),
    ("--api-key", None),
    ("--api-key-file", None),
    ("--ssl-key-file", None),
    ("--ssl-cert-file", None),
    ("--cors-origins", None),
];

/// Why a service gets other variables than before.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// The user has edited the service's recipe. A new value there, such as a new key, is intended and takes effect.
    Edit,
    Switch,
}

/// The variables that keep the service's address and key unchanged, when its recipe's go from `old` to `new`.
pub fn to_keep(service: &Service, old: &Variables, new: &Variables, cause: Cause) -> Variables {
    let args = ServerArgs::parse(&service.args);
    let mut kept = Variables::new();
    for (flag, default) in ACCESS {
        let name = flags::variable(flag).expect("each of these flags has a variable");
        let before = old.get(name).map(String::as_str);
        let offered = new.get(name).map(String::as_str);
        let is_set_by_the_user = args.has(flag) || service.env.contains_key(name);
        let is_edited = cause == Cause::Edit && offered.is_some() && offered != before;
        let in_force = service
            .kept
            .get(name)
            .map(String::as_str)
            .or(before)
            .or(default);
        if let Some(value) = in_force
            && !is_set_by_the_user
            && !is_edited
            && in_force != offered.or(default)
        {
            kept.insert(name.to_owned(), value.to_owned());
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::server::workload::{Address, Workload};

    fn recipe() -> impl Strategy<Value = Variables> {
        let names = prop::sample::select(vec!["LLAMA_API_KEY", "LLAMA_ARG_HOST", "LLAMA_ARG_PORT"]);
        prop::collection::btree_map(names.prop_map(str::to_owned), "[12]", 0..4)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_switch_moves_a_server_or_changes_its_key(recipes in prop::collection::vec(recipe(), 2..6)) {
            let mut service = Service::default();
            for pair in recipes.windows(2) {
                let before = Workload::of_service(&service, &pair[0]);
                service.kept = to_keep(&service, &pair[0], &pair[1], Cause::Switch);
                let after = Workload::of_service(&service, &pair[1]);

                prop_assert_eq!(Address::of(&before).to_string(), Address::of(&after).to_string());
                prop_assert!(before.key().is_none() || before.key() == after.key());
            }
        }

        #[test]
        fn a_key_that_is_edited_in_the_recipe_replaces_the_old_one(old in recipe(), kept in recipe()) {
            let new = Variables::from([("LLAMA_API_KEY".to_owned(), "new".to_owned())]);
            let mut service = Service { kept, ..Service::default() };

            service.kept = to_keep(&service, &old, &new, Cause::Edit);

            prop_assert_eq!(Workload::of_service(&service, &new).key(), Some("new".to_owned()));
        }
    }
}
