//! `rocbake check`, and the flags that stand for keys of `[check]`.

use std::num::NonZeroU32;

use console::style;
use serde::Serialize;

use super::switch::Restart;
use super::{App, Exit, Network, print, typed_model};
use crate::actions::check;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::types::{BuildId, Check, Gate, ModelChoice, Name, ShellLine, text};
use crate::history::{GateRecord, RecordedStatus, Speed};
use crate::judge::{self, GateResult};

/// Test that a build starts, sees the GPU and computes right
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake check --model my.gguf
  rocbake check --model big.gguf --depth 64000 -- -c 100000 --n-cpu-moe 22")]
pub struct Args {
    /// An id, the start of one, or a variant [default: the current build]
    build: Option<String>,
    /// Compare with this build [default: the variant's build before]
    #[arg(long, value_name = "BUILD")]
    against: Option<String>,
    #[command(flatten)]
    restart: Restart,
    #[command(flatten)]
    network: Network,
    #[command(flatten)]
    gates: GateFlags,
}

/// Flags that stand for the keys of `[check]` that concern the model.
#[derive(clap::Args)]
pub struct ModelFlags {
    /// The model to measure with [default: the recipe's, else the service's]
    #[arg(short, long, value_name = "FILE|NAME")]
    model: Option<ModelChoice>,
    /// Measure speed with this many tokens already in the context; may be repeated
    #[arg(long = "depth", value_name = "N", value_delimiter = ',')]
    depths: Vec<u32>,
    /// Measure speed through llama-server, whatever the recipe says
    #[arg(long)]
    server: bool,
    /// Runs for each build [default: 3]
    #[arg(long, value_name = "N")]
    rounds: Option<NonZeroU32>,
    /// How long one program may run [default: 1200]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<NonZeroU32>,
    /// Arguments that the model needs
    #[arg(last = true, value_name = "MODEL ARGS")]
    args: Vec<String>,
}

#[derive(clap::Args)]
pub struct GateFlags {
    /// Run only this gate; may be repeated
    #[arg(long = "gate", value_name = "GATE", value_delimiter = ',')]
    gates: Vec<Gate>,
    /// Fail if this gate cannot run; may be repeated
    #[arg(long, value_name = "GATE", value_delimiter = ',')]
    require: Vec<Gate>,
    /// A shell line of your own, as the `command` gate
    #[arg(long, value_name = "LINE")]
    command: Option<String>,
    #[command(flatten)]
    model: ModelFlags,
}

pub fn given<T: Clone>(list: &[T]) -> Option<Vec<T>> {
    (!list.is_empty()).then(|| list.to_vec())
}

impl ModelFlags {
    pub fn to_check(&self, host: &Host) -> Check {
        Check {
            model: typed_model(host, &self.model),
            depths: given(&self.depths),
            args: given(&self.args),
            server: self.server.then_some(true),
            rounds: self.rounds,
            timeout: self.timeout,
            ..Check::default()
        }
    }
}

impl GateFlags {
    pub fn to_check(&self, host: &Host) -> Check {
        Check {
            gates: given(&self.gates),
            require: given(&self.require),
            command: self.command.as_ref().map(ShellLine::new),
            ..self.model.to_check(host)
        }
    }
}

#[derive(Serialize)]
struct Json<'a> {
    id: &'a BuildId,
    variant: &'a Name,
    gates: &'a [GateRecord],
    speed: Option<Speed>,
    verdict: String,
}

impl Args {
    pub fn run(self, app: &mut App) -> Result<Exit> {
        self.network.apply(&mut app.cx);
        let cx = &app.cx;
        let build = cx.store.find_build(self.build.as_deref())?;
        let flags = self.gates.to_check(&cx.host);
        let results = check::run(
            cx,
            &build,
            self.against.as_deref(),
            flags,
            self.restart.policy(),
        )?;
        let gates: Vec<_> = results.iter().map(GateResult::record).collect();
        let json = Json {
            id: build.id(),
            variant: &build.variant,
            gates: &gates,
            speed: judge::measured_speed(&results),
            verdict: judge::verdict(&results),
        };
        app.report(&json, || {
            say!("{} ({}): {}", json.variant, json.id, build.manifest.pins);
            print_gates(&gates);
            print_speed(json.speed);
            say!("{}", json.verdict);
        })?;
        let any_failed = results.iter().any(|result| result.fault().is_some());
        Ok(Exit::of(!any_failed))
    }
}

pub fn print_gates(gates: &[GateRecord]) {
    for gate in gates {
        let status = match gate.status {
            RecordedStatus::Passed => style("passed ").green(),
            RecordedStatus::Failed => style("failed ").red().bold(),
            RecordedStatus::Unclear => style("unclear").yellow().bold(),
            RecordedStatus::Skipped => style("skipped").yellow(),
        };
        let label = format!("  {status} {:11}", gate.name.to_string());
        out!("{}", print::labelled(label, &gate.detail));
    }
}

pub fn print_speed(speed: Option<Speed>) {
    let Some(Speed {
        depth,
        prompt,
        generation,
    }) = speed
    else {
        return;
    };
    let rates = [("reads", prompt), ("writes", generation)];
    let rates = rates
        .into_iter()
        .filter_map(|(verb, rate)| Some(format!("{verb} {:.0}", rate?)));
    say!(
        "It {} tokens a second, at a depth of {depth}.",
        text::join(rates, " and ")
    );
}
