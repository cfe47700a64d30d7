//! The main path: resolve, preflight, acquire, plan, bake, publish, activate.

pub mod bake;
pub mod plan;
pub mod resolve;

use crate::context::Context;
use crate::diagnose::{self, Level, versions};
use crate::error::Result;
use crate::host::{Distro, Tools};
use crate::model::{FORMAT, Manifest, Name, Pins, Recipe, Settings};
use crate::pipeline::bake::{Baked, CacheUse, Oven};
use crate::pipeline::plan::{Ingredients, Plan};
use crate::pipeline::resolve::Resolver;
use crate::recipe::Variant;
use crate::runtime::Runtime;
use crate::source::rocwmma::{self, RocwmmaError};
use crate::source::{Source, Tree, page};
use crate::store::{self, Build};
use crate::toolchain::{self, Kernels, Layout, Toolchain};

pub struct Built {
    pub build: Build,
    pub pins: Pins,
    pub reused: bool,
    pub cache: Option<CacheUse>,
}

/// Builds a variant, and records its pins as soon as they are whole.
pub fn build(variant: &Variant, resolver: &Resolver<'_>) -> Result<Built> {
    let cx = resolver.cx;
    let tools = find_tools(cx, &variant.recipe)?;
    let pins = pin(variant, resolver)?;
    let ready = preflight(cx, &variant.recipe, pins, Some(&tools))?.acquire(resolver)?;
    crate::actions::switch::record_pins(cx, variant, &ready.checked.pins)?;
    ready.build(cx, &tools, &variant.name, &variant.settings)
}

/// Builds from given pins, and records nothing.
pub fn build_pinned(
    resolver: &Resolver<'_>,
    pins: Pins,
    variant: &Name,
    settings: &Settings,
) -> Result<Built> {
    let (cx, tools) = (resolver.cx, find_tools(resolver.cx, resolver.recipe)?);
    preflight(cx, resolver.recipe, pins, Some(&tools))?
        .acquire(resolver)?
        .build(cx, &tools, variant, settings)
}

/// Resolves, and says so where the source is not the one that the recipe names.
pub fn pin(variant: &Variant, resolver: &Resolver<'_>) -> Result<Pins> {
    let pins = resolver.resolve()?;
    if pins.fallback.is_some() {
        let (newest, name, tag, patch) = (
            &pins.source.reference,
            &variant.name,
            rocwmma::LAST_TAG,
            rocwmma::LAST_TAG_PATCH,
        );
        resolver.cx.progress.warn(format!(
            "llama.cpp {newest} no longer has rocWMMA, so this is {tag}, the last that does, with the patch {patch}\n\
             For a fair comparison, build that source without it: rocbake build {name} -p hip --ref {tag} --patch {patch}"
        ));
    }
    Ok(pins)
}

pub fn find_tools(cx: &Context, recipe: &Recipe) -> Result<Tools> {
    cx.store.require_usable_path()?;
    Ok(Tools::find(&cx.host, recipe.has_vulkan())?)
}

/// A recipe whose source, patches and options fit together.
pub struct Checked {
    pub recipe: Recipe,
    pub pins: Pins,
    pub source: Source,
}

/// All that can be found wrong without the tarball. Without `tools`, options are left for the build to check.
pub fn preflight(
    cx: &Context,
    recipe: &Recipe,
    pins: Pins,
    tools: Option<&Tools>,
) -> Result<Checked> {
    let recipe = resolve::effective(recipe, &pins)?.into_owned();
    let source = Source::prepare(cx, &recipe, pins.built_source())?;
    if recipe.rocwmma && !source.options.reads(rocwmma::OPTION) {
        return Err(RocwmmaError::NotInSource(pins.built_source().reference.clone()).into());
    }
    let checked = Checked {
        recipe,
        pins,
        source,
    };
    if let Some(ingredients) = tools.map(|tools| checked.ingredients(tools)) {
        ingredients.options(&Layout::therock())?;
        let distro = Distro::of(&cx.host);
        ingredients
            .shortcomings(|need| distro.install_advice(&[need]))
            .iter()
            .for_each(|text| cx.progress.warn(text));
    }
    checked.warn(cx);
    Ok(checked)
}

impl Checked {
    pub fn ingredients<'a>(&'a self, tools: &'a Tools) -> Ingredients<'a> {
        Ingredients {
            recipe: &self.recipe,
            pins: &self.pins,
            source: &self.source,
            tools,
        }
    }

    /// Of what builds well and then goes wrong.
    fn warn(&self, cx: &Context) {
        let case = versions::Case {
            recipe: &self.recipe,
            rocm: self.pins.toolchain.version.as_ref(),
            kernel: diagnose::host::kernel(&cx.host),
            build_number: self.pins.built_source().build_number,
            source_has: &|file, text| {
                self.source
                    .tree
                    .text(file)
                    .is_ok_and(|code| code.is_some_and(|code| code.contains(text)))
            },
        };
        let findings = diagnose::host::run_time_findings(&cx.host)
            .into_iter()
            .chain(versions::findings(&case));
        findings
            .filter(|finding| finding.level > Level::Ok)
            .for_each(|finding| cx.progress.warn(finding.as_warning()));
    }

