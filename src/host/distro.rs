//! Which packages give what a build needs, on each family of distributions.

use super::{Host, field};
use crate::model::text::join;

#[derive(Debug, Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Need {
    Compiler,
    Cmake,
    Ninja,
    Git,
    Ccache,
    Openssl,
    Curl,
    Vulkan,
    Spirv,
    Libatomic,
    Libquadmath,
}

impl Need {
    /// What it is, then its packages for apt, dnf, pacman and zypper.
    fn row(self) -> (&'static str, [&'static str; 4]) {
        match self {
            Self::Compiler => ("g++ with its headers", ["g++", "gcc-c++", "gcc", "gcc-c++"]),
            Self::Cmake => ("cmake 3.21 or later", ["cmake"; 4]),
            Self::Ninja => ("ninja", ["ninja-build", "ninja-build", "ninja", "ninja"]),
            Self::Git => ("git", ["git"; 4]),
            Self::Ccache => ("ccache", ["ccache"; 4]),
            Self::Openssl => (
                "OpenSSL's headers",
                ["libssl-dev", "openssl-devel", "openssl", "libopenssl-devel"],
            ),
            Self::Curl => (
                "curl's headers",
                [
                    "libcurl4-openssl-dev",
                    "libcurl-devel",
                    "curl",
                    "libcurl-devel",
                ],
            ),
            Self::Vulkan => (
                "glslc and Vulkan's headers",
                [
                    "glslc libvulkan-dev",
                    "glslc vulkan-loader-devel",
                    "shaderc vulkan-headers vulkan-icd-loader",
                    "shaderc vulkan-devel",
                ],
            ),
            Self::Spirv => (
                "SPIRV-Headers",
                [
                    "spirv-headers",
                    "spirv-headers-devel",
                    "spirv-headers",
                    "spirv-headers",
                ],
            ),
            Self::Libatomic => (
                "libatomic",
                ["libatomic1", "libatomic", "gcc-libs", "libatomic1"],
            ),
            Self::Libquadmath => (
                "libquadmath",
                ["libquadmath0", "libquadmath", "gcc-libs", "libquadmath0"],
            ),
        }
    }

    pub fn describe(needs: &[Self]) -> String {
        join(needs.iter().map(|need| need.row().0), ", ")
    }
}

/// The order is that of the packages in [`Need::row`].
#[derive(Clone, Copy)]
enum Manager {
    Apt,
    Dnf,
    Pacman,
    Zypper,
}

impl Manager {
    /// The manager of the distribution that os-release calls `id`.
    fn of(id: &str) -> Option<Self> {
        match id {
            "debian" | "ubuntu" => Some(Self::Apt),
            "fedora" | "rhel" | "centos" => Some(Self::Dnf),
            "arch" => Some(Self::Pacman),
            _ if id.contains("suse") => Some(Self::Zypper),
            _ => None,
        }
    }
}

pub struct Distro {
    pub name: String,
    manager: Option<Manager>,
}

impl Distro {
    pub fn of(host: &Host) -> Self {
        let release = host.read_system("/etc/os-release").unwrap_or_default();
        let value = |key| {
            field(&release, key, '=')
                .unwrap_or_default()
                .trim_matches(['"', '\''])
        };
        let manager = value("ID")
            .split(' ')
            .chain(value("ID_LIKE").split(' '))
            .find_map(Manager::of);
        let name = [value("PRETTY_NAME"), value("ID")]
            .into_iter()
            .find(|name| !name.is_empty());
        Self {
            name: name.unwrap_or("Linux").to_owned(),
            manager,
        }
    }

    /// The shell line that installs `needs`, where the package manager is known.
    pub fn install_line(&self, needs: &[Need]) -> Option<String> {
        let manager = self.manager?;
        let packages = join(needs.iter().map(|need| need.row().1[manager as usize]), " ");
        let sudo = if rustix::process::geteuid().is_root() {
            ""
        } else {
            "sudo "
        };
        Some(match manager {
            Manager::Apt => format!("{sudo}apt-get update && {sudo}apt-get install -y {packages}"),
            Manager::Dnf => format!("{sudo}dnf install -y {packages}"),
            Manager::Pacman => format!("{sudo}pacman -S --needed --noconfirm {packages}"),
            Manager::Zypper => format!("{sudo}zypper install -y {packages}"),
        })
    }

    pub fn install_advice(&self, needs: &[Need]) -> String {
        self.install_line(needs).unwrap_or_else(|| {
            format!(
                "install {} with your package manager",
                Need::describe(needs)
            )
        })
    }

    /// The shell line that brings the kernel and the GPU's firmware up to date.
    pub fn upgrade_advice(&self) -> &'static str {
        match self.manager {
            Some(Manager::Apt) => "sudo apt-get update && sudo apt-get dist-upgrade",
            Some(Manager::Dnf) => "sudo dnf upgrade --refresh",
            Some(Manager::Pacman) => "sudo pacman -Syu",
            Some(Manager::Zypper) => "sudo zypper dist-upgrade",
            None => "update the system's packages",
        }
    }
}
