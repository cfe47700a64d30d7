//! The files through which Linux describes a machine, under `ROCBAKE_SYSROOT`.

use super::{World, names_in, script, write};

pub const STRIX_HALO: u32 = 110501;
pub const RX_6700: u32 = 100301;
pub const RX_7900: u32 = 110000;
pub const RAPHAEL: u32 = 100306;
const NODES: &str = "sys/class/kfd/kfd/topology/nodes";

impl World {
    pub fn system(&self, file: &str, content: impl AsRef<[u8]>) -> &Self {
        write(self.path("sysroot").join(file), content);
        self
    }

    pub(super) fn without_gpu(&self) {
        self.system(
            &format!("{NODES}/0/properties"),
            "cpu_cores_count 32\nsimd_count 0\ngfx_target_version 0\n",
        );
        self.system(
            "etc/os-release",
            "PRETTY_NAME=\"Ubuntu 25.10\"\nID=ubuntu\nID_LIKE=debian\n",
        );
        self.system(
            "proc/meminfo",
            "MemTotal: 134217728 kB\nMemAvailable: 100000000 kB\n",
        )
        .kernel("6.18.4");
    }

    pub fn kernel(&self, release: &str) -> &Self {
        self.system("proc/sys/kernel/osrelease", release)
    }

    /// Adds a GPU that only the PCI bus shows, as in a container that was not given the devices.
    pub fn unlisted_gpu(&self) -> &Self {
        let device = "sys/bus/pci/devices/0000:c2:00.0";
        self.system(&format!("{device}/vendor"), "0x1002\n")
            .system(&format!("{device}/class"), "0x038000\n")
    }

    /// Adds a GPU that KFD has no node for.
    pub fn pci_gpu(&self, device: &str) -> &Self {
        let folder = "sys/bus/pci/devices/0000:03:00.0";
        let files = [
            ("vendor", "0x1002"),
            ("class", "0x030000"),
            ("device", device),
            ("drm/renderD140/dev", ""),
        ];
        for (file, value) in files {
            self.system(&format!("{folder}/{file}"), format!("{value}\n"));
        }
        self.system("dev/dri/renderD140", "")
    }

    /// Installs Vulkan's loader, and this version of Mesa's driver for AMD.
    pub fn mesa(&self, version: &str) -> &Self {
        let description = r#"{"ICD": {"library_path": "libvulkan_radeon.so"}}"#;
        self.system("usr/lib64/libvulkan.so.1", "")
            .system("usr/share/vulkan/icd.d/radeon_icd.x86_64.json", description)
            .system(
                "usr/lib64/libvulkan_radeon.so",
                format!("\0radv\0Mesa {version}%s\0"),
            )
    }

    /// Puts a g++ into `~/bin` that finds these headers and no others. It serves for `plan`, not for compiling.
    pub fn only_headers(&self, headers: &[(&str, &str)]) -> &Self {
        let folder = self.path("headers");
        let _ = std::fs::remove_dir_all(&folder);
        for (name, content) in headers {
            write(folder.join(name), content);
        }
        script(
            self.path("bin/g++"),
            &format!("exec /usr/bin/g++ -nostdinc -isystem {folder:?} \"$@\""),
        );
        self
    }

    /// Adds a healthy GPU. The first is `renderD128`.
    pub fn gpu(&self, version: u32) -> &Self {
        let node = names_in(self.path("sysroot").join(NODES)).len();
        let (minor, properties) = (127 + node, format!("{NODES}/{node}/properties"));
        self.system(
            &properties,
            format!("simd_count 80\ngfx_target_version {version}\ndrm_render_minor {minor}\n"),
        );
        for (file, value) in [
            ("mem_info_vram_total", "536870912"),
            ("mem_info_gtt_total", "120259084288"),
            ("fw_version/mes_fw_version", "0x00000086"),
        ] {
            self.system(
                &format!("sys/class/drm/renderD{minor}/device/{file}"),
                value,
            );
        }
        self.system("dev/kfd", "")
            .system(&format!("dev/dri/renderD{minor}"), "")
    }
}
