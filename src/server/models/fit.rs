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
    /// What the GPUs can hold. `None` if no GPU is used, or its memory is unknown.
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
        // With `--rpc`, other machines hold a part of the model.
        if workload.value("--rpc").is_some() {
            return Ok(());
        }
        let context = workload
            .value("-c")
            .and_then(|tokens| tokens.parse().ok())
            .unwrap_or(0);
        let needed =
            weights(shape).saturating_add(bytes_per_token(shape, workload).saturating_mul(context));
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
            .saturating_sub(weights(shape))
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
        let is_integrated = finder
            .cx
            .host
            .chosen_gpus()
            .iter()
            .any(|gpu| gpu.target.is_integrated());
        if is_integrated
            && finder.backend == Some(Backend::Vulkan)
            && finder.workload.value("--load-mode") != Some("mmap")
        {
            cures.push("To run a part on the CPU, add `--load-mode mmap`. Without that, this GPU is lost in the load.".to_owned());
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

/// The size of the weights without the token embeddings, which stay with the CPU and are mostly never read.
fn weights(shape: &Shape) -> u64 {
    match shape.size_for_a_gpu {
        0 => shape.size,
        known => known,
    }
}

fn bytes_per_token(shape: &Shape, workload: &Workload) -> u64 {
    let bytes_for_32 = |flag| match workload.value(flag) {
        Some("f32") => 128,
        Some("q8_0") => 34,
        Some("f8_e4m3") => 32,
        Some("q5_1") => 24,
        Some("q5_0") => 22,
        Some("q4_1") => 20,
        Some("q4_0" | "iq4_nl") => 18,
        Some(_) | None => 64,
    };
    shape
        .keys_per_token
        .saturating_mul(bytes_for_32("-ctk") + bytes_for_32("-ctv"))
        / 32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::flags::ServerArgs;

    #[test]
    fn the_table_of_tokens_is_left_out_and_each_cache_type_has_its_size() {
        let shape = Shape {
            size: 90,
            size_for_a_gpu: 60,
            keys_per_token: 32,
            ..Shape::default()
        };
        let per_token = |flags: &str| {
            let args =
                ServerArgs::parse(&Vec::from_iter(flags.split_whitespace().map(str::to_owned)));
            bytes_per_token(
                &shape,
                &Workload::new(None, &args, &Default::default(), "".as_ref()),
            )
        };
        assert_eq!(weights(&shape), 60);
        assert_eq!(
            ["", "-ctk q8_0 -ctv q5_1", "-ctk new"].map(per_token),
            [128, 58, 128]
        );
    }
}
