//! The flags of a llama-server, each with its values.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use crate::base::flags;
use crate::base::types::text::{join, quote_sh};
use crate::base::types::{FileChoice, HubName, Invalid};

/// A flag as it was typed, with the values that follow it.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
pub struct Argument {
    pub flag: String,
    pub values: Vec<String>,
}

/// A list of flags, in which a flag is found by any of its spellings. Its `Display` leaves out the secrets.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize)]
pub struct ServerArgs(Vec<Argument>);

impl Argument {
    pub fn is(&self, flag: &str) -> bool {
        flags::main_name(&self.flag) == flags::main_name(flag)
    }

    /// Whether it is this flag or its opposite.
    fn sets(&self, flag: &str) -> bool {
        flags::setting(&self.flag) == flags::setting(flag)
    }

    pub fn is_secret(&self) -> bool {
        flags::takes_a_secret(&self.flag)
    }

    fn takes_as_a_value(&self, word: &str) -> bool {
        // A key may start with a hyphen.
        if self.is_secret() && self.values.is_empty() {
            return true;
        }
        !word.starts_with('-') || word.parse::<f64>().is_ok() || word.contains(char::is_whitespace)
    }

    /// Whether a part of its value names a file, which may not exist yet.
    fn is_path(&self, part: &str) -> bool {
        let is_socket = self.is("--host") && part.ends_with(".sock");
        is_socket || (flags::takes_a_path(&self.flag) && !part.is_empty())
    }
}

impl ServerArgs {
    pub fn parse(words: &[String]) -> Self {
        let mut arguments: Vec<Argument> = Vec::new();
        for word in words {
            if let Some(last) = arguments.last_mut()
                && last.takes_as_a_value(word)
            {
                last.values.push(word.clone());
                continue;
            }
            // Split `--api-key=SECRET`. The server refuses that form, and would repeat the secret in its error.
            let (flag, values) = match word.split_once('=') {
                Some((flag, secret)) if flags::takes_a_secret(flag) => (flag, vec![secret.into()]),
                _ => (word.as_str(), Vec::new()),
            };
            arguments.push(Argument {
                flag: flag.to_owned(),
                values,
            });
        }
        Self(arguments)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Argument> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|argument| argument.is(flag))
    }

    /// Whether it has this flag or its opposite.
    pub fn sets(&self, flag: &str) -> bool {
        self.0.iter().any(|argument| argument.sets(flag))
    }

    /// Of a flag that is given twice, the server takes the last.
    pub fn value(&self, flag: &str) -> Option<&str> {
        let argument = self.0.iter().rfind(|argument| argument.is(flag))?;
        argument.values.first().map(String::as_str)
    }

    /// Takes out a flag and its opposite.
    pub fn remove(&mut self, flag: &str) {
        self.0.retain(|argument| !argument.sets(flag));
    }

    /// Takes out `-hf` and `--hf-file`, and gives the model that they name.
    pub fn take_hub_name(&mut self) -> Result<Option<HubName>, Invalid> {
        let Some(typed) = self.value("--hf-repo") else {
            return Ok(None);
        };
        let mut name: HubName = typed.parse()?;
        if let Some(path) = self.value("--hf-file") {
            name.file = FileChoice::Path(path.to_owned());
        }
        self.remove("--hf-repo");
        self.remove("--hf-file");
        Ok(Some(name))
    }

    /// Sets a flag, unless the user has.
    pub fn set_default(&mut self, flag: &str, value: &str) {
        if !self.has(flag) {
            self.0.push(Argument {
                flag: flag.to_owned(),
                values: vec![value.to_owned()],
            });
        }
    }

    /// Sets a flag, whatever the user said.
    pub fn set(&mut self, flag: &str, value: &str) {
        self.remove(flag);
        self.set_default(flag, value);
    }

    /// Gives each flag of `changes` its new values, and keeps the others.
    pub fn merge(&mut self, changes: &Self) {
        let changes = changes.not_in(self);
        self.0.retain(|argument| !changes.sets(&argument.flag));
        self.0.extend(changes.0);
    }

    /// The flags that `other` lacks, has with other values, or has the opposite of.
    pub fn not_in(&self, other: &Self) -> Self {
        let differs =
            |argument: &&Argument| self.uses_of(&argument.flag) != other.uses_of(&argument.flag);
        self.iter().filter(differs).cloned().collect()
    }

    pub fn mean_the_same_as(&self, other: &Self) -> bool {
        self.not_in(other).is_empty() && other.not_in(self).is_empty()
    }

    /// The main name and the values, for each time that a flag or its opposite is given.
    fn uses_of(&self, flag: &str) -> Vec<(String, &[String])> {
        let given = self.iter().filter(|argument| argument.sets(flag));
        given
            .map(|it| (flags::main_name(&it.flag), it.values.as_slice()))
            .collect()
    }

    /// Makes the relative paths start at `folder`, so that they mean the same from anywhere.
    pub fn anchored(mut self, folder: &Path) -> Self {
        for argument in &mut self.0 {
            let Some(value) = argument.values.first() else {
                continue;
            };
            let anchor = |part: &str| {
                if argument.is_path(part) {
                    return folder.join(part).display().to_string();
                }
                part.to_owned()
            };
            argument.values[0] = join(value.split(',').map(anchor), ",");
        }
        self
    }

    /// Whether the server would read or write anything by a path that starts at `folder`.
    pub fn depend_on(&self, folder: &Path) -> bool {
        let is_there =
            |value: &String| Path::new(value).is_relative() && folder.join(value).exists();
        self.clone().anchored(folder) != *self
            || self
                .iter()
                .flat_map(|argument| &argument.values)
                .any(is_there)
    }

    pub fn without_secrets(&self) -> Self {
        let mut public = Vec::new();
        for argument in self.iter() {
            if !argument.is_secret() {
                public.push(argument.clone());
            }
        }
        Self(public)
    }

    /// The secret flags as variables, by name. `env` holds the variables that the program would get anyway.
    pub fn secrets(&self, env: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        let mut secrets = BTreeMap::new();
        for argument in self.iter().filter(|argument| argument.is_secret()) {
            let Some(variable) = flags::variable(&argument.flag) else {
                continue;
            };
            let mut values = Vec::new();
            // The server accepts every API key, from flags or the variable, so they are joined. Of two tokens it takes
            // the last.
            if argument.is("--api-key") {
                values.extend(secrets.get(variable).or(env.get(variable)));
            }
            values.extend(&argument.values);
            let joined = join(values, ",");
            secrets.insert(variable.to_owned(), joined);
        }
        secrets
    }

    pub fn words(&self) -> Vec<String> {
        let mut words = Vec::new();
        for argument in self.iter() {
            words.push(argument.flag.clone());
            words.extend_from_slice(&argument.values);
        }
        words
    }
}

