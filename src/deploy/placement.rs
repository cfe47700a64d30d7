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

/// Each model's placement, by its name in the router. The name is empty for a server with one model.
pub type Placements = BTreeMap<String, Placement>;

/// A cache of the placements. After some weeks the log is slow to read, and the journal drops its first lines.
#[derive(Serialize, Deserialize)]
struct Note {
    /// What the note is valid for: the process, its start time, and the loaded models with their ports.
    run: String,
    placements: Placements,
}

impl Server {
    /// Where each loaded model lies. A model is left out if the log says nothing about it.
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
        // A failed write does no harm: the log is read again next time.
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
