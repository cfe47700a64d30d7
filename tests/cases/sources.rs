use crate::support::*;

#[test]
fn every_kind_of_ref_finds_its_commit() {
    let world = World::new();
    let (repo, old) = (&world.repo, world.repo.git("rev-parse b10043"));
    let release = repo.release("v0.10.0");
    let nightly = repo.release("b100000");
    let branch = repo.release("v1.0.0-rc1");
    repo.git("checkout -q --detach");
    let pull = repo.commit();
    repo.git("update-ref refs/pull/7/head HEAD");

    for (reference, commit) in [
        ("release", &release),
        ("nightly", &nightly),
        ("master", &branch),
        ("pr/7", &pull),
        ("b10043", &old),
        ("v0.9.0", &repo.git("rev-parse b12110")),
        (&old, &old),
        (&old[..10], &old),
    ] {
        assert_eq!(
            world.json(&format!("plan --ref {reference}"))["source"]["commit"],
            **commit,
            "{reference}"
        );
    }
    world
        .run("plan --ref mastr")
        .exits(2)
        .says("did you mean `master`");
    world.run("plan --ref pr/8").exits(2).says("has no `pr/8`");
    assert_eq!(world.stored("inputs/git").len(), 1);
}

#[test]
fn the_program_knows_its_number_and_commit_whatever_git_is_configured_to_do() {
    let world = World::new();
    write(
        world.path(".gitconfig"),
        "[core]\nautocrlf = true\nabbrev = 20\n",
    );
    let commit = world.repo.git("rev-parse HEAD");

    world.build("");

    world
        .run("run llama-cli --version")
        .ok()
        .says(&format!("version: 2 ({})", &commit[..9]));
    assert!(
        !read(
            world
                .store
                .join("cache/work")
                .join(&world.stored("cache/work")[0])
                .join("src/cli.cpp")
        )
        .contains('\r')
    );
}

#[test]
fn a_pinned_commit_outlives_a_force_push() {
    let mut world = World::new();
    let pinned = world.repo.width(5).commit();
    world.recipe("source.ref = 'master'").run("fetch").ok();
    for line in [
        "reset -q --hard v0.9.0",
        "reflog expire --expire=now --all",
        "gc -q --prune=now",
    ] {
        world.repo.git(line);
    }

    assert_eq!(
        world.json("plan --ref master")["source"]["commit"],
        world.repo.git("rev-parse master")
    );
    assert_eq!(world.json("plan")["source"]["commit"], pinned);

    world.store = world.path("second");
    world
        .run("plan")
        .exits(1)
        .says("no longer in")
        .says("rocbake update");
}

#[test]
fn a_working_copy_is_built_as_it_is_and_never_written_to() {
    let world = World::new();
    world
        .repo
        .width(11)
        .write(".gitignore", "junk\n")
        .write("junk", "1");
    let contents = || {
        world
            .program("sh")
            .args(["-c", "find ../llama.cpp -printf '%p %T@ %s\n'"])
            .run()
            .stdout
    };
    let before = contents();

    let first = world.recipe("source.path = '../llama.cpp'").build("");

    assert!(world.features().ends_with("width=11"));
    assert_eq!(contents(), before);
    world.repo.write("junk", "2");
    assert_eq!(world.build("--locked"), first);
    world.repo.width(12);
    world.run("build --locked").exits(1).says("--locked");
    world.build("");
    assert!(world.features().ends_with("width=12"));
    world
        .run(&format!("verify {first}"))
        .ok()
        .says("the same bytes");
}

#[test]
fn the_web_page_is_pinned_and_put_where_the_build_finds_it() {
    let world = World::new();
    let lists = "option(LLAMA_BUILD_UI x ON)\nif (LLAMA_BUILD_UI)\nmessage(FATAL_ERROR npm)\nendif()\n\
                 file(GLOB page tools/ui/dist/*)\nfile(COPY ${page} DESTINATION ${CMAKE_BINARY_DIR}/bin)";
    world
        .repo
        .write("scripts/ui-assets.cmake", "")
        .append("CMakeLists.txt", lists)
        .release("v1.0.0");
    world.run("fetch").ok().says("no web page was found");

    let page = Tarball::default().file("index.html", "the page").pack();
    world.mirror.put("ui/b12110/dist.tar.gz", &*page);
    world
        .mirror
        .put("ui/b12110/dist.tar.gz.sha256", sha256("another"));
    world
        .run("update")
        .exits(1)
        .says("is not the file that was pinned");
    world.mirror.put(
        "ui/b12110/dist.tar.gz.sha256",
        format!("{}  dist.tar.gz", sha256(&page)),
    );
    world.run("update").ok().never_says("web page was");

    world.build("--offline");
    assert_eq!(read(world.store.join("current/bin/index.html")), "the page");
    assert!(world.lock().contains(&sha256(&page)));
}

#[test]
fn a_wrapped_page_goes_beside_whichever_folder_embeds_it() {
    let world = World::new();
    let embeds = "set(script scripts/ui-assets.cmake)\nfile(COPY dist/index.html DESTINATION ${CMAKE_BINARY_DIR}/bin)";
    world
        .repo
        .write("scripts/ui-assets.cmake", "")
        .write("ui/apps/chat/CMakeLists.txt", embeds);
    world
        .repo
        .append("CMakeLists.txt", "add_subdirectory(ui/apps/chat)")
        .release("v1.0.0");
    world.mirror.put(
        "ui/b12110/dist.tar.gz",
        Tarball::default().file("other.html", "").pack(),
    );
    world.run("fetch").ok().says("holds no index.html");

    world.mirror.put(
        "ui/b12110/dist.tar.gz",
        Tarball::default()
            .file("llama-b12110/index.html", "the page")
            .pack(),
    );
    world.run("update").ok();
    world.build("");

    assert_eq!(read(world.store.join("current/bin/index.html")), "the page");
}

#[test]
fn missing_https_headers_are_warned_of_unless_the_recipe_sees_to_it() {
    let world = World::new();
    let options = "option(LLAMA_OPENSSL x ON)\nllama_option_depr(WARNING LLAMA_CURL)\noption(LLAMA_BUILD_BORINGSSL x OFF)";
    world
        .repo
        .append("CMakeLists.txt", options)
        .release("v1.0.0");
    let plan = |flags: &str| {
        world
            .command(&format!("plan {flags}"))
            .env("PATH", world.path_with_own_bin())
            .run()
            .ok()
    };

    world.only_headers(&[]);
    plan("").says("[no-https]");
    plan("-D LLAMA_OPENSSL=ON").says("[no-https]");
    plan("-D LLAMA_CURL=ON")
        .says("[no-https]")
        .says("LLAMA_CURL is ignored");
    plan("-D LLAMA_OPENSSL=OFF").never_says("[no-https]");
    plan("-D LLAMA_BUILD_BORINGSSL=ON")
        .never_says("[no-https]")
        .says("The lock does not cover that code");
    plan("-D LLAMA_BUILD_BORINGSSL=OFF").never_says("The lock does not cover");

    world.only_headers(&[(
        "openssl/opensslv.h",
        "#define OPENSSL_VERSION_TEXT \"OpenSSL 3\"",
    )]);
    plan("").never_says("[no-https]");
}
