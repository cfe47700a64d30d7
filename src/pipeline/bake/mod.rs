//! Compiles a plan in its work folder, and checks what comes out.

pub mod cmake_child;
mod compile_cache;
mod dependencies;
mod inspect;
pub mod launcher;
mod preamble;
pub mod precompiled;
mod run;
mod work;

use std::path::{Path, PathBuf};

pub use compile_cache::CacheUse;
pub use inspect::look_for_the_gpu;

use crate::context::Context;
use crate::diagnose::{self, Diagnosis, Shortage};
use crate::error::{Blame, Problem, Result};
use crate::host::{Distro, Tools};
use crate::model::{GfxTarget, PagePin, Step};
use crate::pipeline::plan::{Invocation, Plan};
use crate::source::{Tree, page};
use crate::store::{Area, Scratch, replace_link};
use crate::toolchain::Toolchain;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum BakeError {
    #[error("the build failed\n{}", summary(diagnosis))]
    #[diagnostic(help("{}the whole log is {}", advice(diagnosis), log.display()))]
    Compile { diagnosis: Diagnosis, log: PathBuf },

    #[error("the build made no program")]
    #[diagnostic(help("take out the options that turn llama.cpp's tools off"))]
    NoPrograms,

    #[error("the HIP library holds no code for {0}")]
    #[diagnostic(help(
        "this source or one of its patches overrides the targets; try it with `--ref release`"
    ))]
    NoCode(GfxTarget),

    #[error("{file} would load {library} from {place}")]
    #[diagnostic(help(
        "the toolchain or the host lacks a library; `rocbake doctor` checks the host"
    ))]
    WrongLibrary {
        file: String,
        library: String,
        place: String,
    },

    #[error("{file} was linked with {fault}, so it could load another ROCm's libraries")]
    #[diagnostic(help(
        "nothing was published; take out the linker flag or the patch that sets a library path"
    ))]
    WrongSearchPath { file: String, fault: String },

    #[error("{program} does not start: {reason}")]
    #[diagnostic(help(
        "nothing was published; try another ROCm or source, and see `rocbake doctor`"
    ))]
    DoesNotStart { program: String, reason: String },
}

impl Problem for BakeError {
    fn blame(&self) -> Blame {
        match self {
            Self::Compile { diagnosis, .. } => diagnosis.blame().unwrap_or(Blame::Versions),
            Self::NoPrograms { .. }
            | Self::NoCode { .. }
            | Self::WrongLibrary { .. }
            | Self::WrongSearchPath { .. }
            | Self::DoesNotStart { .. } => Blame::Versions,
        }
    }
}

fn summary(diagnosis: &Diagnosis) -> &str {
    let matched = diagnosis
        .findings
        .first()
        .and_then(|finding| finding.line.as_ref());
    diagnosis
        .first_error
        .as_ref()
        .or(matched)
        .map_or("the log shows no error", String::as_str)
}

fn advice(diagnosis: &Diagnosis) -> String {
    diagnosis
        .findings
        .iter()
        .map(|finding| finding.as_warning() + "\n")
        .collect()
}

pub struct Oven<'a> {
    pub cx: &'a Context,
    pub plan: &'a Plan,
    pub tools: &'a Tools,
    pub toolchain: &'a Toolchain,
    pub source: &'a Tree,
    pub page: Option<&'a PagePin>,
    pub rocwmma_headers: Option<&'a Tree>,
    pub uses_cache: bool,
}

/// A finished folder with `bin`, `rocm` and `build.log`.
pub struct Baked {
    pub folder: Scratch,
    pub cache: Option<CacheUse>,
    /// Whether the source passed over the web page that it was given.
    pub ignored_page: bool,
}

impl Oven<'_> {
    /// Room for a work folder and a build with several targets.
    const ROOM: u64 = 1 << 30;

    pub fn bake(&self, work: &Path) -> Result<Baked> {
        let Context {
            store, progress, ..
        } = self.cx;
        let reservation = store.reserve(work, "compiling in the same work folder", &**progress)?;
        store.lease_folder(work)?;
        store.require_room("the build", Self::ROOM)?;
        self.lay_out(work)?;

        let mut invocation = Invocation::new(
            &self.plan.inputs.options,
            self.tools,
            &self.toolchain.layout,
            &work.to_string_lossy(),
        );
        let ccache = self
            .tools
            .ccache
            .as_deref()
            .filter(|_| self.uses_cache && self.cx.config.cache.enabled);
        invocation.env.extend(
            ccache
                .map(|_| compile_cache::variables(self.cx, work))
                .unwrap_or_default(),
        );
        invocation.env.extend([launcher::Settings::new(
            work,
            self.toolchain,
            &self.plan.inputs,
            ccache,
        )
        .variable()?]);

        let (log, mut jobs) = (work.join("build.log"), self.cx.jobs());
        while !run::cmake(self.cx, work, &invocation, jobs, &reservation, &log)? {
            let diagnosis = diagnose::explain(
                std::io::BufReader::new(fs_err::File::open(&log)?),
                &Distro::of(&self.cx.host),
            )?;
            if jobs == 1 || !diagnosis.ran_out_of(Shortage::Memory) {
                return Err(BakeError::Compile {
                    diagnosis,
                    log: self.keep_log(&log),
                }
                .into());
            }
            jobs /= 2;
            progress.warn(format!(
                "a compiler was killed, most likely for lack of memory; going on with -j {jobs}"
            ));
        }

        let has_page = self.page.is_some_and(|page| page.file.is_some());
        let ignored_page = has_page
            && memchr::memmem::find(&fs_err::read(&log)?, b"UI: no assets available").is_some();
        if ignored_page {
            progress
                .warn("this source did not take the web page, so llama-server has only its API");
        }

        let _step = progress.start(Step::Inspect, "the programs");
        let folder = store.scratch()?;
        work::copy_programs(&work.join("build/bin"), &folder.path().join("bin"))?;
        fs_err::copy(&log, folder.path().join("build.log"))?;
        // A scratch folder lies as deep in the store as a build, so one relative link serves both, in a moved store too.
        let relative = self
            .toolchain
            .root
            .strip_prefix(store.root())
            .map(|below| Path::new("../..").join(below));
        replace_link(
            &folder.path().join("rocm"),
            relative.as_ref().unwrap_or(&self.toolchain.root),
        )?;
        inspect::inspect(
            self.cx,
            folder.path(),
            self.toolchain,
            &self.plan.inputs.targets,
        )?;
        Ok(Baked {
            folder,
            cache: ccache.map(|_| compile_cache::usage(work)),
            ignored_page,
        })
    }

    fn lay_out(&self, work: &Path) -> Result<()> {
        let mut source = self.source.clone();
        self.page
            .map_or(Ok(()), |pin| page::add_to(self.cx, pin, &mut source))?;
        work::sync(&source, &work.join("src"))?;
        self.rocwmma_headers
            .map_or(Ok(()), |headers| work::sync(headers, &work.join("rocwmma")))?;
        work::furnish(work, &self.toolchain.root, &self.cx.host.exe, self.tools)
    }

    /// The work folder's log is overwritten by the next build, and `explain` needs this one.
    fn keep_log(&self, log: &Path) -> PathBuf {
        let folder = self.cx.store.area(Area::Logs);
        let kept = folder.join(format!("{}.log", self.plan.id));
        fs_err::create_dir_all(&folder)
            .and_then(|()| fs_err::copy(log, &kept))
            .map_or_else(|_| log.to_owned(), |_| kept)
    }
}