    pub fn acquire(mut self, resolver: &Resolver<'_>) -> Result<Ready> {
        let cx = resolver.cx;
        let headers = |pins: &Pins| {
            pins.rocwmma_headers
                .as_ref()
                .map(|pin| rocwmma::headers(cx, pin))
                .transpose()
        };
        let asked_headers = headers(&self.pins)?;
        self.pins
            .page
            .as_ref()
            .map_or(Ok(()), |pin| page::keep(cx, pin))?;
        let toolchain = toolchain::acquire(cx, &mut self.pins.toolchain)?;
        self.warn(cx); // A tarball with a name of its own has only now told its version.
        resolver.complete(&mut self.pins, &toolchain)?;
        for warning in Kernels::of(&toolchain.root).warnings(&self.recipe.targets) {
            cx.progress.warn(warning);
        }

        let rocwmma_headers = if asked_headers.is_some() {
            asked_headers
        } else {
            headers(&self.pins)?
        };
        if self.recipe.rocwmma {
            let version = match &rocwmma_headers {
                Some(tree) => tree.text(rocwmma::VERSION_HEADER)?,
                None => std::fs::read_to_string(
                    toolchain.root.join("include").join(rocwmma::VERSION_HEADER),
                )
                .ok(),
            };
            rocwmma::require_version(&version.unwrap_or_default(), &self.recipe.targets)?;
        }
        Ok(Ready {
            checked: self,
            toolchain,
            rocwmma_headers,
        })
    }
}

/// Every input is in the store.
pub struct Ready {
    pub checked: Checked,
    toolchain: Toolchain,
    rocwmma_headers: Option<Tree>,
}

impl Ready {
    pub fn plan(&self, cx: &Context, tools: &Tools) -> Result<Plan> {
        Plan::new(
            &self.checked.ingredients(tools),
            &self.toolchain,
            &cx.host,
            &cx.store,
        )
    }

    pub fn oven<'a>(&'a self, cx: &'a Context, plan: &'a Plan, tools: &'a Tools) -> Oven<'a> {
        Oven {
            cx,
            plan,
            tools,
            toolchain: &self.toolchain,
            source: &self.checked.source.tree,
            page: self.checked.pins.page.as_ref(),
            rocwmma_headers: self.rocwmma_headers.as_ref(),
            uses_cache: true,
        }
    }

    /// Takes the build from the store if it is there. Else bakes and publishes it.
    pub fn build(
        self,
        cx: &Context,
        tools: &Tools,
        variant: &Name,
        settings: &Settings,
    ) -> Result<Built> {
        let (plan, store) = (self.plan(cx, tools)?, &cx.store);
        let path = store.build_path(&plan.id);
        let _reservation = if path.exists() {
            None
        } else {
            Some(store.reserve(&path, "making the same build", &*cx.progress)?)
        };
        if let Some(build) = store.build(&plan.id, variant)?.filter(Build::is_whole) {
            return Ok(Built {
                build,
                pins: self.checked.pins,
                reused: true,
                cache: None,
            });
        }

        let Baked {
            folder,
            cache,
            ignored_page,
        } = self.oven(cx, &plan, tools).bake(&plan.work)?;
        let lacks_page = ignored_page || self.checked.ingredients(tools).lacks_page();
        let Checked {
            recipe,
            pins,
            source,
        } = self.checked;
        let manifest = Manifest {
            version: FORMAT,
            id: plan.id,
            variant: variant.clone(),
            created: Some(jiff::Timestamp::now()),
            recipe: Recipe {
                patches: source.patches,
                ..recipe
            },
            pins: pins.clone(),
            patches: source.outcomes,
            inputs: plan.inputs,
            tools: tools.versions(),
            files: store::hash_files(&folder.path().join("bin"))?,
            lacks_page,
        };
        fs_err::write(
            folder.path().join(Build::MANIFEST),
            serde_json::to_string_pretty(&manifest)? + "\n",
        )?;
        let unpublished = Build {
            path: folder.path().to_owned(),
            variant: variant.clone(),
            manifest,
        };
        bake::look_for_the_gpu(
            cx,
            &unpublished,
            &Runtime::new(cx, &unpublished, &settings.env)?,
        )?;

        let _damaged = path.exists().then(|| store.discard(&path)).transpose()?;
        store.publish(folder, &path)?;
        Ok(Built {
            build: Build {
                path,
                ..unpublished
            },
            pins,
            reused: false,
            cache,
        })
    }
}
