//! A patch set, and the commit of llama.cpp that moves with it.

use std::os::unix::fs::PermissionsExt;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::nightly::{GATE, night};
use crate::support::*;

/// The set's author works in a clone of llama.cpp, and publishes the repository `boosts`.
struct Author {
    clone: Repo,
    set: Repo,
}

impl Author {
    fn new(world: &World) -> Self {
        world
            .program("git")
            .args(["clone", "-q", "../llama.cpp", "../clone"])
            .run()
            .ok();
        let set = Repo::init(&world.path("boosts"));
        set.git("config uploadpack.allowFilter true");
        Self {
            clone: Repo(world.path("clone")),
            set,
        }
    }

    /// Goes to llama.cpp's newest commit, and gives it.
    fn rebase(&self) -> String {
        self.clone.git("fetch -q");
        self.clone.git("reset -q --hard origin/master");
        self.clone.git("rev-parse HEAD")
    }

    fn write_patches(&self, flags: &str) {
        let folder = self.set.0.join("patches");
        let _ = std::fs::remove_dir_all(&folder);
        self.clone.git(&format!(
            "format-patch -q -M -o {} {flags}origin/master",
            folder.display()
        ));
    }

    /// Publishes two patches, of which the second changes the line of the first. Gives the set's commit.
    fn release(&self, name: &str, width: u32) -> String {
        let base = self.rebase();
        self.clone.width(1).commit();
        self.clone.width(width).commit();
        self.write_patches("");
        let patches = names_in(self.set.0.join("patches")).into_iter();
        let hashes: serde_json::Map<_, _> = patches
            .map(|file| {
                (
                    file.clone(),
                    sha256(read(self.set.0.join("patches").join(file))).into(),
                )
            })
            .collect();
        let tree = self.clone.git("rev-parse HEAD^{tree}");
        let release = json!({"release": name, "base": base[..9], "tree": tree, "patches": hashes});
        self.set
            .write("release.json", &release.to_string())
            .release(name)
    }

    fn edit_release(&self, key: &str, value: Value) {
        let mut release: Value =
            serde_json::from_str(&read(self.set.0.join("release.json"))).unwrap();
        release[key] = value;
        self.set
            .write("release.json", &release.to_string())
            .commit();
    }
}

const FOLLOWS: &str = "source.patch_set = '../boosts'";

fn following(recipe: &str) -> (World, Author) {
    let world = World::new();
    let author = Author::new(&world);
    author.release("r1", 41);
    world.recipe(&format!("{FOLLOWS}\ncheck.command = '{GATE}'\n{recipe}"));
    (world, author)
}

#[test]
fn a_set_is_built_followed_held_and_rolled_back() {
    let (world, author) = following("");
    let first = world.build("");
    assert!(world.features().ends_with("width=41"));

    let base = world.repo.append("cli.cpp", "int added;").release("v1.0.0");
    night(&world, "", "unchanged");
    author.set.write("README.md", "More words.").commit();
    night(&world, "", "unchanged");

    let second = author.release("r2", 42);
    world.run("upgrade --check").says("r1").says("-> r2");
    night(&world, "", "promoted").says("patch set: boosts r1");
    assert!(world.features().ends_with("width=42"));
    assert!(world.lock().contains(&base) && world.lock().contains(&second));
    world
        .run(&format!("diff {first} current"))
        .ok()
        .says("-> boosts r2");

    author.release("r3", 13);
    night(&world, "", "held");

    world.run("rollback").ok().says("boosts r1");
    assert!(world.features().ends_with("width=41"));
    assert!(!world.lock().contains(&base));
    world.run("show").ok().says("boosts r1");
}

