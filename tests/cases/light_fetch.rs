//! The store fetches commits, and files only for the trees that it builds.

use std::path::PathBuf;

use crate::support::*;

/// Its history has a file that no release has. Gives that file's id.
fn with_history(world: &World) -> String {
    world.repo.git("config uploadpack.allowFilter true");
    world.repo.write("old.txt", "only in history").commit();
    let old = world.repo.git("rev-parse HEAD:old.txt");
    world.repo.write("old.txt", "newer").release("v1.0.0");
    old
}

fn repository(world: &World, start: &str) -> PathBuf {
    let name = world
        .stored("inputs/git")
        .into_iter()
        .find(|name| name.starts_with(start));
    world.store.join("inputs/git").join(name.unwrap())
}

fn git(world: &World, start: &str, line: &str) -> Run {
    world
        .program("git")
        .env("GIT_DIR", repository(world, start))
        .args(line.split(' '))
        .run()
}

#[test]
fn old_files_are_not_fetched_and_a_pinned_build_works_offline() {
    let world = World::new();
    let old = with_history(&world);

    let fetched = world.json("fetch");

    assert_eq!(fetched["source"]["build_number"], 4);
    git(&world, "llama", &format!("cat-file -e {old}")).exits(1);
    std::fs::rename(&world.repo.0, world.path("away")).unwrap();
    world.run("gc").ok();
    world.run("build --offline").ok();
    world.run("doctor").says("sources are whole");
}

#[test]
fn a_server_that_gives_no_single_files_still_serves() {
    let world = World::new();
    with_history(&world);
    write(world.path(".gitconfig"), "[protocol]\nversion = 0\n");
    assert_eq!(world.json("plan")["source"]["ref"], "v1.0.0");
}

#[test]
fn an_edit_can_still_ask_a_files_past() {
    let world = World::new();
    with_history(&world);
    let edit = |find| format!("[[edit]]\nfile = 'old.txt'\nfind = '{find}'\nput = 'newer'");
    write(world.path("box/made.toml"), edit("only in history"));
    write(world.path("box/wrong.toml"), edit("never there"));

    world
        .run("plan --patch wrong.toml")
        .exits(1)
        .says("does not fit");
    world.run("plan --patch made.toml").ok().says("(present)");
}

#[test]
fn a_fork_fetches_only_its_own_and_outlives_a_gc() {
    let world = World::new();
    with_history(&world);
    world.run("plan").ok();
    let fork = Repo(world.path("fork"));
    world.repo.git("clone -q . ../fork");
    fork.git("config uploadpack.allowFilter true");
    fork.write("own.txt", "the fork's").commit();

    world
        .run("fetch --repo ../fork --ref master --as fork")
        .ok();

    // These are its commit, its file, its top folder, and the older folder that this is a change to.
    git(&world, "fork", "count-objects -v")
        .ok()
        .says("in-pack: 4\n");
    world.run("gc").ok();
    std::fs::remove_dir_all(&fork.0).unwrap();
    world.run("plan fork --locked").ok();
}

#[test]
fn a_broken_connection_is_tried_again() {
    let world = World::new();
    let marker = world.path("broke");
    let once = format!(
        "case $* in *' fetch '*) mkdir {marker:?} 2>/dev/null && echo 'fatal: early EOF' >&2 && exit 128; esac"
    );
    script(
        world.path("bin/git"),
        &format!("{once}\nexec /usr/bin/git \"$@\""),
    );

    world
        .command("plan")
        .env("PATH", world.path_with_own_bin())
        .run()
        .ok()
        .says("tries again");
}

#[test]
fn the_repository_stays_packed() {
    let world = World::new();
    with_history(&world);
    for night in 0..12 {
        world
            .repo
            .write("old.txt", &night.to_string())
            .release(&format!("b2000{night}"));
        world.run("plan --ref nightly").ok();
    }

    let packs = names_in(repository(&world, "llama").join("objects/pack"));
    assert!(
        packs.iter().filter(|name| name.ends_with(".pack")).count() < 10,
        "{packs:?}"
    );
    assert_eq!(
        names_in(repository(&world, "llama").join("refs/tags")),
        [""; 0]
    );
    assert_eq!(git(&world, "llama", "show b20000:old.txt").ok().stdout, "0");
}
