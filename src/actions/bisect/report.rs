//! What a bisection found, as Markdown for an issue upstream.

use super::{Bisection, Conclusion, Version};
use crate::base::error::Result;
use crate::base::host::{Distro, file_name};
use crate::base::types::text::join;
use crate::base::types::{PatchSetPin, redact};
use crate::build::runtime;
use crate::build::source::Repository;

impl Bisection<'_> {
    pub fn report(&self, conclusion: &Conclusion) -> Result<String> {
        let base = &conclusion.base;
        let mut suspects = Vec::new();
        for suspect in &conclusion.suspects {
            suspects.push(self.describe(suspect)?);
        }
        let first_bad = match suspects.len() {
            1 => "First bad",
            _ => "First bad, one of",
        };
        let throughout = match conclusion.last_good {
            Version::Commit(_) => join(&base.toolchain, ""),
            Version::Rocm(_) => format!("llama.cpp {}", base.built_source()),
        };
        let rocwmma = if self.recipe().rocwmma { "on" } else { "off" };
        let facts = [
            (first_bad, suspects.join("; ")),
            ("Last good", self.describe(&conclusion.last_good)?),
            ("Failure", failure(conclusion).unwrap_or_default()),
            ("Command", self.command().unwrap_or_default()),
            ("Model", self.model()),
            ("Throughout", throughout),
            ("GPU", self.gpus()),
            (
                "Mesa",
                runtime::mesa_under(&self.cx.host, self.recipe()).unwrap_or_default(),
            ),
            ("rocWMMA", rocwmma.to_owned()),
            (
                "Patch set",
                join(base.patch_set.iter().map(PatchSetPin::name), ""),
            ),
            ("Patches", join(&self.template.manifest.patches, ", ")),
            ("Options", self.options()),
            ("System", self.system()),
        ];
        let lines = facts
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| format!("- **{name}:** {value}"));
        Ok(join(lines, "\n"))
    }

    /// A version as people speak of it: a commit by its short hash, and by its tags if it has any.
    pub fn name(&self, version: &Version) -> Result<String> {
        let Version::Commit(commit) = version else {
            return Ok(format!("ROCm {version}"));
        };
        let tags = self.repository()?.tags_at(commit)?;
        if tags.is_empty() {
            return Ok(commit.short().to_owned());
        }
        Ok(format!("{} ({})", tags.join(", "), commit.short()))
    }

    fn describe(&self, version: &Version) -> Result<String> {
        let Version::Commit(commit) = version else {
            return self.name(version);
        };
        let repository = self.repository()?;
        let mut description = format!("{commit} ({})", repository.subject(commit)?);
        for tag in repository.tags_at(commit)? {
            description += &format!(", {tag}");
        }
        Ok(description)
    }

    pub(super) fn repository(&self) -> Result<Repository<'_>> {
        Repository::open(self.cx, &self.project.pin_in(&self.bad).asked.location())
    }

    fn command(&self) -> Option<String> {
        let line = self.setup.settings.command.as_ref()?;
        Some(format!("`{}`", redact(&line.text)))
    }

    fn model(&self) -> String {
        let workload = &self.setup.workload;
        let mut words = workload.args.words();
        if let Some(model) = &workload.model {
            words.insert(0, file_name(model).to_owned());
        }
        words.join(" ")
    }

    fn gpus(&self) -> String {
        let mut targets: Vec<_> = self.recipe().targets.iter().collect();
        if !self.recipe().has_hip() && self.recipe().has_vulkan() {
            targets.extend(self.cx.host.gpus().iter().map(|gpu| &gpu.target));
        }
        let targets = targets.into_iter();
        join(targets.map(|it| format!("{it} ({})", it.product())), ", ")
    }

    fn options(&self) -> String {
        let mut options = Vec::new();
        for (name, value) in &self.recipe().cmake {
            options.push(format!("-D{name}={value}"));
        }
        options.extend(self.recipe().hip_flags.clone());
        options.join(" ")
    }

    fn system(&self) -> String {
        let host = &self.cx.host;
        let kernel = host.kernel();
        let kernel = kernel.as_deref().unwrap_or("unknown");
        format!("{}, kernel {kernel}", Distro::of(host).name)
    }
}

fn failure(conclusion: &Conclusion) -> Option<String> {
    let bad = conclusion.suspects.last()?;
    Some(conclusion.tests.get(&bad.to_string())?.detail.clone())
}
