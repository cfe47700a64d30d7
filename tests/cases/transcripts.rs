//! What a person reads, and what a script parses. docs/testing.md says how to accept a change.

use super::nightly::GATE;
use crate::support::*;

#[test]
fn help_reads_as_recorded() {
    let user = Transcript::of(World::without_toolchain());
    user.record("help", &["--help"]);
    for command in ["build", "check", "nightly", "bisect", "gc"] {
        user.record(&format!("help_{command}"), &[&format!("{command} --help")]);
    }
}

#[test]
fn setting_up_reads_as_recorded() {
    let user = Transcript::of(World::new());
    user.record("doctor_without_gpu", &["doctor", "--json doctor"]);
    user.gpu(STRIX_HALO).gpu(RAPHAEL).kernel("6.17.2");
    user.record("doctor", &["doctor", "--json doctor", "doctor --report"]);

    user.record(
        "init",
        &[
            "init new.toml",
            "init new.toml",
            "--json init from.toml --from rx6700xt",
        ],
    );
    user.record_text("init_file", &read(user.path("box/new.toml")));
    user.record_text("init_file_from", &read(user.path("box/from.toml")));
    user.record_both("recipes", "recipes");
    user.record_both("schedule", "schedule --no-model --at 04:30 --print");

    user.offer("11.0.0a20990101");
    user.record_both("toolchains_remote", "toolchains --remote");
    user.record("plan_before_fetch", &["plan", "--json plan"]);
    user.record("fetch", &["fetch", "--json fetch"]);
    user.record_both("plan", "plan");
    user.record_both("toolchains", "toolchains");
}

#[test]
fn errors_read_as_recorded() {
    let user = Transcript::of(World::new());
    user.record(
        "empty_store",
        &[
            "list",
            "--json list",
            "toolchains",
            "show",
            "rollback",
            "nightly --history",
            "nightly --history -v",
        ],
    );
    user.record(
        "error_call",
        &[
            "biuld",
            "build auto",
            "build strix-hallo",
            "build -p rocwma",
            "build --target radeon",
        ],
    );
    user.record(
        "error_lock",
        &["build --locked", "fetch --offline", "--json build --locked"],
    );
    user.record(
        "error_versions",
        &[
            "build --ref mastr",
            "build --rocm 9.9.9",
            "build -p rocwmma --target gfx1031",
        ],
    );
    user.record(
        "error_option",
        &["build -D GGML_NATIV=ON", "build -D GPU_TARGETS=gfx1100"],
    );
    user.recipe("rocwma = true");
    user.record_both("error_recipe", "build");

    user.recipe("");
    user.mirror
        .put(&tarball_name(STABLE), &Tarball::rocm(STABLE).pack()[..9000]);
    user.record("error_tarball", &["build"]);
}

#[test]
fn building_and_switching_read_as_recorded() {
    let user = Transcript::of(World::new());
    user.record("build_first", &["build"]);
    user.record_both("build_reused", "build");
    user.record_both("show", "show");
    user.record("verify", &["verify", "--json verify"]);

    user.repo.width(7).commit();
    user.record("build_trial", &["build --ref master"]);
    user.record(
        "build_rocwmma",
        &["build -p rocwmma", "--json build -p rocwmma"],
    );
    user.record_both("list", "list");
    user.record(
        "switch",
        &[
            "use bax",
            "use box",
            "rollback",
            "--json use box",
            "--json rollback",
        ],
    );

    user.run("use box").ok();
    user.record("gc", &["gc --forget box@master", "gc"]);
}

#[test]
fn nights_and_a_bisection_read_as_recorded() {
    let user = Transcript::of(World::new());
    user.recipe(&format!("source.ref = 'nightly'\ncheck.command = '{GATE}'"));
    user.record("build_first_json", &["--json build"]);
    user.record_both("nightly_unchanged", "nightly");

    user.repo.width(14).release("b12111");
    user.record("nightly_promoted", &["nightly"]);
    user.record_both("gc_dry_run", "gc --keep 0 --dry-run");
    user.repo.width(13).release("b12112");
    user.repo.release("b12113");
    user.record(
        "nightly_held",
        &["nightly", "nightly", "--json nightly --retry"],
    );
    user.record_both("nightly_history", "nightly --history");
    user.record_both("bisect", "bisect --good box --bad b12113");
}

#[test]
fn checks_and_comparisons_read_as_recorded() {
    let user = Transcript::of(World::new());
    let programs = [
        ("test-backend-ops", "echo '  12/12 tests passed'"),
        (
            "llama-perplexity",
            "echo 'Final estimate: PPL = 6.8 +/- 0.1'",
        ),
        (
            "llama-bench",
            r#"speed=100; "${0%/*}/llama-cli" --features | grep -q width=32 || speed=50
            echo "{\"n_prompt\": 2048, \"n_gen\": 0, \"avg_ts\": $speed}"
            echo "{\"n_prompt\": 0, \"n_gen\": 128, \"avg_ts\": 20}""#,
        ),
    ];
    for (name, body) in programs {
        user.repo.program(
            name,
            &format!("case $1 in --help|--version) echo '-m -p -n -d'; exit; esac\n{body}"),
        );
    }
    user.repo.release("v1.0.0");
    write(user.path("box/model.gguf"), GGUF);
    user.run("build").ok();
    user.record_both("check_skipped", "check");

    user.gpu(STRIX_HALO)
        .recipe("env.STANDIN_GPUS = 1\ncheck.model = 'model.gguf'\ncheck.server = false");
    user.run("build").ok();
    user.record_both("check_passed", "check --command true");

    user.repo.width(7).commit();
    user.run("build --ref master").ok();
    user.record_both(
        "check_failed",
        "check box@master --against box --command 'echo no; exit 3'",
    );
    user.record_both("compare", "compare box box@master --model model.gguf");
}
