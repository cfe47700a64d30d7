//! Pull requests, forks, submodules, and what differs between two builds.

use crate::support::*;

const WIDTH: &str = "ggml/src/ggml-cuda/common.cuh";

/// Makes a pull request from the commit `base`, and leaves the work tree on master.
pub fn open_request(repo: &Repo, number: u32, base: &str, change: impl FnOnce(&Repo)) -> String {
    repo.git(&format!("checkout -q --detach {base}"));
    change(repo);
    let head = repo.commit();
    repo.git(&format!("update-ref refs/pull/{number}/head {head}"));
    repo.git("checkout -q master");
    head
}

/// Makes `../fork`, and gives the one commit that upstream lacks.
fn fork_with_a_commit(world: &World) -> String {
    let fork = Repo(world.path("fork"));
    world.repo.git("clone -q . ../fork");
    fork.git("checkout -qb fast");
    fork.width(7).commit()
}

fn statuses(world: &World, flags: &str) -> String {
    each(&world.json(&format!("plan {flags}"))["patches"], "status").join(" ")
}

/// Two stacked pull requests make the width from a header of a submodule: (5 + 100) * 2.
pub fn stacked_requests_and_a_submodule_can_be_shared(mut world: World) {
    let library = Repo::init(&world.path("library"));
    let pinned = library.write("base.h", "#define BASE 5\n").commit();
    library.write("base.h", "#define BASE 6\n").commit();
    let repo = &world.repo;
    repo.git(
        "-c protocol.file.allow=always submodule -q add ../library ggml/src/ggml-cuda/library",
    );
    repo.git(&format!(
        "-C ggml/src/ggml-cuda/library checkout -q {pinned}"
    ));
    repo.write(
        WIDTH,
        &format!("#include \"library/base.h\"\n{}", read(repo.0.join(WIDTH))),
    )
    .width("BASE")
    .release("v1.0.0");
    repo.write(
        "cli.cpp",
        "#error this came after the release, and is in neither request",
    )
    .commit();
    let first = open_request(repo, 101, "master", |repo| _ = repo.width("BASE + 100"));
    open_request(repo, 102, &first, |repo| _ = repo.width("(BASE + 100) * 2"));
    write(
        world.path("profile/mine.patch"),
        "--- /dev/null\n+++ b/mine.txt\n@@ -0,0 +1 @@\n+mine\n",
    );
    write(world.path("profile/mine.toml"), "patches = ['mine.patch']");

    let id = world.build("-p ../profile/mine.toml --patch pr/101 --patch pr/102 --as stack");

    assert!(
        world.features().ends_with("width=210"),
        "{}",
        world.features()
    );
    world.run("gc").ok();
    world.run("verify --offline").ok();
    world.run("init ../friend/ --from stack").ok();
    std::fs::remove_dir_all(world.path("profile")).unwrap();
    std::fs::rename(world.path("friend"), world.path("elsewhere")).unwrap();
    open_request(&world.repo, 102, &first, |repo| _ = repo.width(1));
    world.store = world.path("another store");
    assert_eq!(world.json("build ../elsewhere --locked")["id"], id);
}

#[test]
fn stacked_requests_and_a_submodule_are_built_verified_and_shared() {
    stacked_requests_and_a_submodule_can_be_shared(World::new());
}

#[test]
fn a_request_stays_pinned_until_update_and_a_conflict_names_it_and_the_file() {
    let world = World::new();
    open_request(&world.repo, 7, "master", |repo| _ = repo.width(7));
    open_request(&world.repo, 8, "master", |repo| _ = repo.width(8));
    world.recipe("patches = ['pr/7']").run("fetch").ok();
    let pinned = world.json("plan")["id"].clone();

    let moved = open_request(&world.repo, 7, "master", |repo| _ = repo.width(70));

    assert_eq!(world.json("plan --offline")["id"], pinned);
    world.run("update").ok();
    assert!(world.lock().contains(&moved) && world.json("plan")["id"] != pinned);
    world
        .run("plan --patch pr/8")
        .exits(1)
        .says(&format!("pr/8 does not fit {WIDTH}"));
    world
        .run("plan --patch pr/9")
        .exits(2)
        .says("has no `pr/9`");
}

#[test]
fn a_merged_request_is_present_where_the_source_has_it() {
    let world = World::new();
    let repo = &world.repo;
    let merged = open_request(repo, 1, "master", |repo| _ = repo.write("new.txt", "new\n"));
    open_request(repo, 2, "master", |repo| _ = repo.width(2));
    repo.git(&format!("merge -q --no-ff -m merge {merged}"));
    repo.width(2).git("commit -qam squashed(#2)");
    assert_eq!(
        statuses(&world, "--ref master --patch pr/1 --patch pr/2"),
        "present present"
    );

    repo.width(3).write("new.txt", "changed since\n").commit();
    assert_eq!(
        statuses(&world, "--ref master --patch pr/1 --patch pr/2"),
        "present present"
    );
    assert_eq!(
        statuses(&world, "--patch pr/1 --patch pr/2"),
        "applied applied"
    );
}

