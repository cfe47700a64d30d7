//! A change to a service that leaves all else as it is.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::flags::{self, ServerArgs};
use crate::base::types::text::quote_sh;
use crate::base::types::{Name, Service, holds_a_secret};
use crate::deploy::Server;
use crate::server::models::ModelFiles;
use crate::server::workload::ROUTER_FLAGS;

#[derive(Clone, Default)]
pub struct ServiceEdit {
    pub model: Option<ModelFiles>,
    pub follow: Option<Follow>,
    pub env: BTreeMap<String, String>,
    /// The flags to take away, in any spelling, and the variables.
    pub unset: Vec<String>,
    pub args: ServerArgs,
    /// Where the relative paths in `args` start.
    pub folder: PathBuf,
}

/// Whose builds a service runs.
#[derive(Clone)]
pub enum Follow {
    Current,
    Variant(Name),
}

impl Follow {
    pub fn parse(cx: &Context, typed: &str) -> Result<Self> {
        if typed == "current" {
            return Ok(Self::Current);
        }
        Ok(Self::Variant(cx.store.find_build(Some(typed))?.variant))
    }

    pub fn into_variant(self) -> Option<Name> {
        match self {
            Self::Current => None,
            Self::Variant(name) => Some(name),
        }
    }
}

impl ServiceEdit {
    /// The edit that turns the flags `old` into `new`.
    pub fn between(old: &ServerArgs, new: &ServerArgs, folder: PathBuf) -> Self {
        let mut unset = Vec::new();
        for argument in old.iter() {
            if !new.sets(&argument.flag) && !unset.contains(&argument.flag) {
                unset.push(argument.flag.clone());
            }
        }
        Self {
            unset,
            args: new.not_in(old),
            folder,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.model.is_none()
            && self.follow.is_none()
            && self.env.is_empty()
            && self.unset.is_empty()
            && self.args.is_empty()
    }

    pub fn applied_to(&self, old: &Service) -> Service {
        let mut service = old.clone();
        let mut args = ServerArgs::parse(&old.args);
        for name in &self.unset {
            unset(&mut service, &mut args, name);
        }
        service.env.extend(self.env.clone());
        // A single model replaces a router's folder or preset, and a router's flag replaces a single model.
        let makes_a_router = ROUTER_FLAGS.iter().any(|flag| self.args.has(flag));
        if self.model.is_some() || makes_a_router {
            service.model = self.model.as_ref().map(|files| files.model.clone());
            service.projector = self
                .model
                .as_ref()
                .and_then(|files| files.projector.clone());
            service.draft = self.model.as_ref().and_then(|files| files.draft.clone());
            args.remove("--model");
            args.remove("--hf-repo");
        }
        if self.model.is_some() {
            for flag in ROUTER_FLAGS {
                args.remove(flag);
            }
        }
        if let Some(follow) = &self.follow {
            service.variant = follow.clone().into_variant();
        }
        let sets = |flag| {
            self.args.has(flag)
                || flags::variable(flag).is_some_and(|name| self.env.contains_key(name))
        };
        if sets("--api-key") || sets("--api-key-file") {
            service.kept.remove("LLAMA_API_KEY");
            service.made_key = None;
        }
        if self.folder == old.folder {
            args.merge(&self.args);
        } else {
            args.merge(&self.args.clone().anchored(&self.folder));
        }
        service.args = args.words();
        service
    }

    /// The names in `unset` that the service does not have. They are not an error, since a script may run twice.
    pub fn idle_unsets(&self, service: &Service) -> Vec<&str> {
        let changes_nothing = |name: &&str| {
            let mut changed = service.clone();
            let mut args = ServerArgs::parse(&service.args);
            unset(&mut changed, &mut args, name);
            changed == *service && args == ServerArgs::parse(&service.args)
        };
        self.unset
            .iter()
            .map(String::as_str)
            .filter(changes_nothing)
            .collect()
    }

    /// The command that makes this edit, apart from its model and its secrets.
    pub fn command(&self, service: &Name) -> String {
        let mut line = format!("rocbake service set{}", Server::option_for(service));
        match &self.follow {
            Some(Follow::Variant(variant)) => line += &format!(" --build {variant}"),
            Some(Follow::Current) => line += " --build current",
            None => {}
        }
        for (name, value) in self
            .env
            .iter()
            .filter(|(name, value)| !holds_a_secret(name, value))
        {
            line += &format!(" --env {}", quote_sh(&format!("{name}={value}")));
        }
        for flag in &self.unset {
            line += &format!(" --unset {}", quote_sh(flag));
        }
        if !self.args.without_secrets().is_empty() {
            line += &format!(" -- {}", self.args);
        }
        line
    }
}

/// `name` is a flag's or a variable's.
fn unset(service: &mut Service, args: &mut ServerArgs, name: &str) {
    let variable = flags::variable(name).unwrap_or(name);
    service.env.remove(variable);
    service.kept.remove(variable);
    match flags::main_name(name).as_str() {
        "--api-key" | "LLAMA_API_KEY" => service.made_key = None,
        "--mmproj" => service.projector = None,
        _ => {}
    }
    args.remove(name);
}
