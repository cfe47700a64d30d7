//! A server's keys and tokens show nowhere, and a server that others can reach has a key.

use std::os::unix::fs::PermissionsExt;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::undoing::with_a_faster_build;
use crate::support::*;

const FLAGS: &str = "--api-key SECRET1 --api_key SECRET2 --hf-token SECRET3";

#[test]
fn a_secret_is_in_no_output_and_in_no_file_that_others_can_read() {
    let world = with_a_faster_build(FLAGS);
    world.recipe("env.HF_TOKEN = 'SECRET4'\ncheck.args = ['--api-key', 'SECRET5']");
    let recipe = world.path("box/rocbake.toml");
    std::fs::set_permissions(recipe, PermissionsExt::from_mode(0o600)).unwrap();

    for line in [
        "build",
        "plan -v",
        "init --from box copy.toml",
        "service status",
        "service logs",
        "status",
        "show",
        "doctor",
        "tune",
        &format!("schedule -- {FLAGS}"),
        &format!("schedule --cron -- {FLAGS}"),
        "schedule --show",
        &format!("service install --print -m 'my model.gguf' -- {FLAGS}"),
        &format!("service install -m 'my model.gguf' {FLAGS}"),
        "service set -- --typo --api-key=SECRET6",
        "service set -- --api-key SECRET7",
        &format!(
            "bisect --good v1.0.0 --bad v1.1.0 --command 'grep -q v1.0 \"$ROCBAKE_BUILD/bin/version\"' -- {FLAGS}"
        ),
    ] {
        world.run(line).never_says("SECRET");
        world.run(&format!("--json {line}")).never_says("SECRET");
    }
    let mut without_systemd =
        world.command(&format!("service install -m 'my model.gguf' -- {FLAGS}"));
    without_systemd
        .env("PATH", "/nowhere")
        .run()
        .never_says("SECRET")
        .says("${KEY:?");
    world.recipe("check.args = ['--api-key', 'SECRET8', 5]");
    world.run("plan").exits(2).never_says("SECRET");
    world.recipe("");

    assert!(world.path("box/copy.toml").exists());
    let mut find = world.program("find");
    find.arg(world.path(""))
        .args(["-type", "f", "-perm", "/044"]);
    let readable = find
        .args(["-exec", "grep", "-l", "SECRET[0-9]", "{}", "+"])
        .run();
    assert_eq!(readable.stdout, "");
}

#[test]
fn a_secret_is_on_no_command_line() {
    let world = WithSystemd::serving("", "--api-key HIDDEN1");
    assert_eq!(world.server()["keys"], json!(["HIDDEN1"]));
    let look = "cat /proc/[0-9]*/cmdline > command-lines; true";

    world
        .run(&format!(
            "check --no-restart --gate command --command '{look}' -- --hf-token HIDDEN2"
        ))
        .ok();

    let command_lines = read(world.path("box/command-lines"));
    assert!(command_lines.contains("--hf-token") && command_lines.contains("my model.gguf"));
    assert!(!command_lines.contains("HIDDEN"));
}

#[test]
fn run_gives_the_server_its_key_in_a_variable() {
    let world = WithSystemd::with_a_build("");
    let port = world.port;
    let line = format!(
        "run llama-server -m 'my model.gguf' --host 127.0.0.1 --port {port} --api-key mine"
    );

    let mut running = world.command(&line).start();
    wait_until("it answers", || !world.server().is_null());
    let server = world.server();
    running.kill().unwrap();
    running.wait().unwrap();

    assert_eq!(server["keys"], json!(["mine"]));
    assert!(!server["args"].to_string().contains("mine"));
}

#[test]
fn a_server_that_others_reach_gets_a_key_and_keeps_it() {
    let world = WithSystemd::with_a_build("");
    world.system("proc/sys/kernel/hostname", "desk");
    let address = format!("http://desk:{}", world.port);

    let first = world.install("", "--host 0.0.0.0").ok().says(&address);

    let key = text(&world.server()["keys"][0]).to_owned();
    assert!(key.len() >= 32);
    first.says(&key);
    world
        .install("", "--host 0.0.0.0 -c 512")
        .ok()
        .never_says(&key);
    assert_eq!(world.server()["keys"], json!([key]));
    let status = &world.json("service status")[0];
    assert_eq!(
        (&status["has_key"], &status["network_address"]),
        (&json!(true), &json!(address))
    );

    let renewed = world.json("service set --unset --api-key");
    assert_ne!(renewed["new_key"], key);
    assert_eq!(world.server()["keys"], json!([renewed["new_key"]]));
}

#[test]
fn no_key_lasts_through_later_changes() {
    let world = WithSystemd::with_a_build("");
    world.install("--no-key", "--host 0.0.0.0").ok();

    world.run("service set -- -c 512").ok();

    assert_eq!(world.server()["keys"], json!([]));
    world
        .run("service status")
        .ok()
        .says("anybody on your network");
}

#[test]
fn a_recipe_that_loses_its_key_does_not_open_the_server() {
    let world = WithSystemd::serving("env.LLAMA_API_KEY = 'mine'", "--host 0.0.0.0");
    world.recipe("");

    world.run("build").ok();

    assert_eq!(world.server()["keys"], json!(["mine"]));
}

