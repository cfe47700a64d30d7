//! Catches a build that does not see the GPU, and would quietly run on the CPU.

use super::ruling::{Halt, Ruling};
use crate::base::types::Backend;
use crate::judge::observe::{Listing, MachineGpu, Observation};

pub fn rule(new: &Observation) -> Ruling {
    let wanted = match new.facts.backend {
        Some(Backend::Hip) => "ROCm device",
        Some(Backend::Vulkan) => "AMD GPU",
        None => return Err(Halt::skipped("the build is for the CPU alone")),
    };
    let Listing { gpus, machine } = new.listing()?;
    match (gpus, machine) {
        (Ok(gpus), _) if gpus.has_amds || *machine == MachineGpu::Absent => {
            Ok(gpus.names().join(", "))
        }
        (_, MachineGpu::Absent) => Err(Halt::skipped("this machine has no AMD GPU")),
        (_, MachineGpu::Unusable(reason)) => Err(Halt::skipped(*reason)),
        // A back end that is loaded at run time fails silently, and another back end's devices would hide the failure.
        (Ok(gpus), MachineGpu::Usable) => {
            let names = gpus.names().join(", ");
            Err(Halt::broken(format!(
                "the build lists {names}, but no {wanted}"
            )))
        }
        (Err(breakdown), MachineGpu::Usable) => Err(breakdown.into()),
    }
}

#[cfg(test)]
mod tests {
    use crate::base::types::Gate;
    use crate::judge::gates::fake::{Fake, Trial};

    #[test]
    fn another_back_end_does_not_stand_in_for_the_main_one() {
        let without_hip = Fake {
            gpu: "Vulkan0",
            ..Fake::GOOD
        };
        let trial = Trial::of(Gate::Device, without_hip, Some(Fake::GOOD));
        assert_eq!(
            trial.result.detail,
            "the build lists Vulkan0, but no ROCm device"
        );
    }
}
