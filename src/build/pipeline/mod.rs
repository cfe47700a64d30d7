//! The one way from a recipe to a build. Every command that resolves, fetches or compiles goes through here.

mod acquire;
pub mod bake;
pub mod plan;
mod preflight;
mod preview;
mod publish;
mod request;
mod resolve;

pub use acquire::{Compilers, Materials};
pub use preview::{Download, Preview};
pub use publish::Built;
pub use request::{BuildRequest, Refresh, Versions};

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::{Host, MissingTools, Tools};
use crate::base::types::{FinishedPins, Manifest, Pins};
use crate::build::source::{self, Tree};
use crate::build::toolchain::Toolchain;
use bake::BakeError;
use plan::Plan;
use preflight::Patched;

impl BuildRequest<'_> {
    /// Finds the versions, and downloads no tarball.
    pub fn resolve(&self, cx: &Context) -> Result<Pins> {
        self.with_repair(cx, || resolve::pins(cx, self))
    }

    /// Tells what a build would do, and runs every check that does not need the tarball.
    pub fn preview(&self, cx: &Context) -> Result<Preview> {
        self.with_repair(cx, || {
            let (pins, patched, tools) = self.preflight(cx)?;
            Preview::new(cx, self, pins, patched, &tools)
        })
    }

    /// Puts all that a build needs into the store.
    pub fn fetch(&self, cx: &Context) -> Result<Materials> {
        self.with_repair(cx, || {
            let (pins, patched) = self.resolve_and_patch(cx)?;
            // A machine that only fetches needs no compiler.
            if let Ok(tools) = self.find_tools(&cx.host) {
                patched.check_options(cx, &pins, &tools)?;
            }
            self.acquire(cx, pins, patched)
        })
    }

    /// Compiles in a new folder with no cache, and keeps only the manifest.
    pub fn bake_aside(&self, cx: &Context) -> Result<Manifest> {
        self.with_repair(cx, || self.plan_and_bake(cx, publish::bake_aside))
    }

    /// Takes the build from the store, or makes and publishes it. It does not become current.
    pub fn build(&self, cx: &Context) -> Result<Built> {
        self.with_repair(cx, || self.plan_and_bake(cx, publish::reuse_or_bake))
    }

    fn resolve_and_patch(&self, cx: &Context) -> Result<(Pins, Patched)> {
        let (pins, tree) = resolve::pins_and_tree(cx, self)?;
        let patched = preflight::patch(cx, self, &pins, tree)?;
        Ok((pins, patched))
    }

    /// The tools are asked for their versions while the source is read, since both mostly wait for other programs.
    fn preflight(&self, cx: &Context) -> Result<(Pins, Patched, Tools)> {
        Tools::require_programs(&cx.host, &self.recipe.backends())?;
        let (tools, source) = std::thread::scope(|scope| {
            let tools = scope.spawn(|| self.find_tools(&cx.host));
            let source = self.resolve_and_patch(cx);
            (tools.join().expect("no probe panics"), source)
        });
        let tools = tools?;
        let (pins, patched) = source?;
        patched.check_options(cx, &pins, &tools)?;
        Ok((pins, patched, tools))
    }

    fn acquire(&self, cx: &Context, mut pins: Pins, patched: Patched) -> Result<Materials> {
        let compilers = acquire::download(cx, &patched, &pins)?;
        pins.vulkan_sdk = compilers.vulkan_sdk.as_ref().map(|sdk| sdk.pin.clone());
        let (pins, patched) = self.finish(cx, pins, patched, compilers.rocm.as_ref())?;
        let materials = Materials::gather(cx, self, patched, pins, compilers)?;
        self.record(cx, &materials.pins)?;
        Ok(materials)
    }

    /// Finishes the pins. A tarball with a custom name reveals its version only once it is unpacked, and that version
    /// may need a patch.
    fn finish(
        &self,
        cx: &Context,
        pins: Pins,
        patched: Patched,
        rocm: Option<&Toolchain>,
    ) -> Result<(FinishedPins, Patched)> {
        let Some(rocm) = rocm else {
            return Ok((pins.into_finished(), patched));
        };
        let finished = resolve::with_rocm(cx, self, pins.clone(), rocm)?.into_finished();
        if finished.cures != pins.cures {
            let tree = Tree::of(cx, finished.built_source())?;
            let patched = preflight::patch(cx, self, &finished, tree)?;
            return Ok((finished, patched));
        }
        if finished.rocm_version() != pins.rocm_version() {
            patched.warn_of_known_trouble(cx, self, &finished);
        }
        Ok((finished, patched))
    }

    fn plan_and_bake<T>(
        &self,
        cx: &Context,
        bake: fn(&bake::Task<'_>, &BuildRequest<'_>) -> Result<T>,
    ) -> Result<T> {
        let (pins, patched, tools) = self.preflight(cx)?;
        let mut materials = self.acquire(cx, pins, patched)?;
        let attempt = |materials: &Materials| {
            let plan = Plan::new(&materials.planner(&tools), materials.rocm())?;
            let task = bake::Task {
                cx,
                materials,
                plan: &plan,
                tools: &tools,
            };
            bake(&task, self)
        };
        match attempt(&materials) {
            // Without precompiled headers the bytes differ, so this plans another build with an id of its own.
            Err(error) if matches!(error.downcast(), Some(BakeError::HeadersRejected)) => {
                cx.progress
                    .note(format!("{error}, so this is built without them"));
                materials.patched.recipe.precompiled_headers = false;
                attempt(&materials)
            }
            outcome => outcome,
        }
    }

    fn find_tools(&self, host: &Host) -> Result<Tools, MissingTools> {
        let mut tools = Tools::find(host, &self.recipe.backends())?;
        tools.note_files_in(self.recipe.compiler_flags());
        Ok(tools)
    }

    /// Runs `work`. If it fails because the store's copy of a source is damaged, repairs that copy and runs it once
    /// more.
    fn with_repair<T>(&self, cx: &Context, work: impl Fn() -> Result<T>) -> Result<T> {
        cx.store.require_usable_path()?;
        let result = match work() {
            Err(error) if source::repair(cx, self.recipe, &error)? => work(),
            result => result,
        };
        result.map_err(|error| error.about(&self.words))
    }
}
