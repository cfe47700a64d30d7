//! The kernel, the firmware and Mesa. An update of these can break a build that has not changed.

use serde::{Deserialize, Serialize};

use super::Host;
use crate::base::types::text::join;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Drivers {
    pub kernel: Option<String>,
    /// The version of each GPU's scheduler firmware (MES).
    pub firmware: Option<String>,
    pub mesa: Option<String>,
}

impl Drivers {
    pub fn of(host: &Host) -> Self {
        let versions = host.gpus().iter().flat_map(|gpu| &gpu.mes_firmware);
        let firmware = join(versions, ", ");
        Self {
            kernel: host.kernel(),
            firmware: (!firmware.is_empty()).then_some(firmware),
            mesa: host.mesa_version(),
        }
    }

    /// Each part that differs, such as "the kernel (6.18 -> 7.0)".
    pub fn changes_since(&self, before: &Self) -> Vec<String> {
        let parts = [
            ("the kernel", &before.kernel, &self.kernel),
            ("the firmware", &before.firmware, &self.firmware),
            ("Mesa", &before.mesa, &self.mesa),
        ];
        let mut changes = Vec::new();
        for (name, old, new) in parts {
            if old != new {
                let [old, new] = [old, new].map(|version| version.as_deref().unwrap_or("none"));
                changes.push(format!("{name} ({old} -> {new})"));
            }
        }
        changes
    }
}
