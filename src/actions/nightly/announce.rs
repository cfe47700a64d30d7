//! Makes sure that the user hears of a night: through a hook, or else on the desktop.

use std::path::Path;
use std::time::Duration;

use crate::base::context::Context;
use crate::base::process::Job;
use crate::base::store::{State, VariantState};
use crate::base::types::{Check, Name, RecipeRef};
use crate::history::{Night, NightOutcome};
use crate::judge::Hooks;

pub struct Announcer<'a> {
    pub cx: &'a Context,
    pub hooks: Hooks,
    /// Whether nobody reads what this run prints.
    pub is_unattended: bool,
}

impl Announcer<'_> {
    pub fn announce(&self, night: &Night) {
        let (name, line) = match night.outcome {
            NightOutcome::Unchanged => return,
            NightOutcome::Promoted => ("on_promote", &self.hooks.on_promote),
            NightOutcome::Held | NightOutcome::Deferred | NightOutcome::Failed => {
                ("on_failure", &self.hooks.on_failure)
            }
        };
        if line.is_none() && self.is_unattended && !night.outcome.is_good() {
            return self.notify_the_desktop(night);
        }
        let build = match &night.id {
            Some(id) => self.cx.store.build_path(id).display().to_string(),
            None => String::new(),
        };
        let variables = [
            ("ROCBAKE_OUTCOME", night.outcome.word()),
            ("ROCBAKE_DETAIL", &night.detail),
            ("ROCBAKE_BUILD", &build),
        ];
        self.hooks.notify(self.cx, name, line.as_ref(), &variables);
    }

    fn notify_the_desktop(&self, night: &Night) {
        let host = &self.cx.host;
        let signs = ["DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS"];
        if signs.iter().all(|name| host.var(name).is_none()) {
            return;
        }
        // The body of a notification is markup.
        let summary = night.summary().replace('&', "&amp;").replace('<', "&lt;");
        let body = format!("{summary}\nTo see why, run: rocbake explain");
        let limit = Duration::from_secs(10);
        let job = Job::new(&host.exe, Path::new("notify-send"), limit, |_| {});
        // Without a desktop that listens, `status` and `doctor` still tell.
        let _ = job
            .args([
                "--app-name=rocbake",
                "--",
                "llama.cpp was not upgraded",
                &body,
            ])
            .run();
    }
}

/// The name and the `[check]` that a recipe had at its last build. This serves where it cannot be read now.
pub fn last_known(cx: &Context, typed: Option<&str>) -> Option<(Name, Check)> {
    let state = cx.store.state().ok()?;
    let (name, variant) = variant_meant(cx, &state, typed)?;
    let mut check = variant.settings.check.clone();
    if let RecipeRef::File(path) = &variant.selection.recipe {
        for line in check.shell_lines() {
            line.folder = path.parent().map(Path::to_owned);
        }
    }
    Some((name.clone(), check))
}

fn variant_meant<'a>(
    cx: &Context,
    state: &'a State,
    typed: Option<&str>,
) -> Option<(&'a Name, &'a VariantState)> {
    if let Some(known) = typed.and_then(|typed| state.variant(typed)) {
        return Some(known);
    }
    // A timer names a recipe's file with its profiles after it.
    let path = cx
        .host
        .anchor(&cx.host.cwd, typed.unwrap_or("rocbake.toml").as_ref());
    for (name, variant) in &state.variants {
        if let RecipeRef::File(file) = &variant.selection.recipe
            && let Some(layers) = name.strip_prefix(&*variant.recipe)
            && *path.to_string_lossy() == format!("{}{layers}", file.display())
        {
            return Some((name, variant));
        }
    }
    if typed.is_some_and(|typed| typed != "current") {
        return None;
    }
    state
        .variants
        .get_key_value(&state.current.as_ref()?.variant)
}
