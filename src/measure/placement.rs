//! Where a server has put its model. Only its log tells.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub mebibytes_on_gpu: f64,
}

impl Placement {
    /// Adds up lines such as `load_tensors:  ROCm0 model buffer size = 136.40 MiB`. A log without any tells nothing.
    pub fn from_log(log: &str) -> Option<Self> {
        let buffers: Vec<_> = log.lines().filter_map(buffer).collect();
        if buffers.is_empty() {
            return None;
        }
        let mut mebibytes_on_gpu = 0.0;
        for (name, mebibytes) in buffers {
            let is_in_main_memory =
                name.starts_with("CPU") || name.ends_with("_Host") || name == "AMX";
            if !is_in_main_memory {
                mebibytes_on_gpu += mebibytes;
            }
        }
        Some(Self { mebibytes_on_gpu })
    }
}

fn buffer(line: &str) -> Option<(&str, f64)> {
    let (before, size) = line.split_once(" model buffer size =")?;
    let mebibytes = size.trim().strip_suffix("MiB")?.trim().parse().ok()?;
    Some((before.split_whitespace().next_back()?, mebibytes))
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.mebibytes_on_gpu == 0.0 {
            return f.write_str("none");
        }
        indicatif::HumanBytes((self.mebibytes_on_gpu * 1024.0 * 1024.0) as u64).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_gpus_buffers_count() {
        let log = "0.00.794 I load_tensors:   CPU_Mapped model buffer size =    28.69 MiB\n\
                   load_tensors:    ROCm_Host model buffer size =     5.00 MiB\n\
                   load_tensors:        ROCm0 model buffer size =   100.00 MiB\n\
                   load_tensors:        ROCm1 model buffer size =    20.50 MiB\n\
                   llama_kv_cache:      ROCm0 KV buffer size =    90.00 MiB";
        assert_eq!(Placement::from_log(log).unwrap().mebibytes_on_gpu, 120.5);
        assert_eq!(Placement::from_log("model loaded"), None);
    }
}