#[test]
fn a_release_that_is_not_what_it_says_is_never_built() {
    let (world, author) = following("");
    world.build("");
    let faults = [
        ("tree", json!("0".repeat(40)), "its patches give the tree"),
        (
            "patches",
            json!({"0001-change.patch": sha256("other")}),
            "does not have the hash",
        ),
        ("base", json!("123456789"), "it is for commit 123456789"),
        (
            "base",
            json!(["no", "commit"]),
            "release.json cannot be read",
        ),
    ];
    for (number, (key, value, reason)) in (2..).zip(faults) {
        author.release(&format!("r{number}"), 40 + number);
        author.edit_release(key, value);

        night(&world, "", "failed")
            .says(reason)
            .never_says("Compiling");
    }

    author.release("mended", 42);
    night(&world, "", "promoted");
}

#[test]
fn a_patch_that_does_not_fit_is_named_with_the_way_out() {
    let (world, author) = following("");
    author.edit_release("base", json!(world.repo.width(7).commit()));

    world
        .run("build")
        .exits(1)
        .says("0001-change.patch does not fit")
        .says("--no-patch boosts");

    world.assert_nothing_downloaded();
    world
        .run("plan --no-patch boosts")
        .ok()
        .never_says("patch set");
}

#[test]
fn the_base_is_the_sets_own_and_else_the_recipes() {
    let world = World::new();
    let author = Author::new(&world);
    let base = author.rebase();
    author.clone.write("new.txt", "new\n").commit();
    let newest = world.repo.append("cli.cpp", "int added;").release("v1.0.0");
    let planned = |flags: &str| {
        author.write_patches(flags);
        author.set.commit();
        world.json("plan --patch-set ../boosts")["source"]["commit"].clone()
    };

    assert_eq!(planned(""), newest);
    world
        .run("plan --patch-set ../boosts --ref b10043")
        .ok()
        .says("b10043");
    assert_eq!(planned("--base=origin/master --cover-letter "), base);
    assert_eq!(planned("--base=origin/master "), base);
    world
        .run("plan --patch-set ../boosts --ref b10043")
        .exits(2)
        .says("chooses the commit");
}

#[test]
fn a_wrong_ref_or_folder_points_at_the_recipe() {
    let (world, _author) = following("");
    for (keys, message) in [
        ("repo = '../boosts', ref = 'r9'", "has no `r9`"),
        (
            "repo = '../boosts', folder = 'other'",
            "has no patches in the folder `other`",
        ),
        (
            "repo = '../boosts', folder = '../up'",
            "a folder inside the repository",
        ),
        ("ref = 'r1'", "needs a repo"),
    ] {
        world.recipe(&format!("source.patch_set = {{ {keys} }}"));
        world
            .run("plan")
            .exits(2)
            .says(message)
            .says("rocbake.toml:2");
    }
}

#[test]
fn only_its_patches_are_fetched_and_a_copy_builds_the_same_offline() {
    let (mut world, author) = following("patches = ['./mine.patch']");
    author
        .set
        .write("archive/0001-old.patch", "not to be applied");
    script(
        author.set.0.join("patches/apply.sh"),
        &format!("touch {:?}", world.path("ran")),
    );
    author.set.commit();
    author.clone.width(43).commit();
    write(
        world.path("box/mine.patch"),
        author.clone.git("diff -U0 HEAD^") + "\n",
    );

    let id = world.build("");

    assert!(world.features().ends_with("width=43") && !world.path("ran").exists());
    let kept = world
        .stored("inputs/git")
        .into_iter()
        .find(|name| name.starts_with("boosts"));
    let kept = world.store.join("inputs/git").join(kept.unwrap());
    for file in ["archive/0001-old.patch", "patches/apply.sh"] {
        let blob = author.set.git(&format!("rev-parse HEAD:{file}"));
        world
            .program("git")
            .env("GIT_DIR", &kept)
            .args(["cat-file", "-e", &blob])
            .run()
            .exits(1);
    }

    world.run("init --from box ../copy/rocbake.toml").ok();
    std::fs::rename(&author.set.0, world.path("away")).unwrap();
    world.run("gc").ok();
    world.run("verify --offline").ok().says("the same bytes");

    std::fs::rename(world.path("away"), &author.set.0).unwrap();
    author.release("r2", 42);
    world.store = world.path("second");
    assert_eq!(world.build("../copy --locked"), id);
}

