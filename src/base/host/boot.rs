//! How a setting gets onto the kernel's command line.

use super::distro::Manager;
use super::{Distro, Host, Upkeep};
use crate::base::types::text::join;

impl Host {
    /// The commands for this machine's boot loader. Each adds to the line's end, where it wins over an earlier value.
    pub fn how_to_set(&self, settings: &str) -> String {
        let each = |form: fn(&str) -> String| join(settings.split(' ').map(form), " ");
        let to_grub = |file| {
            format!(
                "  echo 'GRUB_CMDLINE_LINUX_DEFAULT=\"$GRUB_CMDLINE_LINUX_DEFAULT {settings}\"' | sudo tee -a {file}"
            )
        };
        let has = |file| self.has_file(file);
        match Distro::of(self).upkeep {
            _ if self.is_container() => {
                format!("On the host, add `{settings}` to the kernel's command line.")
            }
            Upkeep::Ostree => format!(
                "  sudo rpm-ostree kargs {}",
                each(|it| format!("--append={it}"))
            ),
            Upkeep::NixOs => format!(
                "Add `boot.kernelParams = [ {} ];` to your configuration, and run: sudo nixos-rebuild boot",
                each(|it| format!("\"{it}\""))
            ),
            _ if has("/etc/kernelstub") => format!("  sudo kernelstub -a '{settings}'"),
            _ if has("/etc/default/limine") => {
                format!(
                    "  echo 'KERNEL_CMDLINE[default]+=\" {settings}\"' | sudo tee -a /etc/default/limine\n  sudo limine-update"
                )
            }
            // CachyOS writes its entries anew from this file, as EndeavourOS does from /etc/kernel/cmdline.
            _ if has("/etc/sdboot-manage.conf") => format!(
                "  echo 'LINUX_OPTIONS=\"$LINUX_OPTIONS {settings}\"' | sudo tee -a /etc/sdboot-manage.conf\n  sudo sdboot-manage gen"
            ),
            Upkeep::Packages(Manager::Dnf) => {
                format!("  sudo grubby --update-kernel=ALL --args='{settings}'")
            }
            _ if has("/boot/grub2/grub.cfg") => format!(
                "{}\n  sudo grub2-mkconfig -o /boot/grub2/grub.cfg",
                to_grub("/etc/default/grub")
            ),
            Upkeep::Packages(Manager::Apt) => {
                format!("{}\n  sudo update-grub", to_grub("/etc/default/grub"))
            }
            _ if has("/boot/grub/grub.cfg") => format!(
                "{}\n  sudo grub-mkconfig -o /boot/grub/grub.cfg",
                to_grub("/etc/default/grub")
            ),
            Upkeep::Packages(Manager::Zypper) if has("/etc/kernel/cmdline") => {
                format!(
                    "  sudo sed -i 's/$/ {settings}/' /etc/kernel/cmdline\n  sudo sdbootutil update-all-entries"
                )
            }
            Upkeep::Packages(Manager::Pacman) if has("/etc/kernel/cmdline") => {
                let is_endeavour = Distro::of(self).name.starts_with("Endeavour");
                let remake = if is_endeavour {
                    "reinstall-kernels"
                } else {
                    "mkinitcpio -P"
                };
                format!("  sudo sed -i 's/$/ {settings}/' /etc/kernel/cmdline\n  sudo {remake}")
            }
            _ if has("/boot/loader/entries") => {
                format!("  sudo sed -i '/^options/s/$/ {settings}/' /boot/loader/entries/*.conf")
            }
            _ => format!(
                "Add `{settings}` to the kernel's command line in your boot loader's settings."
            ),
        }
    }
}
