//! A lock, a manifest and a patch's status mean what they say, and give away no secret.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn a_lock_whose_tree_is_not_its_commits_is_refused() {
    let world = World::new();
    world.run("fetch").ok();
    let tree = |tag| world.repo.git(&format!("rev-parse {tag}^{{tree}}"));
    let edited = world.lock().replace(&tree("v0.9.0"), &tree("b10043"));
    write(world.path("box/rocbake.lock"), edited);

    world
        .run("build")
        .exits(1)
        .says("but that commit's tree is")
        .says("rocbake update");

    world.run("update").ok();
    world.run("plan").ok();
}

#[test]
fn a_manifest_that_does_not_match_its_id_is_refused() {
    let world = World::new();
    world.build("--patch fattn-occupancy");
    let manifest: Value =
        serde_json::from_str(&read(world.store.join("current/manifest.json"))).unwrap();
    let verify = |place, value: Value| {
        let mut edited = manifest.clone();
        *edited.pointer_mut(place).unwrap() = value;
        write(world.path("box/manifest.json"), edited.to_string());
        world.run("verify manifest.json --yes").exits(1)
    };

    verify("/id", json!("0123456789abcdef")).says("does not match its inputs");
    verify(
        "/pins/source/commit",
        json!(world.repo.git("rev-parse b10043")),
    )
    .says("its source");
    verify("/recipe/patches", json!([]))
        .says("its patches")
        .never_says("Compiling");
    verify("/recipe/cmake", json!({ "CMAKE_X": "1" })).says("another id");
}

#[test]
fn an_edit_is_present_only_if_its_anchor_was_once_there() {
    let world = World::new();
    world.repo.width(64).release("v1.0.0");
    let plan = |find, put| {
        let edit = format!(
            "[[edit]]\nfile = 'ggml/src/ggml-cuda/common.cuh'\nfind = '{find}'\nput = '{put}'"
        );
        write(world.path("box/mine.toml"), edit);
        world.run("plan --patch mine.toml")
    };

    plan("WIDTH = 32", "WIDTH = 64").ok().says("(present)");
    plan("WIDHT = 32", "WIDTH = 64")
        .exits(1)
        .says("`WIDHT = 32` is not there");
    plan("no such line", "").exits(1).says("is not there");
}

#[test]
fn a_patch_keeps_bytes_that_are_not_utf8() {
    let world = World::new();
    write(world.repo.0.join("names.txt"), b"one\ntwo\nJos\xe9\n");
    let copy = "file(COPY names.txt DESTINATION ${CMAKE_BINARY_DIR}/bin)";
    world.repo.append("CMakeLists.txt", copy).release("v1.0.0");
    write(
        world.path("box/a.toml"),
        "[[edit]]\nfile = 'names.txt'\nfind = 'two'\nput = '2'",
    );
    write(
        world.path("box/b.diff"),
        "--- a/names.txt\n+++ b/names.txt\n@@ -1 +1 @@\n-one\n+1\n",
    );

    world.build("--patch a.toml --patch b.diff");

    let patched = std::fs::read(world.store.join("current/bin/names.txt")).unwrap();
    assert_eq!(patched, b"1\n2\nJos\xe9\n");
}

#[test]
fn no_value_of_a_query_and_no_password_is_written_or_shown() {
    let world = World::new();
    let url = &world.mirror.url;
    world.recipe(&format!(
        "toolchain.mirror = '{url}?jwt=hunter2&pass=hunter2&oauth2_token=hunter2'"
    ));

    world.run("build -v").ok().never_says("hunter2");

    let found = world
        .program("grep")
        .args(["-rl", "hunter2", "rocbake.lock"])
        .arg(&world.store)
        .run();
    assert_eq!(found.stdout, "");
    let unescaped = url.replace("//", "//me:hun/ter2@");
    world
        .run(&format!("build --repo {unescaped}"))
        .exits(2)
        .never_says("ter2");
    world
        .recipe(&format!("source.repo = '{unescaped}'"))
        .run("build")
        .exits(2)
        .never_says("ter2");
}

#[test]
fn a_query_that_names_another_tarball_is_noticed_and_a_new_token_is_not() {
    let world = World::without_toolchain();
    let fetch = |query: &str| {
        world.recipe(&format!(
            "toolchain.url = '{}get?{query}'",
            world.mirror.url
        ));
        world.json("fetch")["toolchain"]["version"].clone()
    };
    world.mirror.put("get", Tarball::rocm("10.2.0").pack());
    world
        .mirror
        .put("get?file=2&jwt=b", Tarball::rocm("10.3.0").pack());
    fetch("file=1&jwt=a");
    let lock = world.lock();

    fetch("file=1&jwt=b");
    assert_eq!(world.lock(), lock);

    assert_eq!(fetch("file=2&jwt=b"), "10.3.0");
}

#[test]
fn what_env_holds_stays_private() {
    let world = World::new();
    world
        .repo
        .program(
            "llama-bench",
            r#"echo '{"n_prompt": 1, "n_gen": 0, "avg_ts": 9}'"#,
        )
        .release("v1.0.0");
    write(
        world.path("box/profiles/key.toml"),
        "env.LLAMA_API_KEY = 'hunter2'",
    );
    write(world.path("box/a\u{1}]]>.gguf"), GGUF);
    world.build("");
    world.build("-p key");
    world.run("init copy.toml --from box+key").ok();

    let compared = world.run("compare box box+key --model a\u{1}]]>.gguf --svg chart.svg");

    compared
        .ok()
        .says("LLAMA_API_KEY: not set -> set")
        .never_says("hunter2");
    assert!(read(world.path("box/chart.svg")).contains(">a ]]&gt;.gguf<"));
    let holders = world
        .program("grep")
        .args(["-rl", "hunter2", "copy.toml"])
        .arg(&world.store)
        .run();
    assert_eq!(holders.stdout.lines().count(), 3, "{}", holders.stdout);
    for file in holders.stdout.lines() {
        let mode = world
            .path("box")
            .join(file)
            .metadata()
            .unwrap()
            .permissions()
            .mode();
        assert_eq!(mode & 0o077, 0, "{file}");
    }
}

#[test]
fn a_report_hides_a_users_name_and_breaks_no_word() {
    let world = World::without_toolchain();
    world.gpu(STRIX_HALO).system("usr/include/hip/x.h", "");
    std::fs::remove_file(world.path("sysroot/dev/kfd")).unwrap();
    let env = [("USER", "dev"), ("ROCM_PATH", "/srv/dev/devices")];

    let report = world.command("doctor --report").envs(env).run();

    report
        .says("/dev/kfd")
        .says("libamdhip64-dev")
        .says("/srv/***/devices");
}

#[test]
fn a_huge_lock_or_manifest_is_refused() {
    let world = World::new();

    for (file, line) in [
        ("rocbake.lock", "plan"),
        ("manifest.json", "verify manifest.json"),
    ] {
        let file = std::fs::File::create(world.path("box").join(file)).unwrap();
        file.set_len(300 << 20).unwrap();

        world.run(line).exits(1).says("larger than the limit");
    }
}

#[test]
fn a_store_path_that_the_build_cannot_take_is_refused_at_once() {
    let mut world = World::new();

    for name in ["a,b", "a=b", "a[b", "a*b"] {
        world.store = world.path(name);
        for command in ["build", "fetch"] {
            world
                .run(command)
                .exits(2)
                .says("set ROCBAKE_HOME")
                .never_says("Fetching");
        }
    }
}
