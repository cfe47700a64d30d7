//! `check`, with scripts in place of llama.cpp's programs. programs.rs runs the real ones.

use crate::support::*;

const HELP: &str =
    "-m -ctk --n-cpu-moe -p -n -sm --log-disable\n-fa, --flash-attn <0|1>\n-ngl <n>\n-fitt <MiB>";

/// A build whose programs each run the file of their name in `~/does`.
pub fn scripted(recipe: &str) -> World {
    scripted_in(World::new(), recipe)
}

/// The same, with a llama-cli that lists these devices.
fn listing(devices: &[&str], recipe: &str) -> World {
    let world = World::new();
    let lines: String = devices
        .iter()
        .map(|device| format!("echo '  {device}: a GPU'\n"))
        .collect();
    world.repo.replace_cli(&lines);
    scripted_in(world, recipe)
}

pub fn scripted_in(world: World, recipe: &str) -> World {
    for name in ["test-backend-ops", "llama-bench", "llama-perplexity"] {
        let file = world.path("does").join(name);
        write(&file, "");
        world.repo.program(
            name,
            &format!("case $1 in --help|--version) echo '{HELP}'; exit; esac\n. {file:?}"),
        );
    }
    world.repo.release("v1.0.0");
    write(world.path("box/model.gguf"), GGUF);
    world
        .recipe(&format!("{recipe}\ncheck.server = false"))
        .build("");
    world
}

/// The gate's status and detail.
#[track_caller]
pub fn gate(world: &World, name: &str, flags: &str) -> String {
    let run = world.run(&format!("check --json --gate {name} {flags}"));
    let gates = run.json()["gates"].as_array().unwrap().clone();
    assert_eq!(
        run.code,
        Some(gates.iter().any(|gate| gate["status"] == "failed").into())
    );
    let gate = gates.iter().find(|gate| gate["name"] == name).unwrap();
    format!("{}: {}", text(&gate["status"]), text(&gate["detail"]))
}

#[test]
fn a_gate_that_cannot_run_is_skipped_unless_it_is_required() {
    let world = scripted("");
    let gates = &world.json("check")["gates"];
    assert_eq!(
        each(gates, "name"),
        [
            "starts",
            "device",
            "ops",
            "answers",
            "perplexity",
            "speed",
            "command"
        ]
    );
    assert_eq!(
        each(gates, "status"),
        [
            "passed", "skipped", "skipped", "skipped", "skipped", "skipped", "skipped"
        ]
    );

    world.recipe("check.require = ['speed']");
    assert_eq!(
        gate(&world, "speed", ""),
        "failed: required, but no model is set"
    );
    assert!(
        gate(world.unlisted_gpu(), "device", "")
            .starts_with("failed: required, but the GPU cannot be opened")
    );
    assert_eq!(
        gate(world.gpu(STRIX_HALO), "device", ""),
        "failed: the build lists no GPU"
    );
    assert_eq!(
        gate(world.recipe("env.STANDIN_GPUS = 2"), "device", ""),
        "passed: ROCm0, ROCm1"
    );
}

#[test]
fn perplexity_catches_wrong_output() {
    let world = scripted("env.STANDIN_GPUS = 1\ncheck.model = 'model.gguf'");
    for (on_gpu, status) in [("6.9", "passed"), ("1334", "failed"), ("nan", "failed")] {
        let does = format!(
            "case $* in *'--device none'*) ppl=6.8;; *) ppl={on_gpu};; esac; echo \"[2]7.1,Final estimate: PPL = $ppl +/- 0.1\" >&2"
        );
        write(world.path("does/llama-perplexity"), does);
        assert!(
            gate(&world, "perplexity", "").starts_with(status),
            "{on_gpu}"
        );
    }
    let does =
        "case $* in *'--device none'*) kill -KILL $$;; esac; echo 'Final estimate: PPL = 6.8'";
    write(world.path("does/llama-perplexity"), does);
    assert!(gate(&world, "perplexity", "").contains("smaller model"));

    // The last line is lost on every other run.
    write(
        world.path("does/llama-perplexity"),
        "[ -e lost ] && rm lost && echo 'Final estimate: PPL = 6.8' || touch lost",
    );
    assert!(gate(&world, "perplexity", "").starts_with("passed"));
}

