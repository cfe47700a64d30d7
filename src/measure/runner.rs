//! Measures a build's speed once, through llama-bench or through llama-server.

use std::path::Path;
use std::time::Duration;

use super::CheckSetup;
use super::bench::{self, Bench, Speeds};
use super::fit::{LeftOut, fit};
use super::help::Help;
use super::server::{self, PrivateServer};
use crate::context::Context;
use crate::diagnose::{self, Diagnosis};
use crate::error::{Blame, Problem, Result};
use crate::host::{Distro, Host};
use crate::process::Failure;
use crate::runtime::Runtime;
use crate::store::Build;
use crate::types::{Check, Name};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum MeasureError {
    #[error("{0} has no {1}")]
    #[diagnostic(help("build it again without the options that turn llama.cpp's tools off"))]
    NoProgram(Name, &'static str),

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

/// Why a run gave no speeds.
pub struct FailedRun {
    pub failure: Failure,
    pub log: String,
}

impl FailedRun {
    pub fn diagnosis(&self, host: &Host) -> Diagnosis {
        diagnose::explain(self.log.as_bytes(), &Distro::of(host)).unwrap_or_default()
    }
}

pub struct Runner {
    pub program: &'static str,
    tool: Tool,
    limit: Duration,
}

enum Tool {
    Bench(Bench),
    Server(PrivateServer),
}

impl Runner {
    pub fn program_for(check: &Check) -> &'static str {
        if check.server == Some(true) {
            server::PROGRAM
        } else {
            bench::PROGRAM
        }
    }

    /// `devices` is a list with commas. Without one, the program takes every device.
    pub fn new(
        cx: &Context,
        build: &Build,
        setup: &CheckSetup,
        model: &Path,
        devices: Option<&str>,
        left_out: &mut LeftOut,
    ) -> Result<Self> {
        let check = &setup.check;
        let name = Self::program_for(check);
        let program = build
            .program(name)
            .ok_or_else(|| MeasureError::NoProgram(build.variant.clone(), name))?;
        let runtime = Runtime::for_workload(cx, build, &setup.workload)?;
        let limit = check.time_limit();
        let help = Help::of(&program, &runtime, limit)?;
        let tool = if name == server::PROGRAM {
            let mut arguments = fit(&setup.workload.args, &help, left_out);
            if let Some(devices) = devices {
                arguments.set("--device", devices);
            }
            Tool::Server(PrivateServer::new(
                program,
                runtime,
                model,
                arguments,
                check.depths.clone(),
            ))
        } else {
            Tool::Bench(Bench {
                program,
                runtime,
                arguments: bench::arguments(cx, setup, &help, model, devices, left_out),
            })
        };
        Ok(Self {
            program: name,
            tool,
            limit,
        })
    }

    pub fn run(&self) -> std::io::Result<Result<Speeds, FailedRun>> {
        match &self.tool {
            Tool::Bench(bench) => bench.run(self.limit),
            Tool::Server(server) => server.run(self.limit),
        }
    }
}
