//! The flags of every command that takes a recipe.

use std::path::PathBuf;

use super::{App, Resources};
use crate::actions::build::BuildCommand;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::Host;
use crate::base::types::{
    GfxTarget, GitRef, Invalid, Location, Name, Patch, ToolchainChoice, Trial,
};
use crate::build::pipeline::Refresh;
use crate::build::recipe::{self, Variant, VariantRequest};

#[derive(clap::Args)]
pub struct RecipeArgs {
    /// A recipe file, a built-in recipe or a variant [default: ./rocbake.toml, else the variant in use, else auto]
    recipe: Option<String>,
    #[command(flatten)]
    flags: RecipeFlags,
}

#[derive(clap::Args)]
pub struct RecipeFlags {
    /// Add a profile, such as rocwmma or nightly; may be repeated. Unless a recipe is named, these replace the profiles in use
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
#[command(next_help_heading = "Trial (a build on the side, which leaves the current one alone)")]
struct TrialFlags {
    /// This tag, branch, commit or pr/12345 of llama.cpp
    #[arg(long = "ref", value_name = "REF", value_parser = reference, overrides_with = "reference")]
    reference: Option<GitRef>,
    /// This git repository, at its default branch unless --ref is given
    #[arg(long, value_name = "URL|DIR")]
    repo: Option<Location>,
    /// This working copy, with its uncommitted changes
    #[arg(long, value_name = "DIR", conflicts_with_all = ["repo", "reference"])]
    source: Option<PathBuf>,
    /// This ROCm: a version, a tarball or its URL, or an installed one's folder
    #[arg(long, value_name = "VERSION|URL|PATH", overrides_with = "rocm")]
    rocm: Option<String>,
    /// This git repository of numbered patches, on the llama.cpp that it names
    #[arg(long, value_name = "REPO")]
    patch_set: Option<Location>,
    /// Add a patch: pr/12345, a built-in one, a file, a folder or a URL; may be repeated
    #[arg(long = "patch", value_name = "PATCH")]
    patches: Vec<Location>,
    /// Leave out one of the recipe's patches, or its patch set
    #[arg(long = "no-patch", value_name = "PATCH")]
    no_patches: Vec<String>,
    /// Set a cmake option
    #[arg(short = 'D', value_name = "NAME=VALUE", value_parser = define)]
    defines: Vec<(String, String)>,
    /// Name the trial
    #[arg(long = "as", value_name = "NAME")]
    name: Option<Name>,
}

/// Parses `--ref`. If the user pasted llama.cpp's `--version` line, in its old or new form, the error suggests the tag.
fn reference(typed: &str) -> Result<GitRef, Invalid> {
    let version_line = regex::Regex::new(r"build (\d+), commit|(\d+) \([0-9a-f]+\)")
        .expect("the pattern is valid");
    match version_line
        .captures(typed)
        .and_then(|found| found.get(1).or(found.get(2)))
    {
        Some(number) => Err(Invalid::new(
            typed,
            format!("a git ref; did you mean `b{}`?", number.as_str()),
        )),
        None => typed.parse(),
    }
}

fn define(text: &str) -> Result<(String, String), Invalid> {
    let (name, value) = text
        .split_once('=')
        .ok_or_else(|| Invalid::new(text, "NAME=VALUE"))?;
    recipe::cmake_option(name, value)
}

impl RecipeFlags {
    pub fn load(&self, cx: &Context, recipe: Option<&str>) -> Result<Variant> {
        let request = VariantRequest {
            recipe: recipe.map(str::to_owned),
            profiles: self.profiles.clone(),
            keeps_profiles: false,
            targets: self.targets.concat(),
            trial: self.trial.anchored(&cx.host)?,
        };
        request.load(cx)
    }

    /// Whether any flag asks for another variant than the one that is named.
    pub fn change_the_variant(&self, host: &Host) -> Result<bool> {
        let is_trial = self.trial.anchored(host)? != Trial::default();
        Ok(is_trial || !self.profiles.is_empty() || !self.targets.is_empty())
    }
}

impl TrialFlags {
    /// A trial is remembered and asked for again from other folders, so its paths are made absolute.
    fn anchored(&self, host: &Host) -> Result<Trial, Invalid> {
        let rocm = self.rocm.as_ref().map(|typed| toolchain(typed, host));
        Ok(Trial {
            name: self.name.clone(),
            reference: self.reference.clone(),
            repo: self
                .repo
                .clone()
                .map(|repo| host.anchor_location(&host.cwd, repo)),
            source: self
                .source
                .as_ref()
                .map(|path| host.anchor(&host.cwd, path)),
            rocm: rocm.transpose()?,
            patch_set: self
                .patch_set
                .clone()
                .map(|repo| host.anchor_location(&host.cwd, repo)),
            patches: self
                .patches
                .iter()
                .map(|typed| patch(typed, host))
                .collect(),
            no_patches: self.no_patches.clone(),
            defines: self.defines.iter().cloned().collect(),
        })
    }
}

fn toolchain(typed: &str, host: &Host) -> Result<ToolchainChoice, Invalid> {
    let location = host.anchor_location(&host.cwd, typed.parse()?);
    let not_a_version = match typed.parse() {
        Ok(version) => return Ok(ToolchainChoice::Version(version)),
        Err(invalid) => invalid,
    };
    let looks_like_a_file = typed.contains('/') || typed.ends_with("gz");
    match location.as_path() {
        Some(path) if path.is_dir() => Ok(ToolchainChoice::Path(path.to_owned())),
        Some(path) if !path.exists() && !looks_like_a_file => Err(not_a_version),
        _ => Ok(ToolchainChoice::Url(location)),
    }
}

/// Makes a patch file's path absolute. A bare word stays as it is, so that a misspelt built-in patch gets a suggestion
/// and not an error about a missing file.
fn patch(typed: &Location, host: &Host) -> Location {
    let text = typed.reveal();
    let is_builtin = recipe::builtin::PATCHES.get(text).is_ok();
    let is_file = text.contains(['/', '.']) || host.cwd.join(text).exists();
    if is_file && !is_builtin && Patch::pull_request(text).is_none() {
        return host.anchor_location(&host.cwd, typed.clone());
    }
    typed.clone()
}

/// One of the two versions that move.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Only {
    Rocm,
    Source,
}

pub fn refresh(only: Option<Only>) -> Refresh {
    Refresh {
        rocm: only != Some(Only::Source),
        source: only != Some(Only::Rocm),
        patch_set: only != Some(Only::Rocm),
    }
}

impl RecipeArgs {
    pub fn load(&self, app: &mut App) -> Result<Variant> {
        self.flags.resources.apply(&mut app.cx);
        self.flags.load(&app.cx, self.recipe.as_deref())
    }

    pub fn build_command<'a>(&self, cx: &Context, variant: &'a Variant) -> BuildCommand<'a> {
        BuildCommand::new(cx, variant, self.flags.locked)
    }
}
