//! `--X` and `--no-X` are one flag.

use crate::support::*;

#[test]
fn a_switch_replaces_its_opposite_and_is_unset_by_either_name() {
    let world = WithSystemd::serving("", "--no-jinja -nkvo");
    let port = world.port.to_string();
    let flags = || world.json("service status")[0]["args"].take();

    world.run("service set -- --jinja --kv-offload").ok();
    assert_eq!(flags(), json!(["--port", port, "--jinja", "--kv-offload"]));

    world.run("service set --unset -nkvo -- --no-jinja").ok();
    assert_eq!(flags(), json!(["--port", port, "--no-jinja"]));
}
