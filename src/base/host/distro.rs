//! How packages get onto this system.

use super::{Host, Need, field};
use crate::base::types::text::join;

const IN_A_BOX: &str =
    "distrobox create --yes --name llama --image fedora && distrobox enter llama";

/// The order is that of the packages in [`Need::row`].
#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    Apt,
    Dnf,
    Pacman,
    Zypper,
}

/// How the system is changed.
#[derive(Clone, Copy, PartialEq)]
pub enum Upkeep {
    Packages(Manager),
    /// Bazzite, Silverblue and their kin.
    Ostree,
    /// SteamOS, and other systems whose root cannot be written.
    Image,
    NixOs,
    Unknown,
}

impl Upkeep {
    /// The upkeep of the distribution that os-release calls `id`.
    fn of(id: &str) -> Option<Self> {
        Some(match id {
            "nixos" => Self::NixOs,
            "steamos" | "chimeraos" | "vanilla" | "aeon" | "opensuse-aeon" | "opensuse-microos"
            | "opensuse-kalpa" => Self::Image,
            "debian" | "ubuntu" => Self::Packages(Manager::Apt),
            "fedora" | "rhel" | "centos" => Self::Packages(Manager::Dnf),
            "arch" => Self::Packages(Manager::Pacman),
            _ if id.contains("suse") => Self::Packages(Manager::Zypper),
            _ => return None,
        })
    }
}

pub struct Distro {
    pub name: String,
    pub upkeep: Upkeep,
    /// On RHEL and its kin, the repository that has ninja, and is off by default.
    builders_repository: Option<String>,
    is_container: bool,
    can_be_root: bool,
}

impl Distro {
    pub fn of(host: &Host) -> Self {
        let release = host.read_system("/etc/os-release").unwrap_or_default();
        let value = |key| {
            field(&release, key, '=')
                .unwrap_or_default()
                .trim_matches(['"', '\''])
        };
        let is_container = host.is_container();
        let mut ids = value("ID").split(' ').chain(value("ID_LIKE").split(' '));
        let upkeep = if host.has_file("/run/ostree-booted") && !is_container {
            Upkeep::Ostree
        } else {
            ids.find_map(Upkeep::of).unwrap_or(Upkeep::Unknown)
        };
        let name = [value("PRETTY_NAME"), value("ID")]
            .into_iter()
            .find(|name| !name.is_empty());
        Self {
            name: name.unwrap_or("Linux").to_owned(),
            upkeep,
            builders_repository: builders_repository(
                value("ID"),
                value("ID_LIKE"),
                value("VERSION_ID"),
            ),
            is_container,
            can_be_root: is_root() || host.which("sudo").is_some(),
        }
    }

    /// The shell line that installs `needs`, where one would work.
    pub fn install_line(&self, needs: &[Need]) -> Option<String> {
        match self.upkeep {
            Upkeep::Packages(manager) if is_root() => Some(self.line(manager, "", needs)),
            Upkeep::Packages(manager) if self.can_be_root => {
                Some(self.line(manager, "sudo ", needs))
            }
            _ => None,
        }
    }

    fn line(&self, manager: Manager, sudo: &str, needs: &[Need]) -> String {
        let Some(repository) = &self.builders_repository else {
            return manager.line(sudo, needs);
        };
        // On RHEL and its kin ccache is in EPEL, which the user may not have added. It is installed separately, since
        // one missing package makes dnf install nothing.
        let (optional, required): (Vec<_>, Vec<_>) =
            needs.iter().partition(|need| **need == Need::Ccache);
        let mut steps = Vec::new();
        if !required.is_empty() {
            steps.push(format!(
                "{} --enablerepo={repository}",
                manager.line(sudo, &required)
            ));
        }
        if !optional.is_empty() {
            steps.push(format!("({} || true)", manager.line(sudo, &optional)));
        }
        steps.join(" && ")
    }

    pub fn install_advice(&self, needs: &[Need]) -> String {
        if let Some(line) = self.install_line(needs) {
            return format!("To install what is missing, run: {line}");
        }
        match self.upkeep {
            Upkeep::Packages(manager) => format!(
                "There is no sudo here, so become root and run: {}",
                self.line(manager, "", needs)
            ),
            Upkeep::Ostree | Upkeep::Image | Upkeep::NixOs => format!(
                "The tools cannot be installed on {} itself. Use rocbake in a toolbox or distrobox, which sees your GPU and your files:\n  \
                 {IN_A_BOX}\n  rocbake build --install-deps\n\
                 Or take the builds that another machine publishes, which needs no tools; see `rocbake follow --help`.",
                self.name
            ),
            Upkeep::Unknown => format!(
                "Install {} with your package manager.",
                Need::describe(needs)
            ),
        }
    }

    /// How to bring the kernel and the GPU's firmware up to date.
    pub fn upgrade_advice(&self) -> &'static str {
        match self.upkeep {
            _ if self.is_container => {
                "A container has no kernel of its own, so do this on the host."
            }
            // This release keeps its first kernel unless the newer series is asked for.
            _ if self.name.starts_with("Ubuntu 24.04") => {
                "  sudo apt-get update && sudo apt-get dist-upgrade\n  sudo apt-get install linux-generic-hwe-24.04"
            }
            Upkeep::Packages(Manager::Apt) => "  sudo apt-get update && sudo apt-get dist-upgrade",
            Upkeep::Packages(Manager::Dnf) => "  sudo dnf upgrade --refresh",
            Upkeep::Packages(Manager::Pacman) => "  sudo pacman -Syu",
            Upkeep::Packages(Manager::Zypper) => "  sudo zypper dist-upgrade",
            Upkeep::Ostree => "  sudo rpm-ostree upgrade",
            Upkeep::NixOs => {
                "Set `boot.kernelPackages = pkgs.linuxPackages_latest;`, and run: sudo nixos-rebuild boot --upgrade"
            }
            Upkeep::Image | Upkeep::Unknown => "Use the system's own updater.",
        }
    }
}

impl Manager {
    fn line(self, sudo: &str, needs: &[Need]) -> String {
        let packages = join(needs.iter().map(|need| need.row().1[self as usize]), " ");
        match self {
            Self::Apt => format!("{sudo}apt-get update && {sudo}apt-get install -y {packages}"),
            Self::Dnf => format!("{sudo}dnf install -y {packages}"),
            Self::Pacman => format!("{sudo}pacman -S --needed --noconfirm {packages}"),
            Self::Zypper => format!("{sudo}zypper install -y {packages}"),
        }
    }
}

fn builders_repository(id: &str, like: &str, version: &str) -> Option<String> {
    let major = version.split('.').next().unwrap_or_default();
    Some(match id {
        "rhel" => format!("codeready-builder-for-rhel-{major}-x86_64-rpms"),
        "ol" => format!("ol{major}_codeready_builder"),
        _ if !like.contains("rhel") || !major.parse().is_ok_and(|major: u32| major < 30) => {
            return None;
        }
        _ if major == "8" => "powertools".into(),
        _ => "crb".into(),
    })
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
