//! What is compiled, in which order, and what is spared.

use crate::support::*;

#[test]
fn a_finished_compile_is_never_redone_even_without_ccache() {
    let world = World::new();
    world.config("cache.enabled = false").watch_compiler("");
    world
        .repo
        .write(
            "ggml/src/ggml-cuda/own.cu",
            "#define FIRST\n#include \"common.cuh\"",
        )
        .release("v1.0.0");
    world.build("");
    assert_eq!(
        world.compiled(),
        [
            "fattn.cu precompiled",
            "ggml-cuda.cu precompiled",
            "own.cu",
            "scale.cu precompiled"
        ]
    );

    world.build("-D CMAKE_CXX_FLAGS=-O1");
    assert_eq!(world.compiled(), [""; 0]);

    world
        .repo
        .append("ggml/src/ggml-cuda/scale.cu", "int added;")
        .commit();
    world.build("--ref master");
    assert_eq!(world.compiled(), ["scale.cu precompiled"]);

    world.build("-p no-pch");
    assert_eq!(
        world.compiled(),
        ["fattn.cu", "ggml-cuda.cu", "own.cu", "scale.cu"]
    );
}

#[test]
fn slow_files_start_first() {
    let world = World::new();
    for file in ["acc", "mmq-instance-q8_0", "mmvq"] {
        world
            .repo
            .write(&format!("ggml/src/ggml-cuda/{file}.cu"), "");
    }
    world.repo.release("v1.0.0");

    world.watch_compiler("").build("-j 1");

    let order = read(world.path("compiler/compiled")).replace(" precompiled", "");
    assert_eq!(
        order.lines().take(4).collect::<Vec<_>>(),
        ["fattn.cu", "mmvq.cu", "mmq-instance-q8_0.cu", "acc.cu"]
    );
}

#[test]
fn a_compiler_that_rejects_precompiled_headers_costs_only_a_notice() {
    for rejects in ["$emits", "$precompiled"] {
        let world = World::new();
        world
            .watch_compiler(&format!("[[ -z {rejects} ]] || exit 1"))
            .run("build")
            .ok()
            .says("rejected the precompiled headers");
        assert_eq!(world.compiled(), ["fattn.cu", "ggml-cuda.cu", "scale.cu"]);
    }
}

#[test]
fn two_stores_share_compiles_through_redis_and_survive_its_end() {
    let mut world = World::new();
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let mut redis = world.program("timeout");
    let mut redis = redis
        .args([
            "120",
            "redis-server",
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--port",
            &port.to_string(),
        ])
        .start();
    wait_until("Redis listens", || {
        std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    world.config(&format!("cache.remote = 'redis://127.0.0.1:{port}'"));
    assert_eq!(world.json("build")["cache"]["hits"], 0);

    world.store = world.path("second");
    world
        .run("build")
        .ok()
        .says("4 of 4 files were hits (100%)")
        .says("compile ");

    world
        .program("redis-cli")
        .args(["-p", &port.to_string(), "shutdown"])
        .run()
        .ok();
    redis.wait().unwrap();
    world.store = world.path("third");
    world
        .run("build")
        .ok()
        .says("0 of 4 files")
        .says("remote compile cache could not be reached");
}
