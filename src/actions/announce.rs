//! Makes sure that the user hears of a night or an incident: through a hook, or else on the desktop.

use std::path::Path;
use std::time::Duration;

use crate::base::context::Context;
use crate::base::process::Job;
use crate::base::store::{State, VariantState};
use crate::base::types::{BuildId, Check, Name, RecipeRef, ShellLine};
use crate::diagnose::TRY_TROUBLESHOOT;
use crate::history::{Incident, Night, NightOutcome};
use crate::judge::Hooks;

pub struct Announcer<'a> {
    pub cx: &'a Context,
    pub hooks: Hooks,
    /// Whether nobody reads what this run prints.
    pub is_unattended: bool,
}

/// What the user is told.
struct News<'a> {
    outcome: &'static str,
    /// The title of a notification.
    title: &'static str,
    detail: &'a str,
    build: Option<&'a BuildId>,
}

impl Announcer<'_> {
    pub fn announce(&self, night: &Night) {
        let news = News {
            outcome: night.outcome.word(),
            title: "llama.cpp was not upgraded",
            detail: &night.detail,
            build: night.id.as_ref(),
        };
        match night.outcome {
            NightOutcome::Unchanged => {}
            NightOutcome::Promoted => self.run_hook("on_promote", &self.hooks.on_promote, &news),
            NightOutcome::Held | NightOutcome::Deferred | NightOutcome::Failed => {
                self.announce_failure(&news);
            }
        }
    }

    pub fn announce_incident(&self, incident: &Incident) {
        self.announce_failure(&News {
            outcome: "incident",
            title: "llama-server has failed",
            detail: &format!("{}\n{TRY_TROUBLESHOOT}", incident.detail),
            build: Some(&incident.build),
        });
    }

    fn announce_failure(&self, news: &News<'_>) {
        if self.hooks.on_failure.is_none() && self.is_unattended {
            return self.notify_the_desktop(news);
        }
        self.run_hook("on_failure", &self.hooks.on_failure, news);
    }

    fn run_hook(&self, name: &'static str, line: &Option<ShellLine>, news: &News<'_>) {
        let build = match news.build {
            Some(id) => self.cx.store.build_path(id).display().to_string(),
            None => String::new(),
        };
        let variables = [
            ("ROCBAKE_OUTCOME", news.outcome),
            ("ROCBAKE_DETAIL", news.detail),
            ("ROCBAKE_BUILD", &build),
        ];
        self.hooks.notify(self.cx, name, line.as_ref(), &variables);
    }

    fn notify_the_desktop(&self, news: &News<'_>) {
        let host = &self.cx.host;
        let signs = ["DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS"];
        if signs.iter().all(|name| host.var(name).is_none()) {
            return;
        }
        // The body of a notification is markup.
        let summary = news.detail.lines().next().unwrap_or_default();
        let summary = summary.replace('&', "&amp;").replace('<', "&lt;");
        let body = format!("{summary}\nTo see why, run: rocbake explain");
        let limit = Duration::from_secs(10);
        let job = Job::new(&host.exe, Path::new("notify-send"), limit, |_| {});
        // If no desktop shows the notification, `status` and `doctor` still report the failure.
        let _ = job
            .args(["--app-name=rocbake", "--", news.title, &body])
            .run();
    }
}

/// The name and the `[check]` that a recipe had at its last build, for when the recipe cannot be read now.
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
