//! The one way from a recipe to a build. Every command that resolves, fetches or compiles goes through [`run`].

mod acquire;
pub mod bake;
pub mod plan;
mod preflight;
mod preview;
mod publish;
mod request;
mod resolve;

pub use acquire::Materials;
pub use preview::Preview;
pub use publish::Built;
pub use request::{BuildRequest, Refresh, Versions};

use crate::context::Context;
use crate::error::Result;
use crate::host::Tools;
use crate::source;
use crate::types::{Manifest, Pins};
use plan::Plan;

/// Where a caller stops.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Resolve,
    Preflight,
    Acquire,
    Bake,
    Publish,
}

/// What there is at each [`Stage`].
#[expect(
    clippy::large_enum_variant,
    reason = "there is one for each request, and it is unwrapped at once"
)]
enum Outcome {
    Resolved(Pins),
    Previewed(Preview),
    Acquired(Materials),
    Baked(Manifest),
    Published(Built),
}

/// Any step can be the first to meet damage in the store's copy of a source.
fn run_and_repair(cx: &Context, request: &BuildRequest<'_>, until: Stage) -> Result<Outcome> {
    match run(cx, request, until) {
        Err(error) if source::repair(cx, request.recipe, &error)? => run(cx, request, until),
        outcome => outcome,
    }
}

fn run(cx: &Context, request: &BuildRequest<'_>, until: Stage) -> Result<Outcome> {
    cx.store.require_usable_path()?;
    let tools = find_tools(cx, request);
    // A machine that only fetches needs no compiler.
    if !matches!(until, Stage::Resolve | Stage::Acquire)
        && let Err(missing) = tools
    {
        return Err(missing);
    }

    let pins = resolve::pins(cx, request)?;
    if until == Stage::Resolve {
        return Ok(Outcome::Resolved(pins));
    }

    let patched = preflight::run(cx, request, &pins, tools.as_ref().ok())?;
    if until == Stage::Preflight {
        return Preview::new(cx, request, pins, patched, &tools?).map(Outcome::Previewed);
    }

    let toolchain = acquire::download(cx, &patched, &pins)?;
    let pins = resolve::finish(cx, request, pins, &toolchain)?;
    let materials = Materials::gather(cx, request, patched, pins, toolchain)?;
    request.record(cx, &materials.pins)?;
    if until == Stage::Acquire {
        return Ok(Outcome::Acquired(materials));
    }

    let tools = tools?;
    let plan = Plan::new(&materials.planner(&tools), &materials.toolchain)?;
    let task = bake::Task {
        cx,
        materials: &materials,
        plan: &plan,
        tools: &tools,
    };
    if until == Stage::Bake {
        return publish::bake_aside(&task, request).map(Outcome::Baked);
    }

    publish::reuse_or_bake(&task, request).map(Outcome::Published)
}

fn find_tools(cx: &Context, request: &BuildRequest<'_>) -> Result<Tools> {
    let mut tools = Tools::find(&cx.host, request.recipe.has_vulkan())?;
    tools.note_files_in(request.recipe.compiler_flags());
    Ok(tools)
}

/// Gives a stage a method, which has the type of what that stage makes.
macro_rules! stop {
    ($(#[$doc:meta])* $method:ident, $stage:ident, $outcome:ident($product:ty)) => {
        $(#[$doc])*
        pub fn $method(&self, cx: &Context) -> Result<$product> {
            let outcome = run_and_repair(cx, self, Stage::$stage);
                match outcome.map_err(|error| error.about(&self.words))? {
                Outcome::$outcome(product) => Ok(product),
                _ => unreachable!("`run` stops at the stage that it is given"),
            }
        }
    };
}

impl BuildRequest<'_> {
    stop! {
        /// Finds the versions, and downloads no tarball.
        resolve, Resolve, Resolved(Pins)
    }
    stop! {
        /// Tells what a build would do, and finds all that can be found wrong without the tarball.
        preview, Preflight, Previewed(Preview)
    }
    stop! {
        /// Puts all that a build needs into the store.
        fetch, Acquire, Acquired(Materials)
    }
    stop! {
        /// Compiles in a new folder with no cache, and keeps only the manifest.
        bake_aside, Bake, Baked(Manifest)
    }
    stop! {
        /// Takes the build from the store, or makes and publishes it. It does not become current.
        build, Publish, Published(Built)
    }
}
