//! The first `service install` on a machine, which has to make a build too.

use super::model::{self, ModelRequest};
use crate::actions::build::{Activated, BuildCommand, Use};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::flags::ServerArgs;
use crate::base::types::{ModelChoice, Service};
use crate::build::recipe::Variant;
use crate::deploy::Policy;
use crate::server::models::{Found, ModelFinder, Upload};
use crate::server::workload::Workload;

/// Checks the model's name and its fit, and then downloads it while the compiler runs.
pub fn build_beside_the_download(
    cx: &Context,
    variant: &Variant,
    wanted: &Service,
    request: &ModelRequest,
    before_the_build: impl FnOnce() -> Result<()>,
) -> Result<Activated> {
    let settings = variant.settings.clone().over(&cx.config.settings);
    let workload = Workload::of_service(wanted, &settings.env);
    let finder = ModelFinder {
        backend: variant.recipe.main_backend(),
        is_forced: request.is_forced,
        ..ModelFinder::new(cx, &workload)
    };
    let mut choice = model::named(request.choice.clone(), &mut ServerArgs::parse(&wanted.args))?;
    if choice.is_none() && !workload.has_a_model() {
        choice = cx.host.path_var("LLAMA_ARG_MODEL").map(ModelChoice::Path);
    }
    let upload = check(&finder, choice.as_ref())?;

    before_the_build()?;
    let command = BuildCommand::new(cx, variant, false);
    // Fetch ROCm before the model's download starts. The compiler waits for ROCm, so ROCm gets all the bandwidth.
    if upload.is_some() {
        command.preview(cx)?;
        command.fetch(cx)?;
    }
    std::thread::scope(|scope| {
        let download = scope.spawn(|| {
            upload
                .as_ref()
                .map(|upload| finder.take(upload))
                .transpose()
        });
        let activated = command.build(cx, Use::Unsaid, Policy::Restart);
        if activated.is_err() && !download.is_finished() {
            cx.progress.warn("the build has failed, and the reason follows once the model is here; Ctrl-C loses nothing");
        }
        let downloaded = download
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let activated = activated?;
        downloaded.map(|_| activated)
    })
}

/// Checks the model, and returns the upload to download. `None` if the model is already here.
fn check(finder: &ModelFinder<'_>, choice: Option<&ModelChoice>) -> Result<Option<Upload>> {
    let Some(choice) = choice else {
        return model::require_usable(finder).map(|()| None);
    };
    let upload = finder.plan(choice)?;
    if upload.is_none()
        && let Found::File(files) = finder.find(choice)?
    {
        finder.require_usable(&files.model)?;
    }
    Ok(upload)
}
