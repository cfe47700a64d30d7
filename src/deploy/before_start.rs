//! What a server's unit runs before each start, with the unit's own groups and variables.
//!
//! This reads neither the state nor config.toml, so that damage to either file does not keep the server down.

use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{PROGRAM, Server};
use crate::base::error::{Blame, Problem, Result};
use crate::base::host::Host;
use crate::base::process::Job;
use crate::base::store::{Build, Store, read_note, remove, write_atomically};
use crate::base::types::{Backend, Name};
use crate::build::runtime::{self, Devices};
use crate::diagnose::{self, Level};

/// This error is saved in the store, so that `status` and the rocbake that waits for the server can show the cure.
#[derive(Debug, Serialize, Deserialize, thiserror::Error, miette::Diagnostic)]
#[error("the server cannot see the GPU, and would run on the CPU, so it was not started\n{cause}")]
#[diagnostic(help("{cure}{way_to_the_cpu}"))]
pub struct NoGpu {
    cause: String,
    cure: String,
    #[serde(default)]
    way_to_the_cpu: String,
}

impl Problem for NoGpu {
    fn blame(&self) -> Blame {
        Blame::Machine
    }
}

impl NoGpu {
    pub(super) fn noted_for(store: &Store, service: &Name) -> Option<Self> {
        read_note(&store.start_fault_path(service))
    }

    fn explain(host: &Host, service: &Name, reason: String) -> Self {
        let blocked = diagnose::host::access(host).filter(|finding| finding.level != Level::Ok);
        let (cause, mut cure) = match blocked {
            Some(finding) => (finding.cause, finding.fix.to_string()),
            None => (
                format!("When it was asked for its devices: {reason}"),
                "To look for the cause, run: rocbake doctor".to_owned(),
            ),
        };
        cure += "\nA service gets your new groups only after a reboot; a new login is not enough.";
        let option = Server::option_for(service);
        let way_to_the_cpu = format!(
            "\nTo serve from the CPU on purpose, run: rocbake service set{option} -- --device none"
        );
        Self {
            cause,
            cure,
            way_to_the_cpu,
        }
    }

    /// Advises `--device none` in place of `service set`, since a failed first install leaves no service to change.
    pub(super) fn at_a_first_install(self) -> Self {
        let way =
            "\nTo serve from the CPU on purpose, add `--device none` to this command, after `--`.";
        Self {
            way_to_the_cpu: way.to_owned(),
            ..self
        }
    }
}

/// `gpu_of` is the stable path of the build that must see the GPU. It is `None` if the flags ask for the CPU.
pub fn run(host: &Host, service: &Name, gpu_of: Option<&Path>, sockets: &[PathBuf]) -> Result<()> {
    for socket in sockets {
        remove_if_stale(socket)?;
    }
    let note = Store::new(&host.store_root()).start_fault_path(service);
    let mut fault = None;
    if let Some(link) = gpu_of {
        fault = why_no_gpu_is_seen(host, link)?;
    }
    // Errors about the note are ignored. On a full disk it is lost, but the log still has the message.
    let Some(reason) = fault else {
        let _ = remove(&note);
        return Ok(());
    };
    let no_gpu = NoGpu::explain(host, service, reason);
    let _ = write_atomically(&note, serde_json::to_vec(&no_gpu)?);
    Err(no_gpu.into())
}

/// llama-server leaves its socket file behind when it ends, and cannot start again while that file exists.
fn remove_if_stale(socket: &Path) -> Result<()> {
    let is_socket = socket.metadata().is_ok_and(|it| it.file_type().is_socket());
    if is_socket && UnixStream::connect(socket).is_err() {
        remove(socket)?;
    }
    Ok(())
}

/// llama-server looks for GPUs only at its start, and reports itself healthy even if it finds none.
fn why_no_gpu_is_seen(host: &Host, link: &Path) -> Result<Option<String>> {
    if !host.has_amd_gpu() {
        return Ok(None);
    }
    let Some(build) = Build::open(&fs_err::canonicalize(link)?)? else {
        return Ok(None);
    };
    // Early in a boot the driver lists no GPU yet. `can_run_here` then accepts any build.
    if !runtime::can_run_here(host, &build, &runtime::override_in(host)) {
        return Ok(None);
    }
    let Some(backend) = build.manifest.recipe.main_backend() else {
        return Ok(None);
    };
    let job = Job::new(
        &host.exe,
        &build.bin().join(PROGRAM),
        Devices::TIME_LIMIT,
        |_| {},
    );
    Ok(match Devices::listed_by(job)? {
        Err(failure) => Some(failure.to_string()),
        Ok(devices) if backend == Backend::Vulkan && !devices.has_amd_gpu_through(backend) => {
            Some("none of them is an AMD GPU".into())
        }
        Ok(_) => None,
    })
}
