//! What a recipe's requests resolved to. This is the content of a lock.

use std::fmt;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

use super::{
    GitId, Location, PatchSetPin, RocmVersion, Sha256, SourceRequest, ToolchainChoice,
    ToolchainRequest, VersionRequest, checked_string,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pins {
    /// The hashes of the patches that come from URLs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<Sha256>,
    /// The patches from URLs for which the recipe gives no hash.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patch_files: Vec<FilePin>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pull_requests: Vec<PullPin>,
    /// The built-in patches that cure a known fault of these versions on the recipe's GPUs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cures: Vec<String>,
    /// `None` for a build without HIP.
    pub toolchain: Option<ToolchainPin>,
    /// Absent where the host's own shader compiler and headers serve.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vulkan_sdk: Option<SdkPin>,
    pub source: SourcePin,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch_set: Option<PatchSetPin>,
    /// Built in place of `source` when rocWMMA is on and `source` no longer has it.
    pub fallback: Option<SourcePin>,
    pub page: Option<PagePin>,
    /// Absent where the toolchain's own headers serve.
    pub rocwmma_headers: Option<SourcePin>,
}

impl Pins {
    /// The source that is compiled.
    pub fn built_source(&self) -> &SourcePin {
        self.fallback.as_ref().unwrap_or(&self.source)
    }

    /// The patch set, if it names the commit of llama.cpp. An update then follows the set, and not llama.cpp.
    pub fn leading_patch_set(&self) -> Option<&PatchSetPin> {
        self.patch_set.as_ref().filter(|set| set.base.is_some())
    }

    pub fn has_the_code_of(&self, other: &Self) -> bool {
        let patches = |pins: &Self| pins.patch_set.as_ref().map(|set| set.patches);
        self.built_source().commit == other.built_source().commit && patches(self) == patches(other)
    }

    /// The hash of ROCm's tarball, once that has been downloaded.
    pub fn tarball(&self) -> Option<Sha256> {
        self.toolchain.as_ref()?.sha256
    }

    pub fn rocm_version(&self) -> Option<&RocmVersion> {
        self.toolchain.as_ref()?.version.as_ref()
    }

    /// The version of its ROCm, or else the name of the tarball or folder.
    pub fn rocm_name(&self) -> Option<String> {
        self.toolchain.as_ref().map(ToolchainPin::version_or_file)
    }

    /// Whether its llama.cpp, its patch set or its ROCm is an earlier one than the other's.
    pub fn is_behind(&self, other: &Self) -> bool {
        let has_an_older_rocm = self
            .rocm_version()
            .zip(other.rocm_version())
            .is_some_and(|(own, others)| own < others);
        let [own, others] = match (self.leading_patch_set(), other.leading_patch_set()) {
            (Some(own), Some(others)) if own.name() == others.name() => {
                [&own.source, &others.source]
            }
            _ => [self.built_source(), other.built_source()],
        };
        has_an_older_rocm || own.build_number < others.build_number
    }

    /// The versions that the recipe fixes, in words. A branch, a channel or a series of ROCm is not fixed.
    pub fn fixed_versions(&self) -> Option<String> {
        let (name, source) = match self.leading_patch_set() {
            Some(set) => (set.name(), &set.source),
            None => ("llama.cpp".to_owned(), &self.source),
        };
        let mut fixed = Vec::new();
        if let SourceRequest::Git { reference, .. } = &source.asked {
            let is_a_release = reference
                .strip_prefix(['v', 'b'])
                .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
            if is_a_release || source.commit.starts_with(&**reference) {
                fixed.push(format!("{name} {reference}"));
            }
        }
        if let Some(rocm) = &self.toolchain
            && matches!(
                rocm.asked.choice,
                ToolchainChoice::Version(VersionRequest::Exact(_))
            )
        {
            fixed.push(rocm.to_string());
        }
        (!fixed.is_empty()).then(|| fixed.join(" and "))
    }

    /// These pins with each local path cut to its last part.
    pub fn without_local_paths(&self) -> serde_json::Result<FinishedPins> {
        fn shorten(value: &mut serde_json::Value) {
            match value {
                serde_json::Value::String(text)
                    if text.starts_with('/') || text.starts_with("file:") =>
                {
                    *text = text
                        .trim_end_matches('/')
                        .rsplit('/')
                        .next()
                        .unwrap_or_default()
                        .to_owned();
                }
                serde_json::Value::Array(items) => items.iter_mut().for_each(shorten),
                serde_json::Value::Object(keys) => keys.values_mut().for_each(shorten),
                _ => {}
            }
        }
        let mut value = serde_json::to_value(self)?;
        shorten(&mut value);
        serde_json::from_value(value)
    }

    /// When the source and the ROCm were looked up.
    pub fn dates(&self) -> impl Iterator<Item = Date> + use<> {
        let of_rocm = self.toolchain.as_ref().map(|pin| pin.resolved);
        let source = self
            .leading_patch_set()
            .map_or(&self.source, |set| &set.source);
        of_rocm.into_iter().chain([source.resolved])
    }

    /// Marks the pins as finished. The caller must have filled in what only the downloads tell, such as their hashes.
    pub fn into_finished(self) -> FinishedPins {
        FinishedPins(self)
    }
}

/// Pins whose downloads have been unpacked, so that nothing in them is left open. Only these are ever stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FinishedPins(Pins);

impl std::ops::Deref for FinishedPins {
    type Target = Pins;

    fn deref(&self) -> &Pins {
        &self.0
    }
}

impl From<FinishedPins> for Pins {
    fn from(finished: FinishedPins) -> Self {
        finished.0
    }
}

impl fmt::Display for FinishedPins {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Pins {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "llama.cpp {}", self.built_source())?;
        if let Some(set) = &self.patch_set {
            write!(f, " with {set}")?;
        }
        match &self.toolchain {
            Some(toolchain) => write!(f, " on {toolchain}"),
            None => Ok(()),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolchainPin {
    pub resolved: Date,
    pub version: Option<RocmVersion>,
    pub family: Option<String>,
    /// The tarball, or the folder of an installed ROCm.
    pub url: Location,
    pub size: Option<u64>,
    /// AMD publishes no hashes, so this is known only after the first download.
    pub sha256: Option<Sha256>,
    pub asked: ToolchainRequest,
}

impl ToolchainPin {
    pub fn version_or_file(&self) -> String {
        match &self.version {
            Some(version) => version.to_string(),
            None => self.url.file_name(),
        }
    }
}

impl fmt::Display for ToolchainPin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.version {
            Some(version) => write!(f, "ROCm {version}"),
            None => write!(f, "ROCm from {}", self.url.file_name()),
        }
    }
}

checked_string!(
    /// The version of Vulkan's SDK.
    SdkVersion,
    "a version such as 1.4.363.0",
    |text| text.split('.').all(|number| number.parse::<u32>().is_ok())
);

/// LunarG's Vulkan SDK.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SdkPin {
    pub version: SdkVersion,
    pub url: Location,
    pub size: Option<u64>,
    /// For any file but LunarG's own, this is known only after the first download.
    pub sha256: Option<Sha256>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SourcePin {
    pub resolved: Date,
    /// The tag that a channel led to, or the ref as it was asked.
    #[serde(rename = "ref")]
    pub reference: String,
    pub commit: GitId,
    /// For a working copy this includes the changes on top of `commit`.
    pub tree: GitId,
    pub build_number: u64,
    /// The number of the nearest `b` tag at or before the commit.
    pub nearest_tag: Option<u64>,
    pub asked: SourceRequest,
}

impl fmt::Display for SourcePin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.commit.starts_with(&self.reference) {
            f.write_str(self.commit.short())
        } else {
            write!(f, "{} ({})", self.reference, self.commit.short())
        }
    }
}

/// A pull request's own changes are those from `base` to `head`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PullPin {
    pub number: u64,
    pub repo: Location,
    pub base: GitId,
    pub head: GitId,
}

/// llama-server's web page for one `b` tag. `file` is `None` if no page was available.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PagePin {
    pub tag: u64,
    pub file: Option<FilePin>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FilePin {
    pub url: Location,
    pub size: u64,
    pub sha256: Sha256,
}
