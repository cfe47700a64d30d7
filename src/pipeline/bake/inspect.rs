//! What a build must pass before it is published.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use memchr::memmem;

use super::BakeError;
use crate::context::Context;
use crate::error::Result;
use crate::host::{Tools, entries, file_name};
use crate::model::GfxTarget;
use crate::process::Job;
use crate::runtime::{Devices, Runtime, starts};
use crate::store::Build;
use crate::toolchain::{Toolchain, elf};

const TIME_LIMIT: Duration = Duration::from_secs(60);

pub fn inspect(
    cx: &Context,
    folder: &Path,
    toolchain: &Toolchain,
    targets: &[GfxTarget],
) -> Result<()> {
    let mut binaries = entries(&folder.join("bin"));
    binaries.retain(|path| !path.is_symlink() && elf::needs(path).is_some());
    let (libraries, programs): (Vec<_>, Vec<_>) = binaries
        .iter()
        .partition(|path| file_name(path).contains(".so"));
    let first_program = programs.first().ok_or(BakeError::NoPrograms)?;

    for binary in &binaries {
        require_relative_rpath(binary)?;
    }

    // In a static build the code is in each program.
    let hip_library = libraries
        .iter()
        .find(|path| file_name(path).starts_with("libggml-hip"));
    let main_program = programs
        .iter()
        .find(|path| starts::MAIN_PROGRAMS.contains(&file_name(path)));
    require_code(
        cx,
        hip_library.or(main_program).unwrap_or(first_program),
        targets,
    )?;

    // A back end that is loaded at run time fails in silence, so libraries are traced too.
    let is_worth_tracing = |path: &&PathBuf| {
        file_name(path).starts_with("libggml-") || starts::MAIN_PROGRAMS.contains(&file_name(path))
    };
    for binary in binaries.iter().filter(is_worth_tracing) {
        require_own_libraries(cx, binary, toolchain)?;
    }
    for program in starts::MAIN_PROGRAMS
        .iter()
        .map(|name| folder.join("bin").join(name))
        .filter(|path| path.exists())
    {
        let job = Job::bare(&cx.host, &program, TIME_LIMIT);
        starts::attempt(job)?.map_err(|reason| BakeError::DoesNotStart {
            program: file_name(&program).into(),
            reason,
        })?;
    }
    Ok(())
}

/// An absolute path ties the bytes to one store, and a `DT_RUNPATH` loses to an old `LD_LIBRARY_PATH`.
fn require_relative_rpath(binary: &Path) -> Result<(), BakeError> {
    let needs = elf::needs(binary).unwrap_or_default();
    let fault = match needs.rpath.iter().find(|folder| folder.starts_with('/')) {
        Some(folder) => format!("the absolute path {folder} in its RPATH"),
        None if needs.runpath.is_empty() => return Ok(()),
        None => "a DT_RUNPATH".to_owned(),
    };
    Err(BakeError::WrongSearchPath {
        file: file_name(binary).into(),
        fault,
    })
}

/// Whether these bytes name a bundle of code for `target`. LLVM is moving from the first spelling to the second.
fn names_bundle(bytes: &[u8], target: &GfxTarget) -> bool {
    let spellings = [
        format!("-amdhsa--{target}"),
        format!("-amdhsa-unknown-{target}"),
    ];
    spellings
        .iter()
        .any(|name| memmem::find(bytes, name.as_bytes()).is_some())
}

/// Each HIP object adds a bundle whose header names its targets.
fn require_code(cx: &Context, library: &Path, targets: &[GfxTarget]) -> Result<()> {
    let mut missing = targets.to_vec();
    let mut is_compressed = false;
    let mut file = fs_err::File::open(library)?;
    let mut window = Vec::new();
    while !missing.is_empty() && file.by_ref().take(4 << 20).read_to_end(&mut window)? > 0 {
        missing.retain(|target| !names_bundle(&window, target));
        is_compressed |= memmem::find_iter(&window, b"CCOB")
            .any(|at| matches!(window.get(at + 4..at + 6), Some([1..=9, 0])));
        window.drain(..window.len().saturating_sub(64));
    }
    match missing.first() {
        Some(_) if is_compressed => cx
            .progress
            .warn("skipped the check for each target's code, since the bundles are compressed"),
        Some(target) => return Err(BakeError::NoCode(target.clone()).into()),
        None => {}
    }
    Ok(())
}

/// Asks the host's own loader, with an empty environment.
fn require_own_libraries(cx: &Context, binary: &Path, toolchain: &Toolchain) -> Result<()> {
    const ROCM: [&str; 5] = ["libamdhip", "libamd_comgr", "libhip", "libhsa", "libroc"];
    let trace = Job::bare(&cx.host, "ldd".as_ref(), TIME_LIMIT)
        .env("PATH", Tools::SYSTEM_PATH)
        .arg(binary)
        .run()?;
    let root = fs_err::canonicalize(&toolchain.root)?;
    for (library, place) in trace
        .stdout
        .lines()
        .filter_map(|line| line.trim().split_once(" => "))
    {
        let path = Path::new(place.rsplit_once(" (0x").map_or(place, |(path, _)| path));
        let is_rocms = ROCM.iter().any(|start| library.starts_with(start));
        let place = match path.canonicalize() {
            Ok(real) if !is_rocms || real.starts_with(&root) => continue,
            Ok(real) => format!("{}, outside the toolchain", real.display()),
            Err(_) => "nowhere: it is not found".to_owned(),
        };
        return Err(BakeError::WrongLibrary {
            file: file_name(binary).into(),
            library: library.into(),
            place,
        }
        .into());
    }
    Ok(())
}

/// Warns if this machine has a GPU that the build was made for, and the build does not list it.
pub fn look_for_the_gpu(cx: &Context, build: &Build, runtime: &Runtime) -> Result<()> {
    if !cx.host.has_gpu_for(&build.manifest.recipe.targets) {
        return Ok(());
    }
    if !Devices::of(build, runtime, TIME_LIMIT)?.is_ok_and(|devices| devices.has_rocm()) {
        cx.progress.warn("this build does not list the GPU, so it would run on the CPU; `rocbake doctor` says why");
    }
    Ok(())
}