#[test]
fn a_key_that_is_made_because_a_recipe_opens_the_server_is_shown() {
    let world = WithSystemd::serving("", "");
    world.recipe("env.LLAMA_ARG_HOST = '0.0.0.0'");

    let run = world.run("build").ok();

    run.says(text(&world.server()["keys"][0]));
}

#[test]
fn a_server_without_a_key_allows_only_local_origins_unless_told_otherwise() {
    let world = WithSystemd::serving("", "");
    assert_eq!(world.server()["env"]["LLAMA_ARG_CORS_ORIGINS"], "localhost");

    world.run("service set --env LLAMA_ARG_CORS_ORIGINS=*").ok();

    assert_eq!(world.server()["env"]["LLAMA_ARG_CORS_ORIGINS"], "*");
}

#[test]
fn a_server_with_tools_gets_a_key_and_the_gates_server_gets_no_tools() {
    let world = WithSystemd::with_a_build("");
    world
        .install("", "--agent --tools all")
        .ok()
        .says("Since it offers tools");
    assert_ne!(world.server()["keys"], json!([]));

    // This stand-in refuses to start with tools, unless it is the service.
    world.release("v1.1.0", "no-tools-in-private");
    world.run("upgrade").ok();

    world.run("service set --no-key").ok();
    world.run("service set -- -c 512").ok();
    assert_eq!(world.server()["keys"], json!([]));
}

#[test]
fn a_copy_for_a_friend_has_no_variables_and_no_hooks() {
    let world = WithSystemd::with_a_build("env.MINE = 'SECRET'\ncheck.on_failure = 'tell SECRET'");

    world
        .run("init friend/ --from box")
        .ok()
        .says("`check.on_failure`, `env.MINE`");

    assert!(!read(world.path("box/friend/rocbake.toml")).contains("SECRET"));
}

/// Each input that can hold a secret, with `@` in its place.
const IN_FILES: [&str; 8] = [
    "env.LLAMA_API_KEY = '@'",
    "env.MY_TOKEN = '@'",
    "env.AWS_SECRET_ACCESS_KEY = '@'",
    "env.https_proxy = 'http://me:@@127.0.0.1:9'",
    "check.args = ['--hf-token', '@']",
    "check.command = 'true @'",
    "check.before_check = 'true -H \"Bearer @\"'",
    "check.on_failure = 'true http://127.0.0.1:9/@'",
];
const TYPED: [&str; 6] = [
    "service set --env MY_PASSWORD=@",
    "service set -- --api-key @",
    "service set -- --mcp-servers-json {\"token\":\"@\"}",
    "service set -- --model-url http://me:@@127.0.0.1:9/a.gguf",
    "schedule --on-failure 'true @'",
    "schedule --command 'true @'",
];

#[test]
fn a_secret_in_any_input_is_in_no_output_and_in_no_file_that_others_can_read() {
    let mut chance = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut plant = |input: &str| {
        let tail: String = (0..8)
            .map(|_| char::from(b"abcXYZ019-_.+"[chance.random_range(0..13)]))
            .collect();
        input.replacen('@', &format!("PLANTED{tail}"), 1)
    };
    let world = WithSystemd::with_a_build("");
    let [in_the_recipe, in_the_configuration] =
        [(); 2].map(|()| IN_FILES.map(&mut plant).join("\n"));
    world.config(&in_the_configuration).recipe(&in_the_recipe);
    for file in ["box/rocbake.toml", ".config/rocbake/config.toml"] {
        std::fs::set_permissions(world.path(file), PermissionsExt::from_mode(0o600)).unwrap();
    }
    world.build("");
    world.install("", "").ok();
    let proxy = plant("http://me:@@127.0.0.1:9");
    let looks = [
        "plan -v",
        "env",
        "status",
        "service status",
        "show",
        "list",
        "doctor",
        "check",
        "upgrade",
        "schedule --show",
        "schedule --print",
        "schedule --cron",
        "nightly --history",
        "publish ../www box",
    ];

    for line in TYPED
        .map(&mut plant)
        .iter()
        .map(String::as_str)
        .chain(looks)
    {
        for line in [line, &format!("--json {line}")] {
            let run = world
                .command(line)
                .env("https_proxy", &proxy)
                .run()
                .never_says("PLANTED");
            assert!(
                run.code == Some(0) || line.ends_with("doctor"),
                "{line}: {}",
                run.output()
            );
        }
    }

    world
        .run("init friend/ --from box")
        .ok()
        .never_says("PLANTED");
    let mut find = world.program("find");
    find.arg(world.path("")).args([
        "-type", "f", "-perm", "/044", "-exec", "zgrep", "-l", "PLANTED", "{}", "+",
    ]);
    assert_eq!(find.run().stdout, "");
}

#[test]
fn a_file_of_keys_that_is_lost_is_no_choice_to_do_without() {
    let world = WithSystemd::with_a_build("");
    write(world.path("box/keys"), "mine\n");
    world.install("", "--host 0.0.0.0 --api-key-file keys").ok();
    write(world.path("box/keys"), "");

    world
        .run("service set --unset --api-key-file")
        .ok()
        .says("asks for this key");
}
