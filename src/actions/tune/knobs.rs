//! Which settings of a flag are worth a try. knobs.toml has the list.

use serde::Deserialize;

use crate::base::flags::ServerArgs;
use crate::server::help::Help;
use crate::server::models::gguf::Shape;

/// The rest of a GPU's memory goes to the context and to working space.
const SHARE_FOR_WEIGHTS: f64 = 0.85;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Knob {
    pub name: String,
    flag: String,
    only_if: Option<Condition>,
    with: Option<[String; 2]>,
    default: Option<i64>,
    values: Vec<i64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Condition {
    DraftHead,
    TooLarge,
}

/// What is known of the model, and of the GPUs that it is to run on.
pub struct Load {
    pub shape: Shape,
    pub memory: Option<u64>,
}

impl Knob {
    /// The knobs that can matter for this model with these arguments.
    pub fn all_for(load: &Load, arguments: &ServerArgs) -> Vec<Self> {
        #[derive(Deserialize)]
        struct Table {
            knob: Vec<Knob>,
        }
        let mut knobs = toml::from_str::<Table>(include_str!("knobs.toml"))
            .expect("the embedded list is valid")
            .knob;
        knobs.retain(|knob| match knob.only_if {
            None => true,
            Some(Condition::DraftHead) => load.shape.draft_layers > 0,
            Some(Condition::TooLarge) => {
                load.shape.experts > 0 && knob.starting_point(load, arguments).is_some()
            }
        });
        knobs
    }

    /// The arguments with each other value of this flag.
    pub fn alternatives(
        &self,
        load: &Load,
        arguments: &ServerArgs,
        help: &Help,
    ) -> Vec<ServerArgs> {
        let mut base = arguments.clone();
        if let Some([other, value]) = &self.with {
            if !help.lists(other) || !help.mentions(value) {
                return Vec::new();
            }
            base.set_default(other, value);
        }
        if !help.lists(&self.flag) {
            return Vec::new();
        }
        let mut values = self.values.clone();
        if self.only_if == Some(Condition::TooLarge) {
            let start = self.starting_point(load, arguments).unwrap_or(0);
            values = values
                .iter()
                .map(|step| {
                    start
                        .saturating_add(*step)
                        .clamp(0, load.shape.layers.into())
                })
                .collect();
            values.dedup();
            base.remove("--cpu-moe");
        }
        let present = self.value_in(arguments).or(self.default);
        let with_value = |value: i64| {
            let mut changed = base.clone();
            changed.set(&self.flag, &value.to_string());
            changed
        };
        values
            .into_iter()
            .filter(|value| Some(*value) != present)
            .map(with_value)
            .collect()
    }

    fn value_in(&self, arguments: &ServerArgs) -> Option<i64> {
        arguments.value(&self.flag)?.parse().ok()
    }

    /// How many layers' experts must stay on the CPU. A model that fits gives `None`.
    fn starting_point(&self, load: &Load, arguments: &ServerArgs) -> Option<i64> {
        if let Some(own) = self.value_in(arguments) {
            return Some(own);
        }
        let share_that_fits = load.memory? as f64 * SHARE_FOR_WEIGHTS / load.shape.size as f64;
        (share_that_fits < 1.0)
            .then(|| (f64::from(load.shape.layers) * (1.0 - share_that_fits)).ceil() as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tried(shape: Shape, arguments: &str, help: &str) -> Vec<String> {
        let load = Load {
            shape,
            memory: Some(16 << 30),
        };
        let arguments = ServerArgs::parse(&Vec::from_iter(arguments.split(' ').map(str::to_owned)));
        let knobs = Knob::all_for(&load, &arguments);
        let all = knobs
            .iter()
            .flat_map(|knob| knob.alternatives(&load, &arguments, &Help::from(help.to_owned())));
        all.map(|arguments| arguments.words().join(" ")).collect()
    }

    #[test]
    fn only_what_the_model_has_and_the_build_lists_is_tried() {
        let shape = |experts, draft_layers, gibibytes: u64| Shape {
            layers: 40,
            experts,
            draft_layers,
            size: gibibytes << 30,
            ..Shape::default()
        };
        let drafts = "--spec-draft-n-max N\n--spec-type none,draft-mtp";

        assert_eq!(
            tried(shape(0, 0, 30), "-c 9 -ub 256", "-ub N\n--n-cpu-moe N"),
            ["-c 9 -ub 512", "-c 9 -ub 1024", "-c 9 -ub 2048"]
        );
        assert_eq!(
            tried(shape(8, 0, 10), "-c 9", &format!("--n-cpu-moe N\n{drafts}")),
            [""; 0]
        );
        assert_eq!(
            tried(shape(8, 0, 27), "-cmoe", "--n-cpu-moe N")[2],
            "--n-cpu-moe 20"
        );
        assert_eq!(
            tried(shape(8, 0, 27), "-ncmoe 39", "--n-cpu-moe N"),
            ["--n-cpu-moe 35", "--n-cpu-moe 37", "--n-cpu-moe 40"]
        );
        assert_eq!(
            tried(shape(0, 1, 1), "-c 9", drafts)[0],
            "-c 9 --spec-type draft-mtp --spec-draft-n-max 1"
        );
        assert_eq!(
            tried(
                shape(0, 1, 1),
                "-c 9",
                "--spec-draft-n-max N\n--spec-type none"
            ),
            [""; 0]
        );
    }
}
