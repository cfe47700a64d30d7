//! One variant's night: resolve afresh, build, check, and only then move anything.

pub mod history;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::actions::switch::{self, Switch};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::gates::{CheckError, GateResult, Hooks, Judge, Status, refuse_missing_model};
use crate::model::{BuildId, Pins, Settings, Sha256, ToolchainPin, text};
use crate::pipeline::{Refresh, Request};
use crate::recipe::Variant;
use crate::store::{Entry, Rejected};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Unchanged,
    Promoted,
    /// A gate failed.
    Held,
    /// The gates could not judge tonight.
    Deferred,
    Failed,
}

impl Outcome {
    pub fn is_good(self) -> bool {
        matches!(self, Self::Unchanged | Self::Promoted)
    }

    pub fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Night {
    pub time: Timestamp,
    pub variant: String,
    pub outcome: Outcome,
    pub detail: String,
    /// The build that was judged.
    pub id: Option<BuildId>,
    pub gates: Vec<GateResult>,
}

impl Night {
    fn new(variant: &str, outcome: Outcome, detail: String) -> Self {
        Self {
            time: Timestamp::now(),
            variant: variant.to_owned(),
            outcome,
            detail,
            id: None,
            gates: Vec::new(),
        }
    }

    pub fn failed(variant: &str, error: &Error) -> Self {
        Self::new(
            variant,
            Outcome::Failed,
            text::join([error.to_string()].into_iter().chain(error.hint()), "\n"),
        )
    }
}

pub struct Watch<'a> {
    pub cx: &'a Context,
    pub variant: &'a Variant,
    /// The variant's, with the command line's on top.
    pub settings: Settings,
    pub refresh: Refresh,
    /// Tries versions that were found bad before.
    pub retries: bool,
}

