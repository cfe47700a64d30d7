//! What every command is given, and how it answers.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use super::terminal::Terminal;
use crate::base::context::{Config, Context};
use crate::base::error::Result;
use crate::base::fetch::Http;
use crate::base::host::Host;
use crate::base::store::Store;
use crate::base::types::ModelChoice;

pub struct App {
    pub cx: Context,
    pub terminal: Arc<Terminal>,
    pub json: bool,
    pub verbose: bool,
}

impl App {
    pub fn new(host: Host, terminal: Arc<Terminal>, json: bool, verbose: bool) -> Self {
        let config = Config::default();
        let cx = Context {
            store: Store::new(&host.store_root()),
            http: Http::new(config.download),
            progress: terminal.clone(),
            host,
            config,
        };
        Self {
            cx,
            terminal,
            json,
            verbose,
        }
    }

    pub fn read_config(&mut self) -> Result<()> {
        self.cx.config = Config::load(&self.cx.host)?;
        self.cx.http = Http::new(self.cx.config.download);
        Ok(())
    }

    /// Prints `document` for `--json`, and otherwise calls `in_words`.
    pub fn report(&self, document: &impl serde::Serialize, in_words: impl FnOnce()) -> Result<()> {
        if self.json {
            out!("{}", serde_json::to_string_pretty(document)?);
        } else {
            in_words();
        }
        Ok(())
    }

    /// A path as the user would type it.
    pub fn short(&self, path: &Path) -> String {
        let home = &self.cx.host.home;
        match path.strip_prefix(home) {
            Ok(below) if home != Path::new("/") => format!("~/{}", below.display()),
            _ => path.display().to_string(),
        }
    }
}

/// Flags of every command that may download or compile.
#[derive(clap::Args)]
pub struct Resources {
    /// Compile with N jobs [default: as many as the cores and the free memory allow]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    pub network: Network,
}

#[derive(clap::Args)]
pub struct Network {
    /// Never use the network
    #[arg(long)]
    pub offline: bool,
}

impl Network {
    pub fn apply(&self, cx: &mut Context) {
        cx.http.offline = self.offline;
    }
}

impl Resources {
    pub fn apply(&self, cx: &mut Context) {
        cx.config.jobs = self.jobs.or(cx.config.jobs);
        self.network.apply(cx);
    }
}

/// How a command ended, once it has printed its own result.
pub enum Exit {
    Done,
    Failed,
}

impl Exit {
    pub fn of(is_good: bool) -> Self {
        if is_good { Self::Done } else { Self::Failed }
    }
}

/// The model that `--model` names, as seen from the working folder.
pub fn typed_model(host: &Host, model: &Option<ModelChoice>) -> Option<ModelChoice> {
    Some(host.anchor_model(&host.cwd, model.clone()?))
}
