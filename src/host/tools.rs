//! The host's compiler and build tools.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Distro, Host, Need, file_name};
use crate::error::{Blame, Problem};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("this machine lacks {}", Need::describe(needs))]
#[diagnostic(help("run this, or let `rocbake build --install-deps` run it:\n{advice}"))]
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
    /// The folder of the GCC whose C++ headers and start files clang is to use.
    pub gcc_install_dir: PathBuf,
    /// What goes into the built files, by name: the compiler, the linker and the libraries for HTTPS.
    pub identity: BTreeMap<String, String>,
    /// What `-march=native` depends on.
    pub cpu: String,
}

impl Tools {
    pub const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

    /// Finds all that a build cannot do without, or names all that is missing.
    pub fn find(host: &Host, vulkan: bool) -> Result<Self, MissingTools> {
        let missing = Self::missing(host, vulkan);
        if !missing.is_empty() {
            return Err(MissingTools::on(host, missing));
        }
        // Every tool is there, so only the compiler can still fail, by giving no answer.
        Self::locate(host, vulkan).ok_or_else(|| MissingTools::on(host, vec![Need::Compiler]))
    }

    fn locate(host: &Host, vulkan: bool) -> Option<Self> {
        let gxx = host.which("g++")?;
        let linker = PathBuf::from(ask(&gxx, "-print-prog-name=ld")?);
        let glslc = if vulkan { host.which("glslc") } else { None };
        let identity = [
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
            gcc: host.which("gcc")?,
            cmake: host.cmake()?,
            ninja: host.ninja()?,
            ccache: host.which("ccache"),
            gcc_install_dir: Path::new(&ask(&gxx, "-print-libgcc-file-name")?)
                .parent()?
                .to_owned(),
            identity: identity
                .into_iter()
                .filter_map(|(name, value)| Some((name.to_owned(), value?)))
                .collect(),
            cpu: host.cpu(),
            glslc,
            gxx,
        })
    }

    pub fn missing(host: &Host, vulkan: bool) -> Vec<Need> {
        let mut needs = vec![
            Need::Compiler,
            Need::Cmake,
            Need::Ninja,
            Need::Git,
            Need::Libatomic,
            Need::Libquadmath,
        ];
        if vulkan {
            needs.extend([Need::Vulkan, Need::Spirv]);
        }
        needs.retain(|need| !host.has(*need));
        needs
    }

    /// Adds what is missing and not required, so that one install line does it all.
    pub fn with_useful(host: &Host, mut needs: Vec<Need>) -> Vec<Need> {
        needs.extend(
            [Need::Ccache, Need::Openssl]
                .into_iter()
                .filter(|need| !host.has(*need)),
        );
        needs
    }

    /// The version of every tool, for the manifest.
    pub fn versions(&self) -> BTreeMap<String, String> {
        let drivers = [
            ("cmake", self.cmake.as_path()),
            ("ninja", &self.ninja),
            ("glibc", "ldd".as_ref()),
        ];
        let drivers = drivers
            .into_iter()
            .filter_map(|(name, tool)| Some((name.to_owned(), ask(tool, "--version")?)));
        let own = ("rocbake".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
        drivers.chain(self.identity.clone()).chain([own]).collect()
    }
}

impl MissingTools {
    pub fn on(host: &Host, needs: Vec<Need>) -> Self {
        Self {
            advice: Distro::of(host).install_advice(&Tools::with_useful(host, needs.clone())),
            needs,
        }
    }
}

impl Host {
    pub fn which(&self, name: &str) -> Option<PathBuf> {
        self.candidates(name).next()
    }

    /// Looks a program up in PATH. Some distributions put links to ccache there under the compilers' names.
    fn candidates(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let folders = std::env::split_paths(self.var("PATH").unwrap_or(Tools::SYSTEM_PATH));
        folders
            .filter(|folder| folder.is_absolute())
            .map(move |folder| folder.join(name))
            .filter(move |path| {
                let runs = path
                    .metadata()
                    .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
                runs && (name == "ccache"
                    || path
                        .canonicalize()
                        .is_ok_and(|real| file_name(&real) != "ccache"))
            })
    }

