use crate::support::*;

const COMMON: &str = "ggml/src/ggml-cuda/common.cuh";

fn statuses(world: &World, flags: &str) -> String {
    each(&world.json(&format!("plan {flags}"))["patches"], "status").join(" ")
}

#[test]
fn the_flash_attention_patches_apply_and_the_user_is_told_where_one_does_nothing() {
    let world = World::new();
    world
        .run("build --patch fattn-mma-512 --patch fattn-occupancy")
        .ok()
        .says("changes nothing on gfx1151");
    assert!(world.features().contains("mma512=1"));

    // What was patched, taken for a source, has both already.
    let patched = world
        .store
        .join("cache/work")
        .join(&world.stored("cache/work")[0])
        .join("src");
    world
        .program("cp")
        .arg("-r")
        .arg(patched)
        .arg("patched")
        .run()
        .ok();
    assert_eq!(
        statuses(
            &world,
            "--source patched --patch fattn-mma-512 --patch fattn-occupancy"
        ),
        "present present"
    );
    assert!(
        read(world.path("box/patched/ggml/src/ggml-cuda/fattn.cu"))
            .contains("== 40) {\n        return BEST_FATTN_KERNEL_TILE;")
    );
}

#[test]
fn a_missing_anchor_is_an_error_unless_the_patch_is_optional() {
    let world = World::new();
    world
        .repo
        .write("ggml/src/ggml-cuda/fattn-common.cuh", "")
        .release("v1.0.0");

    world
        .recipe("patches = 'fattn-occupancy'")
        .run("build")
        .exits(1)
        .says("fattn-common.cuh")
        .says("max_blocks_per_sm > 0");
    assert_eq!(statuses(&world, "--no-patch fattn-occupancy"), "");
    assert_eq!(
        statuses(
            world.recipe("patches = [{ name = 'fattn-occupancy', optional = true }]"),
            ""
        ),
        "not-needed"
    );
    world.assert_nothing_downloaded();
}

#[test]
fn an_anchor_is_looked_for_before_its_replacement_and_must_be_unambiguous() {
    let world = World::new();
    let lines = "#if A\ninfo.devices[id].integrated = prop.integrated;\n#else\ninfo.devices[id].integrated = false;\n#endif";
    world
        .repo
        .append("ggml/src/ggml-cuda/ggml-cuda.cu", lines)
        .release("v1.0.0");
    world
        .run("plan --no-patch apu-integrated")
        .ok()
        .says("apu-garbage");
    world
        .run("plan --patch apu-integrated")
        .ok()
        .says("apu-integrated (applied)")
        .never_says("apu-garbage");

    write(
        world.path("box/mine.toml"),
        "[[edit]]\nfile = 'cli.cpp'\nfind = 'strcmp'\nput = 'x'",
    );
    world.run("plan --patch mine.toml").exits(1).says("3 times");
}

#[test]
fn a_mailed_diff_with_crlf_applies_where_its_lines_have_moved() {
    let world = World::new();
    world
        .repo
        .git("mv ggml/src/ggml-cuda/scale.cu ggml/src/ggml-cuda/moved.cu");
    world
        .repo
        .width("ADDED")
        .write("ggml/src/ggml-cuda/added.h", "#define ADDED 5\n");
    let header = read(world.repo.0.join(COMMON))
        .replace("#pragma once\n", "#pragma once\n#include \"added.h\"\n");
    let patched = world.repo.write(COMMON, &header).commit();
    write(
        world.path("box/mail.patch"),
        (world.repo.git("format-patch -1 --stdout") + "\n").replace('\n', "\r\n"),
    );
    world.repo.git("checkout -q v0.9.0");
    let drifted = read(world.repo.0.join(COMMON)).replace("#endif\n", "#endif\n// one\n// two\n");
    world.repo.write(COMMON, &drifted).release("v1.0.0");

    world.recipe("patches = ['./mail.patch']").build("");

    assert!(world.features().ends_with("width=5"));
    assert_eq!(statuses(&world, &format!("--ref {patched}")), "present");
    world.repo.width(33).release("v1.1.0");
    world
        .run("update")
        .exits(1)
        .says(COMMON)
        .says("constexpr int WIDTH = 32;");
}

#[test]
fn a_change_with_a_twin_in_the_file_goes_by_its_line_number() {
    let world = World::new();
    world
        .repo
        .write("twins", "old\n\n\nnew\n")
        .release("v1.0.0");
    for (line, status) in [(1, "applied"), (4, "present")] {
        write(
            world.path("box/fix.patch"),
            format!("--- a/twins\n+++ b/twins\n@@ -{line} +{line} @@\n-old\n+new\n"),
        );
        assert_eq!(statuses(&world, "--patch fix.patch"), status);
    }
}

#[test]
fn a_patch_from_a_url_must_have_its_hash_and_is_kept() {
    let world = World::new();
    let diff = format!(
        "--- a/{COMMON}\n+++ b/{COMMON}\n@@ -1 +1 @@\n-constexpr int WIDTH = 32;\n+constexpr int WIDTH = 9;\n"
    );
    world.mirror.put("fix.diff", &*diff);
    let (url, right, wrong) = (
        format!("{}fix.diff", world.mirror.url),
        sha256(&diff),
        sha256("other"),
    );

    world
        .run(&format!("plan --patch {url}#sha256={wrong}"))
        .exits(1)
        .says(&right)
        .says(&wrong);
    world
        .recipe(&format!(
            "patches = [{{ url = '{url}', sha256 = '{right}' }}]"
        ))
        .run("fetch")
        .ok();
    world.run("gc").ok();
    world.build("--offline");

    assert!(world.features().ends_with("width=9"));
    assert_eq!(world.json("show")["recipe"]["patches"][0]["text"], diff);

    write(world.path("box/fix.diff"), diff);
    world
        .recipe(&format!(
            "patches = [{{ name = 'fix.diff', sha256 = '{right}' }}]"
        ))
        .run("plan")
        .ok();
    world
        .recipe(&format!(
            "patches = [{{ name = 'fix.diff', sha256 = '{wrong}' }}]"
        ))
        .run("plan")
        .exits(2)
        .says("sha256");
}

#[test]
fn a_patch_cannot_write_outside_the_source_or_be_no_patch() {
    let world = World::new();
    write(
        world.path("box/out.patch"),
        "--- /dev/null\n+++ b/../../escaped\n@@ -0,0 +1 @@\n+x\n",
    );
    world
        .run("build --patch out.patch")
        .exits(1)
        .says("cannot be written safely");
    write(world.path("box/page.patch"), "<html>Sign in</html>");
    world
        .run("build --patch page.patch")
        .exits(2)
        .says("cannot be read");
}
