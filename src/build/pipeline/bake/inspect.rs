//! What a build must pass before it is published.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use memchr::memmem;

use super::BakeError;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::host::{Tools, entries, file_name};
use crate::base::process::Job;
use crate::base::types::{GfxTarget, Recipe};
use crate::build::runtime::starts;
use crate::build::toolchain::{Toolchain, elf};

const TIME_LIMIT: Duration = Duration::from_secs(60);

pub fn inspect(
    cx: &Context,
    folder: &Path,
    rocm: Option<&Toolchain>,
    recipe: &Recipe,
) -> Result<()> {
    let bin = folder.join("bin");
    let mut binaries = entries(&bin);
    binaries.retain(|path| !path.is_symlink() && elf::needs(path).is_some());
    let holder = holder_of_gpu_code(&binaries)?;

    for binary in &binaries {
        require_relative_rpath(binary)?;
    }
    require_code(cx, holder, &recipe.targets)?;
    for binary in &binaries {
        // Trace ggml's libraries too, since a back end that is loaded at run time fails without an error.
        if is_main_program(binary) || file_name(binary).starts_with("libggml-") {
            require_own_libraries(cx, binary, rocm)?;
        }
    }
    for name in starts::MAIN_PROGRAMS {
        let program = bin.join(name);
        if program.exists()
            && let Err(reason) = starts::attempt(Job::bare(&cx.host, &program, TIME_LIMIT))?
        {
            return Err(BakeError::DoesNotStart {
                program: name.into(),
                reason,
            }
            .into());
        }
    }
    Ok(())
}

fn is_main_program(path: &Path) -> bool {
    starts::MAIN_PROGRAMS.contains(&file_name(path))
}

/// The file that holds the GPU code: the HIP library, or in a static build one of the programs.
fn holder_of_gpu_code(binaries: &[PathBuf]) -> Result<&PathBuf, BakeError> {
    let is_program = |path: &&PathBuf| !file_name(path).contains(".so");
    let any_program = binaries
        .iter()
        .find(is_program)
        .ok_or(BakeError::NoPrograms)?;
    let hip_library = binaries
        .iter()
        .find(|path| file_name(path).starts_with("libggml-hip"));
    let main_program = binaries.iter().find(|path| is_main_program(path));
    Ok(hip_library.or(main_program).unwrap_or(any_program))
}

/// Requires relative library paths in `DT_RPATH`. An absolute path ties the build to one store, and an old
/// `LD_LIBRARY_PATH` would override a `DT_RUNPATH`.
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

/// Whether these bytes hold a compressed bundle, which hides the names of its targets. It starts with `CCOB` and a
/// small version number.
fn starts_compressed_bundle(bytes: &[u8]) -> bool {
    memmem::find_iter(bytes, b"CCOB")
        .any(|at| matches!(bytes.get(at + 4..at + 6), Some([1..=9, 0])))
}

/// Requires GPU code for each target. Each HIP object adds a bundle whose header names its targets.
fn require_code(cx: &Context, library: &Path, targets: &[GfxTarget]) -> Result<()> {
    let mut missing = targets.to_vec();
    let mut is_compressed = false;
    let mut file = fs_err::File::open(library)?;
    let mut window = Vec::new();
    while !missing.is_empty() && file.by_ref().take(4 << 20).read_to_end(&mut window)? > 0 {
        missing.retain(|target| !names_bundle(&window, target));
        is_compressed |= starts_compressed_bundle(&window);
        // The end is kept, since a name may lie across two reads.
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

/// Requires that every library is found, and that ROCm's are found in the toolchain. It runs the host's `ldd` without
/// the user's environment.
fn require_own_libraries(cx: &Context, binary: &Path, rocm: Option<&Toolchain>) -> Result<()> {
    const ROCM: [&str; 5] = ["libamdhip", "libamd_comgr", "libhip", "libhsa", "libroc"];
    let trace = Job::bare(&cx.host, "ldd".as_ref(), TIME_LIMIT)
        .env("PATH", Tools::SYSTEM_PATH)
        .arg(binary)
        .run()?;
    let root = rocm
        .map(|rocm| fs_err::canonicalize(&rocm.root))
        .transpose()?;
    for (library, place) in trace
        .stdout
        .lines()
        .filter_map(|line| line.trim().split_once(" => "))
    {
        let path = Path::new(place.rsplit_once(" (0x").map_or(place, |(path, _)| path));
        let is_rocms = ROCM.iter().any(|start| library.starts_with(start));
        let place = match path.canonicalize() {
            Ok(real) if !is_rocms || root.as_ref().is_some_and(|root| real.starts_with(root)) => {
                continue;
            }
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
