//! What a build needs of the host, and the packages that give it.

use crate::base::types::text::join;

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
    VulkanLoader,
    Radv,
    Libatomic,
    Libquadmath,
}

impl Need {
    /// What it is, then its packages for apt, dnf, pacman and zypper.
    pub(super) fn row(self) -> (&'static str, [&'static str; 4]) {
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
            Self::VulkanLoader => (
                "Vulkan's loader",
                [
                    "libvulkan1",
                    "vulkan-loader",
                    "vulkan-icd-loader",
                    "libvulkan1",
                ],
            ),
            Self::Radv => (
                "Mesa's Vulkan driver",
                [
                    "mesa-vulkan-drivers",
                    "mesa-vulkan-drivers",
                    "vulkan-radeon",
                    "libvulkan_radeon",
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
