//! What to build, once every layer is applied.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{
    Backend, GfxTarget, GitRef, Location, Name, PatchSetRequest, Sha256, VersionRequest, Word,
    checked_string, text,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// The GPUs that HIP code is compiled for. Vulkan's code serves any.
    pub targets: Vec<GfxTarget>,
    pub rocwmma: bool,
    pub rocwmma_headers: Option<SourceRequest>,
    pub patches: Vec<Patch>,
    /// The built-in patches that rocbake is not to add by itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub declined_cures: Vec<String>,
    /// `None` for a build without HIP.
    pub toolchain: Option<ToolchainRequest>,
    pub source: SourceRequest,
    /// It is applied before `patches`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch_set: Option<PatchSetRequest>,
    pub cpu: Cpu,
    pub ui: bool,
    pub precompiled_headers: bool,
    pub hip_flags: Vec<String>,
    pub cmake: BTreeMap<String, String>,
}

impl Default for Recipe {
    fn default() -> Self {
        Self {
            targets: Vec::new(),
            rocwmma: false,
            rocwmma_headers: None,
            patches: Vec::new(),
            declined_cures: Vec::new(),
            toolchain: Some(ToolchainRequest {
                choice: ToolchainChoice::Version(VersionRequest::Stable),
                family: None,
                mirror: None,
                sha256: None,
            }),
            source: SourceRequest::llama_cpp(),
            patch_set: None,
            cpu: Cpu::Native,
            ui: true,
            precompiled_headers: true,
            hip_flags: Vec::new(),
            cmake: BTreeMap::new(),
        }
    }
}

impl Recipe {
    pub fn has_hip(&self) -> bool {
        self.toolchain.is_some()
    }

    pub fn has_vulkan(&self) -> bool {
        self.switch(Backend::VULKAN_OPTION) == Some(true)
    }

    pub fn backends(&self) -> Vec<Backend> {
        let hip = self.has_hip().then_some(Backend::Hip);
        let vulkan = self.has_vulkan().then_some(Backend::Vulkan);
        hip.into_iter().chain(vulkan).collect()
    }

    pub fn backends_in_words(&self) -> String {
        match &self.backends()[..] {
            [] => "the CPU alone".to_owned(),
            backends => text::join(backends, " and "),
        }
    }

    /// The back end through which the build must reach the GPU. With both it is HIP, so that Vulkan cannot hide HIP's
    /// failure.
    pub fn main_backend(&self) -> Option<Backend> {
        self.backends().first().copied()
    }

    pub fn has_patch(&self, name: &str) -> bool {
        self.patches.iter().any(|patch| patch.name == name)
    }

    /// The same recipe without all that ties a build to the CPU that it is compiled on.
    pub fn for_any_cpu(&self) -> Self {
        let without_native = |flags: &mut String| {
            let kept = flags.split(' ').filter(|flag| !is_native_flag(flag));
            *flags = kept.collect::<Vec<_>>().join(" ");
        };
        let mut recipe = self.clone();
        recipe.cpu = Cpu::Portable;
        recipe.cmake.remove("GGML_NATIVE");
        recipe.hip_flags.retain(|flag| !is_native_flag(flag));
        for (name, value) in &mut recipe.cmake {
            if name.contains("_FLAGS") {
                without_native(value);
            }
        }
        recipe
    }

    pub fn is_for_this_cpu_alone(&self) -> bool {
        self.cpu == Cpu::Native
            || self.switch("GGML_NATIVE") == Some(true)
            || self.compiler_flags().any(is_native_flag)
    }

    /// Every word that the recipe hands to a compiler or the linker.
    pub fn compiler_flags(&self) -> impl Iterator<Item = &str> {
        let options = self
            .cmake
            .iter()
            .filter(|(name, _)| name.contains("_FLAGS"));
        let lists = options.map(|(_, flags)| flags).chain(&self.hip_flags);
        lists.flat_map(|flags| flags.split_whitespace())
    }

    /// Whether the recipe turns a cmake option on or off, if it sets it at all.
    pub fn switch(&self, option: &str) -> Option<bool> {
        const FALSE_TO_CMAKE: [&str; 6] = ["", "0", "OFF", "NO", "FALSE", "N"];
        let value = self.cmake.get(option)?.to_uppercase();
        Some(!FALSE_TO_CMAKE.contains(&value.as_str()))
    }
}

