//! Looks for one program, header or library on the host.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Host, Need, Tools, file_name};

pub const LIBRARY_FOLDERS: [&str; 5] = [
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
    "/lib64",
    "/usr/local/lib64",
];

impl Host {
    pub fn has(&self, need: Need) -> bool {
        match need {
            Need::Compiler => self.has_compiler(),
            Need::Cmake => self.cmake().is_some(),
            Need::Ninja => self.ninja().is_some(),
            Need::Git => self.which("git").is_some(),
            Need::Ccache => self.which("ccache").is_some(),
            Need::Openssl | Need::Curl => self.header_version(need).is_some(),
            Need::Vulkan => {
                self.which("glslc").is_some() && self.header("vulkan/vulkan.h").is_some()
            }
            Need::Spirv => self.header("spirv/unified1/spirv.hpp").is_some(),
            Need::VulkanLoader => self.has_vulkan_loader(),
            Need::Radv => self.has_radv(),
            Need::Libatomic => has_library("libatomic.so.1"),
            Need::Libquadmath => has_library("libquadmath.so.0"),
        }
    }

    pub fn which(&self, name: &str) -> Option<PathBuf> {
        self.candidates(name).next()
    }

    /// Every match for a program in PATH, except the links to ccache that some distributions put under the compilers'
    /// names.
    fn candidates(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        std::env::split_paths(self.var("PATH").unwrap_or(Tools::SYSTEM_PATH))
            .filter(|folder| folder.is_absolute())
            .map(move |folder| folder.join(name))
            .filter(|path| is_executable(path))
            .filter(move |path| name == "ccache" || !leads_to_ccache(path))
    }

    /// The first cmake that is new enough for HIP and works without the user's environment, which a Python shim may
    /// need.
    pub(super) fn cmake(&self) -> Option<PathBuf> {
        self.candidates("cmake").find(|cmake| is_new_cmake(cmake))
    }

    pub(super) fn ninja(&self) -> Option<PathBuf> {
        self.candidates("ninja")
            .chain(self.candidates("ninja-build"))
            .find(|ninja| ask(ninja, "--version").is_some())
    }

    /// A g++ can be installed without the C++ library and the start files that it links with.
    fn has_compiler(&self) -> bool {
        let Some(gxx) = self.which("g++") else {
            return false;
        };
        // For a file that it does not find, g++ prints the bare name.
        let finds = |file| {
            let answer = ask(&gxx, &format!("-print-file-name={file}"));
            answer.is_some_and(|path| path.starts_with('/'))
        };
        self.which("gcc").is_some() && finds("libstdc++.so") && finds("crti.o")
    }

    /// Reads a header from where the host's compiler would find it.
    fn header(&self, name: &str) -> Option<String> {
        // Nothing is remembered before there is a compiler, since `--install-deps` may yet bring one.
        let gxx = self.which("g++")?;
        let folders = self
            .header_folders
            .get_or_init(|| header_folders(&gxx, "c"));
        folders
            .iter()
            .find_map(|folder| std::fs::read_to_string(folder.join(name)).ok())
    }

    pub(super) fn header_version(&self, need: Need) -> Option<String> {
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

/// The folders in which a compiler looks for the headers of `language` without being told to.
pub fn header_folders(compiler: &Path, language: &str) -> Vec<PathBuf> {
    let mut command = bare(compiler);
    command.args(["-E", "-Wp,-v", &format!("-x{language}"), "/dev/null"]);
    let Ok(output) = command.output() else {
        return Vec::new();
    };
    let listing = String::from_utf8_lossy(&output.stderr);
    let folders = listing.lines().filter_map(|line| line.strip_prefix(' '));
    folders.map(PathBuf::from).collect()
}

/// A tool as a build runs it, without the user's environment.
pub fn bare(tool: &Path) -> Command {
    let mut command = Command::new(tool);
    command.env_clear().env("PATH", Tools::SYSTEM_PATH);
    command
}

/// The first line that a tool prints for one argument.
pub fn ask(tool: &Path, argument: &str) -> Option<String> {
    let output = bare(tool).arg(argument).output().ok()?;
    let line = String::from_utf8_lossy(&output.stdout)
        .lines()
        .next()?
        .to_owned();
    output.status.success().then_some(line)
}

fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

fn leads_to_ccache(path: &Path) -> bool {
    path.canonicalize()
        .is_ok_and(|real| file_name(&real) == "ccache")
}

fn is_new_cmake(cmake: &Path) -> bool {
    let Some(banner) = ask(cmake, "--version") else {
        return false;
    };
    let numbers = banner
        .split([' ', '.'])
        .filter_map(|part| part.parse::<u32>().ok());
    numbers.take(2).ge([3, 21])
}

/// The files that the loader could take for a library of this name.
pub fn system_library(name: &str) -> impl Iterator<Item = PathBuf> {
    let cache = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
    let cached = cache
        .split(|byte| *byte == 0)
        .filter_map(|text| std::str::from_utf8(text).ok());
    let mut paths: Vec<_> = cached
        .filter(|path| path.ends_with(&format!("/{name}")))
        .map(PathBuf::from)
        .collect();
    paths.extend(
        LIBRARY_FOLDERS
            .iter()
            .map(|folder| Path::new(folder).join(name)),
    );
    paths.into_iter().filter(|path| path.exists())
}

fn has_library(name: &str) -> bool {
    system_library(name).next().is_some()
}