#[test]
fn bisect_searches_the_sets_commits() {
    let (world, author) = following("");
    world.build("");
    let release = |number: u32| {
        world
            .repo
            .append("cli.cpp", &format!("int added_{number};"))
            .commit();
        author.release(&format!("r{number}"), if number < 4 { 42 } else { 13 })
    };
    let commits: Vec<_> = (2..=5).map(release).collect();

    let found = world.json(&format!("bisect --good r1 --bad r5 --command '{GATE}'"));

    assert_eq!(found["first_bad"], commits[2]);
    assert!(text(&found["report"]).contains("**Patch set:** boosts"));
}

#[test]
fn a_follower_gets_a_build_with_a_set_and_needs_no_access_to_it() {
    let (mut world, author) = following("");
    world.build("");
    let key = world.json("publish ../www")["key"].clone();
    std::fs::remove_dir_all(&author.set.0).unwrap();
    std::fs::remove_file(world.path("box/rocbake.toml")).unwrap();
    world.store = world.path("follower");

    world
        .run(&format!("follow ../www --key {}", text(&key)))
        .ok();

    assert_eq!(world.json("show")["patch_set"]["release"], "r1");
    assert!(world.features().ends_with("width=41"));
}

#[test]
fn the_variants_that_tune_compares_share_the_sets_pin() {
    let (world, author) = following("");
    world.run("fetch").ok();
    author.release("r2", 42);

    assert_eq!(world.json("plan -p no-pch")["patch_set"]["release"], "r1");
}

#[test]
fn a_shallow_clone_of_a_set_serves_too() {
    let (world, author) = following("");
    author.release("r2", 42);
    let address = format!("file://{}", author.set.0.display());
    world
        .program("git")
        .args(["clone", "-q", "--depth=1", &address, "../shallow"])
        .run()
        .ok();
    Repo(world.path("shallow"))
        .write("README.md", "Mine.")
        .commit();

    // Without a limit, a git that fetches from itself would fill the machine.
    let mut plan = world.program("timeout");
    plan.args([
        "10",
        env!("CARGO_BIN_EXE_rocbake"),
        "plan",
        "--patch-set",
        "../shallow/.git",
    ]);

    plan.run().ok().says("shallow r2");
}

