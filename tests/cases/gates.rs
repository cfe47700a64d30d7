//! `check`, with scripts in place of llama.cpp's programs. programs.rs runs the real ones.

use crate::support::*;

/// A build whose programs each run the file of their name in `~/does`.
fn scripted(recipe: &str) -> World {
    let world = World::new();
    for name in ["test-backend-ops", "llama-bench", "llama-perplexity"] {
        let file = world.path("does").join(name);
        write(&file, "");
        world.repo.program(name, &format!("case $1 in --help|--version) echo '-m -ctk --n-cpu-moe -fa, --flash-attn <0|1>'; exit; esac\n. {file:?}"));
    }
    world.repo.release("v1.0.0");
    write(world.path("box/model.gguf"), "");
    world.recipe(recipe).build("");
    world
}

/// The gate's status and detail.
#[track_caller]
fn gate(world: &World, name: &str, flags: &str) -> String {
    let run = world.run(&format!("check --json --gate {name} {flags}"));
    let gates = run.json()["gates"].as_array().unwrap().clone();
    assert_eq!(run.code, Some(gates.iter().any(|gate| gate["status"] == "failed").into()));
    let gate = gates.iter().find(|gate| gate["name"] == name).unwrap();
    format!("{}: {}", text(&gate["status"]), text(&gate["detail"]))
}

#[test]
fn a_gate_that_cannot_run_is_skipped_unless_it_is_required() {
    let world = scripted("");
    let gates = &world.json("check")["gates"];
    assert_eq!(each(gates, "name"), ["starts", "device", "ops", "perplexity", "speed", "command"]);
    assert_eq!(each(gates, "status"), ["passed", "skipped", "skipped", "skipped", "skipped", "skipped"]);

    world.recipe("check.require = ['speed']");
    assert_eq!(gate(&world, "speed", ""), "failed: required, but no model is set");
    assert!(gate(world.unlisted_gpu(), "device", "").starts_with("failed: required, but the GPU cannot be opened"));
    assert_eq!(gate(world.gpu(STRIX_HALO), "device", ""), "failed: the build lists no GPU");
    assert_eq!(gate(world.recipe("env.STANDIN_GPUS = 2"), "device", ""), "passed: ROCm0, ROCm1");
}

#[test]
fn ops_passes_only_if_tests_ran_and_all_passed() {
    let world = scripted("env.STANDIN_GPUS = 1");
    for (does, expected) in [
        ("[ $2 = ROCm0 ] && echo '  12/12 tests passed'", "passed: 24 tests on ROCm0"),
        ("echo '1/1 backends passed'; echo OK", "failed: MUL_MAT on ROCm0: no test ran"),
        ("echo '  0/0 tests passed'", "failed: MUL_MAT on ROCm0: no test ran"),
        ("echo '  11/12 tests passed'; exit 1", "failed: MUL_MAT on ROCm0: only 11 of 12 tests passed"),
        (
            "echo 'cudaMalloc failed: out of memory' >&2; echo '  11/12 tests passed'; exit 1",
            "failed: the GPU is out of memory; is a server running? (MUL_MAT on ROCm0: exit code 1: cudaMalloc failed: out of memory)",
        ),
        ("kill -SEGV $$", "failed: MUL_MAT on ROCm0: crashed with signal 11"),
    ] {
        write(world.path("does/test-backend-ops"), does);
        assert_eq!(gate(&world, "ops", ""), expected);
    }
}

#[test]
fn perplexity_catches_wrong_output() {
    let world = scripted("env.STANDIN_GPUS = 1\ncheck.model = 'model.gguf'");
    for (on_gpu, status) in [("6.9", "passed"), ("1334", "failed"), ("nan", "failed")] {
        let does = format!(
            "case $* in *'--device none'*) ppl=6.8;; *) ppl={on_gpu};; esac; echo \"[2]7.1,Final estimate: PPL = $ppl +/- 0.1\" >&2"
        );
        write(world.path("does/llama-perplexity"), does);
        assert!(gate(&world, "perplexity", "").starts_with(status), "{on_gpu}");
    }
    let does = "case $* in *'--device none'*) kill -KILL $$;; esac; echo 'Final estimate: PPL = 6.8'";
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
    let world = scripted("check = { model = 'model.gguf', args = ['--n-cpu-moe', '22', '-fa', 'on', '--jinja'] }");
    let (arguments, pid) = (world.path("arguments"), world.path("pid"));
    write(world.path("does/llama-bench"), format!("echo \"$*\" > {arguments:?}; echo $$ > {pid:?}; exec sleep 600"));

    world.run("check --depth 64000 --timeout 2").exits(1).says("timed out after 2 s").says("does not take `--jinja`");

    assert!(read(&arguments).starts_with("--n-cpu-moe 22 -fa 1 -p") && read(&arguments).contains("-d 64000"));
    wait_until("the program has ended", || !is_running(&read(&pid)));
    world.run("check --gate speed --timeout 2 -- -ctk q8_0").exits(1);
    assert!(read(&arguments).starts_with("-ctk q8_0 -p"));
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
    let world = scripted("check = { before_check = 'echo before >> order', after_check = 'echo after >> order' }");
    assert_eq!(gate(&world, "command", "--command 'llama-cli --features >> order'"), "passed: exit code 0");
    assert_eq!(gate(&world, "command", "--command 'echo no; exit 3'"), "failed: the command: exit code 3: no");

    let child = world.command("check --command 'touch running; sleep 600'").start();
    wait_until("the command runs", || world.path("box/running").exists());
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::INT).unwrap();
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
        let line = [disposition, env!("CARGO_BIN_EXE_rocbake"), "check", "--command", hang_up];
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

    let table = world.run("compare box:ROCm0 box:Vulkan0 --markdown --svg chart.svg").ok();

    table
        .says("| prompt | 0 | 100.0 ± 0.0 | 150.0 ± 0.0 | +50.0% |")
        .says("tie (+0.0%)")
        .says("device: ROCm0 -> Vulkan0");
    assert_eq!(read(world.path("box/order")), "ABBAAB");
    assert!(read(world.path("box/chart.svg")).contains("150.0   +50.0%"));
}
