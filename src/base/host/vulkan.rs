//! The host's side of Vulkan: its loader, Mesa's driver and its shader compiler.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::probe::{LIBRARY_FOLDERS, bare};
use super::{Host, Need, entries, file_name};
use crate::base::store::read_note;

const LISTS_OF_DRIVERS: [&str; 2] = ["/etc/vulkan/icd.d", "/usr/share/vulkan/icd.d"];
/// The prefixes of the ICD files for Mesa's AMD driver and for its software device.
const RADV: &str = "radeon_icd";
const LLVMPIPE: &str = "lvp_icd";

impl Host {
    /// Whether the GPUs that are worth building for are ones that ROCm does not serve.
    pub fn needs_vulkan(&self) -> bool {
        let chosen = self.chosen_gpus();
        chosen.iter().any(|gpu| gpu.target.needs_vulkan())
    }

    pub(super) fn has_vulkan_loader(&self) -> bool {
        places_of_the_loader().any(|place| self.system(place).exists())
    }

    /// What is missing to run a Vulkan build. The driver counts only on a machine with an AMD GPU.
    pub fn missing_to_run_vulkan(&self) -> Vec<Need> {
        let driver = self.has_amd_gpu().then_some(Need::Radv);
        let needs = [Need::VulkanLoader].into_iter().chain(driver);
        needs.filter(|need| !self.has(*need)).collect()
    }

    pub(super) fn has_radv(&self) -> bool {
        self.descriptions_of(RADV).next().is_some()
    }

    /// Mesa's version, read from the driver's library so that no tool is needed and the GPU is not woken.
    pub fn mesa_version(&self) -> Option<String> {
        let version = regex::bytes::Regex::new(r"Mesa ([0-9]+\.[0-9]+\.[0-9]+[0-9A-Za-z.+~_-]*)");
        let version = version.expect("the pattern is valid");
        let mut descriptions = self
            .descriptions_of(RADV)
            .chain(self.descriptions_of(LLVMPIPE));
        let library = descriptions.find_map(|description| self.read_driver(&description))?;
        Some(String::from_utf8_lossy(&version.captures(&library)?[1]).into_owned())
    }

    fn descriptions_of(&self, driver: &str) -> impl Iterator<Item = PathBuf> {
        let files = LISTS_OF_DRIVERS
            .iter()
            .flat_map(|folder| entries(&self.system(folder)));
        files.filter(move |file| {
            file_name(file).starts_with(driver) && !file_name(file).contains("i686")
        })
    }

    fn read_driver(&self, description: &Path) -> Option<Vec<u8>> {
        let json: serde_json::Value = read_note(description)?;
        // If this path is absolute, `join` ignores the folder.
        let library = json["ICD"]["library_path"].as_str()?;
        let mut places = LIBRARY_FOLDERS
            .iter()
            .map(|folder| Path::new(folder).join(library));
        places.find_map(|place| std::fs::read(self.system(place)).ok())
    }

    /// What this host lacks for compiling shaders that use all of these extensions, in words.
    pub fn lack_for_shaders(&self, extensions: &[String]) -> std::io::Result<Option<String>> {
        let Some(glslc) = self.which("glslc") else {
            return Ok(Some("has no glslc".into()));
        };
        if !self.has(Need::Vulkan) || !self.has(Need::Spirv) {
            return Ok(Some("lacks Vulkan's or SPIR-V's headers".into()));
        }
        let mut shader = tempfile::Builder::new().suffix(".comp").tempfile()?;
        writeln!(shader, "#version 460")?;
        for extension in extensions {
            writeln!(shader, "#extension {extension} : require")?;
        }
        writeln!(shader, "void main() {{}}")?;
        let mut command = bare(&glslc);
        command.args([
            "-o",
            "-",
            "-fshader-stage=compute",
            "--target-env=vulkan1.3",
        ]);
        let output = command.arg(shader.path()).output()?;

        let complaints = String::from_utf8_lossy(&output.stderr);
        let mut lacking = extensions.to_vec();
        lacking.retain(|name| complaints.contains(&format!("extension not supported: {name}\n")));
        Ok(match &lacking[..] {
            [] if output.status.success() => None,
            [] => Some("has a glslc that cannot compile for Vulkan 1.3".into()),
            [only] => Some(format!("has a glslc without {only}")),
            [first, others @ ..] => Some(format!(
                "has a glslc without {first} and {} more",
                others.len()
            )),
        })
    }
}

/// The library that a Vulkan build is linked with, where the SDK takes the place of the host's development package.
pub fn loader_to_link() -> Option<PathBuf> {
    places_of_the_loader().find(|place| place.exists())
}

fn places_of_the_loader() -> impl Iterator<Item = PathBuf> {
    let folders = LIBRARY_FOLDERS.iter();
    folders.map(|folder| Path::new(folder).join("libvulkan.so.1"))
}