fn is_native_flag(flag: &str) -> bool {
    flag.starts_with("-m") && flag.ends_with("=native")
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cpu {
    Native,
    Portable,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolchainRequest {
    #[serde(flatten)]
    pub choice: ToolchainChoice,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub family: Option<Word>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror: Option<Location>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Sha256>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolchainChoice {
    Version(VersionRequest),
    Url(Location),
    Path(PathBuf),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum SourceRequest {
    Git {
        repo: Location,
        #[serde(rename = "ref")]
        reference: GitRef,
    },
    Folder {
        path: PathBuf,
    },
}

impl SourceRequest {
    pub const LLAMA_CPP: &str = "https://github.com/ggml-org/llama.cpp";
    pub const ROCWMMA: &str = "https://github.com/ROCm/rocWMMA.git";

    pub fn llama_cpp() -> Self {
        Self::Git {
            repo: Location::fixed(Self::LLAMA_CPP),
            reference: GitRef::fixed("release"),
        }
    }

    pub fn rocwmma() -> Self {
        Self::Git {
            repo: Location::fixed(Self::ROCWMMA),
            reference: GitRef::fixed("HEAD"),
        }
    }

    /// Whether this is llama.cpp's own repository, by any of its addresses.
    pub fn is_upstream(repo: &Location) -> bool {
        let address = repo
            .to_string()
            .replace("git@github.com:", "https://github.com/")
            .replace("/ggerganov/", "/ggml-org/");
        address.trim_end_matches('/').trim_end_matches(".git") == Self::LLAMA_CPP
    }

    /// The repository whose pull requests a patch means. For a working copy that is upstream.
    pub fn home_of_pull_requests(&self) -> Location {
        match self {
            Self::Git { repo, .. } => repo.clone(),
            Self::Folder { .. } => Location::fixed(Self::LLAMA_CPP),
        }
    }

    pub fn location(&self) -> Location {
        match self {
            Self::Git { repo, .. } => repo.clone(),
            Self::Folder { path } => path.as_path().into(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    pub name: String,
    pub optional: bool,
    #[serde(flatten)]
    pub body: PatchBody,
}

impl Patch {
    /// The number in a name such as `pr/12345`.
    pub fn pull_request(name: &str) -> Option<u64> {
        name.strip_prefix("pr/")?.parse().ok()
    }

    /// The patch's name and hash, as they go into a build's inputs.
    pub fn identity(&self) -> (String, Sha256) {
        let hash = match &self.body {
            PatchBody::Text { text } => Sha256::of(text),
            PatchBody::Remote { sha256, .. } => *sha256,
            // These two kinds never reach a build's inputs, since they are resolved to their text first.
            unread => Sha256::of_value(unread),
        };
        (self.name.clone(), hash)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum PatchBody {
    Text {
        text: String,
    },
    Remote {
        url: Location,
        sha256: Sha256,
    },
    /// A patch from a URL whose hash is in the lock, and not in the recipe.
    Unpinned {
        url: Location,
    },
    /// A pull request, whose commits are in the lock.
    PullRequest {
        number: u64,
    },
}

/// How a variant was asked for. The store keeps it, so that the variant's name alone can ask again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub recipe: RecipeRef,
    /// Names, or absolute paths.
    pub profiles: Vec<String>,
    pub targets: Vec<GfxTarget>,
    pub trial: Option<Trial>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RecipeRef {
    Builtin(String),
    File(PathBuf),
    /// Another machine builds it.
    Published(Publisher),
}

/// Where a variant's builds come from, and who must have signed them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Publisher {
    #[serde(serialize_with = "Location::with_credentials")]
    pub folder: Location,
    pub key: PublicKey,
    /// The variant's name on the publisher's machine.
    pub variant: Name,
}

checked_string!(
    /// A public key as minisign spells it.
    PublicKey,
    "the key that `rocbake publish` prints",
    |text| text.len() <= 200 && text::made_of(text, "+/=")
);

impl Selection {
    pub fn plain(recipe: RecipeRef) -> Self {
        Self {
            recipe,
            profiles: Vec::new(),
            targets: Vec::new(),
            trial: None,
        }
    }

    pub fn publisher(&self) -> Option<&Publisher> {
        match &self.recipe {
            RecipeRef::Published(publisher) => Some(publisher),
            RecipeRef::Builtin(_) | RecipeRef::File(_) => None,
        }
    }
}

/// The flags that make a build a trial. Paths in it are absolute.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trial {
    pub name: Option<Name>,
    #[serde(rename = "ref")]
    pub reference: Option<GitRef>,
    pub repo: Option<Location>,
    pub source: Option<PathBuf>,
    pub rocm: Option<ToolchainChoice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch_set: Option<Location>,
    pub patches: Vec<Location>,
    pub no_patches: Vec<String>,
    pub defines: BTreeMap<String, String>,
}
