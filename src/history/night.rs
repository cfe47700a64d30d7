//! What is printed and stored of one variant's night.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::error::Error;
use crate::base::host::Drivers;
use crate::base::types::{BuildId, Gate, Pins};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NightOutcome {
    Unchanged,
    Promoted,
    /// A gate failed.
    Held,
    /// The gates could not judge tonight.
    Deferred,
    Failed,
}

impl NightOutcome {
    pub fn is_good(self) -> bool {
        matches!(self, Self::Unchanged | Self::Promoted)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Unchanged => "unchanged",
            Self::Promoted => "promoted",
            Self::Held => "held",
            Self::Deferred => "deferred",
            Self::Failed => "failed",
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Night {
    pub time: Timestamp,
    pub variant: String,
    pub outcome: NightOutcome,
    pub detail: String,
    /// The versions that were tried. The detail starts with them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub versions: Option<String>,
    /// The build that was judged.
    pub id: Option<BuildId>,
    pub gates: Vec<GateRecord>,
    /// The newer versions that were passed over, since they are banned.
    #[serde(default)]
    pub skipped: Vec<Skipped>,
    /// A short list of how the judged build differs from the build before it.
    #[serde(default)]
    pub changes: Vec<String>,
    /// For how many seconds a server was down.
    #[serde(default)]
    pub downtime: f64,
    /// The speed of the build that was judged, if that was measured.
    #[serde(default)]
    pub speed: Option<Speed>,
    /// The version of the host's Vulkan driver, for a variant that has Vulkan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mesa: Option<String>,
    /// The drivers that the build in use is known to work with, after this night.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drivers: Option<Drivers>,
    /// The log of each build that failed. A night can try two builds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub logs: Vec<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Skipped {
    pub versions: String,
    pub reason: String,
}

/// A result as it is printed and stored. It does not say whose fault a failure was.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct GateRecord {
    pub name: Gate,
    pub status: RecordedStatus,
    pub detail: String,
}

/// Ordered by weight: a later status says more about the build than an earlier one.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RecordedStatus {
    Skipped,
    Passed,
    /// The gate ran, and could not tell.
    Unclear,
    Failed,
}

/// Tokens a second, with `depth` tokens in the context.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Speed {
    pub depth: u32,
    pub prompt: Option<f64>,
    /// `None` for a server for embeddings or ranking, which generates no text.
    pub generation: Option<f64>,
}

impl GateRecord {
    /// Whether this is a passed gate that checks a model's output.
    pub fn has_checked_output(&self) -> bool {
        self.status == RecordedStatus::Passed
            && matches!(self.name, Gate::Answers | Gate::Perplexity | Gate::Command)
    }
}

impl Night {
    /// A line of `detail` that starts with one of these three prefixes only sums up the gates.
    pub const PASSED: &str = "no gate failed; passed: ";
    pub const FAILED: &str = "it failed: ";
    pub const UNCLEAR: &str = "could not tell whether it passes: ";

    pub fn new(variant: &str, outcome: NightOutcome, detail: String) -> Self {
        Self {
            time: Timestamp::now(),
            variant: variant.to_owned(),
            outcome,
            detail,
            versions: None,
            id: None,
            gates: Vec::new(),
            skipped: Vec::new(),
            changes: Vec::new(),
            downtime: 0.0,
            speed: None,
            mesa: None,
            drivers: None,
            logs: Vec::new(),
        }
    }

    pub fn failed(variant: &str, error: &Error) -> Self {
        Self {
            logs: error.log().into_iter().map(PathBuf::from).collect(),
            ..Self::new(variant, NightOutcome::Failed, error.with_hint())
        }
    }

    pub fn about(mut self, pins: &Pins) -> Self {
        self.detail = format!("{pins}: {}", self.detail);
        self.versions = Some(pins.to_string());
        self
    }

    /// `detail`, without the parts that `changes` and `gates` already show.
    pub fn remarks(&self) -> String {
        let versions = self.versions.as_deref().unwrap_or_default();
        let Some(rest) = self.detail.strip_prefix(&format!("{versions}: ")) else {
            return self.detail.clone();
        };
        let mut lines: Vec<_> = rest.lines().collect();
        let sums_up_the_gates = [Self::PASSED, Self::FAILED, Self::UNCLEAR]
            .iter()
            .any(|start| rest.starts_with(start));
        if sums_up_the_gates && !self.gates.is_empty() {
            lines.remove(0);
        }
        if self.changes.is_empty() {
            lines.insert(0, versions);
        }
        lines.join("\n")
    }

    /// The first line of the detail.
    pub fn summary(&self) -> &str {
        self.detail.lines().next().unwrap_or_default()
    }

    /// The skipped versions that the summary does not name. If the night built nothing, the summary names the first.
    pub fn also_skipped(&self) -> &[Skipped] {
        let only_skipped = self.outcome == NightOutcome::Unchanged && self.id.is_none();
        match self.skipped.split_first() {
            Some((_, others)) if only_skipped => others,
            _ => &self.skipped,
        }
    }

    pub fn skipping(variant: &str, pins: &Pins, reason: String) -> Self {
        let detail = format!("skipped the newer {pins}: not tried again, since {reason}");
        Self {
            skipped: vec![Skipped {
                versions: pins.to_string(),
                reason,
            }],
            ..Self::new(variant, NightOutcome::Unchanged, detail)
        }
    }

    pub fn mentioning(mut self, other: Self) -> Self {
        let also = if other.skipped.is_empty() {
            "also tried"
        } else {
            "also"
        };
        self.detail += &format!("\n{also} {}", other.detail);
        self.skipped.extend(other.skipped);
        self.downtime += other.downtime;
        self.logs.extend(other.logs);
        self
    }
}
