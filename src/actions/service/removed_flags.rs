//! Refuses the flags and the preset's keys that a build no longer takes, all at once and with their replacements.

use crate::base::context::Context;
use crate::base::document::read_text;
use crate::base::error::{Blame, Problem, Result};
use crate::base::flags::preset::{Key, Section};
use crate::base::flags::removed::{RemovedFlag, replacement};
use crate::base::flags::{ServerArgs, preset};
use crate::base::store::Build;
use crate::base::types::Check;
use crate::base::types::text::join;
use crate::deploy::PROGRAM;
use crate::server::help::Help;
use crate::server::workload::Workload;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("this llama.cpp no longer takes {}", join(names, ", "))]
#[diagnostic(help("{}", join(advice, "\n")))]
struct Removed {
    names: Vec<String>,
    advice: Vec<String>,
}

impl Problem for Removed {
    fn blame(&self) -> Blame {
        Blame::Usage
    }
}

/// An older build still takes the removed flags, so the build's own `--help` decides which are refused.
pub fn refuse(cx: &Context, workload: &Workload, build: &Build) -> Result<()> {
    let sections = sections_of_the_preset(workload);
    let mut keys = sections.iter().flat_map(|section| &section.keys);
    let mut args = workload.args.iter();
    if keys.all(|key| key.removed().is_none()) && args.all(|it| RemovedFlag::of(it).is_none()) {
        return Ok(());
    }
    let runtime = workload.runtime(cx, build)?;
    let help = Help::of(
        &build.bin().join(PROGRAM),
        &runtime,
        Check::default().time_limit(),
    )?;
    let removed = find(&workload.args, &sections, &help);
    if removed.names.is_empty() {
        return Ok(());
    }
    Err(removed.into())
}

/// A preset that cannot be read is reported where the service's files are checked.
fn sections_of_the_preset(workload: &Workload) -> Vec<Section> {
    let path = workload
        .value("--models-preset")
        .map(|path| workload.folder.join(path));
    let text = path.and_then(|path| read_text(&path, preset::LARGEST).ok());
    preset::sections(&text.unwrap_or_default())
}

fn find(args: &ServerArgs, sections: &[Section], help: &Help) -> Removed {
    let is_gone = |flag: &RemovedFlag| !help.may_take(&flag.names[0]);
    let mut removed = Removed {
        names: Vec::new(),
        advice: Vec::new(),
    };
    let gone = args
        .iter()
        .filter(|it| RemovedFlag::of(it).is_some_and(is_gone));
    let gone: ServerArgs = gone.cloned().collect();
    if !gone.is_empty() {
        removed.names.extend(gone.iter().map(|it| it.flag.clone()));
        removed.advice.push(match replacement(&gone, args) {
            new if new.is_empty() => format!("leave out `{gone}`"),
            new => format!("use `{new}` in place of `{gone}`"),
        });
    }

    let for_all = sections.iter().find(|it| it.name == preset::FOR_ALL);
    for section in sections {
        let keys = section.keys.iter();
        let gone: Vec<&Key> = keys
            .filter(|key| key.removed().is_some_and(is_gone))
            .collect();
        if gone.is_empty() {
            continue;
        }
        let mut in_effect = for_all.map(Section::as_flags).unwrap_or_default();
        in_effect.merge(&section.as_flags());
        in_effect.merge(args);
        let old_keys = Vec::from_iter(gone.iter().map(|key| key.name.clone()));
        let mut advice = format!(
            "in the preset, under [{}], take out {}",
            section.name,
            old_keys.join(", ")
        );
        let old_flags = gone.iter().map(|key| key.as_a_flag()).collect();
        let new_keys = preset::as_keys(&replacement(&old_flags, &in_effect));
        if !new_keys.is_empty() {
            advice += &format!(", and put in:\n  {}", new_keys.join("\n  "));
        }
        removed.advice.push(advice);
        removed.names.extend(old_keys);
    }
    removed.names.sort();
    removed.names.dedup();
    removed
}