    /// The first that is new enough for HIP and works without the user's environment, as a Python shim may not.
    fn cmake(&self) -> Option<PathBuf> {
        let is_new = |line: String| {
            line.split([' ', '.'])
                .filter_map(|part| part.parse::<u32>().ok())
                .take(2)
                .ge([3, 21])
        };
        self.candidates("cmake")
            .find(|cmake| ask(cmake, "--version").is_some_and(is_new))
    }

    fn ninja(&self) -> Option<PathBuf> {
        self.candidates("ninja")
            .chain(self.candidates("ninja-build"))
            .find(|ninja| ask(ninja, "--version").is_some())
    }

    pub fn has(&self, need: Need) -> bool {
        match need {
            Need::Compiler => {
                let finds = |gxx: &Path, file| {
                    ask(gxx, &format!("-print-file-name={file}"))
                        .is_some_and(|path| path.starts_with('/'))
                };
                let is_whole = |gxx: PathBuf| finds(&gxx, "libstdc++.so") && finds(&gxx, "crti.o");
                self.which("gcc").is_some() && self.which("g++").is_some_and(is_whole)
            }
            Need::Cmake => self.cmake().is_some(),
            Need::Ninja => self.ninja().is_some(),
            Need::Git => self.which("git").is_some(),
            Need::Ccache => self.which("ccache").is_some(),
            Need::Openssl | Need::Curl => self.header_version(need).is_some(),
            Need::Vulkan => {
                self.which("glslc").is_some() && self.header("vulkan/vulkan.h").is_some()
            }
            Need::Spirv => self.header("spirv/unified1/spirv.hpp").is_some(),
            Need::Libatomic => has_library("libatomic.so.1"),
            Need::Libquadmath => has_library("libquadmath.so.0"),
        }
    }
}

/// A tool as a build runs it, without the user's environment.
fn bare(tool: &Path) -> Command {
    let mut command = Command::new(tool);
    command.env_clear().env("PATH", Tools::SYSTEM_PATH);
    command
}

/// The first line that a tool prints for one argument.
fn ask(tool: &Path, argument: &str) -> Option<String> {
    let output = bare(tool).arg(argument).output().ok()?;
    let line = String::from_utf8_lossy(&output.stdout)
        .lines()
        .next()?
        .to_owned();
    output.status.success().then_some(line)
}

impl Host {
    /// Reads a header from where the host's compiler would find it.
    fn header(&self, name: &str) -> Option<String> {
        let folders = self
            .header_folders
            .get_or_init(|| self.ask_for_header_folders().unwrap_or_default());
        folders
            .iter()
            .find_map(|folder| std::fs::read_to_string(folder.join(name)).ok())
    }

    fn ask_for_header_folders(&self) -> Option<Vec<PathBuf>> {
        let output = bare(&self.which("g++")?)
            .args(["-E", "-Wp,-v", "-xc", "/dev/null"])
            .output()
            .ok()?;
        let listing = String::from_utf8_lossy(&output.stderr);
        Some(
            listing
                .lines()
                .filter_map(|line| line.strip_prefix(' '))
                .map(PathBuf::from)
                .collect(),
        )
    }

    fn header_version(&self, need: Need) -> Option<String> {
        let (file, name) = match need {
            Need::Curl => ("curl/curlver.h", "LIBCURL_VERSION "),
            _ => ("openssl/opensslv.h", "OPENSSL_VERSION_TEXT "),
        };
        let header = self.header(file)?;
        let version = header
            .lines()
            .filter(|line| line.contains(name))
            .find_map(|line| line.split('"').nth(1))?;
        Some(version.to_owned())
    }
}

fn has_library(name: &str) -> bool {
    let folders = [
        "/usr/lib/x86_64-linux-gnu",
        "/usr/lib64",
        "/usr/lib",
        "/lib64",
        "/usr/local/lib64",
    ];
    let is_cached = |cache: Vec<u8>| memchr::memmem::find(&cache, name.as_bytes()).is_some();
    folders
        .iter()
        .any(|folder| Path::new(folder).join(name).exists())
        || std::fs::read("/etc/ld.so.cache").is_ok_and(is_cached)
}
