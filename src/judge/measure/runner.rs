//! Loads the model once and measures a build's speed, through llama-server or through llama-bench.

use std::time::Duration;

use super::bench::{self, Bench, Speeds};
use super::speedometer::{SpeedError, Speedometer};
use super::{CheckSetup, race};
use crate::base::context::Context;
use crate::base::error::{Blame, Problem, Result};
use crate::base::process::Failure;
use crate::base::store::Build;
use crate::base::types::Name;
use crate::build::runtime::Runtime;
use crate::server::FailedRun;
use crate::server::help::Help;
use crate::server::private::{self, PrivateServer};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum MeasureError {
    #[error("{0} has no {1}")]
    #[diagnostic(help("build it again without the options that turn llama.cpp's tools off"))]
    NoProgram(Name, &'static str),

    #[error("llama-server did not start as a router: {0}")]
    #[diagnostic(help("check its folder of models, or its preset"))]
    NoRouter(Failure),

    #[error("{program} of {side} failed: {reason}")]
    #[diagnostic(help(
        "try fewer or smaller depths, a longer --timeout, or the model's arguments after `--`"
    ))]
    Failed {
        program: &'static str,
        side: String,
        reason: Failure,
    },
}

impl Problem for MeasureError {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

pub enum Measured {
    Speeds(Speeds),
    Failed(FailedRun),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Server,
    Bench,
}

impl Tool {
    pub fn program(self) -> &'static str {
        match self {
            Self::Server => private::PROGRAM,
            Self::Bench => bench::PROGRAM,
        }
    }
}

pub struct Runner {
    pub tool: Tool,
    build: Build,
    runtime: Runtime,
    setup: CheckSetup,
    /// How often the server is measured in one load. llama-bench repeats itself.
    pub repetitions: usize,
}

impl Runner {
    /// `devices` is a list with commas. Without one, the flags choose.
    pub fn new(
        cx: &Context,
        tool: Tool,
        build: &Build,
        setup: &CheckSetup,
        devices: Option<&str>,
    ) -> Result<Self> {
        if build.program(tool.program()).is_none() {
            return Err(MeasureError::NoProgram(build.variant.clone(), tool.program()).into());
        }
        let mut setup = setup.clone();
        setup.workload.route = None;
        if let Some(devices) = devices {
            setup.workload.args.set("--device", devices);
        }
        Ok(Self {
            tool,
            build: build.clone(),
            runtime: setup.workload.runtime(cx, build)?,
            setup,
            repetitions: 1,
        })
    }

    pub fn run(&self) -> Result<Measured> {
        self.run_within(self.setup.check.time_limit())
    }

    pub fn run_within(&self, limit: Duration) -> Result<Measured> {
        match self.tool {
            Tool::Server => self.run_server(limit),
            Tool::Bench => self.run_bench(limit),
        }
    }

    fn run_bench(&self, limit: Duration) -> Result<Measured> {
        let program = self.build.bin().join(bench::PROGRAM);
        let help = Help::of(&program, &self.runtime, limit)?;
        let bench = Bench {
            arguments: bench::arguments(&self.setup, &help),
            program,
            runtime: &self.runtime,
        };
        Ok(bench.run(limit)?)
    }

    fn run_server(&self, limit: Duration) -> Result<Measured> {
        let server =
            PrivateServer::launch(&self.build, &self.runtime, &self.setup.workload, limit)?;
        let mut server = server.within_its_limit();
        if !server.load()? {
            return Ok(Measured::Failed(server.failure_to_load()?));
        }
        match self.measure(&server) {
            Ok(speeds) => {
                server.end()?;
                Ok(Measured::Speeds(speeds))
            }
            Err(error) => Ok(Measured::Failed(
                server.failure_to_answer(&error.to_string())?,
            )),
        }
    }

    fn measure(&self, server: &PrivateServer) -> Result<Speeds, SpeedError> {
        let depths = self.setup.check.depths.as_deref();
        let mut speedometer = Speedometer::new(&server.client, depths)?;
        let mut runs = Vec::new();
        for _ in 0..self.repetitions {
            runs.push(speedometer.run()?);
        }
        Ok(race::medians(&runs))
    }
}
