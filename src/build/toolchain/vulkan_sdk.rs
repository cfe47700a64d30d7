//! LunarG's Vulkan SDK, which stands in for a shader compiler that is missing or too old.
//!
//! With an old one, ggml leaves out its fastest shaders and says so only in a line of cmake's log.

use std::path::{Path, PathBuf};

use super::inventory;
use crate::base::context::{Context, KeptDownload};
use crate::base::error::{Blame, Problem, Result};
use crate::base::fetch::{FetchError, Packing, unpack};
use crate::base::host::entries;
use crate::base::store::Area;
use crate::base::types::{Location, SdkPin, Step};

pub const VERSION: &str = "1.4.363.0";
const SIZE: u64 = 366_564_872;
const SHA256: &str = "197962f5cbf80baf2775a03336a01cee7c8745686c65aaa70d3f751ade4d7e43";
/// The extensions that this SDK's glslc supports and that speed up an AMD GPU. The other extensions that ggml uses are
/// NVIDIA's, or newer than the SDK.
pub const GAINS: [&str; 5] = [
    "GL_EXT_bfloat16",
    "GL_EXT_float_e2m1",
    "GL_EXT_float_e4m3",
    "GL_EXT_integer_dot_product",
    "GL_KHR_cooperative_matrix",
];
const HOST: &str = "https://sdk.lunarg.com/sdk/download";
/// Only the paths that start like this are unpacked. They are far smaller than the download.
const WANTED: [&str; 9] = [
    "bin/glslc",
    "include/vulkan",
    "include/vk_video",
    "include/spirv",
    "share/cmake/SPIRV-Headers",
    "lib/cmake/SPIRV-Headers",
    "lib/libshaderc",
    "lib/libglslang",
    "lib/libSPIRV",
];
const REQUIRED: [&str; 3] = [
    "bin/glslc",
    "include/vulkan/vulkan.h",
    "include/spirv/unified1/spirv.hpp",
];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{url} is not a Vulkan SDK for x86-64 Linux: it has no {part}")]
#[diagnostic(help("check `vulkan` under [mirrors] in config.toml"))]
struct NotAnSdk {
    url: Location,
    part: &'static str,
}

impl Problem for NotAnSdk {
    fn blame(&self) -> Blame {
        Blame::Network
    }
}

pub struct VulkanSdk {
    /// It holds `bin`, `include` and `lib`.
    pub root: PathBuf,
    /// The pin that it was found by, with its hash.
    pub pin: SdkPin,
}

/// Asks after the SDK, and does not download it.
pub fn pin(cx: &Context) -> Result<SdkPin> {
    let url = address(cx, VERSION);
    let remote = cx.http.probe(&url)?.for_certain(&url)?;
    let size = remote.ok_or_else(|| FetchError::Missing(url.clone()))?.size;
    let is_mirrored = cx.config.mirrors.vulkan.is_some();
    // A mirror may hold a smaller archive of its owner's making. The lock pins that one after the first download.
    let is_lunargs = !is_mirrored || size == Some(SIZE);
    Ok(SdkPin {
        version: VERSION.parse()?,
        size,
        url,
        sha256: is_lunargs.then(|| SHA256.parse()).transpose()?,
    })
}

/// Downloads and unpacks where that is needed.
pub fn acquire(cx: &Context, pin: &SdkPin) -> Result<VulkanSdk> {
    if let Some(sdk) = installed(cx, pin) {
        return Ok(sdk);
    }
    let url = address(cx, &pin.version);
    let download = KeptDownload::reserve(cx, &url, pin.sha256)?;
    let mut pin = SdkPin {
        sha256: download.sha256,
        ..pin.clone()
    };
    // Another recipe may have installed the same file.
    if let Some(sdk) = installed(cx, &pin) {
        return Ok(sdk);
    }

    let (file, tree) = download.read(1, &mut |packed| {
        let tree = cx.store.scratch_for(Area::VulkanSdks)?;
        let name = format!("Vulkan SDK {}", pin.version);
        let step = cx.progress.start(Step::Unpack, name);
        unpack(
            packed,
            Packing::Xz,
            tree.path(),
            &is_wanted,
            pin.size,
            &step,
        )?;
        Ok(tree)
    })?;
    if let Some(part) = missing_part(tree.path()) {
        return Err(NotAnSdk { url, part }.into());
    }
    inventory::write(tree.path())?;
    let folder = cx.store.vulkan_sdk_path(&file.sha256);
    cx.store.publish_over(tree, &folder)?;
    pin.sha256 = Some(file.sha256);
    pin.size = Some(file.size);
    Ok(VulkanSdk {
        root: root_in(&folder),
        pin,
    })
}

fn installed(cx: &Context, pin: &SdkPin) -> Option<VulkanSdk> {
    let folder = cx.store.vulkan_sdk_path(&pin.sha256?);
    let is_whole = cx.store.lease(&folder)
        && missing_part(&folder).is_none()
        && inventory::changed_file(&folder).is_none();
    is_whole.then(|| VulkanSdk {
        root: root_in(&folder),
        pin: pin.clone(),
    })
}

/// A lock keeps no credentials and may come from a machine with another mirror, so the address is made afresh.
fn address(cx: &Context, version: &str) -> Location {
    let host = cx.config.mirrors.vulkan.clone();
    let host = host.unwrap_or_else(|| Location::fixed(HOST));
    host.join(&format!(
        "{version}/linux/vulkansdk-linux-x86_64-{version}.tar.xz"
    ))
}

/// The archive's paths start with `VERSION/x86_64/`.
fn is_wanted(path: &Path) -> bool {
    let path = path.to_string_lossy();
    let Some((_, inside)) = path.split_once("/x86_64/") else {
        return false;
    };
    WANTED.iter().any(|start| inside.starts_with(start)) && !inside.ends_with(".a")
}

fn root_in(folder: &Path) -> PathBuf {
    let mut roots = entries(folder).into_iter().map(|top| top.join("x86_64"));
    roots
        .find(|root| root.is_dir())
        .unwrap_or(folder.to_owned())
}

fn missing_part(folder: &Path) -> Option<&'static str> {
    let root = root_in(folder);
    REQUIRED.into_iter().find(|part| !root.join(part).is_file())
}
