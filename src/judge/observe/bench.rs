//! Runs llama-bench with the user's model, and reads the speeds that it prints.

use serde::Deserialize;

use super::fit::{PLACEMENT, fit};
use super::{Breakdown, Observer, Seen};
use crate::base::error::Result;
use crate::base::flags::ServerArgs;
use crate::base::types::text;
use crate::judge::speeds::{Speeds, Test};
use crate::judge::{Fault, Tool};
use crate::server::help::Help;
use crate::server::workload::Workload;

impl Observer<'_> {
    pub(super) fn lap_of_bench(&self, workload: &Workload) -> Result<Seen<Speeds>> {
        let name = Tool::Bench.program();
        let program = self.subject.build.bin().join(name);
        let runtime = self.runtime()?;
        let limit = self.settings.time_limit;
        let help = Help::of(&program, &runtime, limit)?;
        let arguments = arguments(workload, &self.settings.speed.depths, &help);
        let finished = runtime.job(&program, limit).args(arguments).run()?;
        let no_result = || Breakdown::new(Fault::Broken, format!("{name}: it printed no result"));
        let ran = self.require_success(name, &finished);
        Ok(ran.and_then(|()| speeds(&finished.stdout).ok_or_else(no_result)))
    }
}

fn arguments(workload: &Workload, depths: &[u32], help: &Help) -> Vec<String> {
    let mut arguments = test_arguments(workload, help);
    if let Some(model) = &workload.model {
        arguments.set("-m", &model.to_string_lossy());
    }
    arguments.set("-o", "jsonl");
    // By default llama-bench measures with an empty context, so depth 0 needs no flag.
    if depths.iter().any(|depth| *depth > 0) {
        arguments.set("-d", &text::join(depths, ","));
    }
    if let Some(devices) = workload.value("--device") {
        arguments.set("-dev", &devices.replace(',', "/"));
    }
    let mut arguments = arguments.words();
    // Without `--verbose`, llama-bench does not say why a model did not load. A busy GPU would look like a bad build.
    if help.lists("--verbose") {
        arguments.push("--verbose".into());
    }
    arguments
}

/// The user's arguments as llama-bench takes them, with defaults for the tests.
fn test_arguments(workload: &Workload, help: &Help) -> ServerArgs {
    let mut arguments = workload.args.clone();
    // llama-bench sizes its own context, and does not accept -1 or 0 for "all threads".
    arguments.remove("-c");
    if matches!(arguments.value("-t"), Some("-1" | "0")) {
        arguments.remove("-t");
    }
    drop_the_servers_length_limit(&mut arguments);
    if help.lists("-fitt") {
        fit_as_the_server_does(&mut arguments);
    }
    let mut arguments = fit(&arguments, help);

    // A flag that is given twice makes two tests, so each default yields to the user's.
    arguments.set_default("-p", "2048");
    arguments.set_default("-n", "128");
    arguments.set_default("-fa", "1");
    arguments.set_default("-r", "2");
    arguments
}

/// To the server `-n` is only a limit, and llama-bench would generate that many tokens in every run.
fn drop_the_servers_length_limit(arguments: &mut ServerArgs) {
    // The server has no `-p`. If the user gives one, the flags are meant for llama-bench, and `-n` stays.
    if !arguments.has("-p") {
        arguments.remove("-n");
    }
}

/// The server fits a model into the GPU unless flags place it by hand.
/// llama-bench does so only with `-fitt`, and then ignores those flags.
fn fit_as_the_server_does(arguments: &mut ServerArgs) {
    /// The server leaves this many MiB free.
    const SERVERS_MARGIN: &str = "1024";
    if matches!(arguments.value("-ngl"), Some("auto" | "-1")) {
        arguments.remove("-ngl");
    }
    let is_placed_by_hand = PLACEMENT.iter().any(|flag| arguments.has(flag));
    if is_placed_by_hand || arguments.value("-fit") == Some("off") {
        arguments.remove("-fitt");
    } else {
        arguments.set_default("-fitt", SERVERS_MARGIN);
    }
    arguments.remove("-fit");
}

fn speeds(output: &str) -> Option<Speeds> {
    #[derive(Deserialize)]
    struct Line {
        #[serde(flatten)]
        test: Test,
        avg_ts: f64,
    }
    let mut speeds = Speeds::new();
    for line in output.lines() {
        if let Ok(line) = serde_json::from_str::<Line>(line)
            && line.avg_ts > 0.0
        {
            speeds.push((line.test, line.avg_ts));
        }
    }
    (!speeds.is_empty()).then_some(speeds)
}