#[test]
fn a_base_that_is_a_branch_moves_with_the_set_and_not_before() {
    let (world, author) = following("");
    author
        .set
        .write("release.json", r#"{"base": "master"}"#)
        .commit();
    let first = world.json("fetch")["source"]["commit"].clone();
    let second = world.repo.append("cli.cpp", "int added;").commit();

    assert_eq!(world.json("update")["source"]["commit"], first);
    author.set.commit();
    assert_eq!(world.json("update")["source"]["commit"], second);
}

#[test]
fn under_a_set_without_a_base_a_ref_is_llama_cpps_and_moves_nothing_else() {
    let world = World::new();
    let author = Author::new(&world);
    author.clone.write("new.txt", "new\n").commit();
    author.write_patches("");
    let pinned = author.set.commit();
    world.recipe(FOLLOWS).build("");
    author.set.write("README.md", "More words.").commit();
    let commits = [32, 13, 13].map(|width| world.repo.width(width).commit());

    let found = world.json(&format!(
        "bisect --good box --bad master --command '{GATE}'"
    ));

    assert_eq!(found["first_bad"], commits[1]);
    assert_eq!(
        world.json("plan --ref master")["patch_set"]["commit"],
        pinned
    );
}

#[derive(Debug, Clone)]
enum Edit {
    Add(&'static str),
    Insert(usize),
    Replace(usize),
    Rename,
    Delete,
    ChangeMode,
    Link,
}

/// Lines like these mislead a reader of patches.
const CONTENTS: [&str; 6] = [
    "",
    "no line end",
    "-- \n2.50.1\n",
    "--- a/x\n+++ b/x\n",
    "\0\u{1}binary",
    "same\nsame\nsame\nsame\nsame\nsame\nsame\nsame\n",
];
const NAMES: [&str; 4] = ["a.txt", "with space.txt", "sub/ü.txt", "b/b/c.txt"];

fn edits() -> impl Strategy<Value = (usize, Edit)> {
    let edit = prop_oneof![
        prop::sample::select(&CONTENTS[..]).prop_map(Edit::Add),
        (0..9usize).prop_map(Edit::Insert),
        (0..9usize).prop_map(Edit::Replace),
        prop::sample::select(vec![
            Edit::Rename,
            Edit::Delete,
            Edit::ChangeMode,
            Edit::Link
        ]),
    ];
    (0..NAMES.len(), edit)
}

fn make_edit(repo: &Repo, (file, edit): &(usize, Edit)) {
    let [path, other] = [0, 1].map(|next| {
        repo.0
            .join("files")
            .join(NAMES[(file + next) % NAMES.len()])
    });
    let old = if path.is_symlink() {
        None
    } else {
        std::fs::read_to_string(&path).ok()
    };
    let mut lines: Vec<_> = old
        .as_deref()
        .unwrap_or_default()
        .split_inclusive('\n')
        .collect();
    match edit {
        Edit::Rename if old.is_some() => {
            std::fs::create_dir_all(other.parent().unwrap()).unwrap();
            std::fs::rename(&path, other).unwrap();
        }
        Edit::ChangeMode if old.is_some() => {
            let mode = path.metadata().unwrap().permissions().mode();
            std::fs::set_permissions(&path, PermissionsExt::from_mode(mode ^ 0o111)).unwrap();
        }
        Edit::Insert(at) | Edit::Replace(at) if old.is_some() => {
            let at = (*at).min(lines.len());
            let end = if matches!(edit, Edit::Replace(_)) {
                lines.len().min(at + 1)
            } else {
                at
            };
            lines.splice(at..end, ["new\n"]);
            write(&path, lines.concat());
        }
        Edit::Delete if old.is_some() => std::fs::remove_file(&path).unwrap(),
        _ => {
            let _ = std::fs::remove_file(&path);
            write(
                &path,
                if let Edit::Add(text) = edit {
                    text
                } else {
                    CONTENTS[5]
                },
            );
            if matches!(edit, Edit::Link) {
                std::fs::remove_file(&path).unwrap();
                std::os::unix::fs::symlink("elsewhere", &path).unwrap();
            }
        }
    }
}

#[test]
fn for_any_series_that_git_am_takes_the_tree_that_is_compiled_is_gits() {
    let world = World::new();
    world
        .repo
        .write("files/a.txt", CONTENTS[5])
        .write("files/b/b/c.txt", "one\ntwo\n");
    // The build stops as soon as the source is laid out.
    world
        .repo
        .write(
            "CMakeLists.txt",
            "option(GGML_HIP x OFF)\nmessage(FATAL_ERROR stop)\n",
        )
        .release("v1.0.0");
    let author = Author::new(&world);
    let mut runner = TestRunner::deterministic();
    let all_series = prop::collection::vec(prop::collection::vec(edits(), 1..5), 1..6);

    for _ in 0..16 {
        let series = all_series.new_tree(&mut runner).unwrap().current();
        author.rebase();
        for (number, patch) in series.iter().enumerate() {
            patch.iter().for_each(|edit| make_edit(&author.clone, edit));
            author
                .clone
                .write("count.txt", &format!("{number}\n"))
                .commit();
        }
        author.write_patches("");
        author.set.commit();
        author.rebase();
        for patch in names_in(author.set.0.join("patches")) {
            author
                .clone
                .git(&format!("am -q ../boosts/patches/{patch}"));
        }

        world
            .run("build --patch-set ../boosts")
            .exits(1)
            .says("stop");

        let work = world
            .store
            .join("cache/work")
            .join(&world.stored("cache/work")[0]);
        let mut status = world.program("git");
        status
            .env("GIT_DIR", author.clone.0.join(".git"))
            .current_dir(work.join("src"));
        assert_eq!(
            status
                .args(["--work-tree=.", "status", "--porcelain"])
                .run()
                .ok()
                .stdout,
            "",
            "{series:?}"
        );
    }
}