impl FromIterator<Argument> for ServerArgs {
    fn from_iter<I: IntoIterator<Item = Argument>>(arguments: I) -> Self {
        Self(arguments.into_iter().collect())
    }
}

impl fmt::Display for ServerArgs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.without_secrets().words();
        f.write_str(&join(words.iter().map(|word| quote_sh(word)), " "))
    }
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;

    use super::*;

    pub fn typed(line: &str) -> ServerArgs {
        let words: Vec<_> = line.split_whitespace().map(str::to_owned).collect();
        ServerArgs::parse(&words)
    }

    #[test]
    fn a_flag_is_found_by_any_spelling_and_the_last_one_counts() {
        let args = typed("-c 1 --ctx_size 2 -t -1");
        assert_eq!(args.value("-c"), Some("2"));
        assert_eq!(args.value("--threads"), Some("-1"));
    }

    #[test]
    fn a_merge_changes_only_what_it_names() {
        let mut args = typed("--port 1 -c 9 -ot a -ot b --jinja");
        args.merge(&typed("--ctx-size 2 --port 1 -ot c -ot d"));
        assert_eq!(
            args.to_string(),
            "--port 1 --jinja --ctx-size 2 -ot c -ot d"
        );
    }

    #[test]
    fn a_switch_takes_the_place_of_its_opposite_in_any_spelling() {
        for (old, new) in [
            ("--no-jinja", "--jinja"),
            ("--jinja --no-jinja", "--jinja"),
            ("-nkvo", "--kv_offload"),
            ("--webui", "--no-ui"),
            ("--no-mmproj", "--mmproj-auto"),
        ] {
            let mut args = typed(old);
            args.merge(&typed(new));
            assert_eq!(args.to_string(), new);
        }
    }

    #[test]
    fn flags_that_only_look_like_opposites_both_stay() {
        let mut args = typed("--host ::1 --mmproj a");
        args.merge(&typed("--no-host --no-mmproj"));
        assert_eq!(
            args.to_string(),
            "--host ::1 --mmproj a --no-host --no-mmproj"
        );
    }

    #[test]
    fn only_paths_are_anchored() {
        let args = typed("--lora a,/b --host ::1,s.sock --alias a").anchored("/srv".as_ref());
        assert_eq!(
            args.to_string(),
            "--lora /srv/a,/b --host ::1,/srv/s.sock --alias a"
        );
    }

    #[test]
    fn every_key_reaches_the_variable() {
        let env = BTreeMap::from([("LLAMA_API_KEY".to_owned(), "a".to_owned())]);
        let secrets = typed("--api-key b --api_key=c -hft d --hf-token e").secrets(&env);
        assert_eq!(secrets["LLAMA_API_KEY"], "a,b,c");
        assert_eq!(secrets["HF_TOKEN"], "e");
    }

    const FLAGS: &str =
        "((-c|--ctx-size|--port|-ot|--new) [0-9] |(--jinja|--no-jinja|-kvo|-nkvo) ){0,6}";

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_secret_is_never_shown(
            before in FLAGS,
            flag in "(--api[-_]key|--hf[-_]token)[ =]|-hft ",
            secret in "-{0,2}SECRET[a-z=,]{0,4}",
            after in FLAGS,
        ) {
            let args = typed(&format!("{before}{flag}{secret} {after}"));
            prop_assert_eq!(args.to_string(), typed(&format!("{before}{after}")).to_string());
            prop_assert!(args.secrets(&BTreeMap::new()).into_values().eq([secret]));
        }

        #[test]
        fn a_merged_switch_is_there_without_its_opposite(old in FLAGS) {
            let mut merged = typed(&old);
            merged.merge(&typed("--jinja --no-kv-offload"));
            prop_assert!(merged.has("--jinja") && !merged.has("--no-jinja"));
            prop_assert!(merged.has("-nkvo") && !merged.has("-kvo"));
        }

        #[test]
        fn after_a_merge_nothing_is_left_to_change(old in FLAGS, changes in FLAGS) {
            let changes = typed(&changes);
            let mut merged = typed(&old);
            merged.merge(&changes);
            prop_assert!(changes.not_in(&merged).is_empty());
            prop_assert!(typed(&old).not_in(&merged).iter().all(|lost| changes.sets(&lost.flag)));
        }
    }
}
