use crate::support::*;

fn chosen(world: &World, flags: &str) -> String {
    let plan = world.json(&format!("plan {flags}"));
    text(&plan["toolchain"]["url"])
        .replace(&world.mirror.url, "")
        .replace("therock-dist-linux-", "")
        .replace(".tar.gz", "")
}

#[test]
fn each_form_of_version_picks_its_tarball() {
    let world = World::without_toolchain();
    let one_off = "10.3.0a20261127+bkc.1";
    for version in [
        "7.14.1",
        "10.1.0",
        "10.1.1rc0",
        "10.2.0rc1",
        "10.2.0a20261001",
        "10.3.0a20261126",
        one_off,
        "tests-11.0.0",
    ] {
        world.mirror.put(&tarball_name(version), "");
    }
    for (asked, version) in [
        ("stable", "10.1.0"),
        ("nightly", "10.3.0a20261126"),
        ("7", "7.14.1"),
        ("10.1", "10.1.0"),
        ("10.2", "10.2.0rc1"),
        (one_off, "10.3.0a20261127%2Bbkc.1"),
    ] {
        assert_eq!(
            chosen(&world, &format!("--rocm {asked}")),
            format!("gfx1151-{version}")
        );
    }
    world
        .run("plan --rocm 9.9.9")
        .exits(1)
        .says("toolchains --remote");
    assert_eq!(
        world.json("toolchains --remote").as_array().unwrap().len(),
        7
    );
}

#[test]
fn an_old_nightly_is_warned_of() {
    let world = World::without_toolchain();
    world.mirror.put(&tarball_name("7.9.0rc20251008"), "");
    world
        .run("plan --rocm nightly")
        .ok()
        .says("renamed the family");
}

#[test]
fn families_are_tried_in_order_and_mixed_targets_take_multiarch() {
    let world = World::without_toolchain();
    for name in [
        "gfx110X-dgpu-10.1.0",
        "gfx110X-all-10.0.0",
        "gfx103X-dgpu-7.9.0",
        "gfx1399-10.0.0",
        "multiarch-10.0.0",
    ] {
        world
            .mirror
            .put(&format!("therock-dist-linux-{name}.tar.gz"), "");
    }
    assert_eq!(
        chosen(&world, "--target gfx1100,gfx1101"),
        "gfx110X-all-10.0.0"
    );
    assert_eq!(chosen(&world, "--target gfx1031"), "gfx103X-dgpu-7.9.0");
    world
        .run("plan --target gfx1399")
        .ok()
        .says("does not know gfx1399");
    world
        .run("plan --target gfx1100 --target gfx1151")
        .ok()
        .says("takes the multiarch tarball");
}

#[test]
fn bases_are_tried_in_order_and_every_form_of_index_is_read() {
    let world = World::without_toolchain();
    let url = &world.mirror.url;
    let name = tarball_name;
    for path in [
        format!("new/{}", name("10.0.0")),
        format!("plain/{}", name("7.14.0")),
        format!("s3/{}", name("7.10.0")),
        format!("s3/{}", name("10.0.0")),
    ] {
        world.mirror.put(&path, "");
    }
    world.mirror.put(
        "plain/index.html",
        format!("<a href=\"{}\">x</a>", name("7.14.0")),
    );
    let first = "s3/?list-type=2&prefix=therock-dist-linux-";
    world
        .mirror
        .put("s3/index.html", "<ListBucketResult></ListBucketResult>");
    world.mirror.put(
        first,
        "<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>a=</NextContinuationToken>",
    );
    world.mirror.put(
        &format!("{first}&continuation-token=a%3D"),
        format!("<Key>{}</Key>", name("7.10.0")),
    );
    world.mirror.site().forbids_missing = true;
    world.config_with_mirrors(&format!("['{url}new', '{url}plain/', '{url}s3/']"), "");

    assert_eq!(chosen(&world, "--rocm 10.0.0"), "new/gfx1151-10.0.0");
    assert_eq!(chosen(&world, "--rocm 7.14"), "plain/gfx1151-7.14.0");
    assert_eq!(chosen(&world, "--rocm 7.10"), "s3/gfx1151-7.10.0");
    world.mirror.put("new/index.html", vec![b' '; 65 << 20]);
    world.run("plan").exits(1).says("larger than the limit");
    assert_eq!(
        chosen(&world, "--rocm 7.10.0"),
        "s3/gfx1151-7.10.0",
        "an exact version needs no index"
    );
}

#[test]
fn a_url_a_file_a_folder_of_tarballs_and_an_installed_rocm_all_serve() {
    let world = World::without_toolchain();
    let tarball = Tarball::rocm("7.14.0").pack();
    world.mirror.put("own.tgz", &*tarball);
    write(world.path("nas").join(tarball_name("7.14.0")), &tarball);

    let by_url = world.json(&format!("build --rocm {}own.tgz", world.mirror.url));
    assert_eq!(
        (
            text(&by_url["toolchain"]["version"]),
            text(&by_url["toolchain"]["sha256"])
        ),
        ("7.14.0", &*sha256(&tarball))
    );
    assert_eq!(
        by_url["id"],
        world.build(&format!("--rocm ~/nas/{}", tarball_name("7.14.0")))
    );
    assert_eq!(
        by_url["id"],
        world.recipe("toolchain.mirror = '../nas'").build("")
    );
    let installed = world.json("toolchains");
    assert!(installed[0]["size"].as_u64().unwrap() > 0 && installed.as_array().unwrap().len() == 1);

    // In the layout of AMD's packages.
    let unpack =
        "mkdir opt && cd opt && tar xzf ../../nas/* && mv lib/llvm llvm && mv llvm/amdgcn .";
    world.program("sh").args(["-c", unpack]).run().ok();
    world.build("--rocm opt --use");
    assert_eq!(
        world.store.join("current/rocm").canonicalize().unwrap(),
        world.path("box/opt")
    );
    assert!(world.features().starts_with("rocwmma=0"));
    world
        .run("build --rocm ../nas")
        .exits(1)
        .says("it has no clang");
}

#[test]
fn a_small_igpu_beside_a_card_is_left_out_and_strix_halo_is_not() {
    let targets = |gpus: &[u32]| {
        let world = World::without_toolchain();
        gpus.iter().for_each(|gpu| _ = world.gpu(*gpu));
        for family in ["gfx110X-all", "gfx103X-all", "multiarch"] {
            world
                .mirror
                .put(&format!("therock-dist-linux-{family}-10.0.0.tar.gz"), "");
        }
        let run = world.run("plan auto --json").ok();
        (
            run.json()["targets"].clone(),
            run.stderr.contains("leaving out gfx1036"),
        )
    };
    assert_eq!(targets(&[RAPHAEL, RX_7900]), (json!(["gfx1100"]), true));
    assert_eq!(targets(&[RAPHAEL]), (json!(["gfx1036"]), false));
    assert_eq!(
        targets(&[STRIX_HALO, RX_7900]),
        (json!(["gfx1100", "gfx1151"]), false)
    );
}
