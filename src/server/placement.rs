//! Where a server has put its model. Only its log tells.

use std::collections::BTreeMap;
use std::fmt;

use indicatif::HumanBytes;
use serde::{Deserialize, Serialize};

use crate::base::types::text::join;

/// A server leaves a few of a model's weights unloaded, such as its draft layers.
const SHARE_THAT_COUNTS_AS_ALL: f64 = 0.9;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// The GPUs that hold a part of the model, each with the name of its product.
    gpus: Vec<(String, String)>,
    pub bytes_on_gpu: u64,
    /// How many layers are on a GPU, and how many there are.
    layers: Option<(u32, u32)>,
    is_partly_on_the_cpu: bool,
}

/// The log of one server, or of a router and its models.
#[derive(Default)]
pub struct LoadLog {
    /// Each load by its model's port, which a router puts before that model's lines. `None` for lines without a port.
    loads: BTreeMap<Option<u16>, Load>,
}

#[derive(Default)]
struct Load {
    placement: Placement,
    products: BTreeMap<String, String>,
    has_a_buffer: bool,
    /// The first load has ended. Later lines are about a draft model, or about a reload after a sleep.
    is_over: bool,
}

impl LoadLog {
    pub fn read(&mut self, line: &str) {
        let (port, _) = super::serving_log::split_off_the_port(line);
        let load = self.loads.entry(port).or_default();
        if !load.is_over {
            load.read(line);
        }
    }

    /// `None` if the log names no model buffer for this port.
    pub fn placement(&self, port: Option<u16>) -> Option<Placement> {
        let load = self.loads.get(&port).filter(|load| load.has_a_buffer)?;
        Some(load.placement.clone())
    }
}

impl Load {
    fn read(&mut self, line: &str) {
        // With `-v`, the dry run of `--fit` is logged first, and its buffers are empty.
        if !line.ends_with(" 0.00 MiB")
            && let Some((name, bytes)) = buffer(line)
        {
            self.has_a_buffer = true;
            let is_in_main_memory =
                name.starts_with("CPU") || name.ends_with("_Host") || name == "AMX";
            if !is_in_main_memory {
                let product = self.products.get(name).cloned().unwrap_or_default();
                self.placement.gpus.push((name.to_owned(), product));
                self.placement.bytes_on_gpu = self.placement.bytes_on_gpu.saturating_add(bytes);
            }
        } else if self.has_a_buffer {
            self.is_over = line.contains("llama_context") || line.contains("llama_model_loader");
        } else if let Some((name, product)) = device(line) {
            self.products.insert(name.to_owned(), product.to_owned());
        } else if let Some(layers) = layers(line) {
            self.placement.layers = Some(layers);
        }
    }
}

/// Reads `load_tensors:  ROCm0 model buffer size = 136.40 MiB`.
fn buffer(line: &str) -> Option<(&str, u64)> {
    let (before, size) = line.split_once(" model buffer size =")?;
    let mebibytes: f64 = size.trim().strip_suffix("MiB")?.trim().parse().ok()?;
    Some((
        before.split_whitespace().next_back()?,
        (mebibytes * 1024.0 * 1024.0) as u64,
    ))
}

/// Reads `using device Vulkan0 (AMD Radeon 8060S Graphics (RADV GFX1151)) (0000:c2:00.0) - 1024 MiB free`.
fn device(line: &str) -> Option<(&str, &str)> {
    let (name, rest) = line.split_once("using device ")?.1.split_once(" (")?;
    let product = rest.split(['(', ')']).next()?.trim();
    let product = product.trim_start_matches("AMD ");
    Some((name, product.strip_suffix(" Graphics").unwrap_or(product)))
}

/// Reads `offloaded 49/49 layers to GPU`.
fn layers(line: &str) -> Option<(u32, u32)> {
    let counts = line
        .split_once("offloaded ")?
        .1
        .strip_suffix(" layers to GPU")?;
    let (on_gpu, all) = counts.split_once('/')?;
    Some((on_gpu.parse().ok()?, all.parse().ok()?))
}

impl Placement {
    /// Works out whether part of the model is on the CPU.
    /// The log counts a layer as on the GPU even if its experts are on the CPU, so the bytes are compared too.
    pub fn weighed_against(mut self, size_for_a_gpu: u64) -> Self {
        let lacks_layers = self.layers.is_some_and(|(on_gpu, all)| on_gpu < all);
        let lacks_bytes =
            (self.bytes_on_gpu as f64) < size_for_a_gpu as f64 * SHARE_THAT_COUNTS_AS_ALL;
        self.is_partly_on_the_cpu = lacks_layers || lacks_bytes;
        self
    }

    pub fn devices(&self) -> Vec<String> {
        let mut names: Vec<_> = self.gpus.iter().map(|(name, _)| name.clone()).collect();
        if names.is_empty() || self.is_partly_on_the_cpu {
            names.push("CPU".into());
        }
        names
    }

    pub fn amount_on_gpu(&self) -> String {
        match self.bytes_on_gpu {
            0 => "none".into(),
            bytes => HumanBytes(bytes).to_string(),
        }
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.gpus.is_empty() {
            return f.write_str("on the CPU alone; no GPU is used");
        }
        let named = self
            .gpus
            .iter()
            .map(|(name, product)| match product.as_str() {
                "" => name.clone(),
                product => format!("{name} ({product})"),
            });
        if self.is_partly_on_the_cpu {
            f.write_str("partly on the CPU, which is slower, and partly ")?;
        }
        write!(f, "on {}", join(named, " and "))?;
        if let Some((on_gpu, all)) = self.layers {
            write!(f, ", {on_gpu} of {all} layers")?;
        }
        write!(f, ", {}", self.amount_on_gpu())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &str = "\
[ 4001] 0.1 D load_tensors:        ROCm0 model buffer size =     0.00 MiB
[ 4001] 0.1 D llama_context: constructing llama_context
[ 4001] 0.1 I llama_prepare_model_devices: using device ROCm0 (AMD Radeon 8060S Graphics) (0000:c2:00.0) - 9 MiB free
[ 4001] 0.2 I load_tensors: offloaded 49/49 layers to GPU
[ 4001] 0.2 I load_tensors:   CPU_Mapped model buffer size =    28.69 MiB
[ 4002] 0.2 I load_tensors:   CPU_Mapped model buffer size =   900.00 MiB
[ 4001] 0.2 I load_tensors:    ROCm_Host model buffer size =     5.00 MiB
[ 4001] 0.2 I load_tensors:        ROCm0 model buffer size =   100.00 MiB
[ 4001] 0.3 I llama_context: constructing llama_context
[ 4001] 0.4 I load_tensors:        ROCm0 model buffer size =    20.50 MiB";

    #[test]
    fn each_model_is_told_apart_and_a_part_on_the_cpu_is_noticed() {
        let mut log = LoadLog::default();
        LOG.lines().for_each(|line| log.read(line));
        let of = |port, size: u64| {
            log.placement(Some(port))
                .unwrap()
                .weighed_against(size << 20)
        };

        assert_eq!(
            of(4001, 101).to_string(),
            "on ROCm0 (Radeon 8060S), 49 of 49 layers, 100.00 MiB"
        );
        assert_eq!(of(4001, 101).devices(), ["ROCm0"]);
        assert_eq!(of(4001, 200).devices(), ["ROCm0", "CPU"]);
        assert_eq!(of(4002, 900).devices(), ["CPU"]);
        assert_eq!(log.placement(None), None);
    }
}
