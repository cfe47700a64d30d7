use std::num::NonZeroU32;
use std::path::PathBuf;

use console::style;
use serde_json::json;

use super::{App, Verdict, print};
use crate::error::Result;
use crate::gates::{self, GateResult, Hooks, Judge, Status, refuse_missing_model};
use crate::host::Host;
use crate::model::{Check, Gate, Settings};

/// Run the gates on a build: does it start, see the GPU, compute right, and keep its speed?
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake check --model my.gguf
  rocbake check --model big.gguf --depth 64000 -- --n-cpu-moe 22 -ctk q8_0 -ctv q8_0")]
pub struct Args {
    /// An id, the start of one, or a variant [default: the current build]
    build: Option<String>,
    /// Compare the speed with this build [default: the variant's build before]
    #[arg(long, value_name = "BUILD")]
    against: Option<String>,
    #[command(flatten)]
    gates: GateFlags,
}

/// Flags that stand for the keys of `[check]` that concern the model.
#[derive(clap::Args)]
pub struct ModelFlags {
    /// The GGUF file to measure with
    #[arg(short, long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Measure speed with this many tokens already in the context; may be repeated
    #[arg(long = "depth", value_name = "N", value_delimiter = ',')]
    depths: Vec<u32>,
    /// Runs of llama-bench for each build [default: 3]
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
    pub command: Option<String>,
    #[command(flatten)]
    model: ModelFlags,
}

fn given<T: Clone>(list: &[T]) -> Option<Vec<T>> {
    (!list.is_empty()).then(|| list.to_vec())
}

impl ModelFlags {
    pub fn over(&self, host: &Host, base: Settings) -> Result<Settings> {
        let flags = self.check(host);
        refuse_missing_model(&flags)?;
        Ok(Settings {
            check: flags.over(base.check),
            ..base
        })
    }

    fn check(&self, host: &Host) -> Check {
        let model = self.model.as_ref().map(|path| host.anchor(&host.cwd, path));
        let (depths, args) = (given(&self.depths), given(&self.args));
        Check {
            model,
            depths,
            args,
            rounds: self.rounds,
            timeout: self.timeout,
            ..Check::default()
        }
    }
}

impl GateFlags {
    pub fn over(&self, host: &Host, base: Settings) -> Result<Settings> {
        refuse_missing_model(&self.model.check(host))?;
        Ok(self.unchecked_over(host, base))
    }

    /// For a night, which must reach its history and its hooks even if the model is gone.
    pub fn unchecked_over(&self, host: &Host, base: Settings) -> Settings {
        let flags = Check {
            gates: given(&self.gates),
            require: given(&self.require),
            command: self.command.clone(),
            ..self.model.check(host)
        };
        Settings {
            check: flags.over(base.check),
            ..base
        }
    }

    pub fn names_gates(&self) -> bool {
        !self.gates.is_empty()
    }
}

impl Args {
    pub fn run(self, app: &App) -> Result<Verdict> {
        let cx = &app.cx;
        let (build, _) = super::run::runtime(app, self.build.as_deref())?;
        let settings = self.gates.over(
            &cx.host,
            crate::recipe::settings_of(&build.variant, &cx.host, &cx.store.state()?),
        )?;
        let baseline = match &self.against {
            Some(name) => Some(cx.store.find_build(Some(name))?),
            None => gates::last_good(&cx.store, &build)?,
        };
        let hooks = Hooks {
            cx,
            check: &settings.check,
            variant: &build.variant,
        };
        let gates = hooks.around(|| Judge::new(cx, &build, &settings, baseline.as_ref())?.run())?;
        app.report(
            &json!({ "id": build.id(), "variant": build.variant, "gates": gates }),
            || {
                out!(
                    "{} ({}): {}",
                    build.variant,
                    build.id(),
                    build.manifest.pins
                );
                print_gates(&gates);
            },
        )?;
        Ok(Verdict::of(
            gates.iter().all(|gate| gate.status != Status::Failed),
        ))
    }
}

pub fn print_gates(gates: &[GateResult]) {
    for gate in gates {
        let status = match gate.status {
            Status::Passed => style("passed ").green(),
            Status::Failed => style("failed ").red().bold(),
            Status::Skipped => style("skipped").yellow(),
        };
        out!(
            "{}",
            print::labelled(
                format!("  {status} {:11}", gate.name.to_string()),
                &gate.detail
            )
        );
    }
}
