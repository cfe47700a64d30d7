//! What was tried, what else that suggests, and the text to paste into a report upstream.

use serde::Serialize;

use super::case::Case;
use super::notes::Notes;
use super::remedy::Remedy;
use super::search::{Change, Outcome};
use crate::actions::doctor::PrivateNames;
use crate::base::context::Context;
use crate::base::host::{Distro, Drivers, file_name};
use crate::base::types::text::{join, quote_sh};
use crate::base::types::{holds_a_secret, redact, shown_line};
use crate::judge::workout::Exercise;
use crate::server::private;

/// One row of the table of what was tried. Its JSON keys are stable.
#[derive(Serialize)]
pub struct Tried {
    pub change: String,
    pub outcome: String,
}

/// One row for each change, in the order in which they were first tried.
pub fn table(cx: &Context, case: &Case, notes: &Notes) -> Vec<Tried> {
    let mut changes: Vec<&Change> = Vec::new();
    for trial in &notes.trials {
        if !changes.contains(&&trial.change) {
            changes.push(&trial.change);
        }
    }
    let row = |change: &Change| {
        let runs = notes.trials_of(change).count();
        let failed = notes
            .trials_of(change)
            .filter(|it| it.outcome == Outcome::Failed)
            .count();
        let outcome = match notes
            .trials_of(change)
            .find_map(|trial| trial.detail.as_ref())
        {
            _ if failed > 0 => format!("failed {failed} of {runs}"),
            Some(detail) => format!("another failure: {detail}"),
            None => format!("passed {runs} of {runs}"),
        };
        Tried {
            change: case.label(cx, change),
            outcome,
        }
    };
    changes.into_iter().map(row).collect()
}

/// The `bisect` command that finds the faulty commit or ROCm, if an earlier build with the same back ends works.
pub fn bisect_line(case: &Case, notes: &Notes, remedies: &[Remedy]) -> Option<String> {
    let bad = &case.build.manifest;
    let good = remedies.iter().map(|remedy| &remedy.build).find(|build| {
        build.manifest.recipe.backends() == bad.recipe.backends()
            && build.manifest.pins.is_behind(&bad.pins)
    })?;
    let mut line = format!(
        "rocbake bisect --good {:.8} --bad {:.8}",
        good.id(),
        case.build.id()
    );
    line += &match (notes.failure.as_ref()?.exercise, &case.settings.command) {
        // Print the command only if it may be shown in full, since a longer line may hold a secret.
        (_, Some(command)) if shown_line(&command.text) == command.text => {
            format!(" --command {}", quote_sh(&command.text))
        }
        (_, Some(_)) | (Exercise::Request, None) => " --command YOUR_TEST".to_owned(),
        (Exercise::Depth(depth), None) => format!(" --gate speed --depth {depth}"),
        (_, None) => " --gate answers".to_owned(),
    };
    if (case.service.is_none() || !case.typed.is_empty())
        && let Some(model) = &case.workload.model
    {
        line += &format!(" --model {}", quote_sh(&model.to_string_lossy()));
        if !case.workload.args.is_empty() {
            line += &format!(" -- {}", case.workload.args);
        }
    }
    Some(line)
}

/// How the service differs from a server that rocbake starts in private.
pub fn differences_of_the_service(cx: &Context, case: &Case) -> Vec<String> {
    let mut differences = vec![
        "It is started by systemd, which gives it the groups that you had when the machine started.".to_owned(),
    ];
    let Some(server) = &case.service else {
        return differences;
    };
    differences.push(format!(
        "It listens at {}, which another program may hold.",
        server.address
    ));
    let own_flags = private::left_out().filter(|flag| !["--host", "--port"].contains(flag));
    let flags = join(own_flags.filter(|flag| server.workload.args.has(flag)), " ");
    if !flags.is_empty() {
        differences.push(format!("It has {flags}."));
    }
    let drop_ins = server.folder_of_drop_ins(&cx.host);
    if drop_ins.exists() {
        differences.push(format!(
            "Its unit has changes of your own, in {}.",
            drop_ins.display()
        ));
    }
    differences
}

/// The report to paste upstream, in Markdown. Secrets and the user's names are hidden.
pub fn for_upstream(cx: &Context, case: &Case, notes: &Notes, tried: &[Tried]) -> String {
    let host = &cx.host;
    let manifest = &case.build.manifest;
    let Drivers {
        kernel,
        firmware,
        mesa,
    } = Drivers::of(host);
    let gpus = host
        .gpus()
        .iter()
        .map(|gpu| format!("{} ({})", host.name_of(gpu), gpu.target));
    let variables = case
        .workload
        .env
        .iter()
        .filter(|(name, value)| !holds_a_secret(name, value));
    let failure = notes.failure.as_ref();
    let facts = [
        (
            "Failure",
            failure.map(|it| format!("{} in {}: {}", it.kind, it.exercise, it.detail)),
        ),
        ("GPU", Some(join(gpus, ", "))),
        ("System", Some(Distro::of(host).name)),
        ("Kernel", kernel),
        ("MES firmware", firmware),
        ("Mesa", mesa),
        (
            "Versions",
            Some(format!(
                "{} ({})",
                manifest.pins,
                manifest.recipe.backends_in_words()
            )),
        ),
        (
            "Model",
            case.workload
                .model
                .as_deref()
                .map(|path| file_name(path).to_owned()),
        ),
        ("Flags", Some(case.workload.args.to_string())),
        (
            "Variables",
            Some(join(
                variables.map(|(name, value)| format!("{name}={value}")),
                " ",
            )),
        ),
    ];
    let mut lines = Vec::new();
    for (name, value) in facts {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            lines.push(format!("- {name}: {}", value.replace('\n', " ")));
        }
    }
    lines.push("\n| change | outcome |\n| --- | --- |".to_owned());
    for Tried { change, outcome } in tried {
        lines.push(format!(
            "| {} | {} |",
            change.replace('|', "\\|"),
            outcome.replace('|', "\\|")
        ));
    }
    PrivateNames::of(host).hide_in_prose(&redact(&lines.join("\n")))
}
