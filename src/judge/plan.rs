//! The one order of the gates: for a server with one model, for a router, and for further services.

use std::path::PathBuf;

use super::GateSettings;
use crate::base::types::{Gate, Name};
use crate::server::router::UsableModel;
use crate::server::workload::Workload;

/// These gates need no model, so they normally run without pausing the services.
const WITHOUT_A_MODEL: [Gate; 3] = [Gate::Starts, Gate::Device, Gate::Ops];
/// The first two share one load of the server.
pub const WITH_A_MODEL: [Gate; 3] = [Gate::Answers, Gate::Speed, Gate::Perplexity];

/// What one server runs.
pub struct Served {
    /// The name of a further service. `None` for the gates' main workload.
    pub service: Option<Name>,
    pub workload: Workload,
    /// The router's models that the gates may check, the likeliest first. It is empty for a server with one model.
    pub routed: Vec<UsableModel>,
}

/// Some gates, and the models to run them with. A stage runs only if no earlier one has failed.
pub struct Stage {
    pub service: Option<Name>,
    pub settings: GateSettings,
    /// Every model that is in use is judged. The others are tried only until one model has given a result of its own.
    pub models: Vec<UsableModel>,
}

impl Stage {
    pub fn gates(&self) -> Vec<Gate> {
        let mut gates = [&WITHOUT_A_MODEL[..], &WITH_A_MODEL, &[Gate::Command]].concat();
        gates.retain(|gate| self.settings.wants(*gate));
        gates
    }
}

impl Served {
    pub fn models(&self) -> impl Iterator<Item = &PathBuf> {
        let routed = self.routed.iter().map(|model| &model.workload);
        routed
            .chain([&self.workload])
            .flat_map(|workload| &workload.model)
    }

    fn as_a_whole(&self, settings: GateSettings) -> Stage {
        let whole = UsableModel {
            workload: self.workload.clone(),
            is_in_use: true,
        };
        Stage {
            service: self.service.clone(),
            settings,
            models: vec![whole],
        }
    }

    fn model_by_model(&self, settings: GateSettings) -> Stage {
        let mut stage = self.as_a_whole(settings);
        if !self.routed.is_empty() {
            stage.models.clone_from(&self.routed);
        }
        stage
    }
}

/// The `others` are further services. Only the `answers` gate runs for them.
pub fn plan(settings: &GateSettings, main: &Served, others: &[Served]) -> Vec<Stage> {
    let mut stages = if main.routed.is_empty() {
        vec![main.as_a_whole(settings.clone())]
    } else {
        vec![
            main.as_a_whole(settings.limited_to(&WITHOUT_A_MODEL)),
            main.model_by_model(settings.limited_to(&WITH_A_MODEL)),
            main.as_a_whole(settings.limited_to(&[Gate::Command])),
        ]
    };
    let mut answers_alone = settings.limited_to(&[Gate::Answers]);
    answers_alone.required.clear();
    for other in others {
        stages.push(other.model_by_model(answers_alone.clone()));
    }
    stages.retain(|stage| !stage.settings.gates.is_empty());
    stages
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::base::types::Check;
    use crate::base::types::text::join;

    fn workload(model: &str) -> Workload {
        let model = Some(Path::new(model));
        Workload::new(
            model,
            &Default::default(),
            &Default::default(),
            Path::new(""),
        )
    }

    fn served(model: &str, routed: &[&str]) -> Served {
        let in_use = |name: &&str| UsableModel {
            workload: workload(name),
            is_in_use: true,
        };
        Served {
            service: None,
            workload: workload(model),
            routed: routed.iter().map(in_use).collect(),
        }
    }

    fn planned(gates: Option<Vec<Gate>>, main: &Served, others: &[Served]) -> Vec<String> {
        let settings = GateSettings::of(&Check {
            gates,
            ..Check::default()
        });
        let describe = |stage: &Stage| {
            let models = stage.models.iter().flat_map(|it| &it.workload.model);
            format!(
                "{}: {}",
                join(models.map(|path| path.display()), " "),
                join(stage.gates(), " ")
            )
        };
        plan(&settings, main, others).iter().map(describe).collect()
    }

    #[test]
    fn the_gates_that_need_no_model_come_first_and_further_services_last() {
        assert_eq!(
            planned(None, &served("main", &[]), &[served("second", &[])]),
            [
                "main: starts device ops answers speed perplexity command",
                "second: answers"
            ]
        );
    }

    #[test]
    fn only_the_gates_with_a_model_run_for_each_of_a_routers_models() {
        assert_eq!(
            planned(
                None,
                &served("router", &["a", "b"]),
                &[served("other", &["c"])]
            ),
            [
                "router: starts device ops",
                "a b: answers speed perplexity",
                "router: command",
                "c: answers"
            ]
        );
    }

    #[test]
    fn a_stage_without_a_wanted_gate_is_left_out() {
        assert_eq!(
            planned(
                Some(vec![Gate::Speed]),
                &served("router", &["a"]),
                &[served("second", &[])]
            ),
            ["a: speed"]
        );
    }
}