#[test]
fn a_stall_at_depth_is_a_time_out_and_model_arguments_are_passed_on() {
    let world = scripted(
        "check.model = 'model.gguf'\ncheck.args = ['--n-cpu-moe', '22', '-fa', 'on', '--jinja']",
    );
    let (arguments, pid) = (world.path("arguments"), world.path("pid"));
    write(
        world.path("does/llama-bench"),
        format!("echo \"$*\" > {arguments:?}; echo $$ > {pid:?}; exec sleep 600"),
    );

    world
        .run("check --gate speed --depth 64000 --timeout 2")
        .exits(1)
        .says("timed out after 2 s")
        .never_says("--jinja");

    assert!(
        read(&arguments).starts_with("--n-cpu-moe 22 -fa 1 -p")
            && read(&arguments).contains("-d 64000")
    );
    wait_until("the program has ended", || !is_running(&read(&pid)));
    world
        .run("check --gate speed --timeout 2 -- -ctk q8_0")
        .exits(1);
    assert!(read(&arguments).starts_with("-ctk q8_0 -fitt 1024 -p"));
}

#[test]
fn a_measured_loss_stands_when_the_earlier_build_then_crashes() {
    let world = scripted("check.model = 'model.gguf'");
    let earlier = world.link("current");
    world.repo.release("v1.1.0");
    world.run("update").ok();
    world.build("");
    let does = format!(
        r#"speed=40; case $0 in *{earlier}*) speed=100; echo >> runs; [ $(wc -l < runs) -le 3 ] || exit 1;; esac
        echo "{{\"n_prompt\": 2048, \"n_gen\": 0, \"avg_ts\": $speed}}""#
    );
    write(world.path("does/llama-bench"), does);

    assert!(gate(&world, "speed", "").starts_with("failed: against"));
    assert_eq!(read(world.path("box/runs")).len(), 4);
}

#[test]
fn the_command_runs_in_the_builds_environment_between_the_hooks() {
    let world = scripted(
        "check.before_check = 'echo before >> order'\ncheck.after_check = 'echo after >> order'",
    );
    assert_eq!(
        gate(
            &world,
            "command",
            "--command 'llama-cli --features >> order'"
        ),
        "passed: exit code 0"
    );
    assert_eq!(
        gate(&world, "command", "--command 'echo no; exit 3'"),
        "failed: the command: exit code 3: no"
    );

    let child = world
        .command("check --command 'touch running; sleep 600'")
        .start();
    wait_until("the command runs", || world.path("box/running").exists());
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&child),
        rustix::process::Signal::INT,
    )
    .unwrap();
    Run::from(child).exits(130);

    assert_eq!(
        read(world.path("box/order")).replace('\n', " "),
        "before rocwmma=0 mma512=0 width=32 after before after before after "
    );
}

#[test]
fn a_closed_terminal_is_an_interruption_except_under_nohup() {
    let world = scripted("check.after_check = 'echo >> restarts'");
    // The command's parent is rocbake's helper, and that one's parent is rocbake.
    let hang_up = "kill -HUP $(cut -d' ' -f4 /proc/$PPID/stat); sleep 1";
    for (disposition, code) in [("--default-signal=HUP", 130), ("--ignore-signal=HUP", 0)] {
        let line = [
            disposition,
            env!("CARGO_BIN_EXE_rocbake"),
            "check",
            "--command",
            hang_up,
        ];
        world.program("env").args(line).run().exits(code);
    }
    assert_eq!(read(world.path("box/restarts")).len(), 2);
}

#[test]
fn compare_runs_each_side_on_its_device_in_turn() {
    let world = scripted("check.model = 'model.gguf'");
    let does = r#"case $* in *Vulkan0*) side=B speed=150;; *) side=A speed=100;; esac; printf $side >> order
        echo "{\"n_prompt\": 2048, \"n_gen\": 0, \"n_depth\": 0, \"avg_ts\": $speed}"
        echo '{"n_prompt": 0, "n_gen": 128, "n_depth": 0, "avg_ts": 30}'"#;
    write(world.path("does/llama-bench"), does);

    let table = world
        .run("compare box:ROCm0 box:Vulkan0 --markdown --svg chart.svg")
        .ok();

    table
        .says("| prompt | 0 | 100.0 ± 0.0 | 150.0 ± 0.0 | +50.0% |")
        .says("no clear difference")
        .says("device: ROCm0 -> Vulkan0");
    assert_eq!(read(world.path("box/order")), "ABBAAB");
    assert!(read(world.path("box/chart.svg")).contains("150.0   +50.0%"));
}

