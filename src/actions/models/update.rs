//! Takes the new upload of a model, through the gates of each service that has it.

use std::path::Path;

use serde::Serialize;

use super::{ListedModel, Models, ModelsError, Origin, plain_workload};
use crate::actions::service::{ServiceEdit, without_companions};
use crate::base::error::Result;
use crate::base::host::leads_through;
use crate::base::types::{ModelChoice, Name, text};
use crate::deploy::{Server, ServiceStatus};
use crate::judge::door;
use crate::server::models::{ModelFiles, ModelFinder, Upload};
use crate::server::workload::Workload;

/// The result of `models update` for one model. Its JSON keys are stable.
#[derive(Serialize)]
pub struct Update {
    pub name: String,
    /// Whether the author has a newer upload.
    pub available: bool,
    pub size: Option<u64>,
    pub changed: bool,
}

impl Update {
    fn of(model: &ListedModel, upload: Option<&Upload>) -> Self {
        Self {
            name: model.name.clone(),
            available: upload.is_some(),
            size: upload.map(Upload::size),
            changed: false,
        }
    }
}

impl Models<'_> {
    /// The models to update: the named one, or else all in the cache. Of several copies of a model, those in use are
    /// preferred.
    pub fn to_update(&self, typed: Option<&str>) -> Result<Vec<&ListedModel>> {
        let mut models = match typed {
            Some(typed) => self.called(typed)?,
            None => self.listed.iter().collect(),
        };
        models.retain(|model| matches!(&model.origin, Origin::Cache(cached) if cached.name.revision == "main"));
        models.sort_by_key(|model| (&model.name, model.used_by.is_empty()));
        models.dedup_by(|later, first| later.name == first.name && later.used_by.is_empty());
        Ok(models)
    }

    pub fn look_for_an_update(&self, model: &ListedModel) -> Result<Update> {
        let upload = self.newer_upload(model)?;
        Ok(Update::of(model, upload.as_ref()))
    }

    /// The old file stays until each service that had it is ready on the new one.
    pub fn update(&self, model: &ListedModel) -> Result<Update> {
        let cx = self.cx;
        let Some(upload) = self.newer_upload(model)? else {
            return Ok(Update::of(model, None));
        };
        let is_direct = |name: &&Name| self.servers_of(model).any(|server| server.name == **name);
        if let Some(name) = model.used_by.iter().find(|name| !is_direct(name)) {
            return Err(ModelsError::Indirect(model.name.clone(), name.clone()).into());
        }
        let mut edits: Vec<(&Name, ModelFiles)> = Vec::new();
        for server in self.servers_of(model) {
            edits.push((
                &server.name,
                ModelFinder::new(cx, &without_companions(server)).download(&upload)?,
            ));
        }
        if !edits.is_empty() {
            let way_around = format!(
                "to take it all the same, run: rocbake service set --model {}",
                text::quote_sh(&model.name)
            );
            door::change_the_upload(cx, &way_around, |draft| {
                for (name, files) in &edits {
                    let edit = ServiceEdit {
                        model: Some(files.clone()),
                        ..ServiceEdit::default()
                    };
                    draft.serve(name, edit.applied_to(&draft.server(Some(name))?.service));
                }
                Ok(())
            })?;
        }
        let new = ModelFinder::new(cx, &self.workload_for(model)).take(&upload)?;

        let now = Self::read(cx)?;
        let mut has_served = true;
        for changed in now
            .uses
            .iter()
            .filter(|it| model.used_by.contains(&it.server.name))
        {
            has_served &= ServiceStatus::of(cx, &changed.server)?.healthy;
        }
        let old = now
            .listed
            .iter()
            .find(|it| it.path == model.path && it.path != new.model);
        if let Some(old) = old.filter(|old| has_served && old.used_by.is_empty())
            && !self.is_named_under_check(&old.path)?
        {
            now.remove(old)?;
        }
        Ok(Update {
            changed: true,
            ..Update::of(model, Some(&upload))
        })
    }

    fn is_named_under_check(&self, model: &Path) -> Result<bool> {
        let state = self.cx.store.state()?;
        let of_the_variants = state.variants.values().map(|variant| &variant.settings);
        let mut named = of_the_variants
            .chain([&self.cx.config.settings])
            .flat_map(|it| &it.check.model);
        Ok(named
            .any(|choice| matches!(choice, ModelChoice::Path(path) if leads_through(path, model))))
    }

    fn newer_upload(&self, model: &ListedModel) -> Result<Option<Upload>> {
        let Origin::Cache(cached) = &model.origin else {
            return Ok(None);
        };
        // The old upload is already on this machine, so do not refuse the new one for its size.
        let workload = self.workload_for(model);
        ModelFinder {
            is_forced: true,
            ..ModelFinder::new(self.cx, &workload)
        }
        .newer_than(cached)
    }

    fn servers_of(&self, model: &ListedModel) -> impl Iterator<Item = &Server> {
        let servers = self.uses.iter().map(|it| &it.server);
        servers.filter(|server| server.workload.model.as_ref() == Some(&model.path))
    }

    /// A service's variables may name the cache, the hub and the token.
    fn workload_for(&self, model: &ListedModel) -> Workload {
        self.servers_of(model)
            .next()
            .map_or_else(|| plain_workload(self.cx), without_companions)
    }
}
