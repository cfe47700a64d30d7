//! Nothing that is unjudged reaches a running service, and nothing unjudged is called good.

use super::answers::{detail, night_with};
use crate::support::*;

#[test]
fn build_does_not_put_garbage_into_the_service_unless_the_user_says_so() {
    let world = WithSystemd::serving("", "");
    let before = world.link("current");
    world.release("v1.1.0", "garbage");
    world.run("update").ok();

    for _ in 0..2 {
        world
            .run("build")
            .exits(1)
            .says("a chat went wrong")
            .says("--use");
        assert_eq!(world.server()["tag"], "v1.0.0");
        assert_eq!(world.link("current"), before);
    }

    world.run("build --use").ok();
    assert_eq!(world.server()["tag"], "v1.1.0");
}

#[test]
fn a_good_build_is_asked_once_and_a_switch_back_costs_nothing() {
    let world = WithSystemd::serving("", "");
    write(
        world.path("box/profiles/other.toml"),
        "cmake.CMAKE_OTHER = true",
    );
    world.run("build -p other").ok().says("Checking answers");
    world.loads();

    world.run("build box").ok();
    world.run("build -p other").ok();

    assert_eq!(world.loads().len(), 2);
}

#[test]
fn a_service_is_not_set_to_follow_a_build_that_gives_garbage() {
    let world = WithSystemd::serving("", "");
    world.release("v1.1.0", "garbage");
    world.build("--ref v1.1.0");

    world
        .run("service set --build box@v1.1.0")
        .exits(1)
        .says("a chat went wrong");

    assert_eq!(world.server()["tag"], "v1.0.0");
}

#[test]
fn a_build_that_has_lost_its_server_is_held() {
    let world = WithSystemd::with_a_build("check.model = 'my model.gguf'");
    world
        .repo
        .append("CMakeLists.txt", "file(REMOVE ${bin}/llama-server)");

    let night = night_with(&world, "v1.1.0", "", "held");

    assert!(detail(&night, "starts").contains("has no llama-server"));
}

#[test]
fn an_upgrade_that_has_judged_nothing_is_not_made() {
    let world = WithSystemd::with_a_build("");
    let before = world.link("current");
    world.release("v1.1.0", "");

    world
        .run("upgrade --gate answers")
        .exits(2)
        .says("needs a model")
        .never_says("Compiling");
    world
        .run("upgrade --gate ops")
        .exits(1)
        .says("nothing was judged");
    let night = world
        .run("upgrade --json --command 'exit 125'")
        .exits(1)
        .json()[0]
        .take();
    assert_eq!(night["outcome"], "deferred");
    assert_eq!(night["gates"][6]["status"], "unclear");
    world.recipe("check = { model = 'my model.gguf', text = 'gone.txt' }");
    world
        .run("upgrade")
        .exits(1)
        .says("Put off")
        .says("gone.txt");

    assert_eq!(world.link("current"), before);
}

#[test]
fn check_ends_with_a_verdict_that_says_whether_output_was_checked() {
    let world = WithSystemd::with_a_build("");

    let verdict =
        |flags: &str| world.run(&format!("check --json {flags}")).json()["verdict"].take();

    assert_eq!(
        verdict(""),
        "The build passed: starts. No output of a model was checked."
    );
    assert_eq!(
        verdict("-m 'my model.gguf'"),
        "The build passed: starts, answers."
    );
    assert!(text(&verdict("--command 'exit 125'")).contains("could not tell"));
}

#[test]
fn doctor_does_not_call_a_night_good_that_passed_over_the_newest_versions() {
    let world = WithSystemd::serving("", "");
    night_with(&world, "v1.1.0", "garbage", "held");
    world.run("nightly").ok();

    world.run("doctor").never_says("went well").says("--retry");
}