#[test]
fn every_back_end_is_judged() {
    let world = listing(
        &["ROCm0", "ROCm1", "Vulkan0", "BLAS"],
        "check.model = 'model.gguf'",
    );
    write(
        world.path("does/test-backend-ops"),
        "echo '1/1 tests passed'",
    );
    let does =
        "case $* in *Vulkan0*) ppl=900;; *) ppl=6.8;; esac; echo \"Final estimate: PPL = $ppl\"";
    write(world.path("does/llama-perplexity"), does);
    let does = r#"case $* in *'-dev ROCm0/ROCm1'*) echo '{"n_prompt": 1, "n_gen": 0, "avg_ts": 1}';; *) exit 3;; esac"#;
    write(world.path("does/llama-bench"), does);

    assert_eq!(
        gate(&world, "ops", ""),
        "passed: 9 tests on ROCm0, ROCm1, Vulkan0"
    );
    assert!(gate(&world, "perplexity", "").starts_with("failed: Vulkan0: 900.00 on the GPU"));
    assert_eq!(
        gate(&world, "speed", ""),
        "failed: Vulkan0: llama-bench: exit code 3"
    );
}

#[test]
fn vulkan_does_not_hide_that_hip_failed_to_load() {
    let world = listing(&["Vulkan0"], "");
    assert_eq!(gate(&world, "device", ""), "passed: Vulkan0");
    assert_eq!(
        gate(world.gpu(STRIX_HALO), "device", ""),
        "failed: the build lists Vulkan0, but no ROCm device"
    );
}

#[test]
fn llama_bench_places_the_model_as_the_server_would() {
    let world = scripted("check.model = 'model.gguf'");
    write(world.path("does/llama-bench"), "echo \"$*\" > arguments");
    for (given, expected) in [
        ("-ngl auto -n 30000", "-fitt 1024 -p 2048 -n 128"),
        ("--gpu-layers 20", "-ngl 20 -p"),
        ("-cmoe", "--n-cpu-moe 999 -p"),
        ("-t -1 -c 4096", "-fitt 1024 -p"),
        ("--fit off", "-p"),
        ("-fitt 512,256 -p 64 -n 8", "-fitt 512 -p 64 -n 8"),
    ] {
        gate(&world, "speed", &format!("-- {given}"));
        assert!(
            read(world.path("box/arguments")).starts_with(expected),
            "{}",
            read(world.path("box/arguments"))
        );
    }
}

#[test]
fn a_program_that_fails_on_both_builds_bans_nothing() {
    let world = scripted("env.STANDIN_GPUS = 1\ncheck.model = 'model.gguf'");
    world.repo.release("v1.1.0");
    for (gate, program) in [
        ("ops", "test-backend-ops"),
        ("perplexity", "llama-perplexity"),
        ("speed", "llama-bench"),
    ] {
        write(world.path("does").join(program), "exit 1");
        for _ in 0..2 {
            world
                .run(&format!("nightly --gate {gate}"))
                .exits(1)
                .says("does not pass this either");
        }
    }
}

#[test]
fn the_cpus_run_gets_no_placement_and_its_failure_holds_nothing_that_the_old_build_vouches_for() {
    let world =
        scripted("env.STANDIN_GPUS = 1\ncheck.model = 'model.gguf'\ncheck.gates = ['perplexity']");
    let does = |on_cpu| {
        format!(
            "case $* in *--log-disable*) exit;; {on_cpu}) exit 1;; esac; echo 'Final estimate: PPL = 7'"
        )
    };
    write(
        world.path("does/llama-perplexity"),
        does("*-sm*none* | *-ngl*none*"),
    );
    assert!(gate(&world, "perplexity", "-- -sm tensor -ngl 9 --log-disable").starts_with("passed"));

    write(world.path("does/llama-perplexity"), does("*none*"));
    world.repo.release("v1.1.0");
    assert!(gate(&world, "perplexity", "").contains("the run on the CPU"));
    world
        .run("nightly")
        .ok()
        .says("Upgraded")
        .says("not held against the CPU");
}
