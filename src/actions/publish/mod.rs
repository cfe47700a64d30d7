//! `publish`: adds a build to a folder of static files, for other machines to follow.

mod ledger;

use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::bundle::{self, Contents, Members, pack};
use super::follow::CLOCK_SLACK;
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::store::{Build, Origin, write_atomically};
use crate::base::types::{Advice, BuildId, Name, PublicKey, Sha256, Step};
use crate::build::published::{
    ARCHIVE_LIMIT, Archive, FILES, Index, Publication, PublicationError, Requirements, RocmArchive,
    SIGNATURE, SigningKey,
};
use crate::deploy;
use crate::history::nights;
use crate::history::objection::Objection;
use ledger::Ledger;

/// Which CPUs the published build is to run on.
#[derive(Clone, Copy)]
pub enum Cpus {
    Any,
    AsBuilt,
    /// For any CPU if the last published build was, so that its followers can run the new build too.
    AsBefore,
}

#[derive(Serialize)]
pub struct Published {
    pub variant: Name,
    pub id: BuildId,
    pub key: PublicKey,
    /// The bytes of the archives that the folder did not have.
    pub added: u64,
    /// The versions of the folder's previous newest build, if they are later than this build's.
    #[serde(skip)]
    pub goes_back_from: Option<String>,
}

/// Makes sure that builds can be published there, and gives the key that signs them.
pub fn key_for(cx: &Context, folder: &Path) -> Result<SigningKey> {
    fs_err::create_dir_all(folder)?;
    let key_path = SigningKey::path(&cx.host);
    let real_folder = fs_err::canonicalize(folder)?;
    if key_path
        .ancestors()
        .any(|above| above.canonicalize().is_ok_and(|real| real == real_folder))
    {
        return Err(PublicationError::KeyInTheFolder(key_path).into());
    }
    let key = SigningKey::read_or_make(&cx.host)?;
    if let Some(path) = &key.made_at {
        cx.progress.note(format!(
            "your builds are signed with a new key; keep a copy of {}, and keep it secret",
            path.display()
        ));
    }
    Index::read_own(cx, folder, &key)?;
    Ok(key)
}

/// `keep` is how many earlier builds stay. The index stores that number for later runs.
pub fn publish(
    cx: &Context,
    folder: &Path,
    build: &Build,
    cpus: Cpus,
    keep: Option<usize>,
) -> Result<Published> {
    if let Some(night) = nights::night_that_held(&cx.store, build.id()) {
        let objection = Objection::FailedItsGates(Box::new(night));
        return Err(PublicationError::Held(build.id().clone(), objection.to_string()).into());
    }
    deploy::require_fit(cx, build)?;
    let key = key_for(cx, folder)?;
    let build = &for_these(cx, cpus, build, Index::read_own(cx, folder, &key)?.as_ref())?;

    let _lock = lock(cx, folder)?;
    let index = Index::read_own(cx, folder, &key)?;
    let mut writer = Writer {
        cx,
        folder,
        ledger: Ledger::open(folder, index.as_ref()),
        index: index.unwrap_or_else(Index::empty),
        added: 0,
    };
    let publication = writer.add_archives(build)?;
    if publication.requires.cpu.is_some() {
        let advice = Advice::build_with(
            "this build runs only on this kind of CPU. For one that runs on any",
            "-p portable",
        );
        cx.progress.note(advice.about(&build.variant).to_string());
    }

    let Writer {
        mut index,
        mut ledger,
        added,
        ..
    } = writer;
    let before = index
        .newest(&build.variant)
        .filter(|newest| publication.pins.is_behind(&newest.pins));
    let goes_back_from = before.map(|newest| newest.pins.to_string());
    index.keep = keep.or(index.keep);
    let builds = index.variants.entry(build.variant.clone()).or_default();
    builds.retain(|earlier| earlier.id != publication.id);
    builds.drain(
        ..builds
            .len()
            .saturating_sub(index.keep.unwrap_or(usize::MAX)),
    );
    builds.push(publication);
    // A clock that has been set back must not make a new index look like an old one.
    let just_after = index.time.checked_add(SignedDuration::from_secs(1));
    let now = Timestamp::now();
    // Ignore an index time that lies far in the future. It came from a wrong clock, and followers allow for that.
    let just_after = just_after
        .ok()
        .filter(|time| time.duration_since(now) <= CLOCK_SLACK);
    index.time = now.max(just_after.unwrap_or(now));

    let json = serde_json::to_vec_pretty(&index)?;
    let index_path = Index::path(&Sha256::of(&json));
    ledger.add(index_path.clone())?;
    write_atomically(&folder.join(index_path), &json)?;
    write_atomically(&folder.join(SIGNATURE), key.sign(&json)?)?;
    ledger.sweep(&index)?;
    Ok(Published {
        variant: build.variant.clone(),
        id: build.id().clone(),
        key: key.public,
        added,
        goes_back_from,
    })
}

