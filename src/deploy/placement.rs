//! Where a running service has put its models, read from its log.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{START_MARK, Server};
use crate::base::context::Context;
use crate::base::process::family;
use crate::base::store::{read_note, write_atomically};
use crate::server::models::gguf;
use crate::server::placement::{LoadLog, Placement};
use crate::server::router::{LoadState, RoutedModel};

/// Each placement by its model's name in the router. A server with one model has an empty name.
pub type Placements = BTreeMap<String, Placement>;

/// The log is long after some weeks, and the journal drops its start.
#[derive(Serialize, Deserialize)]
struct Note {
    /// The process and when it started, and the ports of a router's models.
    run: String,
    placements: Placements,
}

impl Server {
    /// It leaves out a model of which the log says nothing.
    pub(super) fn placements(
        &self,
        cx: &Context,
        process: &Path,
        routed: &[RoutedModel],
    ) -> Placements {
        let mut loaded = Vec::new();
        if let Some(model) = &self.workload.model {
            loaded.push((String::new(), None, model.clone()));
        }
        for model in routed
            .iter()
            .filter(|model| model.state() == LoadState::Loaded)
        {
            let path = model.workload(cx, &self.workload).model.unwrap_or_default();
            loaded.push((model.name.clone(), model.port(), path));
        }
        if loaded.is_empty() {
            return Placements::new();
        }
        let run = format!("{process:?} {:?} {loaded:?}", family::start_time(process));
        let path = cx.store.placement_path(&self.name);
        if let Some(note) = read_note::<Note>(&path)
            && note.run == run
        {
            return note.placements;
        }

        let log = self.load_log().unwrap_or_default();
        let mut placements = Placements::new();
        for (name, port, model) in &loaded {
            if let Some(placement) = log.placement(*port) {
                let size = gguf::examine(model).map_or(0, |shape| shape.size_for_a_gpu);
                placements.insert(name.clone(), placement.weighed_against(size));
            }
        }
        let note = Note { run, placements };
        // Without the note the log is only read again.
        if note.placements.len() == loaded.len()
            && let Ok(json) = serde_json::to_vec(&note)
        {
            let _ = write_atomically(&path, json);
        }
        note.placements
    }

    fn load_log(&self) -> Option<LoadLog> {
        let mut log = None;
        self.read_log(&["--boot"], |line| {
            if line == START_MARK {
                log = Some(LoadLog::default());
            } else if let Some(log) = &mut log {
                log.read(line);
            }
        });
        log
    }
}
