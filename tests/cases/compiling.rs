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
fn a_compiler_that_rejects_precompiled_headers_gives_the_build_without_them() {
    for rejects in ["$emits", "$precompiled"] {
        let world = World::new();
        world.watch_compiler(&format!("[[ -z {rejects} ]] || exit 1"));

        world
            .run("build")
            .ok()
            .says("rejected the precompiled headers");

        assert_eq!(world.json("plan -p no-pch")["id"], world.link("current"));
        assert_ne!(world.json("plan")["id"], world.link("current"));
    }
}

#[test]
fn a_new_back_end_compiles_only_the_files_that_name_its_macro() {
    let world = World::new();
    let files = [
        ("named.cu", "#ifdef GGML_USE_RPC\nint has_rpc;\n#endif"),
        (
            "pasted.cu",
            "#define HAS(name) GGML_USE_##name\n#if HAS(RPC)\nint pasted;\n#endif",
        ),
        (
            "unforeseen.cu",
            "#define QUOTED(name) #name\n#include QUOTED(rpc.h)",
        ),
        ("rpc.h", "#ifdef GGML_USE_RPC\nint unforeseen;\n#endif"),
    ];
    for (name, text) in files {
        world
            .repo
            .write(&format!("ggml/src/ggml-cuda/{name}"), text);
    }
    let back_end =
        "if (GGML_RPC)\ntarget_compile_definitions(ggml-hip PUBLIC GGML_USE_RPC)\nendif()";
    world
        .repo
        .append("CMakeLists.txt", back_end)
        .release("v1.0.0");
    world
        .config("cache.enabled = false")
        .watch_compiler("")
        .build("");
    world.compiled();

    world.build("-p rpc");

    assert_eq!(world.compiled(), ["named.cu", "pasted.cu", "unforeseen.cu"]);
    world.run("verify").ok();
}

#[test]
fn a_file_that_only_the_running_program_opens_recompiles_nothing() {
    let world = World::new();
    let settings = world.path("resolv.conf");
    write(&settings, "nameserver one");
    let header = "ggml/src/ggml-cuda/common.cuh";
    world
        .repo
        .append(header, &format!("#define SETTINGS {settings:?}"))
        .release("v1.0.0");
    world
        .config("cache.enabled = false")
        .watch_compiler("")
        .build("");
    world.compiled();
    write(&settings, "nameserver two");

    world.build("-D CMAKE_CXX_FLAGS=-O1");

    assert_eq!(world.compiled(), [""; 0]);
}

#[test]
fn a_second_store_gets_a_unity_file_from_the_cache() {
    let mut world = World::new();
    let unity = "set_target_properties(llama-cli PROPERTIES UNITY_BUILD ON)";
    world.repo.append("CMakeLists.txt", unity).release("v1.0.0");
    world.config("cache.dir = '~/ccache'").build("");
    world.store = world.path("second");

    world.run("build").ok().says("4 of 4 files were hits");

    world.run("verify").ok();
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
