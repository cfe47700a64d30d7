//! `rocbake upgrade`: a night in the foreground, for the variant in use.

use indicatif::HumanBytes;
use serde::Serialize;

use super::json::VersionsJson;
use super::night_flags::{NightFlags, Retry};
use super::{App, Exit, Resources, nightly, print};
use crate::actions::nightly::{AvailableUpgrade, Nightly};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::types::{Name, PatchSetPin, Pins};
use crate::build::recipe::{Variant, VariantRequest};

/// Move to newer versions, if they pass the checks
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake upgrade --check    Is there anything newer?
  rocbake upgrade            Build it, check it, and switch to it")]
pub struct Args {
    /// [default: the one in use]
    #[arg(value_name = "VARIANT")]
    variants: Vec<String>,
    /// Upgrade every variant that is not a trial
    #[arg(long, conflicts_with = "variants")]
    all: bool,
    /// Only say what is newer; download no ROCm, and change nothing
    #[arg(long)]
    pub check: bool,
    #[command(flatten)]
    resources: Resources,
    #[command(flatten)]
    retry: Retry,
    #[command(flatten)]
    night: NightFlags,
}

#[derive(Serialize)]
struct Json<'a> {
    variant: &'a Name,
    available: bool,
    from: Option<VersionsJson<'a>>,
    to: VersionsJson<'a>,
    size: Option<u64>,
    skipped: Option<&'a str>,
}

impl Args {
    pub fn run(self, app: &mut App) -> Result<Exit> {
        self.resources.apply(&mut app.cx);
        let cx = &app.cx;
        let names = self.names(cx)?;
        let nightly = Nightly {
            retries: self.retry.retry,
            ..self.night.to_nightly(cx)
        };
        if self.check {
            check(app, &nightly, &names)?;
            return Ok(Exit::Done);
        }
        nightly::report(app, &nightly.run(cx, &names, |name| load(cx, name))?)
    }

    fn names(&self, cx: &Context) -> Result<Vec<String>> {
        let state = cx.store.state()?;
        let mut names = Vec::new();
        for typed in &self.variants {
            names.push(cx.store.find_variant(typed)?.to_string());
        }
        if self.all {
            for (name, variant) in &state.variants {
                let is_a_mere_trial =
                    variant.selection.trial.is_some() && !state.is_current_variant(name);
                if variant.head().is_some() && !is_a_mere_trial {
                    names.push(name.to_string());
                }
            }
        }
        if names.is_empty() {
            names.push(cx.store.find_variant("current")?.to_string());
        }
        Ok(names)
    }
}

fn load(cx: &Context, name: Option<&str>) -> Result<Variant> {
    VariantRequest {
        recipe: name.map(str::to_owned),
        ..VariantRequest::default()
    }
    .load(cx)
}

fn check(app: &App, nightly: &Nightly, names: &[String]) -> Result<()> {
    let mut upgrades = Vec::new();
    for name in names {
        let variant = load(&app.cx, Some(name))?;
        let upgrade = nightly.available_upgrade(&app.cx, &variant)?;
        upgrades.push((variant, upgrade));
    }
    let documents = upgrades.iter().map(|(variant, upgrade)| Json {
        variant: &variant.name,
        available: upgrade.is_available(),
        from: upgrade
            .from
            .as_ref()
            .map(|pins| VersionsJson::new(&variant.recipe, pins)),
        to: VersionsJson::new(&variant.recipe, &upgrade.to),
        size: upgrade.download,
        skipped: upgrade.ban.as_deref(),
    });
    app.report(&documents.collect::<Vec<_>>(), || {
        for (variant, upgrade) in &upgrades {
            in_words(variant, upgrade);
        }
    })
}

fn in_words(variant: &Variant, upgrade: &AvailableUpgrade) {
    let name = &variant.name;
    if !upgrade.is_newer {
        match variant.note_on_being_pinned(&upgrade.to) {
            Some(note) => say!("{note}"),
            None => say!("{name} is up to date: {}", upgrade.to),
        }
        return;
    }
    let change = |describe: fn(&Pins) -> String| {
        let new = describe(&upgrade.to);
        match upgrade.from.as_ref().map(describe) {
            Some(old) if old == new => format!("{old}, as before"),
            Some(old) => format!("{old} -> {new}"),
            None => new,
        }
    };
    if upgrade
        .from
        .as_ref()
        .is_some_and(|from| upgrade.to.is_behind(from))
    {
        say!("{name} would go back to earlier versions");
    } else {
        say!("{name} has newer versions");
    }
    let patch_set = match upgrade.to.patch_set {
        Some(_) => change(|pins| {
            pins.patch_set
                .as_ref()
                .map_or("none".into(), PatchSetPin::version)
        }),
        None => String::new(),
    };
    print::facts([
        ("llama.cpp", change(|pins| pins.built_source().to_string())),
        ("patch set", patch_set),
        (
            "ROCm",
            change(|pins| pins.rocm_name().unwrap_or("none".into())),
        ),
        (
            "download",
            upgrade
                .download
                .map_or("no new ROCm".into(), |bytes| HumanBytes(bytes).to_string()),
        ),
    ]);
    nightly::print_changes(&upgrade.commits);
    match &upgrade.ban {
        Some(reason) => say!(
            "They are passed over, since {reason}\nTo try them again, run: rocbake upgrade {name} --retry"
        ),
        None => say!("To take them, run: rocbake upgrade {name}"),
    }
}
