//! What one run of rocbake works with.

mod config;
mod kept;

use std::sync::Arc;

pub use config::{Config, anchor_check};
pub use kept::KeptDownload;

use crate::base::fetch::Http;
use crate::base::host::Host;
use crate::base::store::Store;
use crate::base::types::Progress;

pub struct Context {
    pub host: Host,
    pub config: Config,
    pub store: Store,
    pub http: Http,
    pub progress: Arc<dyn Progress>,
}

impl Context {
    pub fn jobs(&self) -> usize {
        self.config
            .jobs
            .map_or_else(|| self.host.jobs(), usize::from)
    }
}
