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

/// The sample's store, service and timer, moved into a world whose own build lends them its programs.
fn serving_in_format_1(sample: &str) -> WithSystemd {
    let sample = fixture("formats").join(sample);
    let world = WithSystemd::with_a_build("");
    let own_build = world.store.join("current").canonicalize().unwrap();
    let build = &format!("builds/{}", names_in(sample.join("store/builds"))[0]);
    let mut copy = world.program("cp");
    copy.arg("-aT")
        .arg(own_build)
        .arg(world.store.join(build))
        .run()
        .ok();
    for (link, target) in [("current", build), ("variants/box", &format!("../{build}"))] {
        std::fs::remove_file(world.store.join(link)).unwrap();
        std::os::unix::fs::symlink(target, world.store.join(link)).unwrap();
    }
    for (from, to) in [
        ("store", "my store"),
        ("recipe", "box"),
        ("units", ".config/systemd/user"),
    ] {
        let folder = sample.join(from);
        let entries = walkdir::WalkDir::new(&folder)
            .into_iter()
            .map(Result::unwrap);
        for file in entries.filter(|entry| entry.file_type().is_file()) {
            let name = file.path().strip_prefix(&folder).unwrap();
            let moved = read(file.path())
                .replace("/home/me/", &world.path("").to_string_lossy())
                .replace("/usr/bin/rocbake", env!("CARGO_BIN_EXE_rocbake"))
                .replace(
                    "PATH=/usr/local/bin",
                    &format!("PATH={}", fixture("systemd").display()),
                )
                .replace("http://127.0.0.1:46603/", &world.mirror.url)
                .replace("\"8080\"", &format!("\"{}\"", world.port))
                // The pins are to be old enough for the timer to look for a new ROCm.
                .replace("2026-12-30", "2020-01-01")
                .replace("2027-01-01", "2020-01-01");
            write(world.path(to).join(name), moved);
        }
    }
    write(world.path("box/embed.gguf"), GGUF);
    for unit in names_in(sample.join("units"))
        .iter()
        .filter(|name| !name.contains("nightly"))
    {
        world.systemctl(&format!("enable {unit}")).ok();
    }
    world.reboot();
    wait_until("the server answers", || !world.server().is_null());
    world
}

#[test]
fn a_service_of_format_1_works_untouched_and_takes_the_new_unit_at_its_next_change() {
    let world = serving_in_format_1("1-serving");
    let old_unit = read(world.path(UNIT));

    world
        .run("status")
        .ok()
        .says("llama: ready")
        .never_says("sample-key");
    world.run("check --gate command --command true").ok();
    world
        .run("service set -- --typo")
        .exits(1)
        .says("the old server is back");
    assert_eq!(read(world.path(UNIT)), old_unit);

    world.run("service set -- -c 512").ok();
    assert!(!read(world.path(UNIT)).contains("sample-key"));
    assert_eq!(world.server()["keys"], json!(["sample-key"]));
}

#[test]
fn a_timer_of_format_1_upgrades_its_service() {
    let world = serving_in_format_1("1-serving");
    world.offer("10.3.0");
    world.release("v1.1.0", "");

    world.systemctl("start rocbake-nightly.service").ok();

    wait_until("the night is over", || {
        world.store.join("nightly.jsonl").exists()
    });
    world.run("nightly --history -v").ok().says("Upgraded");
    assert_eq!(world.server()["tag"], "v1.1.0");
    assert_eq!(world.server()["keys"], json!(["sample-key"]));
}

#[test]
fn a_published_folder_of_format_1_can_be_followed() {
    let world = World::without_toolchain();
    let folder = fixture("formats/1-published");
    let key = read(folder.join("key"));

    let followed = world.json(&format!("follow {} --key {key}", folder.display()));

    assert_eq!(followed["variant"], "sample");
    assert_eq!(followed["toolchain"]["version"], "10.2.0");
    assert_eq!(world.features(), "the sample");
}

#[test]
fn two_services_their_nights_and_their_timer_of_format_1_work_untouched() {
    let world = serving_in_format_1("1-nights");
    let outcomes = || each(&world.json("nightly --history"), "outcome").join(" ");
    wait_until("both are ready", || {
        world.json("service status")[1]["healthy"] == true
    });
    assert_eq!(
        each(&world.json("service status"), "name"),
        ["llama", "embed"]
    );
    assert_eq!(outcomes(), "promoted held");
    world.offer("10.3.0");
    world.release("v1.3.0", "");

    world.systemctl("start rocbake-nightly.service").ok();

    wait_until("the night is over", || outcomes() != "promoted held");
    assert_eq!(outcomes(), "promoted held promoted");
    assert!(
        names_in(world.path(".config/systemd/user"))
            .concat()
            .contains("rocbake-watch.")
    );
    assert_eq!(world.server()["tag"], "v1.3.0");
    assert_eq!(world.server()["keys"], json!(["sample-key"]));
    assert!(read(world.store.join("state.json")).contains("you rolled back from it"));
    world
        .run("schedule --at 05:00")
        .ok()
        .says("04:30 -> 05:00")
        .says("5 earlier builds")
        .says("runs `touch ...`");
}
