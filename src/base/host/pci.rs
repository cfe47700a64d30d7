//! Names a GPU from the lists of PCI ids that a distribution installs.

use super::gpu::Identity;
use super::{Gpu, Host};

impl Host {
    pub fn name_of(&self, gpu: &Gpu) -> String {
        let own = match &gpu.identity {
            Identity::Named(name) => Some(name.clone()),
            Identity::Pci { device, revision } => self
                .in_libdrm(*device, *revision)
                .or_else(|| self.in_pci_ids(*device)),
            Identity::Unknown => None,
        };
        match own {
            Some(name) => name.trim_start_matches("AMD ").to_owned(),
            None => gpu.target.product_with(gpu.memory.unwrap_or(0)).to_owned(),
        }
    }

    /// Each line is `DEVICE, REVISION, NAME`. Products that share a chip differ only in the revision.
    fn in_libdrm(&self, device: u64, revision: Option<u64>) -> Option<String> {
        let list = self.read_system("/usr/share/libdrm/amdgpu.ids")?;
        let wanted = [format!("{device:04X}"), format!("{:02X}", revision?)];
        list.lines().find_map(|line| {
            let columns: Vec<_> = line.splitn(3, ',').map(str::trim).collect();
            match columns[..] {
                [device, revision, name] if wanted == [device, revision] => Some(name.to_owned()),
                _ => None,
            }
        })
    }

    /// Under AMD's line, each device is a tab, its id and `CHIP [PRODUCTS]`.
    fn in_pci_ids(&self, device: u64) -> Option<String> {
        let list = self
            .read_system("/usr/share/hwdata/pci.ids")
            .or_else(|| self.read_system("/usr/share/misc/pci.ids"))?;
        let start = format!("\t{device:04x}  ");
        let from_amd = list
            .lines()
            .skip_while(|line| !line.starts_with("1002 "))
            .skip(1);
        let mut devices = from_amd.take_while(|line| line.starts_with(['\t', '#']));
        let name = devices.find_map(|line| line.strip_prefix(&start))?;
        Some(name.split(['[', ']']).nth(1).unwrap_or(name).to_owned())
    }
}
