use tar::EntryType;

use crate::support::*;

#[test]
fn unsafe_and_broken_tarballs_are_refused_with_nothing_written_outside() {
    let world = World::without_toolchain();
    let (outside, rocm) = (world.path("outside"), || Tarball::rocm(STABLE));
    write(outside.join("kept"), "kept");
    let outside_name = outside.to_str().unwrap();
    let whole = rocm().pack();
    let mut corrupt = rocm().padded(1).pack();
    corrupt[500_000] ^= 1;

    for (tarball, reason) in [
        (
            rocm().file("../../../outside/new", "x").pack(),
            "outside the tree",
        ),
        (
            rocm().file(&format!("{outside_name}/new"), "x").pack(),
            "outside the tree",
        ),
        (
            rocm().link("out", outside_name).file("out/new", "x").pack(),
            "both a link and",
        ),
        (
            rocm().link("in", "lib").file("in/new", "x").pack(),
            "both a link and",
        ),
        (
            rocm().entry(EntryType::Char, "null", "", &[]).pack(),
            "device",
        ),
        (
            rocm()
                .header(EntryType::Regular, "huge", "", 1 << 40)
                .pack(),
            "more than the limit",
        ),
        (
            rocm()
                .entry(
                    EntryType::GNULongName,
                    "././@LongLink",
                    "",
                    &vec![b'a'; 3 << 20],
                )
                .pack(),
            "header is too long",
        ),
        (whole[..whole.len() / 2].to_vec(), "cut short"),
        (rocm().pack_without_end(), "its end is missing"),
        (corrupt, "damaged"),
        (Vec::new(), "cut short"),
        (
            Tarball::default().file("README", "x").pack(),
            "it has no clang",
        ),
    ] {
        world.mirror.put(&tarball_name(STABLE), tarball);
        world.run("fetch").exits(1).says(reason);
        assert_eq!(
            [
                world.stored("toolchains"),
                world.stored("tmp"),
                names_in(&outside)
            ]
            .concat(),
            ["kept"],
            "{reason}"
        );
    }
}

#[test]
fn what_therock_tarballs_hold_is_unpacked() {
    let world = World::without_toolchain();
    let long = format!("./{}/file", "long".repeat(40));
    let tarball = Tarball::rocm(STABLE).link("./early", ".hidden/file").entry(
        EntryType::Link,
        "./hard",
        "./.hidden/file",
        &[],
    );
    let tarball = tarball
        .file("./.hidden/file", "x")
        .entry(EntryType::GNULongName, "././@LongLink", "", long.as_bytes())
        .file("cut", "y");
    world.mirror.put(&tarball_name(STABLE), tarball.pack());

    world.run("fetch").ok();

    let root = world
        .store
        .join("toolchains")
        .join(&world.stored("toolchains")[0]);
    assert_eq!(
        ["early", "hard", &long].map(|name| read(root.join(name))),
        ["x", "x", "y"]
    );
}

#[test]
fn links_that_leave_the_tree_are_left_out_with_a_warning() {
    let world = World::without_toolchain();
    write(world.path("outside"), "kept");
    let tarball = Tarball::rocm(STABLE)
        .link("absolute", "/usr/lib")
        .link("lib/up", "../..");
    let tarball = tarball
        .link("here", ".")
        .link("up", "here/..")
        .link("through", "absolute/x");
    world.mirror.put(
        &tarball_name(STABLE),
        tarball
            .entry(EntryType::Link, "hard", "../../../outside", &[])
            .pack(),
    );

    world
        .run("build")
        .ok()
        .says("left out a link that leaves")
        .says("4 more");

    let is_there = |name: &str| {
        world
            .store
            .join("current/rocm")
            .join(name)
            .symlink_metadata()
            .is_ok()
    };
    assert_eq!(
        ["absolute", "lib/up", "up", "through", "hard"].map(is_there),
        [false; 5]
    );
    assert!(is_there("here"));
}
