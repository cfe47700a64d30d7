//! Servers that misbehave.

use crate::support::*;

/// A world whose tarball is of about so many megabytes.
fn serving(megabytes: usize) -> (World, Vec<u8>) {
    let (world, tarball) = (
        World::without_toolchain(),
        Tarball::rocm(STABLE).padded(megabytes).pack(),
    );
    world.mirror.put(&tarball_name(STABLE), &*tarball);
    world.config("download = { retries = 2, stall_timeout = 2 }");
    (world, tarball)
}

#[track_caller]
fn assert_fetches(world: &World, tarball: &[u8]) {
    assert_eq!(world.json("fetch")["toolchain"]["sha256"], sha256(tarball));
}

#[test]
fn drops_stalls_and_busy_answers_cost_no_byte_twice() {
    for megabytes in [1, 30] {
        let (world, tarball) = serving(megabytes);
        world.mirror.site().faults = [
            Fault::Status(429),
            Fault::DropAfter(5000),
            Fault::StallAfter(7000),
            Fault::Status(503),
        ]
        .into();

        assert_fetches(&world, &tarball);

        assert_eq!(world.mirror.site().tarball_bytes_sent, tarball.len());
    }
}

#[test]
fn a_large_file_comes_over_several_connections_at_once() {
    let (world, tarball) = serving(30);
    world
        .config("download.stall_timeout = 600")
        .mirror
        .site()
        .faults = (0..4).map(|_| Fault::StallAfter(10)).collect();

    let mut fetch = world.command("fetch").start();
    wait_until("four connections are open", || {
        world.mirror.site().faults.is_empty()
    });
    fetch.kill().and_then(|()| fetch.wait()).unwrap();

    assert_fetches(&world, &tarball);
}

#[test]
fn a_server_that_ignores_ranges_or_gives_no_length_still_serves() {
    for (megabytes, hides_length) in [(1, false), (20, false), (1, true)] {
        let (world, tarball) = serving(megabytes);
        let mut site = world.mirror.site();
        (site.ignores_ranges, site.hides_length) = (true, hides_length);
        site.faults
            .extend((!hides_length).then_some(Fault::DropAfter(5000)));
        drop(site);

        assert_fetches(&world, &tarball);
    }
}

#[test]
fn a_file_that_changes_between_tries_is_not_stitched_together() {
    let (world, _) = serving(1);
    let other = Tarball::rocm("10.2.1").padded(1).pack();
    world
        .mirror
        .site()
        .faults
        .push_back(Fault::BecomesAnother(other.clone()));
    assert_fetches(&world, &other);
}

#[test]
fn a_download_that_gives_up_goes_on_in_the_next_run() {
    let (world, tarball) = serving(1);
    world.mirror.site().faults = [
        Fault::DropAfter(500_000),
        Fault::Status(503),
        Fault::Status(503),
    ]
    .into();

    world
        .run("fetch")
        .exits(1)
        .says("503")
        .says("goes on where it stopped");
    assert_fetches(&world, &tarball);

    assert_eq!(world.mirror.site().tarball_bytes_sent, tarball.len());
}

#[test]
fn a_hash_that_differs_from_the_lock_shows_both_and_installs_nothing() {
    let (mut world, tarball) = serving(1);
    world.run("fetch").ok();
    let other = Tarball::rocm("tampered").pack();
    world.mirror.put(&tarball_name(STABLE), &*other);
    world.store = world.path("second");

    world
        .run("build")
        .exits(1)
        .says(&sha256(&tarball))
        .says(&sha256(&other));

    assert_eq!(
        [
            world.stored("toolchains"),
            world.stored("inputs/files"),
            world.stored("tmp")
        ]
        .concat(),
        [""; 0]
    );
}

#[test]
fn a_vanished_tarball_names_update_whether_the_server_says_403_or_404() {
    let (mut world, _) = serving(1);
    world.run("fetch").ok();
    world.mirror.remove(&tarball_name(STABLE));
    world.store = world.path("second");
    for forbids in [false, true] {
        world.mirror.site().forbids_missing = forbids;
        world
            .run("build")
            .exits(1)
            .says("is gone from the server")
            .says("rocbake update");
    }
}

#[test]
fn a_web_page_in_place_of_the_tarball_is_named_and_not_kept() {
    let (world, tarball) = serving(1);
    world.mirror.put(
        &tarball_name(STABLE),
        "\n<!DOCTYPE html><title>Sign in</title>",
    );
    world.run("fetch").exits(1).says("is a web page");

    world.mirror.put(&tarball_name(STABLE), &*tarball);
    assert_fetches(&world, &tarball);
}

#[test]
fn a_proxy_is_used() {
    let (world, tarball) = serving(1);
    let empty = Mirror::start();
    world.config_with_mirrors(&format!("'{}'", empty.url), "");

    let fetched = world
        .command("fetch --json")
        .env("HTTP_PROXY", &world.mirror.url)
        .run()
        .ok()
        .json();

    assert_eq!(
        (
            text(&fetched["toolchain"]["sha256"]),
            empty.site().requests.len()
        ),
        (&*sha256(tarball), 0)
    );
}
