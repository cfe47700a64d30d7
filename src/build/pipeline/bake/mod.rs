//! Compiles a plan in a work folder, and inspects what comes out.

pub mod cmake_child;
mod compile_cache;
mod error;
mod inspect;
pub mod launcher;
mod run;
mod work;

use std::io::BufReader;
use std::path::{Path, PathBuf};

pub use compile_cache::CacheUse;
pub use error::BakeError;

use super::Materials;
use super::plan::{Invocation, Plan};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::{Distro, Tools};
use crate::base::store::{Area, Reservation, Scratch, remove, replace_link};
use crate::base::types::{SourceRequest, Step};
use crate::build::source::page;
use crate::build::toolchain::{self, Extent, Toolchain};
use crate::diagnose::{self, Diagnosis, Shortage};
use launcher::{kernels, objects, precompiled};

/// This is enough disk for a work folder and a build with several targets.
const ROOM: u64 = 1 << 30;
const LOG: &str = "build.log";

/// One build to compile.
pub struct Task<'a> {
    pub cx: &'a Context,
    pub materials: &'a Materials,
    pub plan: &'a Plan,
    pub tools: &'a Tools,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Caching {
    /// Kept objects and kept GPU code are used, and so is ccache if it is installed and config.toml lets it.
    Allowed,
    /// Every file is compiled, and the results replace those that were kept.
    Renewed,
    /// Every file is compiled, and no cache is read or written.
    Off,
}

pub struct Baked {
    /// It holds `bin`, `build.log` and, with HIP, `rocm`.
    pub folder: Scratch,
    pub cache: Option<CacheUse>,
    /// How many files were compiled around kept GPU code.
    pub reused_kernels: usize,
    /// Whether the source ignored the web page that it was given.
    pub ignored_page: bool,
}

