//! Puts a tuning's winner to use, and spells out the commands that run it and that undo it.

use super::{Candidate, Tuned};
use crate::actions::service::{self, Followers};
use crate::actions::switch;
use crate::context::Context;
use crate::error::Result;
use crate::measure::model_args::ModelArgs;
use crate::types::Service;
use crate::types::text::{join, quote_sh};

impl Tuned {
    pub fn best(&self) -> &Candidate {
        &self.candidates[self.winner]
    }

    pub fn is_a_change(&self) -> bool {
        self.winner != 0
    }

    pub fn command(&self) -> String {
        let best = self.best();
        let model = quote_sh(&self.model.to_string_lossy());
        let line = format!(
            "rocbake run --build {} llama-server -m {model} {}",
            best.name(),
            shown(&best.arguments.words())
        );
        line.trim_end().to_owned()
    }

    /// Switches to the winner, and gives the commands that go back. A server that does not get healthy is put back.
    pub fn apply(&self, cx: &Context) -> Result<Vec<String>> {
        let best = self.best();
        let before = cx.store.find_build(None)?;
        let follows_current = self
            .service
            .as_ref()
            .is_none_or(|server| server.service.variant.is_none());
        let followers = Followers::before_a_switch(&cx.store, true)?;
        let mut undo = Vec::new();
        if follows_current
            && (before.id(), &before.variant) != (best.build.id(), &best.build.variant)
        {
            switch::make_current(cx, &best.build)?;
            undo.push(format!("rocbake use {}", self.candidates[0].name()));
        }
        let mut others = followers.moved(cx)?;

        if let Some(old) = &self.service {
            let wanted = Service {
                args: best.arguments.words(),
                ..old.service.clone()
            };
            let variant = old.service.variant.as_ref().map(|_| &*best.build.variant);
            let installed = service::prepare(cx, &old.name, variant, wanted)
                .and_then(|new| service::install(cx, &new));
            if let Err(error) = installed {
                cx.progress.warn(
                    "the server does not come up on the winner, so all is put back as it was",
                );
                switch::make_current(cx, &before)?;
                service::install(cx, old)?;
                return Err(error);
            }
            others.retain(|name| *name != old.name);
            undo.push(install_command(&old.name, &old.service));
        }
        service::restart_all(cx, &others)?;
        Ok(undo)
    }
}

impl Candidate {
    /// The word by which a command finds its build.
    fn name(&self) -> &str {
        self.label.split([':', ' ']).next().unwrap_or_default()
    }
}

fn install_command(name: &str, service: &Service) -> String {
    let mut line = format!(
        "rocbake service install --model {}",
        quote_sh(&service.model.to_string_lossy())
    );
    if name != service::DEFAULT_NAME {
        line += &format!(" --name {name}");
    }
    if let Some(variant) = &service.variant {
        line += &format!(" --build {variant}");
    }
    if !service.args.is_empty() {
        line += &format!(" -- {}", shown(&service.args));
    }
    line
}

/// People paste what `tune` prints, so a key is left out.
fn shown(arguments: &[String]) -> String {
    let mut arguments = ModelArgs::parse(arguments);
    if arguments.has(&["--api-key"]) {
        arguments.force(&["--api-key"], "YOUR-KEY");
    }
    join(arguments.words().iter().map(|word| quote_sh(word)), " ")
}
