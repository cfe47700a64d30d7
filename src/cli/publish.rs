//! `publish` and `follow`.

use std::path::{Path, PathBuf};

use indicatif::HumanBytes;

use super::App;
use super::build::{UseFlags, report};
use super::switch::Restart;
use crate::actions::build::start_following;
use crate::actions::follow::FollowCommand;
use crate::actions::publish::{self, Cpus};
use crate::base::error::Result;
use crate::base::types::text::quote_sh;
use crate::base::types::{Location, PublicKey};
use crate::build::published::checked_public_key;

/// Put a build in a folder, for other machines to follow
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rocbake publish /srv/www/llama
  rocbake schedule --publish /srv/www/llama    The same every night")]
pub struct Publish {
    /// A folder that a web server or a network share gives out
    folder: PathBuf,
    /// An id, the start of one, or a variant [default: the current build, made for any CPU]
    build: Option<String>,
    /// Keep only N earlier builds of the variant there, from now on [default: all]
    #[arg(long, value_name = "N")]
    keep: Option<usize>,
}

/// Take finished builds from another machine, with no compiler
#[derive(clap::Args)]
#[command(after_help = "\
`rocbake publish` on the other machine prints this command with its key.
From then on, `rocbake upgrade` and the timer take what is published next.

Example:
  rocbake follow http://nas/llama --key RWQf6LRCGA9i53ml...")]
pub struct Follow {
    /// The folder that is published, or its address
    #[arg(value_name = "FOLDER|URL")]
    folder: Location,
    /// Which variant, where several fit this machine
    variant: Option<String>,
    /// The publisher's public key; whoever has its secret half can run programs here
    #[arg(long, value_parser = checked_public_key)]
    key: PublicKey,
    #[command(flatten)]
    wanted: UseFlags,
    #[command(flatten)]
    restart: Restart,
}

impl Publish {
    pub fn run(self, app: &App) -> Result<()> {
        let cx = &app.cx;
        let build = cx.store.find_build(self.build.as_deref())?;
        let cpus = if self.build.is_some() {
            Cpus::AsBuilt
        } else {
            Cpus::Any
        };
        let folder = cx.host.anchor(&cx.host.cwd, &self.folder);
        let published = publish::publish(cx, &folder, &build, cpus, self.keep)?;
        app.report(&published, || {
            let added = HumanBytes(published.added);
            say!(
                "Published {} ({}), which added {added}.",
                published.variant,
                published.id
            );
            if let Some(newer) = &published.goes_back_from {
                say!("Its followers will go back to it from {newer}.");
            }
            say!("\n{}", how_to_follow(&folder, &published.key));
        })
    }
}

pub fn how_to_follow(folder: &Path, key: &PublicKey) -> String {
    let folder = quote_sh(&folder.to_string_lossy());
    format!(
        "On each other machine, run this, with the folder's path or address there:\n  rocbake follow {folder} \\\n    --key {key}"
    )
}

impl Follow {
    pub fn run(self, app: &App) -> Result<()> {
        let cx = &app.cx;
        let command = FollowCommand {
            folder: cx.host.anchor_location(&cx.host.cwd, self.folder),
            key: self.key,
            variant: self.variant.as_deref(),
        };
        let followed = start_following(cx, command, self.wanted.to_use(), self.restart.policy())?;
        let activated = &followed.activated;
        if !followed.has_changed {
            cx.progress
                .note("this is followed already; to take what is newer, run: rocbake upgrade");
        }
        report(
            app,
            &activated.built.build.manifest.recipe,
            activated,
            Some(followed.has_changed),
        )
    }
}
