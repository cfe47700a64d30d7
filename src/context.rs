//! What one run of rocbake works with.

use std::sync::Arc;

use crate::config::Config;
use crate::fetch::Http;
use crate::host::Host;
use crate::model::Progress;
use crate::store::Store;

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
