//! Settings that give up some speed or memory to keep clear of known faults. safe_settings.toml has the list.

use serde::Deserialize;

use crate::base::flags::ServerArgs;
use crate::base::types::Backend;
use crate::server::help::Help;
use crate::server::workload::Workload;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SafeSetting {
    #[serde(default)]
    flags: Vec<String>,
    pub variable: Option<(String, String)>,
    backend: Option<Backend>,
    #[serde(default)]
    pub alone: bool,
    pub effect: String,
}

impl SafeSetting {
    /// The safe settings that the build takes, and that the workload does not have already.
    pub fn all_for(workload: &Workload, backends: &[Backend], help: &Help) -> Vec<Self> {
        let mut settings = Self::all();
        settings.retain(|setting| {
            let args = setting.args();
            let is_new = match &setting.variable {
                Some((name, value)) => workload.variable(name) != Some(value),
                None => !args.not_in(&workload.args).is_empty(),
            };
            is_new
                && setting
                    .backend
                    .is_none_or(|backend| backends.contains(&backend))
                && args.iter().all(|argument| help.may_take(&argument.flag))
        });
        settings
    }

    fn all() -> Vec<Self> {
        #[derive(Deserialize)]
        struct Table {
            setting: Vec<SafeSetting>,
        }
        let table = toml::from_str::<Table>(include_str!("safe_settings.toml"));
        table.expect("the embedded list is valid").setting
    }

    pub fn args(&self) -> ServerArgs {
        ServerArgs::parse(&self.flags)
    }

    pub fn words(&self) -> String {
        match &self.variable {
            Some((name, value)) => format!("{name}={value}"),
            None => self.args().to_string(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_settings_that_are_tried_together_do_not_contradict_each_other() {
        let mut together = ServerArgs::default();
        for setting in SafeSetting::all().iter().filter(|setting| !setting.alone) {
            assert!(setting.flags.is_empty() == setting.variable.is_some());
            assert!(!setting.args().iter().any(|it| together.sets(&it.flag)));
            together.merge(&setting.args());
        }
    }
}
