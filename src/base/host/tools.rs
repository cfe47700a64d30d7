//! The host's compiler and build tools.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::probe::{ask, header_folders};
use super::{Distro, Host, Need, vulkan};
use crate::base::error::{Blame, Problem};
use crate::base::types::{Backend, Sha256};

/// The prefix of the key in [`Tools::identity`] for a file that a compiler flag names. The file's path follows it.
const NAMED_FILE: &str = "file ";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("this machine lacks {}", Need::describe(needs))]
#[diagnostic(help("{advice}"))]
pub struct MissingTools {
    needs: Vec<Need>,
    advice: String,
}

impl Problem for MissingTools {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

pub struct Tools {
    pub gcc: PathBuf,
    pub gxx: PathBuf,
    pub cmake: PathBuf,
    pub ninja: PathBuf,
    pub ccache: Option<PathBuf>,
    pub glslc: Option<PathBuf>,
    pub vulkan_loader: Option<PathBuf>,
    /// The folder of the GCC whose C++ headers and start files clang is to use.
    pub gcc_install_dir: PathBuf,
    /// What goes into the built files, by name: the compilers, the linker, the libraries for HTTPS, and any file
    /// that a compiler flag names.
    pub identity: BTreeMap<String, String>,
    /// What `-march=native` depends on.
    pub cpu: String,
}

impl Tools {
    pub const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

    /// Finds all that a build cannot do without, or names all that is missing.
    pub fn find(host: &Host, backends: &[Backend]) -> Result<Self, MissingTools> {
        // `locate` checks cmake and ninja itself.
        let has = |need: Need| matches!(need, Need::Cmake | Need::Ninja) || host.has(need);
        let (tools, has_the_rest) = std::thread::scope(|scope| {
            let rest = scope.spawn(|| Self::needs(backends).all(has));
            (Self::locate(host, backends), rest.join().unwrap_or(false))
        });
        if let Some(tools) = tools
            && has_the_rest
        {
            return Ok(tools);
        }
        let mut missing = Self::missing(host, backends);
        // If every tool is there, only the compiler can have failed, by giving no answer.
        if missing.is_empty() {
            missing.push(Need::Compiler);
        }
        Err(MissingTools::on(host, missing))
    }

    /// A quick check that starts no program if the tools are all in PATH. Otherwise it fails as [`Self::find`] does.
    pub fn require_programs(host: &Host, backends: &[Backend]) -> Result<(), MissingTools> {
        let programs = ["gcc", "g++", "cmake", "ninja", "git"];
        if programs.iter().any(|name| host.which(name).is_none()) {
            Self::find(host, backends)?;
        }
        Ok(())
    }

    fn locate(host: &Host, backends: &[Backend]) -> Option<Self> {
        let gcc = host.which("gcc")?;
        let gxx = host.which("g++")?;
        let linker = PathBuf::from(ask(&gxx, "-print-prog-name=ld")?);
        let libgcc = PathBuf::from(ask(&gxx, "-print-libgcc-file-name")?);
        let has_vulkan = backends.contains(&Backend::Vulkan);
        let glslc = host.which("glslc").filter(|_| has_vulkan);
        let identity = [
            ("gcc", ask(&gcc, "--version")),
            ("g++", ask(&gxx, "--version")),
            ("linker", ask(&linker, "--version")),
            ("openssl", host.header_version(Need::Openssl)),
            ("curl", host.header_version(Need::Curl)),
            (
                "glslc",
                glslc.as_ref().and_then(|glslc| ask(glslc, "--version")),
            ),
        ];
        Some(Self {
            cmake: host.cmake()?,
            ninja: host.ninja()?,
            ccache: host.which("ccache"),
            gcc_install_dir: libgcc.parent()?.to_owned(),
            identity: known(identity),
            cpu: host.cpu(),
            vulkan_loader: vulkan::loader_to_link().filter(|_| has_vulkan),
            glslc,
            gcc,
            gxx,
        })
    }

    fn needs(backends: &[Backend]) -> impl Iterator<Item = Need> {
        let mut needs = vec![Need::Compiler, Need::Cmake, Need::Ninja, Need::Git];
        if backends.contains(&Backend::Hip) {
            needs.extend([Need::Libatomic, Need::Libquadmath]);
        }
        needs.into_iter()
    }

    pub fn missing(host: &Host, backends: &[Backend]) -> Vec<Need> {
        Self::needs(backends)
            .filter(|need| !host.has(*need))
            .collect()
    }

    /// Adds the optional tools that are missing, so that one install line covers them too.
    pub fn with_useful(host: &Host, mut needs: Vec<Need>) -> Vec<Need> {
        // The loader is of no use without a driver.
        let driver = needs.contains(&Need::VulkanLoader).then_some(Need::Radv);
        for need in [Need::Ccache, Need::Openssl].into_iter().chain(driver) {
            if !host.has(need) && !needs.contains(&need) {
                needs.push(need);
            }
        }
        needs
    }

    /// Makes the content of each file that these compiler flags name by its absolute path a part of the identity.
    pub fn note_files_in<'a>(&mut self, flags: impl Iterator<Item = &'a str>) {
        for flag in flags {
            let Some(start) = flag.find('/') else {
                continue;
            };
            let path = &flag[start..];
            if Path::new(path).is_file()
                && let Ok(content) = std::fs::File::open(path).and_then(Sha256::of_reader)
            {
                self.identity
                    .insert(format!("{NAMED_FILE}{path}"), content.prefix());
            }
        }
    }

    /// The files that [`Self::note_files_in`] has found, each with its hash.
    pub fn files_in_flags(&self) -> Vec<(&String, &String)> {
        let parts = self.identity.iter();
        parts
            .filter(|(name, _)| name.starts_with(NAMED_FILE))
            .collect()
    }

    /// The folders in which either compiler looks for headers without being told to.
    pub fn header_folders(&self) -> Vec<PathBuf> {
        let mut folders = header_folders(&self.gxx, "c++");
        for folder in header_folders(&self.gcc, "c") {
            if !folders.contains(&folder) {
                folders.push(folder);
            }
        }
        folders
    }

    /// The version of every tool, for the manifest.
    pub fn versions(&self) -> BTreeMap<String, String> {
        let mut versions = known([
            ("cmake", ask(&self.cmake, "--version")),
            ("ninja", ask(&self.ninja, "--version")),
            ("glibc", ask(Path::new("ldd"), "--version")),
        ]);
        versions.extend(self.identity.clone());
        versions.insert("rocbake".into(), env!("CARGO_PKG_VERSION").into());
        versions
    }
}

impl MissingTools {
    pub fn on(host: &Host, needs: Vec<Need>) -> Self {
        let to_install = Tools::with_useful(host, needs.clone());
        let distro = Distro::of(host);
        let advice = match distro.install_line(&to_install) {
            Some(line) => {
                format!("run this, or let `rocbake build --install-deps` run it:\n  {line}")
            }
            None => distro.install_advice(&to_install),
        };
        Self { needs, advice }
    }
}

/// Keeps the versions that could be found out.
fn known<const N: usize>(versions: [(&str, Option<String>); N]) -> BTreeMap<String, String> {
    versions
        .into_iter()
        .filter_map(|(name, version)| Some((name.to_owned(), version?)))
        .collect()
}
