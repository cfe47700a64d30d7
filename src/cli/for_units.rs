//! The hidden commands that rocbake's own units run.

use std::path::PathBuf;

use super::App;
use crate::base::error::Result;
use crate::base::types::Name;
use crate::deploy::before_start;

#[derive(clap::Args)]
pub struct BeforeStart {
    service: Name,
    /// Fail unless the build at this path sees the machine's GPU
    #[arg(long, value_name = "PATH")]
    gpu_of: Option<PathBuf>,
    /// Remove this socket if nothing listens on it
    #[arg(long = "socket", value_name = "PATH")]
    sockets: Vec<PathBuf>,
}

impl BeforeStart {
    pub fn run(self, app: &App) -> Result<()> {
        let gpu_of = self.gpu_of.as_deref();
        before_start::run(&app.cx.host, &self.service, gpu_of, &self.sockets)
    }
}