impl Task<'_> {
    pub fn bake(&self, work: &Path, caching: Caching) -> Result<Baked> {
        let Context {
            store, progress, ..
        } = self.cx;
        let reservation = store.reserve(work, "compiling in the same work folder", &**progress)?;
        store.lease_folder(work)?;
        store.require_room("the build", ROOM)?;

        self.compile(work, caching, &reservation)?;
        let folder = match self.collect(work) {
            Err(error) if error.downcast::<BakeError>().is_some() && self.complete_rocm() => {
                self.compile(work, caching, &reservation)?;
                self.collect(work)?
            }
            collected => collected?,
        };
        let ignored_page = self.ignored_page(work)?;
        if ignored_page {
            progress
                .warn("this source did not take the web page, so llama-server has only its API");
        }
        Ok(Baked {
            folder,
            cache: self.ccache(caching).map(|_| compile_cache::usage(work)),
            reused_kernels: objects::listed_in(&work.join(kernels::REUSED)).len(),
            ignored_page,
        })
    }

    fn ccache(&self, caching: Caching) -> Option<&Path> {
        if caching == Caching::Off || !self.cx.config.cache.enabled {
            return None;
        }
        self.tools.ccache.as_deref()
    }

    fn lay_out(&self, work: &Path) -> Result<()> {
        let Materials {
            patched,
            pins,
            compilers,
            rocwmma_headers,
        } = self.materials;
        let mut source = patched.source.tree.clone();
        if let Some(pin) = &pins.page {
            page::add_to(self.cx, pin, &mut source)?;
        }
        work::sync(&source, &work.join("src"))?;
        if let Some(headers) = rocwmma_headers {
            work::sync(headers, &work.join("rocwmma"))?;
        }
        work::prepare(work, compilers, &self.cx.host.exe, self.tools)
    }

    fn invocation(&self, work: &Path, caching: Caching) -> Result<Invocation> {
        let layout = self.materials.rocm().map(|rocm| &rocm.layout);
        let mut invocation = Invocation::new(
            &self.plan.inputs.options,
            self.tools,
            layout,
            &work.to_string_lossy(),
        );
        if self.ccache(caching).is_some() {
            invocation
                .env
                .extend(compile_cache::variables(self.cx, work, caching));
        }
        launcher::LauncherSettings::new(self, work, caching)?.pass_in(&mut invocation.env)?;
        Ok(invocation)
    }

    /// Tries again for as long as a failure may come from something other than the source.
    fn compile(&self, work: &Path, mut caching: Caching, reservation: &Reservation) -> Result<()> {
        let cx = self.cx;
        let log = work.join(LOG);
        let mut jobs = cx.jobs();
        loop {
            if caching == Caching::Renewed {
                remove(&work.join(objects::FOLDER))?;
            }
            self.lay_out(work)?;
            let invocation = self.invocation(work, caching)?;
            let has_worked = run::cmake(cx, work, &invocation, jobs, reservation, &log)?;
            kernels::trim(&cx.store.kernels_path(), kernels::LIMIT);
            if has_worked {
                return Ok(());
            }
            if precompiled::were_rejected(work) {
                return Err(BakeError::HeadersRejected.into());
            }
            if let Some(folder) = self.working_copy() {
                work::name_the_users_files(work, &log, folder)?;
            }
            let diagnosis = diagnose::explain(
                BufReader::new(fs_err::File::open(&log)?),
                &Distro::of(&cx.host),
            )?;
            if jobs > 1 && diagnosis.ran_out_of(Shortage::Memory) {
                jobs /= 2;
                cx.progress.warn(format!(
                    "a compiler was killed, most likely for lack of memory; going on with -j {jobs}"
                ));
            } else if diagnosis.may_be_for_a_missing_file() && self.complete_rocm() {
                continue;
            } else if caching == Caching::Allowed
                && has_reused_anything(work)
                && !has_known_cause(&diagnosis)
            {
                caching = Caching::Renewed;
                cx.progress.warn("the build failed for no clear reason, so it is tried once more with nothing reused");
            } else {
                let log = self.keep_log(log);
                if diagnosis.may_be_for_a_missing_file() && self.lean_rocm().is_some() {
                    return Err(BakeError::OnLeanRocm { log }.into());
                }
                let diagnosis = Box::new(diagnosis);
                let is_a_working_copy = self.working_copy().is_some();
                return Err(BakeError::Compile {
                    diagnosis,
                    log,
                    is_a_working_copy,
                }
                .into());
            }
        }
    }

    fn working_copy(&self) -> Option<&Path> {
        match &self.materials.pins.built_source().asked {
            SourceRequest::Folder { path } => Some(path),
            SourceRequest::Git { .. } => None,
        }
    }

    fn lean_rocm(&self) -> Option<&Toolchain> {
        self.materials.rocm().filter(|rocm| rocm.is_lean())
    }

    /// Unpacks all of a lean ROCm, in case the failure comes from a part that was left out. Says whether it did.
    fn complete_rocm(&self) -> bool {
        let Some(toolchain) = self.lean_rocm() else {
            return false;
        };
        self.cx.progress.note(
            "that failed with only a part of ROCm unpacked, so it is tried again with all of it",
        );
        let completed = toolchain::acquire(self.cx, &toolchain.pin, &Extent::Whole);
        if let Err(error) = &completed {
            self.cx
                .progress
                .warn(format!("the rest of ROCm could not be unpacked: {error}"));
        }
        completed.is_ok()
    }

    /// Copies the log into the store for `explain`, since the next build overwrites it. Returns the copy's path, or the
    /// original's if copying fails, as on a full disk.
    fn keep_log(&self, log: PathBuf) -> PathBuf {
        let kept = self.cx.store.log_path(&self.plan.id);
        let copied = fs_err::create_dir_all(kept.parent().unwrap_or(&kept))
            .and_then(|()| fs_err::copy(&log, &kept));
        if copied.is_err() {
            return log;
        }
        self.cx.store.lease(&kept);
        kept
    }

    fn ignored_page(&self, work: &Path) -> Result<bool> {
        if self.plan.inputs.page.is_none() {
            return Ok(false);
        }
        let log = fs_err::read(work.join(LOG))?;
        Ok(memchr::memmem::find(&log, b"UI: no assets available").is_some())
    }

    /// Copies the programs out of the work folder, and inspects them as they will be published.
    fn collect(&self, work: &Path) -> Result<Scratch> {
        let Context {
            store, progress, ..
        } = self.cx;
        let rocm = self.materials.rocm();
        let _step = progress.start(Step::Inspect, "the programs");
        let folder = store.scratch_for(Area::Builds)?;
        work::copy_programs(&work.join("build/bin"), &folder.path().join("bin"))?;
        work::copy_log(work, &work.join(LOG), &folder.path().join(LOG))?;
        if let Some(rocm) = rocm {
            let target = store.link_to_toolchain(&rocm.root);
            replace_link(&folder.path().join("rocm"), &target)?;
        }
        let recipe = &self.materials.patched.recipe;
        inspect::inspect(self.cx, folder.path(), rocm, recipe)?;
        Ok(folder)
    }
}

fn has_reused_anything(work: &Path) -> bool {
    let lists = [objects::REUSED, kernels::REUSED];
    lists.iter().any(|list| work.join(list).exists()) || compile_cache::usage(work).hits > 0
}

/// Whether a rule knows the failure, or the error is at a line of a source file. A kept object causes neither.
fn has_known_cause(diagnosis: &Diagnosis) -> bool {
    let at_a_line =
        regex::Regex::new(r":\d+:(\d+:)? (fatal )?error:").expect("the pattern is valid");
    !diagnosis.findings.is_empty()
        || diagnosis
            .first_error
            .as_ref()
            .is_some_and(|error| at_a_line.is_match(error))
}
