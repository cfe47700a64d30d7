//! What a build will lack, or will get from outside its lock.

use super::Planner;
use crate::base::error::{Blame, Problem};
use crate::base::host::Need;
use crate::base::types::{Recipe, Warning};
use crate::build::source::page;

/// Each of these is off by default, and makes cmake download code of its own choosing.
const DOWNLOADING_OPTIONS: [&str; 7] = [
    "LLAMA_BUILD_BORINGSSL",
    "LLAMA_BUILD_LIBRESSL",
    "LLAMA_LLGUIDANCE",
    "LLAMA_CONNECT",
    "GGML_CPU_KLEIDIAI",
    "GGML_VIRTGPU",
    "GGML_ZENDNN",
];

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{0} downloads code that the lock does not cover, and --locked forbids that")]
#[diagnostic(help("turn that option off, or run this without --locked"))]
pub struct UnpinnedCode(&'static str);

impl Problem for UnpinnedCode {
    fn blame(&self) -> Blame {
        Blame::Usage
    }

    fn key(&self) -> Option<String> {
        Some(format!("cmake.{}", self.0))
    }
}

pub fn refuse_unpinned_code(recipe: &Recipe) -> Result<(), UnpinnedCode> {
    match downloading_options(recipe).next() {
        Some(option) => Err(UnpinnedCode(option)),
        None => Ok(()),
    }
}

fn downloading_options(recipe: &Recipe) -> impl Iterator<Item = &'static str> {
    let is_on = |name: &&str| recipe.switch(name) == Some(true);
    DOWNLOADING_OPTIONS.into_iter().filter(is_on)
}

impl Planner<'_> {
    /// One warning for each thing that the build will lack. `install` says how to install a package.
    pub fn shortcomings(&self, install: impl Fn(Need) -> String) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for name in self.recipe.cmake.keys() {
            if self.source.options.ignores(name) {
                warnings.push(
                    format!("{name} is ignored by this llama.cpp, so you can leave it out").into(),
                );
            }
        }
        for name in downloading_options(self.recipe) {
            let text = format!(
                "{name} downloads code during the build. The lock does not cover that code, so the build needs \
                 the network and may not give the same bytes again."
            );
            warnings.push(text.into());
        }
        if let Some(need) = self.missing_for_https() {
            let text = format!(
                "Without {} this build has no HTTPS, so `-hf` cannot download models.",
                Need::describe(&[need])
            );
            warnings.push(Warning::known("no-https", text, Some(install(need).into())));
        }
        if self.lacks_page() {
            warnings.push(
                "no web page was found for this source, so llama-server has only its API; `rocbake update` looks again"
                    .into(),
            );
        }
        for target in self
            .recipe
            .targets
            .iter()
            .filter(|target| !target.is_known())
        {
            warnings.push(format!("rocbake does not know {target}, and takes it on trust").into());
        }
        warnings
    }

    /// The headers that HTTPS needs and the host lacks, unless the recipe has seen to that itself.
    fn missing_for_https(&self) -> Option<Need> {
        let ways = [
            ("LLAMA_CURL", "curl", Need::Curl),
            ("LLAMA_OPENSSL", "openssl", Need::Openssl),
        ];
        let (option, library, need) = ways
            .into_iter()
            .find(|(option, ..)| self.source.options.declares(option))?;
        let recipe = self.recipe;
        let is_turned_off = recipe.switch(option) == Some(false);
        let is_pointed_at = recipe
            .cmake
            .keys()
            .any(|name| name.to_lowercase().starts_with(library));
        let is_downloaded =
            ["LLAMA_BUILD_BORINGSSL", "LLAMA_BUILD_LIBRESSL"].map(|name| recipe.switch(name));
        let is_seen_to = is_turned_off || is_pointed_at || is_downloaded.contains(&Some(true));
        if is_seen_to || self.tools.identity.contains_key(library) {
            return None;
        }
        Some(need)
    }

    /// Whether the recipe wants llama-server's web page, and neither the source nor the pins have one.
    pub fn lacks_page(&self) -> bool {
        let tree = &self.source.tree;
        let is_pinned = self
            .pins
            .page
            .as_ref()
            .is_some_and(|page| page.file.is_some());
        let would_make_one =
            self.source.options.declares("LLAMA_BUILD_UI") && self.keeps_page_off();
        let needs_one = page::is_downloaded_by(tree) || would_make_one;
        self.recipe.ui && needs_one && !is_pinned && !page::is_built_in(tree)
    }
}
