//! The flags of every command that takes a recipe.

use std::path::PathBuf;

use super::{App, Resources};
use crate::actions::build::Order;
use crate::context::Context;
use crate::error::Result;
use crate::host::Host;
use crate::model::{GfxTarget, GitRef, Invalid, Location, Name, ToolchainChoice, Trial};
use crate::pipeline::Refresh;
use crate::recipe::{self, Request, Variant};

#[derive(clap::Args)]
pub struct RecipeArgs {
    /// A recipe file, a built-in recipe or a variant [default: ./rocbake.toml, else auto]
    recipe: Option<String>,
    #[command(flatten)]
    flags: RecipeFlags,
}

#[derive(clap::Args)]
pub struct RecipeFlags {
    /// Add a profile, such as rocwmma or nightly; may be repeated
    #[arg(short, long = "profile", value_name = "NAME|FILE")]
    profiles: Vec<String>,
    /// Build for this GPU, such as gfx1151 or "RX 6700 XT"; may be repeated
    #[arg(long = "target", value_name = "GFX", value_parser = GfxTarget::parse_list)]
    targets: Vec<std::vec::Vec<GfxTarget>>,
    /// Fail where the lock does not already have the answer
    #[arg(long)]
    pub locked: bool,
    #[command(flatten)]
    pub resources: Resources,
    #[command(flatten)]
    trial: TrialFlags,
}

#[derive(clap::Args)]
#[command(
    next_help_heading = "Trial (a variant of its own, which leaves the lock and the current build alone)"
)]
struct TrialFlags {
    /// This tag, branch, commit or pr/12345 of llama.cpp
    #[arg(long = "ref", value_name = "REF")]
    reference: Option<GitRef>,
    /// This git repository
    #[arg(long, value_name = "URL|DIR")]
    repo: Option<Location>,
    /// This working copy, with its uncommitted changes
    #[arg(long, value_name = "DIR", conflicts_with_all = ["repo", "reference"])]
    source: Option<PathBuf>,
    /// This ROCm: a version, a tarball or its URL, or an installed one's folder
    #[arg(long, value_name = "VERSION|URL|PATH")]
    rocm: Option<String>,
    /// Add a patch: a built-in one, a file, or URL#sha256=HASH
    #[arg(long = "patch", value_name = "PATCH")]
    patches: Vec<Location>,
    /// Leave out one of the recipe's patches
    #[arg(long = "no-patch", value_name = "PATCH")]
    no_patches: Vec<String>,
    /// Set a cmake option
    #[arg(short = 'D', value_name = "NAME=VALUE", value_parser = define)]
    defines: Vec<(String, String)>,
    /// Name the trial
    #[arg(long = "as", value_name = "NAME")]
    name: Option<Name>,
}

fn define(text: &str) -> Result<(String, String), Invalid> {
    let (name, value) = text
        .split_once('=')
        .ok_or_else(|| Invalid::new(text, "NAME=VALUE"))?;
    recipe::cmake_option(name, value)
}

fn toolchain(typed: &str, host: &Host) -> Result<ToolchainChoice, Invalid> {
    let location = host.anchor_location(&host.cwd, typed.parse()?);
    match (typed.parse(), location.as_path()) {
        (Ok(version), _) => Ok(ToolchainChoice::Version(version)),
        (_, Some(path)) if path.is_dir() => Ok(ToolchainChoice::Path(path.to_owned())),
        (Err(invalid), Some(path))
            if !path.exists() && !typed.contains(['/']) && !typed.ends_with("gz") =>
        {
            Err(invalid)
        }
        _ => Ok(ToolchainChoice::Url(location)),
    }
}

impl RecipeFlags {
    pub fn load(&self, cx: &Context, recipe: Option<&str>) -> Result<Variant> {
        let (host, flags) = (&cx.host, &self.trial);
        let anchor = |location: &Location| host.anchor_location(&host.cwd, location.clone());
        let is_builtin = |patch: &Location| recipe::builtin::PATCHES.get(patch.reveal()).is_ok();
        let is_file = |patch: &Location| {
            !is_builtin(patch)
                && (patch.reveal().contains(['/', '.']) || host.cwd.join(patch.reveal()).exists())
        };
        let trial = Trial {
            name: flags.name.clone(),
            reference: flags.reference.clone(),
            repo: flags.repo.as_ref().map(anchor),
            source: flags
                .source
                .as_ref()
                .map(|path| host.anchor(&host.cwd, path)),
            rocm: flags
                .rocm
                .as_ref()
                .map(|typed| toolchain(typed, host))
                .transpose()?,
            patches: flags
                .patches
                .iter()
                .map(|patch| {
                    if is_file(patch) {
                        anchor(patch)
                    } else {
                        patch.clone()
                    }
                })
                .collect(),
            no_patches: flags.no_patches.clone(),
            defines: flags.defines.iter().cloned().collect(),
        };
        let request = Request {
            recipe: recipe.map(str::to_owned),
            profiles: self.profiles.clone(),
            targets: self.targets.concat(),
            trial,
        };
        let state = cx.store.state()?;
        recipe::load(recipe::select(request, host, &state)?, host, &state)
    }
}

/// One of the two inputs that move.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Only {
    Rocm,
    Source,
}

pub fn refresh(only: Option<Only>) -> Refresh {
    Refresh {
        rocm: only != Some(Only::Source),
        source: only != Some(Only::Rocm),
    }
}

impl RecipeArgs {
    pub fn load(&self, app: &mut App) -> Result<Variant> {
        self.flags.resources.apply(&mut app.cx);
        self.flags.load(&app.cx, self.recipe.as_deref())
    }

    pub fn order<'a>(&self, cx: &Context, variant: &'a Variant) -> Order<'a> {
        Order::new(cx, variant, self.flags.locked)
    }
}
