use crate::support::*;

/// Fails a build whose width is 13, and one on a ROCm that holds a file `bad`.
pub const GATE: &str = r#"! llama-cli --features | grep -q width=13 && ! test -e "$ROCM_PATH/bad""#;

pub fn following_nightlies(world: &World, check: &str) -> String {
    let hooks = "on_promote = 'echo $ROCBAKE_OUTCOME >> hooks'\non_failure = 'echo $ROCBAKE_OUTCOME >> hooks'";
    world.recipe(&format!(
        "toolchain.version = 'nightly'\nsource.ref = 'nightly'\n[check]\ncommand = '{GATE}'\n{hooks}\n{check}"
    ));
    world.build("")
}

pub fn started(check: &str) -> (World, String) {
    let world = World::without_toolchain();
    world.offer("11.0.0a20990101");
    let id = following_nightlies(&world, check);
    (world, id)
}

/// Runs a night that must have this outcome, and gives what it said.
#[track_caller]
pub fn night(world: &World, flags: &str, outcome: &str) -> Run {
    let before = (
        world.lock(),
        world.link("current"),
        world.link("variants/box"),
    );
    let no_model = if flags.contains("--model") {
        ""
    } else {
        "--no-model"
    };
    let run = world
        .run(&format!("nightly --json {no_model} {flags}"))
        .exits((!matches!(outcome, "promoted" | "unchanged")).into());
    assert_eq!(each(&run.json(), "outcome"), [outcome], "{}", run.output());
    let after = (
        world.lock(),
        world.link("current"),
        world.link("variants/box"),
    );
    assert_eq!(
        [
            before.0 != after.0,
            before.1 != after.1,
            before.2 != after.2
        ],
        [outcome == "promoted"; 3]
    );
    run
}

#[test]
fn only_a_good_update_moves_anything_and_a_bad_one_is_not_tried_twice() {
    let (world, _) = started("");
    night(&world, "", "unchanged").never_says("Compiling");

    world.repo.width("oops").release("b12111");
    night(&world, "", "failed").says("'oops' was not declared");
    night(&world, "", "unchanged")
        .says("not tried again")
        .never_says("Compiling");
    world.repo.width(13).release("b12112");
    night(&world, "", "held");
    night(&world, "--retry", "held");
    world.repo.width(14).release("b12113");
    night(&world, "--only rocm", "unchanged");
    night(&world, "", "promoted");
    world.mirror.put(
        &tarball_name("11.0.0a20990102"),
        &Tarball::rocm("x").pack()[..9000],
    );
    night(&world, "", "failed").says("cut short");

    assert!(world.features().ends_with("width=14"));
    assert_eq!(
        read(world.path("box/hooks")),
        "failed\nheld\nheld\npromoted\nfailed\n"
    );
    assert_eq!(world.json("nightly --history").as_array().unwrap().len(), 8);
}

#[test]
fn a_new_source_is_tried_on_the_last_good_toolchain() {
    let (world, _) = started("");
    world.mirror.put(
        &tarball_name("11.0.0a20990102"),
        Tarball::rocm("x").file("bad", "").pack(),
    );
    world.repo.width(14).release("b12111");

    night(&world, "", "promoted").says("trying the same source on ROCm 11.0.0a20990101");

    let shown = world.json("show");
    assert_eq!(
        (
            text(&shown["source"]["ref"]),
            text(&shown["toolchain"]["version"])
        ),
        ("b12111", "11.0.0a20990101")
    );
    night(&world, "", "unchanged");
}

#[test]
fn what_the_user_rolled_back_from_stays_away() {
    let (world, first) = started("");
    world.repo.width(14).release("b12111");
    night(&world, "", "promoted");

    world.run("rollback").ok();

    night(&world, "", "unchanged").says("you rolled back");
    assert_eq!(world.link("current"), first);
}

#[test]
fn a_missing_model_a_busy_gpu_or_a_network_fault_is_tried_again() {
    let (world, _) = started("after_check = 'touch restarted'");
    world.repo.width(14).release("b12111");
    let busy =
        "--command 'test -e restarted || { echo cudaMalloc failed: out of memory; exit 1; }'";
    night(&world, "--model unmounted.gguf", "deferred").says("does not exist");
    night(&world, busy, "deferred");
    night(&world, busy, "promoted").never_says("Compiling");

    world.offer("11.0.0a20990102");
    world
        .config("download.retries = 0")
        .mirror
        .site()
        .faults
        .push_back(Fault::Status(503));
    night(&world, "", "failed");
    night(&world, "", "promoted");
}

#[test]
fn each_variant_is_judged_on_its_own_and_old_builds_are_pruned() {
    let (world, first) = started("");
    write(
        world.path("box/profiles/strict.toml"),
        "cmake.CMAKE_CXX_FLAGS = '-O1'\ncheck.command = 'false'",
    );
    let strict = world.build("-p strict");

    for tag in ["b12111", "b12112"] {
        world.repo.release(tag);
        let nights = world
            .run("nightly --json --keep 0 box+strict missing.toml box")
            .exits(1)
            .json();
        assert_eq!(each(&nights, "outcome"), ["held", "failed", "promoted"]);
        assert_eq!(
            (world.link("current"), json!(world.link("variants/box"))),
            (strict.clone(), nights[2]["id"].clone())
        );
    }

    assert!(!world.stored("builds").contains(&first));
}

#[test]
fn a_server_that_has_lost_its_web_page_is_not_promoted() {
    let world = World::new();
    let page = Tarball::default().file("index.html", "the page").pack();
    world
        .repo
        .write("scripts/ui-assets.cmake", "")
        .release("b12111");
    world.mirror.put("ui/b12111/dist.tar.gz", &*page);
    world.recipe("source.ref = 'nightly'").build("");

    world.repo.release("b12112");
    night(&world, "", "deferred").says("has no web page");
    world.mirror.put("ui/b12112/dist.tar.gz", &*page);
    night(&world, "", "promoted");

    world
        .repo
        .append(
            "CMakeLists.txt",
            "message(WARNING \"UI: no assets available\")",
        )
        .release("b12113");
    world.mirror.put("ui/b12113/dist.tar.gz", &*page);
    night(&world, "", "deferred").says("has no web page");
}
