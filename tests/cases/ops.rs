//! The `ops` gate, with a script in place of test-backend-ops.

use super::gates::{gate, scripted, scripted_in};
use crate::support::*;

#[test]
fn ops_passes_only_if_tests_ran_and_all_passed() {
    let world = scripted("env.STANDIN_GPUS = 1");
    for (does, expected) in [
        (
            "[ $2 = ROCm0 ] && echo '  12/12 tests passed'",
            "passed: 36 tests on ROCm0",
        ),
        (
            "echo '1/1 backends passed'; echo OK",
            "failed: MUL_MAT on ROCm0: no test ran",
        ),
        (
            "echo '  0/0 tests passed'",
            "failed: MUL_MAT on ROCm0: no test ran",
        ),
        (
            "echo '  11/12 tests passed'; exit 1",
            "failed: MUL_MAT on ROCm0: only 11 of 12 tests passed",
        ),
        (
            "echo 'cudaMalloc failed: out of memory' >&2; echo '  11/12 tests passed'; exit 1",
            "failed: the GPU is out of memory; is a server running? (MUL_MAT on ROCm0: exit code 1: cudaMalloc failed: out of memory)",
        ),
        (
            "kill -SEGV $$",
            "failed: MUL_MAT on ROCm0: crashed with signal 11",
        ),
    ] {
        write(world.path("does/test-backend-ops"), does);
        assert_eq!(gate(&world, "ops", ""), expected);
    }
}

#[test]
fn ops_fails_only_on_a_case_that_fails_twice_and_that_the_last_good_build_passes() {
    let world = scripted("env.STANDIN_GPUS = 1\ncheck.ops = ['ADD']");
    let earlier = world.link("current");
    world.repo.release("v1.1.0");
    world.run("update").ok();
    world.build("");
    let judged = |fails_alone: &str| {
        let does = format!(
            r"[ $4 = ADD ] && printf '  10/12 tests passed\n\nFailing tests:\n  ADD(a=1)\n  ADD(a=2)\n  Backend ROCm0: FAIL\n' && exit 1
            case $0/$4 in {fails_alone}) echo '  0/1 tests passed'; exit 1;; esac; echo '  1/1 tests passed'"
        );
        write(world.path("does/test-backend-ops"), does);
        gate(&world, "ops", "")
    };

    assert_eq!(
        judged("never"),
        "passed: 10 tests on ROCm0\npassed at the second try: ADD(a=1), ADD(a=2)"
    );
    assert!(judged("*a=2*").ends_with("the last good build fails them too: ADD(a=2)"));
    assert!(
        judged(&format!(
            "*{earlier}*) echo '0/0 tests passed'; exit;; *a=2*"
        ))
        .starts_with("failed"),
        "the old program lacks the case"
    );
    assert_eq!(
        judged(&format!("*{earlier}*) ;; *a=2*")),
        "failed: ADD on ROCm0: only 10 of 12 tests passed; these failed twice: ADD(a=2)"
    );
}

#[test]
fn ops_leaves_out_the_head_sizes_that_abort_on_rocwmma_alone() {
    let world = World::new();
    world.repo.git("reset -q --hard b10043");
    let world = scripted_in(world, "env.STANDIN_GPUS = 1");
    write(
        world.path("does/test-backend-ops"),
        "echo \"$*\" >> calls; echo '1/1 tests passed'",
    );
    gate(&world, "ops", "");
    world.build("-p rocwmma");
    gate(&world, "ops", "");

    let all = "-b ROCm0 -o MUL_MAT\n-b ROCm0 -o MUL_MAT_ID\n-b ROCm0 -o FLASH_ATTN_EXT";
    assert_eq!(
        read(world.path("box/calls")),
        format!("{all}\n{all} -p hsk=(64|128|256),\n")
    );
}
