//! Whether a model fits this machine, and what would.

use indicatif::HumanBytes;

use super::gguf::Shape;
use super::offer::Offer;
use super::{ModelError, ModelFinder};
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::types::{Backend, Warning, text};
use crate::diagnose;
use crate::server::workload::Workload;

/// A server needs about this much beside the model and its context.
const WORKING_ROOM: u64 = 1 << 30;
/// A context below this is of little use, so it is not advised.
const SMALLEST_CONTEXT: u64 = 4096;

/// With these the user puts a part of the model on the CPU.
const ON_THE_CPU: [&str; 4] = [
    "--cpu-moe",
    "--n-cpu-moe",
    "--n-cpu-ffn",
    "--override-tensor",
];

pub struct Memory {
    /// What the GPUs can hold, if any is used and tells.
    pub gpu: Option<u64>,
    /// The RAM and the GPUs' own memory together.
    total: Option<u64>,
}

impl Memory {
    pub fn of(host: &Host, backend: Option<Backend>) -> Self {
        let ram = host.memory("MemTotal");
        let gpus = host.chosen_gpus();
        let Some(backend) = backend.filter(|_| !gpus.is_empty()) else {
            return Self {
                gpu: None,
                total: ram,
            };
        };
        let own: Option<u64> = gpus.iter().map(|gpu| gpu.memory).sum();
        Self {
            gpu: gpus
                .iter()
                .map(|gpu| host.usable_memory(gpu, backend))
                .sum(),
            total: own.zip(ram).map(|(own, ram)| own.saturating_add(ram)),
        }
    }

    /// The largest model, with its context, that runs at full speed.
    fn room(&self) -> Option<u64> {
        Some(self.gpu.or(self.total)?.saturating_sub(WORKING_ROOM))
    }

    /// Refuses a model that the machine cannot hold, and warns of one that the GPU cannot.
    pub(super) fn judge(
        &self,
        shape: &Shape,
        offers: &[Offer],
        finder: &ModelFinder<'_>,
    ) -> Result<()> {
        let workload = finder.workload;
        // Other machines then hold a part of it.
        if workload.value("--rpc").is_some() {
            return Ok(());
        }
        let context = workload
            .value("-c")
            .and_then(|tokens| tokens.parse().ok())
            .unwrap_or(0);
        let needed = shape
            .size
            .saturating_add(bytes_per_token(shape, workload).saturating_mul(context));
        if let Some(total) = self.total
            && needed > total
            && !finder.is_forced
        {
            let cures = self.cures(shape, offers, finder);
            return Err(ModelError::TooLarge {
                needed,
                total,
                cures,
            }
            .into());
        }
        let is_split_on_purpose = ON_THE_CPU.iter().any(|flag| workload.is_on(flag));
        if let Some(gpu) = self.gpu
            && needed > gpu
            && !is_split_on_purpose
        {
            let text = format!(
                "the model needs {} and the GPU holds {}, so a part of it has to run on the CPU, which is slower",
                HumanBytes(needed),
                HumanBytes(gpu)
            );
            let cures = self.cures(shape, offers, finder);
            finder
                .cx
                .progress
                .warn(Warning::known("model-size", text, Some(cures.into())));
        }
        Ok(())
    }

    fn cures(&self, shape: &Shape, offers: &[Offer], finder: &ModelFinder<'_>) -> String {
        let room = self.room().unwrap_or_default();
        let tokens = room
            .saturating_sub(shape.size)
            .checked_div(bytes_per_token(shape, finder.workload));
        let mut cures = vec![
            match (tokens, offers.iter().rfind(|offer| offer.size() <= room)) {
                (Some(tokens @ SMALLEST_CONTEXT..), _) => {
                    format!(
                        "With a smaller context it fits: `-c {}`",
                        tokens - tokens % SMALLEST_CONTEXT
                    )
                }
                (_, Some(offer)) => format!(
                    "The largest quant that fits is {} ({}).",
                    offer.label,
                    HumanBytes(offer.size())
                ),
                _ => format!(
                    "A smaller quant or model fits, up to about {}.",
                    HumanBytes(room)
                ),
            },
        ];
        if let Some(backend) = finder.backend
            && self.total.is_some_and(|total| shape.size < total)
        {
            cures.extend(diagnose::host::how_to_give_the_gpu_more(
                &finder.cx.host,
                backend,
            ));
        }
        cures.join("\n")
    }

    /// A line for each model on offer.
    pub(super) fn list(&self, offers: &[Offer]) -> String {
        let width = offers
            .iter()
            .map(|offer| offer.label.len())
            .max()
            .unwrap_or(0);
        let line = |offer: &Offer| {
            let size = HumanBytes(offer.size()).to_string();
            let fits = self.room().is_some_and(|room| offer.size() <= room);
            let mark = if fits { "  fits" } else { "" };
            format!("  {:width$}  {size:>10}{mark}", offer.label)
        };
        text::join(offers.iter().map(line), "\n")
    }
}

fn bytes_per_token(shape: &Shape, workload: &Workload) -> u64 {
    let bits = |flag| match workload.value(flag) {
        Some("f32") => 32,
        Some("q8_0") => 8,
        Some("f16" | "bf16") | None => 16,
        Some(_) => 4,
    };
    shape
        .keys_per_token
        .saturating_mul(bits("-ctk") + bits("-ctv"))
        / 8
}