#[test]
fn a_folder_applies_by_number_and_a_url_is_pinned_by_the_lock() {
    let world = World::new();
    let change = |old, new| format!("--- a/n.txt\n+++ b/n.txt\n@@ -1 +1 @@\n-{old}\n+{new}\n");
    world.repo.write("n.txt", "0\n").release("v1.0.0");
    write(world.path("box/series/2-first.patch"), change(0, 2));
    write(world.path("box/series/10-second.patch"), change(2, 10));
    write(world.path("box/series/README.md"), "no patch");
    world.mirror.put("last.diff", change(10, 11));
    world.recipe(&format!(
        "patches = ['series', '{}last.diff']",
        world.mirror.url
    ));

    let fetched = world.json("fetch");

    assert_eq!(
        each(&fetched["patches"], "name"),
        ["2-first.patch", "10-second.patch", "last.diff"]
    );
    world.mirror.put("last.diff", change(10, 12));
    world.run("gc").ok();
    world.run("fetch").ok();
    assert!(world.lock().contains(&sha256(change(10, 11))));
    world.run("update").ok();
    assert!(world.lock().contains(&sha256(change(10, 12))));
}

#[test]
fn a_fork_is_built_at_its_default_branch() {
    let world = World::new();
    let own = fork_with_a_commit(&world);

    assert_eq!(world.json("plan --repo ../fork")["source"]["commit"], own);
    world.recipe("source.repo = '../fork'");
    assert_eq!(world.json("plan")["source"]["commit"], own);
}

#[test]
fn a_lock_that_pins_a_forks_release_holds_until_update() {
    let world = World::new();
    let own = fork_with_a_commit(&world);
    // This writes the lock that rocbake 0.1.0 wrote for a fork with no ref.
    world.recipe("source = { repo = '../fork', ref = 'release' }");
    world.run("fetch").ok();
    let lock = world.lock();
    world.recipe("source.repo = '../fork'");

    assert_eq!(world.json("fetch --locked")["source"]["ref"], "v0.9.0");
    assert_eq!(world.lock(), lock);
    assert_eq!(world.json("update")["source"]["commit"], own);
}

#[test]
fn a_working_copys_submodule_is_built_whether_or_not_it_is_checked_out() {
    let world = World::new();
    Repo::init(&world.path("library"))
        .write("part.cmake", "option(FROM_THE_LIBRARY \"\" OFF)")
        .commit();
    world
        .repo
        .git("-c protocol.file.allow=always submodule -q add ../library library");
    world.repo.commit();
    world.repo.git("clone -q . ../without");

    for copy in ["llama.cpp", "without"] {
        world
            .run(&format!("plan --source ../{copy} -D FROM_THE_LIBRARY=ON"))
            .ok();
    }
}

#[test]
fn diff_and_a_night_show_the_commits_with_those_of_hip_first() {
    let world = World::new();
    let old = world.build("");
    world.repo.width(7).git("commit -qam hip:wider");
    world.repo.git("commit -q --allow-empty -m docs:later");
    world.repo.git("tag v1.0.0");
    world
        .run("upgrade --check")
        .ok()
        .says("2 changes to llama.cpp (1 to its code for AMD GPUs)");
    world
        .recipe("cmake.CMAKE_BUILD_TYPE = 'MinSizeRel'")
        .run("upgrade --no-model")
        .ok()
        .says("hip:wider")
        .says("Release -> MinSizeRel");

    let diff = world.json(&format!("diff {old} current"));

    assert_eq!(
        each(&diff["commits"], "subject"),
        ["hip:wider", "docs:later"]
    );
    assert_eq!(diff["differences"].as_array().unwrap().len(), 2, "{diff}");
    world
        .run(&format!("diff current {old}"))
        .ok()
        .says("2 commits only in the first");
    world.run("nightly --history -v").ok().says("hip:wider");
}

#[test]
fn a_requests_binary_files_are_built_with_its_text() {
    let world = World::new();
    let repo = &world.repo;
    let copy = "file(COPY data DESTINATION ${CMAKE_BINARY_DIR}/bin)";
    write(repo.0.join("data/changed"), b"\0old");
    write(repo.0.join("data/removed"), b"\0removed");
    repo.append("CMakeLists.txt", copy).release("v1.0.0");
    let files: [(&str, &[u8]); 4] = [
        ("added", b"\0\xff"),
        ("changed", b"\0new"),
        ("latin 1", b"caf\xe9\n"),
        ("new text", b"text\n"),
    ];
    open_request(repo, 7, "master", |repo| {
        repo.width(7).git("rm -q data/removed");
        for (name, content) in files {
            write(repo.0.join("data").join(name), content);
        }
    });

    world.build("--patch pr/7");

    let data = world.store.join("current/bin/data");
    assert_eq!(names_in(&data), files.map(|(name, _)| name));
    for (name, content) in files {
        assert_eq!(std::fs::read(data.join(name)).unwrap(), content, "{name}");
    }
    assert!(world.features().ends_with("width=7"));
}

#[test]
fn a_request_that_moves_a_submodule_or_adds_a_link_is_refused_with_the_way_to_build_it() {
    let world = World::new();
    let repo = &world.repo;
    open_request(repo, 1, "master", |repo| {
        let library = Repo::init(&repo.0.join("library"));
        library.write("x", "").commit();
    });
    std::fs::remove_dir_all(repo.0.join("library")).unwrap();
    open_request(repo, 2, "master", |repo| {
        std::os::unix::fs::symlink("cli.cpp", repo.0.join("link")).unwrap();
    });

    let submodule = world.run("plan --patch pr/1").exits(2);

    submodule.says("the submodule library").says("--ref pr/1");
    world
        .run("plan --patch pr/2")
        .exits(2)
        .says("the link link");
    world
        .run("plan --patch pr/2 --no-patch pr/2 --ref pr/2")
        .ok();
}
