//! A build's id, and the way of compiling that the id stands for.

use regex::Regex;

use crate::support::*;

#[test]
fn the_same_inputs_give_the_same_id_on_any_machine() {
    let world = World::without_toolchain();
    world.with_known_compiler();
    world.mirror.put(
        &tarball_name(STABLE),
        Tarball::uncompiled_rocm(STABLE).pack(),
    );
    let source = Repo::init(&world.path("fixed"));
    source
        .write(
            "CMakeLists.txt",
            "option(GGML_HIP x OFF)\noption(GGML_NATIVE x ON)\n",
        )
        .release("v1.0.0");
    world.recipe("source.repo = '../fixed'");
    let run = |line| {
        world
            .command(line)
            .env("PATH", world.path_with_own_bin())
            .run()
            .ok()
    };

    run("fetch -p portable");
    let plan = run("plan -p portable --json").json();

    assert_eq!(
        plan["id"], "412c1efa03aa7a31",
        "a new id makes every user compile again:\n{plan:#}"
    );
}

/// For each version of the method, the hash of project.cmake and what the launcher runs. Never change a row.
const METHODS: &[(u64, &str, &str)] = &[(
    2,
    "533d27896fdbd23553e8b4687c2cfed0317223e9317bacfe30ff4eb700eb9391",
    include_str!("methods/2.txt"),
)];

/// Hands the launcher fixed commands, because those that CMake writes differ between its versions.
const PROBES: &str = r#"
set(hip ${CMAKE_SOURCE_DIR}/ggml/src/ggml-cuda/scale.cu)
set(common ${CMAKE_SOURCE_DIR}/probe -I${CMAKE_SOURCE_DIR}/ggml/src/../include -I${CMAKE_BINARY_DIR} -I/elsewhere -O3)
add_custom_target(probes ALL VERBATIM
    COMMAND ${CMAKE_HIP_COMPILER_LAUNCHER} ${common} --offload-arch=gfx1151 -MD -MT hip.o -MF hip.d -o hip.o -x hip -c ${hip}
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${common} -march=native -o cli.o -c ${CMAKE_SOURCE_DIR}/cli.cpp)"#;

/// Notes its arguments, and the variables that can change what a compiler or ccache gives.
fn recorder(world: &World, name: &str) -> String {
    let variables =
        "SOURCE_DATE_EPOCH|LC_ALL|TZ|CCACHE_(PREFIX|DEPEND|COMPILERCHECK|SLOPPINESS|BASEDIR)";
    let log = world.path("calls");
    format!(r#"echo $(env | grep -E '^({variables})=' | LC_ALL=C sort) "{name} $*" >> {log:?}"#)
}

#[test]
fn a_change_in_how_files_are_compiled_raises_the_methods_version() {
    let world = World::new();
    let makes_outputs =
        r#"while [ $# != 0 ]; do case $1 in -o|-MF) echo 'x: y' > "$2";; esac; shift; done"#;
    script(
        world.repo.0.join("probe"),
        &format!("{}\n{makes_outputs}", recorder(&world, "compiler")),
    );
    let ccache = world
        .program("sh")
        .args(["-c", "command -v ccache"])
        .run()
        .ok()
        .stdout;
    let shim = format!(
        "case $1 in */probe) {};; *) exec {} \"$@\";; esac",
        recorder(&world, "ccache"),
        ccache.trim()
    );
    script(world.path("bin/ccache"), &shim);
    world
        .repo
        .append("CMakeLists.txt", PROBES)
        .release("v1.0.0");

    world
        .command("build")
        .env("PATH", world.path_with_own_bin())
        .run()
        .ok();
    world.config("cache.enabled = false").build("--rebuild");

    let work = world
        .store
        .join("cache/work")
        .join(&world.stored("cache/work")[0]);
    let toolchain = world
        .store
        .join("toolchains")
        .join(&world.stored("toolchains")[0]);
    let calls = read(world.path("calls"))
        .replace(work.to_str().unwrap(), "[work]")
        .replace(toolchain.to_str().unwrap(), "[toolchain]")
        .replace(world.store.to_str().unwrap(), "[store]");
    let calls = Regex::new("(string:|pch/)[0-9a-f]+")
        .unwrap()
        .replace_all(&calls, "$1[hash]");
    // The precompiled headers are made side by side, in no fixed order.
    let mut calls: Vec<_> = calls.split_inclusive('\n').collect();
    calls.sort();
    let calls = calls.concat();
    let project = sha256(without_comments(&read(work.join("project.cmake"))));
    let manifest: Value =
        serde_json::from_str(&read(world.store.join("current/manifest.json"))).unwrap();
    let version = manifest["inputs"]["version"].as_u64().unwrap();
    assert!(
        METHODS.contains(&(version, &project, &calls)),
        "This is not how version {version} of the method compiles, so one id would stand for two different builds.\n\
         Raise the method's version (`inputs.version` in a manifest), and add a row for it to METHODS.\n\
         project.cmake: {project}\nThe launcher ran:\n{calls}"
    );
}

fn without_comments(cmake: &str) -> String {
    let code = Regex::new(r"(?m)(^|\s)#.*$")
        .unwrap()
        .replace_all(cmake, "");
    let lines: Vec<_> = code
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect();
    lines.join("\n")
}

#[test]
fn a_native_flag_in_a_portable_build_puts_the_cpu_into_the_id() {
    let world = World::new();
    world.run("fetch").ok();
    let ids_on_two_cpus = |flags: &str| {
        ["avx2", "avx512f"].map(|set| {
            world.system("proc/cpuinfo", format!("flags : {set}\n"));
            world.json(&format!("plan -p portable {flags}"))["id"].clone()
        })
    };

    let [one, other] = ids_on_two_cpus("-D CMAKE_C_FLAGS=-march=native");

    assert_ne!(one, other);
    let [one, other] = ids_on_two_cpus("");
    assert_eq!(one, other);
}

#[test]
fn locked_refuses_an_option_that_downloads_unpinned_code() {
    let world = World::new();
    let option = "option(LLAMA_LLGUIDANCE x OFF)";
    world
        .repo
        .append("CMakeLists.txt", option)
        .release("v1.0.0");
    world
        .recipe("cmake.LLAMA_LLGUIDANCE = true")
        .run("fetch")
        .ok();

    let run = world.run("build --locked").exits(2);

    run.says("LLAMA_LLGUIDANCE downloads code")
        .says("rocbake.toml:2");
}