/// A build for any CPU is published under the name of the variant that it stands in for.
fn for_these(cx: &Context, cpus: Cpus, build: &Build, index: Option<&Index>) -> Result<Build> {
    let newest = index.and_then(|index| index.newest(&build.variant));
    let is_for_any = match cpus {
        Cpus::Any => true,
        Cpus::AsBuilt => false,
        Cpus::AsBefore => newest.is_some_and(|newest| newest.requires.cpu.is_none()),
    };
    if !is_for_any || build.origin == Origin::Publisher {
        return Ok(build.clone());
    }
    Ok(Build {
        variant: build.variant.clone(),
        ..bundle::for_any_cpu(cx, build.clone())?
    })
}

impl Index {
    fn read_own(cx: &Context, folder: &Path, key: &SigningKey) -> Result<Option<Self>> {
        Self::read(cx, &folder.into(), &key.public)
    }
}

/// The lock lies in the folder, since the other publisher may be another machine.
fn lock(cx: &Context, folder: &Path) -> Result<std::fs::File> {
    fs_err::create_dir_all(folder.join(FILES))?;
    let lock = fs_err::File::create(folder.join(FILES).join(".lock"))?.into_file();
    if lock.try_lock().is_err() {
        let _step = cx
            .progress
            .start(Step::Wait, "for another rocbake that publishes there");
        lock.lock()?;
    }
    Ok(lock)
}

struct Writer<'a> {
    cx: &'a Context,
    folder: &'a Path,
    index: Index,
    ledger: Ledger,
    added: u64,
}

impl Writer<'_> {
    fn add_archives(&mut self, build: &Build) -> Result<Publication> {
        let manifest = &build.manifest;
        let Contents {
            mut members,
            host_libraries,
        } = Contents::of(self.cx, build)?;
        let of_rocm = members.split_off_rocm();
        let mut rocm = None;
        if let Some(toolchain) = manifest.inputs.toolchain {
            let names: Vec<_> = of_rocm
                .iter()
                .map(|(name, _)| name.to_string_lossy())
                .collect();
            let selection = Sha256::of_value(&(toolchain, names));
            let archive = match self.packed_before(selection) {
                Some(archive) => archive,
                None => self.add(&of_rocm, "ROCm's libraries")?,
            };
            rocm = Some(RocmArchive { archive, selection });
        }
        Ok(Publication {
            id: build.id().clone(),
            time: Timestamp::now(),
            pins: manifest.pins.without_local_paths()?,
            requires: Requirements {
                libraries: host_libraries,
                cpu: manifest.inputs.host.get("cpu").cloned(),
                targets: manifest.recipe.targets.clone(),
            },
            programs: self.add(&members, "the programs")?,
            rocm,
        })
    }

    fn packed_before(&self, selection: Sha256) -> Option<Archive> {
        let mut earlier = self.index.publications().filter_map(|it| it.rocm);
        let archive = earlier.find(|rocm| rocm.selection == selection)?.archive;
        self.has(archive).then_some(archive)
    }

    fn has(&self, archive: Archive) -> bool {
        describe(&self.folder.join(archive.path())).is_ok_and(|found| found == archive)
    }

    fn add(&mut self, members: &Members, label: &str) -> Result<Archive> {
        let file = pack::into_temporary(self.cx, members, &self.folder.join(FILES), label)?;
        let archive = describe(&file)?;
        if archive.size > ARCHIVE_LIMIT {
            return Err(PublicationError::TooLarge(archive.size).into());
        }
        if !self.has(archive) {
            self.ledger.add(archive.path())?;
            fs_err::rename(file, self.folder.join(archive.path()))?;
            self.added += archive.size;
        }
        Ok(archive)
    }
}

fn describe(path: &Path) -> std::io::Result<Archive> {
    Ok(Archive {
        sha256: Sha256::of_reader(fs_err::File::open(path)?)?,
        size: fs_err::metadata(path)?.len(),
    })
}
