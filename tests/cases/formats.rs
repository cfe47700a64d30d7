//! What a released rocbake wrote must open in every later one. The files under tests/formats never change.

use crate::support::*;

fn format_1() -> World {
    let world = World::without_toolchain();
    world
        .program("cp")
        .arg("-rT")
        .args([&fixture("formats/1/store"), &world.store])
        .run()
        .ok();
    world
        .program("cp")
        .arg("-rT")
        .args([fixture("formats/1/recipe"), world.path("box")])
        .run()
        .ok();
    world.repo.git(&format!(
        "fetch -q {} +refs/tags/*:refs/tags/*",
        fixture("formats/1/source.bundle").display()
    ));
    world
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let world = format_1();

    let builds = world.json("list");
    assert_eq!(
        each(&builds, "variant"),
        ["box", "box+rocwmma", "strix-halo@b10043", "box"]
    );
    let (shown, manifest) = (
        world.json("show box+rocwmma"),
        read(
            world
                .store
                .join("builds")
                .join(text(&builds[1]["id"]))
                .join("manifest.json"),
        ),
    );
    for (key, value) in serde_json::from_str::<Value>(&manifest)
        .unwrap()
        .as_object()
        .unwrap()
    {
        assert_eq!(shown[key], *value, "{key}");
    }
    assert_eq!(
        each(&world.json("nightly --history"), "outcome"),
        ["promoted", "held"]
    );

    let state = read(world.store.join("state.json"));
    world.run("gc --keep 9").ok();
    assert_eq!(
        read(world.store.join("state.json")),
        state,
        "no part of the state is lost on the way through"
    );
    assert_eq!(world.link("current"), builds[3]["id"]);
    assert!(read(world.store.join("current.env")).contains("ROCBLAS_USE_HIPBLASLT=1"));
}

#[test]
fn a_recipe_and_lock_of_format_1_give_their_pins() {
    let world = format_1();

    let plan = world.json("plan -p rocwmma --locked");

    assert_eq!(
        (
            text(&plan["source"]["ref"]),
            text(&plan["toolchain"]["version"])
        ),
        ("b10043", "10.2.0")
    );
    assert!(world.lock().contains(text(&plan["toolchain"]["sha256"])));
}

#[test]
fn a_newer_or_damaged_format_is_refused_and_left_unchanged() {
    let world = format_1();
    let manifest = world
        .store
        .join("builds")
        .join(text(&world.json("show")["id"]))
        .join("manifest.json");
    for (file, line) in [
        (world.path("box/rocbake.lock"), "update"),
        (manifest, "show"),
        (world.store.join("state.json"), "gc"),
    ] {
        let newer = read(&file)
            .replacen("version = 1", "version = 2", 1)
            .replacen("\"version\": 1", "\"version\": 2", 1);
        for (content, advice) in [
            (&*newer, "install a newer rocbake"),
            ("<<<<<<< HEAD", "cannot be read"),
        ] {
            write(&file, content);
            world.run(line).exits(1).says(advice);
            assert_eq!(read(&file), content);
        }
    }
}

#[test]
fn verify_says_what_to_run_for_a_build_of_an_older_method() {
    let world = format_1();
    let manifest = world.store.join("builds/2b3df54e75ad0ce5/manifest.json");

    let run = world.command("verify").arg(manifest).run().exits(1);

    run.says("method of building has changed")
        .says("rocbake build ")
        .never_says("Compiling");
}

#[test]
fn zz_make_sample() {
    let world = WithSystemd::with_a_build("");
    world.install("", "-c 4096 --api-key sample-key").ok();
    world.run("schedule").ok();
    world
        .program("cp")
        .arg("-a")
        .arg(world.path(""))
        .arg("/tmp/sample")
        .run()
        .ok();
    write(
        "/tmp/sample/root",
        format!("{} {}", world.path("").display(), world.port),
    );
}
