//! Real ggml from the real HIP compiler, published over HTTP and followed where there is no compiler and no git. tests/testbed/test runs this by name.

use std::io::{BufRead, BufReader};

use crate::support::*;

/// Runs a command where the tools are no programs any more.
const WITHOUT_TOOLS: &str = "import ctypes, os, sys
MS_BIND = 4096
for tool in 'git gcc g++ cc c++ ld as cmake ninja make ccache'.split():
    path = os.path.realpath('/usr/bin/' + tool).encode()
    assert ctypes.CDLL(None).mount(b'/dev/null', path, None, MS_BIND, None) == 0
os.execv(sys.argv[1], sys.argv[1:])";

#[test]
#[ignore = "takes minutes: run tests/testbed/test long_form"]
fn long_form_of_following_real_ggml() {
    let publisher = World::without_toolchain();
    let tarball = tarball_name("6.4.4");
    let rocm = std::fs::read(format!("/testbed/mirror/{tarball}")).unwrap();
    publisher.mirror.put(&tarball, rocm);
    publisher.repo.git("fetch -q /testbed/llama.git v0.27.0");
    publisher.repo.git("reset -q --hard FETCH_HEAD");
    publisher.repo.release("v2.0.0");
    publisher
        .config("[cache]\ndir = '/testbed/ccache'")
        .recipe("cmake.PREBUILT_PROGRAMS = '/testbed/programs/llama'")
        .build("");
    let first = publisher.json("publish ../www");
    let mut server = publisher
        .program("python3")
        .arg(fixture("testbed/serve.py"))
        .arg(publisher.path("www"))
        .start();
    let url = BufReader::new(server.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();

    let follower = WithSystemd::new(World::without_toolchain());
    std::fs::remove_file(follower.path("box/rocbake.toml")).unwrap();
    let run = |line: &str| {
        let rocbake = follower.command(line);
        let mut command = follower.program("unshare");
        command.envs(
            rocbake
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        command.args([
            "--mount",
            "--propagation=unchanged",
            "python3",
            "-c",
            WITHOUT_TOOLS,
        ]);
        let run = command
            .arg(rocbake.get_program())
            .args(rocbake.get_args())
            .run();
        println!("$ rocbake {line}\n{}", run.output());
        run
    };
    let assert_answers_from = |published: &Value| {
        let question = r#"{"messages": [{"role": "user", "content": "What is the capital of France?"}], "temperature": 0, "max_tokens": 12}"#;
        assert!(
            follower
                .ask("/v1/chat/completions", &["-d", question])
                .unwrap()
                .contains("Paris")
        );
        assert_eq!(
            follower.json("service status")[0]["running"],
            published["id"]
        );
        let pid = follower.systemctl("show --property=MainPID rocbake-llama.service");
        let loaded = read(format!("/proc/{}/maps", pid.output().trim()));
        let is_from_the_store = |library: &str| {
            let mut lines = loaded.lines();
            lines.any(|line| {
                line.contains(library) && line.contains(follower.store.to_str().unwrap())
            })
        };
        assert!(is_from_the_store("libggml-hip.so") && is_from_the_store("libamdhip64.so"));
    };

    run("build auto --target gfx1151").exits(1).says("git");
    run(&format!("follow {url} --key {}", text(&first["key"]))).ok();
    run(&format!(
        "service install -m /testbed/trained.gguf -- --port {} -c 1024 -t 1",
        follower.port
    ))
    .ok();
    assert_answers_from(&first);

    publisher
        .repo
        .append("ggml/src/ggml-cuda/scale.cu", "int added;")
        .release("v2.1.0");
    publisher.run("upgrade --gate starts").ok();
    let second = publisher.json("publish ../www");
    run("upgrade").ok().says("passed  answers");
    assert_answers_from(&second);

    run("rollback").ok();
    assert_answers_from(&first);
    server.kill().unwrap();
    server.wait().unwrap();
}
