//! WSL2, where the GPU belongs to Windows and is reached through /dev/dxg.

use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use super::gpu::{Found, Identity};
use super::{Gpu, Host};

const POWERSHELL: &str = "/mnt/c/Windows/System32/WindowsPowerShell/v1.0/powershell.exe";
const TIMEOUT: Duration = Duration::from_secs(20);

impl Host {
    pub fn is_wsl(&self) -> bool {
        let is_microsofts = |kernel: String| kernel.to_lowercase().contains("microsoft");
        self.has_file("/dev/dxg") || self.kernel().is_some_and(is_microsofts)
    }
}

pub fn detect(host: &Host) -> Found {
    let Some(names) = names_on_windows(host) else {
        return Found {
            gpus: Vec::new(),
            has_any: host.has_file("/dev/dxg"),
        };
    };
    let of_amd: Vec<_> = names
        .lines()
        .map(str::trim)
        .filter(|name| name.contains("AMD") || name.contains("Radeon"))
        .collect();
    let mut gpus = Vec::new();
    for name in &of_amd {
        // A name may give no target, since many integrated GPUs are called only "AMD Radeon(TM) Graphics".
        if let Ok(target) = name.parse() {
            gpus.push(Gpu {
                target,
                identity: Identity::Named((*name).to_owned()),
                index: Some(gpus.len()),
                render_minor: None,
                memory: None,
                gtt: None,
                mes_firmware: None,
                reports_cwsr_size: false,
            });
        }
    }
    Found {
        gpus,
        has_any: !of_amd.is_empty(),
    }
}

/// One display adapter on each line, unless Windows programs cannot be run from here.
fn names_on_windows(host: &Host) -> Option<String> {
    let mut command = Command::new(
        host.which("powershell.exe")
            .unwrap_or_else(|| host.system(POWERSHELL)),
    );
    command
        .args([
            "-NoProfile",
            "-Command",
            "(Get-CimInstance Win32_VideoController).Name",
        ])
        .stdin(Stdio::null());
    let (sender, answer) = mpsc::channel();
    std::thread::spawn(move || sender.send(command.output()));
    let output = answer.recv_timeout(TIMEOUT).ok()?.ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}
