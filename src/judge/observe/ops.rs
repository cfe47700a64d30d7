//! Runs test-backend-ops, and reads its report.

use super::{Breakdown, Observer, OpsRun, Seen};
use crate::base::error::Result;
use crate::build::runtime::Devices;
use crate::judge::Fault;

pub const PROGRAM: &str = "test-backend-ops";
/// With rocWMMA, other head sizes reach a kernel that aborts the whole run.
const ROCWMMA_HEAD_SIZES: &str = "hsk=(64|128|256),";

/// Both counts can be 0: with no GPU, or an unknown operation, the program tests nothing, says OK and exits with 0.
#[derive(Default)]
pub struct OpsReport {
    pub passed: u32,
    pub failed: u32,
    /// An older program does not list the cases that failed.
    pub failing_cases: Vec<String>,
}

impl Observer<'_> {
    pub(super) fn test_operations(&self, run: &OpsRun) -> Result<Seen<OpsReport>> {
        let OpsRun { device, tests, .. } = run;
        let build = &self.subject.build;
        let job = self
            .runtime()?
            .job(&build.bin().join(PROGRAM), self.settings.time_limit);
        let mut job = job.args(["-b", device, "-o", tests]);
        if tests == "FLASH_ATTN_EXT" && build.manifest.recipe.rocwmma && Devices::is_rocm(device) {
            job = job.args(["-p", ROCWMMA_HEAD_SIZES]);
        }
        let finished = job.run()?;
        let report = OpsReport::read(&finished.output());
        // The program answers a flag that it does not know with its usage alone.
        if finished.code() == Some(1) && finished.output().contains("Usage: ") {
            return Ok(Err(Breakdown::outdated(&format!(
                "{PROGRAM} takes other flags now"
            ))));
        }
        let what = format!("{tests} on {device}");
        Ok(match self.require_success(&what, &finished) {
            // A failed test also makes the program exit with an error. That case gives a report, not a breakdown.
            Err(breakdown) if breakdown.fault != Fault::Broken || report.failed == 0 => {
                Err(breakdown)
            }
            _ => Ok(report),
        })
    }
}

impl OpsReport {
    fn read(output: &str) -> Self {
        let (passed, all) = output.lines().find_map(counts).unwrap_or_default();
        let lines = output.lines().map(str::trim);
        let listed = lines.skip_while(|line| *line != "Failing tests:").skip(1);
        Self {
            passed,
            failed: all.saturating_sub(passed),
            failing_cases: listed
                .take_while(|line| line.ends_with(')'))
                .map(str::to_owned)
                .collect(),
        }
    }
}

/// The two numbers of the line `11/12 tests passed`.
fn counts(line: &str) -> Option<(u32, u32)> {
    let (passed, all) = line.trim().strip_suffix(" tests passed")?.split_once('/')?;
    Some((passed.parse().ok()?, all.parse().ok()?))
}
