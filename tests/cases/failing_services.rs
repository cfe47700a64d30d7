//! A service that was failing already does not stand in the way of a command that is not about it.

use crate::support::*;

/// The service `second` cannot load its model, and the trial `box@v1.1.0` is built.
fn with_a_failing_second_service(faults_of_the_trial: &str) -> WithSystemd {
    let world = WithSystemd::serving("", "");
    world.release("v1.1.0", faults_of_the_trial);
    world.build("--ref v1.1.0");
    write(world.path("box/second.gguf"), GGUF);
    world
        .run("service install --name second --model second.gguf -- --host second.sock")
        .ok();
    write(world.path("box/second.gguf"), format!("{GGUF}damaged"));
    world.systemctl("kill rocbake-second.service").ok();
    wait_until("it is failing", || {
        world.json("service status --name second")[0]["state"] == "failing"
    });
    world
}

#[test]
fn a_failing_second_service_does_not_undo_a_switch_or_a_rollback() {
    let world = with_a_failing_second_service("");

    world
        .run("use box@v1.1.0")
        .ok()
        .says("second was failing before");
    assert_eq!(world.server()["tag"], "v1.1.0");

    world.run("rollback").ok();
    assert_eq!(world.server()["tag"], "v1.0.0");
    world
        .run("check --model 'my model.gguf' --gate command --command true")
        .ok();
}

#[test]
fn a_sound_service_and_one_that_is_named_still_undo_a_change() {
    let world = with_a_failing_second_service("no-memory");

    world
        .run("use box@v1.1.0")
        .exits(1)
        .says("the old server is back");
    assert_eq!(world.server()["tag"], "v1.0.0");

    world.run("service restart --name second").exits(1);
}

#[test]
fn a_router_that_is_broken_does_not_fail_the_check_of_another_model() {
    let world = WithSystemd::serving("", "");
    let path = world.store.join("state.json");
    let mut state: Value = serde_json::from_str(&read(&path)).unwrap();
    let mut router = state["services"]["llama"].clone();
    router["model"] = Value::Null;
    router["args"] = json!(["--models-preset", "gone.ini", "--host", "router.sock"]);
    state["services"]["router"] = router;
    write(path, state.to_string());
    write(world.path("box/other.gguf"), GGUF);

    world
        .run("check --gate answers --model other.gguf")
        .ok()
        .says("right in a chat");
}
