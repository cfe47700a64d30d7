//! A diff is applied where git would apply it, and is never passed over while its code is still there.

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;

use crate::support::*;

const BODY: &str =
    "    one();\n    two();\n    three();\n@    four();\n    five();\n    six();\n}\n";

fn function(name: &str, is_guarded: bool) -> String {
    let guard = if is_guarded { "    guard();\n" } else { "" };
    format!(
        "void {name}() {{\n    zero();\n{}",
        BODY.replace('@', guard)
    )
}

/// Writes `box/fix.patch`, which takes the file `code.c` from `old` to `new`.
fn write_patch(world: &World, old: &str, new: &str) {
    world.repo.write("code.c", old).commit();
    let diff = world.repo.write("code.c", new).git("diff");
    write(world.path("box/fix.patch"), diff + "\n");
}

fn plan_on(world: &World, code: &str) -> Run {
    let commit = world.repo.write("code.c", code).commit();
    world.run(&format!("plan --ref {commit}"))
}

#[test]
fn added_lines_are_present_only_in_the_function_that_is_meant_however_far_it_has_moved() {
    let world = World::new();
    let code = |is_meant_guarded, is_twin_guarded| {
        function("twin", is_twin_guarded) + &function("meant", is_meant_guarded)
    };
    write_patch(&world, &code(false, true), &code(true, true));
    world.recipe("patches = 'fix.patch'");
    let mut runner = TestRunner::deterministic();

    plan_on(&world, &code(false, true)).ok().says("(applied)");
    for _ in 0..6 {
        let shift = (0..30usize).new_tree(&mut runner).unwrap().current();
        let moved = |code: String| "\n".repeat(shift) + &code;
        plan_on(&world, &moved(code(false, true)))
            .ok()
            .says("(applied)");
        plan_on(&world, &moved(code(true, false)))
            .ok()
            .says("(present)");
    }
}

#[test]
fn an_optional_diff_is_not_needed_only_once_its_bad_line_is_gone() {
    let world = World::new();
    let code = |context, line| format!("{context}\n{line}\nthe_line_after();\n");
    write_patch(
        &world,
        &code("before();", "the_bad_line();"),
        &code("before();", "good();"),
    );
    world.recipe("patches = [{ name = 'fix.patch', optional = true }]");

    plan_on(&world, &code("drifted();", "the_bad_line();"))
        .exits(1)
        .says("does not fit code.c");
    plan_on(&world, &code("drifted();", "  the_bad_line();")).exits(1);
    plan_on(&world, &code("drifted();", "rewritten();"))
        .ok()
        .says("(not-needed)");

    world.repo.git("mv code.c ggml/code.c");
    let moved = code("before();", "the_bad_line();");
    let commit = world.repo.write("ggml/code.c", &moved).commit();
    world.run(&format!("plan --ref {commit}")).exits(1);
}

#[test]
fn an_optional_edit_does_not_pass_over_a_renamed_function() {
    let world = World::new();
    let edit =
        "optional = true\n[[edit]]\nfile = 'code.c'\nfunction = 'old'\nfind = 'six'\nput = '6'";
    write(world.path("box/fix.toml"), edit);
    world.recipe("patches = 'fix.toml'");

    plan_on(&world, &function("new", false))
        .exits(1)
        .says("no function `old`");
    plan_on(&world, "void new() {}").ok().says("(not-needed)");
}

#[test]
fn a_diff_with_spaces_at_its_line_ends_works_like_a_clean_one() {
    let world = World::new();
    let old = "\n".to_owned() + &function("f", false).replace("one();", "one();\n");
    write_patch(&world, &old, &old.replace("two", "2"));
    let clean = read(world.path("box/fix.patch"));
    world.recipe("patches = 'fix.patch'");

    for padding in [" \n", "   \r\n"] {
        write(world.path("box/fix.patch"), clean.replace('\n', padding));
        plan_on(&world, &old).ok().says("(applied)");
    }
    write(world.path("box/fix.patch"), clean.replace(";\n", "; \n"));
    plan_on(&world, &old).exits(1).says("other spaces around");
}
