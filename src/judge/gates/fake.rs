//! Made-up builds for the gates' tests. They answer each probe without any process.

use std::time::Duration;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::{judge, reference};
use crate::base::types::{Backend, Check, Gate, ShellLine};
use crate::judge::observe::*;
use crate::judge::speeds::{Speeds, Test};
use crate::judge::{Fault, GateResult, GateSettings};
use crate::server::placement::Placement;

#[derive(Clone, Copy)]
pub struct Fake {
    /// Every program fails with this fault. The listing of the devices fails only in the `device` gate.
    pub breaks: Option<Fault>,
    pub gpu: &'static str,
    /// Whether one case of each operation fails at this attempt.
    pub fails_a_case: fn(usize) -> bool,
    pub grade: fn(Question) -> Grade,
    pub bytes_on_gpu: u64,
    pub speed: f64,
    /// Whether the run with this number writes garbage.
    pub garbles: fn(usize) -> bool,
    /// The deviation of the speed's logarithm.
    pub noise: f64,
    pub perplexity: f64,
    pub on_the_cpu: f64,
}

/// One run of a gate: its result, and the probes that it asked for.
pub struct Trial {
    pub result: GateResult,
    pub needs: Vec<Need>,
}

impl Fake {
    pub const GOOD: Self = Self {
        breaks: None,
        gpu: "ROCm0",
        fails_a_case: |_| false,
        grade: |_| Grade::Right,
        bytes_on_gpu: 100,
        speed: 100.0,
        garbles: |_| false,
        noise: 0.0,
        perplexity: 10.0,
        on_the_cpu: 10.0,
    };

    fn observe(&self, gate: Gate, probe: Probe, seen: &mut Observation, chance: &mut TestRng) {
        let breakdown = self.breaks.map(|fault| Breakdown::new(fault, "it ended"));
        let ended = breakdown.clone().map_or(Ok(()), Err);
        match probe {
            Probe::Starts => seen.starts = Some(ended.map(|()| vec!["llama-cli"])),
            Probe::Command => seen.command = Some(ended.map(|()| CommandSaid::Good)),
            Probe::Devices if gate == Gate::Device => seen.devices = Some(self.listing(ended)),
            Probe::Devices => seen.devices = Some(self.listing(Ok(()))),
            Probe::Ops(run) => {
                let report = ended.map(|()| self.report(&run));
                seen.ops.insert(run, report);
            }
            Probe::Perplexity(on) => {
                let figure = if on == ComputedOn::Cpu {
                    self.on_the_cpu
                } else {
                    self.perplexity
                };
                seen.perplexity.insert(on, ended.map(|()| figure));
            }
            probe if probe.is_for_a_loaded_server() && breakdown.is_some() => {
                seen.server.breakdown = breakdown
            }
            Probe::Load => seen.server.context = Some(4096),
            Probe::Request(_) => seen.server.is_its_reply_garbage = Some(false),
            Probe::Answer(question, _) => {
                seen.server.answers.insert(question, self.answer(question));
                seen.server.placement = Some(self.placement());
                seen.server.refuses_strangers = Some(true);
            }
            Probe::Depth(depth) => seen.server.depth_reached = Some(depth),
            Probe::Run => {
                seen.server.garbled_runs += usize::from((self.garbles)(seen.server.runs.len()));
                seen.server.runs.push(self.run(chance));
            }
            Probe::Lap(lap) => {
                let laps = seen.laps.entry(lap).or_default();
                laps.runs.push(self.run(chance));
                laps.time += Duration::from_secs(3);
            }
        }
    }

    fn listing(&self, ended: Seen<()>) -> Listing {
        Listing {
            gpus: ended.map(|()| Gpus {
                by_back_end: vec![vec![self.gpu.to_owned()]],
                has_amds: self.gpu == "ROCm0",
            }),
            machine: MachineGpu::Usable,
        }
    }

    fn report(&self, run: &OpsRun) -> OpsReport {
        let failed = (self.fails_a_case)(run.attempt);
        OpsReport {
            passed: 9,
            failed: failed.into(),
            failing_cases: Vec::new(),
        }
    }

    fn answer(&self, question: Question) -> Answer {
        Answer {
            graded: Graded::new((self.grade)(question), ""),
            time: Duration::ZERO,
        }
    }

    fn placement(&self) -> Placement {
        let mut placement = Placement::default();
        placement.bytes_on_gpu = self.bytes_on_gpu;
        placement
    }

    fn run(&self, chance: &mut TestRng) -> Speeds {
        // The sum of twelve uniform numbers is very nearly normal.
        let luck: f64 = (0..12).map(|_| chance.random_range(-0.5..0.5)).sum();
        let test = Test {
            n_gen: 128,
            n_depth: 0,
            n_prompt: 0,
        };
        vec![(test, self.speed * (luck * self.noise).exp())]
    }
}

impl Trial {
    pub fn settings() -> GateSettings {
        GateSettings::of(&Check {
            command: Some(ShellLine::new("true")),
            ..Check::default()
        })
    }

    pub fn of(gate: Gate, new: Fake, old: Option<Fake>) -> Self {
        let old = old.map(|old| (old, unseen(Side::Old)));
        Self::run(
            gate,
            new,
            old,
            &mut TestRng::deterministic_rng(RngAlgorithm::ChaCha),
        )
    }

    pub fn by_chance(gate: Gate, new: Fake, old: Fake, chance: &mut TestRng) -> Self {
        Self::run(gate, new, Some((old, unseen(Side::Old))), chance)
    }

    /// The old build has been running as the `service`, and its figures are remembered from then.
    pub fn beside(service: Fake, gate: Gate, new: Fake, old: Fake) -> Self {
        let mut chance = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let mut seen = unseen(Side::Old);
        while let Err(need) = reference::gather(&seen, &Self::settings()) {
            service.observe(gate, need.probe, &mut seen, &mut chance);
        }
        seen.remembered.perplexity = Some(service.perplexity);
        seen.service = Some(std::mem::take(&mut seen.server));
        Self::run(gate, new, Some((old, seen)), &mut chance)
    }

    fn run(
        gate: Gate,
        new: Fake,
        mut old: Option<(Fake, Observation)>,
        chance: &mut TestRng,
    ) -> Self {
        let settings = Self::settings().limited_to(&[gate]);
        let mut seen = unseen(Side::New);
        let mut needs = Vec::new();
        loop {
            let need = match judge(gate, &seen, old.as_ref().map(|(_, seen)| seen), &settings) {
                Ok(result) => return Self { result, needs },
                Err(need) => need,
            };
            needs.push(need.clone());
            match (&mut old, need.side) {
                (Some((old, seen)), Side::Old) => old.observe(gate, need.probe, seen, chance),
                _ => new.observe(gate, need.probe, &mut seen, chance),
            }
        }
    }

    pub fn fault(&self) -> Option<Fault> {
        self.result.fault()
    }
}

fn unseen(side: Side) -> Observation {
    let programs = [crate::server::PROGRAM, OPS_PROGRAM, PERPLEXITY_PROGRAM];
    Observation {
        side,
        facts: Facts {
            id: format!("{side:?}"),
            programs: programs.map(str::to_owned).into(),
            backend: Some(Backend::Hip),
            model: ModelFile::Present,
            ..Facts::default()
        },
        ..Observation::default()
    }
}
