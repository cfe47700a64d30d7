use serde_json::json;

use super::build::mention_gpus_left_out;
use super::recipe_args::RecipeArgs;
use super::{App, print, show};
use crate::error::Result;
use crate::model::text::quote_sh;
use crate::pipeline::plan::{Invocation, Plan, WORK};
use crate::pipeline::resolve::Resolver;
use crate::pipeline::{self, Checked};
use crate::toolchain::{self, Layout};

/// Show what `build` would do, and which layer set each value
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  rocbake plan\n  rocbake plan my.toml -p rocwmma --json")]
pub struct Args {
    #[command(flatten)]
    recipe: RecipeArgs,
}

impl Args {
    pub fn run(self, app: &mut App) -> Result<()> {
        let variant = self.recipe.load(app)?;
        let cx = &app.cx;
        mention_gpus_left_out(cx, &variant);
        let (checked, plan, cmake) =
            self.recipe
                .resolving(cx, &variant, None, |resolver: &Resolver<'_>| {
                    let tools = pipeline::find_tools(cx, &variant.recipe)?;
                    let mut checked = pipeline::preflight(
                        cx,
                        &variant.recipe,
                        pipeline::pin(&variant, resolver)?,
                        Some(&tools),
                    )?;
                    let Some(toolchain) = toolchain::installed(cx, &checked.pins.toolchain)? else {
                        let layout = Layout::therock();
                        let cmake = Invocation::new(
                            &checked.ingredients(&tools).options(&layout)?,
                            &tools,
                            &layout,
                            WORK,
                        );
                        return Ok((checked, None, cmake));
                    };
                    resolver.complete(&mut checked.pins, &toolchain)?;
                    let plan = Plan::new(
                        &checked.ingredients(&tools),
                        &toolchain,
                        &cx.host,
                        &cx.store,
                    )?;
                    let cmake = Invocation::new(
                        &plan.inputs.options,
                        &tools,
                        &toolchain.layout,
                        &plan.work.to_string_lossy(),
                    );
                    Ok((checked, Some(plan), cmake))
                })?;

        let Checked {
            recipe,
            pins,
            source,
        } = &checked;
        let id = plan.as_ref().map(|plan| &plan.id);
        let document = json!({
            "variant": variant.name, "patches": source.outcomes, "layers": variant.origins,
            "cmake_args": cmake.arguments(), "env": cmake.env, "warnings": app.terminal.warnings(),
        });
        let document = show::merged(document, id.map_or(json!({}), |id| json!({ "id": id })));
        app.report(&show::merged(show::inputs(recipe, pins), document), || {
            let size = pins
                .toolchain
                .size
                .map(|size| format!(" ({})", print::size(size)))
                .unwrap_or_default();
            let work = match id {
                None => format!("download {}{size}, then compile", pins.toolchain.url),
                Some(id) if cx.store.build_path(id).exists() => format!("reuse build {id}"),
                Some(id) => format!("compile build {id}"),
            };
            out!("Plan for {}", variant.name);
            print::facts(
                show::facts(recipe, pins, &source.outcomes)
                    .into_iter()
                    .chain([("would", work)]),
            );
            out!("\nValues, each from the layer that set it; all others are defaults");
            let origins = variant
                .origins
                .iter()
                .filter(|origin| origin.key != "description");
            print::table(
                &[],
                origins.map(|it| {
                    [
                        format!("  {}", it.key),
                        it.value.replace('\n', " "),
                        it.layer.clone(),
                    ]
                }),
            );
            let shorten = |text: &str| {
                plan.as_ref().map_or(text.to_owned(), |plan| {
                    text.replace(&*plan.work.to_string_lossy(), WORK)
                })
            };
            out!("\nOptions for cmake, with Ninja");
            cmake
                .defines
                .iter()
                .for_each(|(name, value)| out!("  -D{name}={}", shorten(value)));
            out!("\nIts environment");
            cmake
                .env
                .iter()
                .for_each(|(name, value)| out!("  {name}={}", shorten(value)));
            plan.iter()
                .for_each(|plan| out!("\n{WORK} is {}", quote_sh(&plan.work.to_string_lossy())));
        })
    }
}