impl Watch<'_> {
    pub fn run(&self) -> Night {
        let night = self
            .decide()
            .unwrap_or_else(|error| Night::failed(&self.variant.name, &error));
        let (name, line) = match night.outcome {
            Outcome::Unchanged => return night,
            Outcome::Promoted => ("on_promote", &self.settings.check.on_promote),
            _ => ("on_failure", &self.settings.check.on_failure),
        };
        let build = night
            .id
            .as_ref()
            .map(|id| self.cx.store.build_path(id).display().to_string())
            .unwrap_or_default();
        let variables = [
            ("ROCBAKE_OUTCOME", &*night.outcome.word()),
            ("ROCBAKE_DETAIL", &night.detail),
            ("ROCBAKE_BUILD", &build),
        ];
        self.hooks().notify(name, line, &variables);
        night
    }

    fn hooks(&self) -> Hooks<'_> {
        Hooks {
            cx: self.cx,
            check: &self.settings.check,
            variant: &self.variant.name,
        }
    }

    fn night(&self, outcome: Outcome, detail: String) -> Night {
        Night::new(&self.variant.name, outcome, detail)
    }

    fn decide(&self) -> Result<Night> {
        let (cx, variant) = (self.cx, self.variant);
        // The gates that need it would be skipped, and wrong output would be promoted.
        if let Err(missing) = refuse_missing_model(&self.settings.check) {
            return Ok(self.night(Outcome::Deferred, missing.to_string()));
        }
        let request = Request {
            settings: &self.settings,
            recorded_for: None,
            ..Request::of(&cx.store, variant, self.refresh, false)?
        };
        let known = &request.versions.known;
        let mut pins = request.resolve(cx)?;
        // With nobody watching, a tarball that changed under its name is an error and not an update.
        if let Some(old) = known
            .iter()
            .map(|pins| &pins.toolchain)
            .find(|old| old.url == pins.toolchain.url && old.asked == pins.toolchain.asked)
        {
            pins.toolchain.sha256 = old.sha256;
        }
        let head = cx
            .store
            .state()?
            .variants
            .get(&variant.name)
            .and_then(|known| known.head().cloned());
        let night = self.attempt(&request, pins.clone(), head.as_ref())?;

        let is_bad = matches!(night.outcome, Outcome::Held | Outcome::Failed)
            || self.rejection(&pins)?.is_some_and(|it| it.under.is_some());
        let both_moved = |good: &&Pins| {
            good.toolchain.asked == pins.toolchain.asked
                && good.toolchain.url != pins.toolchain.url
                && good.built_source().commit != pins.built_source().commit
        };
        let Some(good) = head
            .as_ref()
            .map(|head| &*head.pins)
            .filter(both_moved)
            .filter(|_| is_bad)
        else {
            return Ok(night);
        };
        cx.progress.note(format!(
            "trying the new source on the last good toolchain, {}",
            good.toolchain
        ));
        let toolchain = ToolchainPin {
            asked: pins.toolchain.asked.clone(),
            ..good.toolchain.clone()
        };
        let second = self.attempt(
            &request,
            Pins {
                toolchain,
                rocwmma_headers: good.rocwmma_headers.clone(),
                ..pins
            },
            head.as_ref(),
        )?;
        let (main, other) = if second.outcome == Outcome::Unchanged {
            (night, second)
        } else {
            (second, night)
        };
        Ok(Night {
            detail: format!("{}\nalso tried {}", main.detail, other.detail),
            ..main
        })
    }

    /// What a verdict depends on besides the versions.
    fn conditions(&self) -> Sha256 {
        Sha256::of_value(&(&self.variant.recipe, &self.settings))
    }

    fn rejection(&self, pins: &Pins) -> Result<Option<Rejected>> {
        let rejected = self
            .cx
            .store
            .state()?
            .variants
            .remove(&self.variant.name)
            .map(|known| known.rejected);
        let applies = |it: &Rejected| {
            it.pair == Rejected::pair(pins)
                && it.under.is_none_or(|under| under == self.conditions())
        };
        Ok(rejected.into_iter().flatten().rfind(applies))
    }

    fn attempt(&self, request: &Request<'_>, pins: Pins, head: Option<&Entry>) -> Result<Night> {
        if let Some(rejected) = self.rejection(&pins)?.filter(|_| !self.retries) {
            return Ok(self.night(
                Outcome::Unchanged,
                format!("{pins}: not tried again, since {}", rejected.reason),
            ));
        }
        let pair = Rejected::pair(&pins);
        let (mut night, is_final) = match self.build_and_check(request, pins.clone(), head) {
            Ok(night) => {
                let is_final = night.outcome == Outcome::Held
                    && night.gates.iter().any(|gate| gate.blames_build);
                (night, is_final)
            }
            Err(error) => (
                Night::failed(&self.variant.name, &error),
                error.blame().is_lasting(),
            ),
        };
        if is_final || night.outcome == Outcome::Promoted {
            let reason = format!(
                "on {} {}",
                self.cx.host.today,
                night.detail.lines().next().unwrap_or_default()
            );
            self.cx.store.update(|state| {
                let variant = self.variant.register(self.cx, state);
                variant.rejected.retain(|old| old.pair != pair);
                is_final.then(|| {
                    variant.reject(Rejected {
                        pair,
                        under: Some(self.conditions()),
                        reason,
                    })
                });
                Ok(())
            })?;
        }
        night.detail = format!("{pins}: {}", night.detail);
        Ok(night)
    }

    fn build_and_check(
        &self,
        request: &Request<'_>,
        pins: Pins,
        head: Option<&Entry>,
    ) -> Result<Night> {
        let (cx, variant) = (self.cx, self.variant);
        let built = Request {
            pins: Some(pins),
            ..request.clone()
        }
        .build(cx)?;
        let id = built.build.id();
        if head.is_some_and(|head| head.id == *id) {
            return Ok(Night {
                id: Some(id.clone()),
                ..self.night(Outcome::Unchanged, "nothing is newer".into())
            });
        }

        let baseline = head
            .map(|head| cx.store.build(&head.id, &variant.name))
            .transpose()?
            .flatten();
        let had_page = baseline
            .as_ref()
            .is_some_and(|baseline| baseline.manifest.has_page());
        if had_page && variant.recipe.ui && !built.build.manifest.has_page() {
            let detail = "this llama-server has no web page, and the one before had; the next night looks again, \
                          and `ui = false` under [build] does without";
            return Ok(Night {
                id: Some(id.clone()),
                ..self.night(Outcome::Deferred, detail.into())
            });
        }
        let gates = match self
            .hooks()
            .around(|| Judge::new(cx, &built.build, &self.settings, baseline.as_ref())?.run())
        {
            Err(error) if matches!(error.downcast(), Some(CheckError::Hook { .. })) => {
                return Ok(Night {
                    id: Some(id.clone()),
                    ..self.night(Outcome::Deferred, error.to_string())
                });
            }
            gates => gates?,
        };
        let named = |status| {
            text::join(
                gates
                    .iter()
                    .filter(|gate| gate.status == status)
                    .map(|gate| gate.name),
                ", ",
            )
        };
        let failed: Vec<_> = gates
            .iter()
            .filter(|gate| gate.status == Status::Failed)
            .collect();
        let night = if failed.is_empty() {
            switch::advance(cx, variant, id, &built.pins, Switch::IfVariantIsCurrent)?;
            self.night(
                Outcome::Promoted,
                format!("no gate failed; passed: {}", named(Status::Passed)),
            )
        } else if failed.iter().all(|gate| gate.is_out_of_memory) {
            self.night(
                Outcome::Deferred,
                "the GPU is out of memory; `before_check` can stop a server that holds it".into(),
            )
        } else {
            self.night(
                Outcome::Held,
                format!("it failed: {}", named(Status::Failed)),
            )
        };
        Ok(Night {
            id: Some(id.clone()),
            gates,
            ..night
        })
    }
}
