//! A server that cannot answer is never taken to have said "not there".

use crate::support::*;

/// Runs rocbake with a git whose first fetches of anything that holds `word` fail with these lines.
fn with_failing_git(world: &World, word: &str, failures: usize, lines: &str, line: &str) -> Run {
    let count = world.path("fetches");
    write(&count, "");
    let body = format!(
        "case \"$*\" in *' fetch '*{word}*) echo >>{count:?}
           [ $(wc -l <{count:?}) -gt {failures} ] || {{ echo '{lines}' >&2; exit 128; }};; esac
         exec /usr/bin/git \"$@\""
    );
    script(world.path("bin/git"), &body);
    world
        .command(line)
        .env("PATH", world.path_with_own_bin())
        .run()
}

#[test]
fn a_throttled_git_fetch_is_tried_again_and_is_never_no_such_ref() {
    let world = World::new();
    world.repo.git("update-ref refs/pull/7/head HEAD");
    world.config("download.retries = 1");
    let limiting = "remote: GitHub is temporarily limiting some unauthenticated downloads\n\
                    fatal: unable to access: The requested URL returned error: 403";
    let login = "fatal: could not read Username: No such device or address";

    for complaint in [limiting, login] {
        with_failing_git(&world, "refs/pull", 1, complaint, "plan --ref pr/7")
            .ok()
            .says("limiting downloads");
    }
    with_failing_git(&world, "refs/pull", 9, limiting, "plan --ref pr/7")
        .exits(1)
        .says("temporarily limiting")
        .never_says("has no");
}

#[test]
fn a_pinned_commit_that_cannot_be_fetched_has_not_vanished() {
    let mut world = World::new();
    let head = world.repo.width(7).commit();
    world
        .repo
        .git(&format!("update-ref refs/pull/7/head {head}"));
    world.repo.git("reset -q --hard HEAD~");
    world.recipe("source.ref = 'pr/7'").run("fetch").ok();
    world.store = world.path("second");

    let run = with_failing_git(&world, "refs/pull", 9, "fatal: no route to host", "plan");

    run.exits(1)
        .says("no route to host")
        .never_says("no longer");
}

#[test]
fn an_error_names_the_mirror_that_was_asked() {
    let world = World::new();

    let run = world.run("plan --ref pr/9").exits(2);

    run.says(&format!("{} has no", world.repo.0.display()))
        .never_says("github.com");
}

#[test]
fn an_outage_of_the_pages_host_pins_nothing() {
    let world = World::new();
    world
        .repo
        .write("scripts/ui-assets.cmake", "")
        .release("v1.0.0");
    world.mirror.site().forbids_missing = true;

    world.run("fetch").exits(1).says("403").says("ui = false");
    world
        .mirror
        .put("ui/b12110/dist.tar.gz", "<html>Down for repairs</html>");
    world.run("fetch").exits(1).says("cannot be had just now");

    let page = Tarball::default().file("index.html", "the page").pack();
    world.mirror.put("ui/b12110/dist.tar.gz", &*page);
    world.run("fetch").ok();
    assert!(world.lock().contains(&sha256(&page)));
}

#[test]
fn a_blocked_index_does_not_give_an_older_rocm() {
    let world = World::without_toolchain();
    let url = &world.mirror.url;
    world
        .mirror
        .put(&format!("old/{}", tarball_name("7.14.0")), "");
    world.config_with_mirrors(&format!("['{url}new', '{url}old']"), "");
    world.run("plan").ok().says("7.14.0");

    world
        .mirror
        .put("new/index.html", "<html>Blocked by your firewall</html>");
    world.run("plan").exits(1).says(&format!("{url}new offers"));

    world.config_with_mirrors(&format!("['~/unmounted', '{url}old']"), "");
    world.run("plan").exits(1).says("no such folder");
    world.run("plan --rocm 7.14.0").ok();
}
