use crate::support::*;

#[test]
fn switching_rocwmma_on_and_off_compiles_each_once() {
    let world = World::new();
    let plain = world.build("");

    world
        .run("build -p rocwmma")
        .ok()
        .says("this is b10043")
        .says("-p hip --ref b10043 --patch apu-integrated");
    assert!(world.features().starts_with("rocwmma=1"));
    assert_eq!(
        world.json("show")["patches"],
        json!([{ "name": "apu-integrated", "status": "not-needed" }])
    );

    std::fs::rename(&world.repo.0, world.path("unreachable")).unwrap();
    let requests = world.mirror.requests_during(|| {
        let again = world.json("build -p hip");
        assert_eq!(
            (
                text(&again["id"]),
                text(&again["variant"]),
                &again["reused"]
            ),
            (&*plain, "box", &json!(true))
        );
    });
    assert_eq!(requests, 0);

    world.run("rollback").ok();
    assert!(world.features().starts_with("rocwmma=1"));
}

#[test]
fn what_cannot_work_is_refused_before_the_download() {
    let world = World::new();
    world
        .run("build -p rocwmma --target gfx1031")
        .exits(2)
        .says("rocWMMA does not support gfx1031");
    world
        .recipe("rocwmma = true")
        .run("build --ref v0.9.0")
        .exits(2)
        .says("v0.9.0 has no rocWMMA")
        .says("rocbake.toml:2:1");
    world
        .recipe("rocwmma = true\nrocwmma_headers = '.'")
        .run("build")
        .exits(2)
        .says("holds no rocWMMA headers");
    world.assert_nothing_downloaded();
}

#[test]
fn a_rocwmma_too_old_for_the_gpu_is_refused() {
    let world = World::without_toolchain();
    world.mirror.put(
        &tarball_name(STABLE),
        Tarball::rocm(STABLE).with_rocwmma([1, 7, 0]).pack(),
    );
    world
        .run("build -p rocwmma")
        .exits(2)
        .says("rocWMMA 1.7.0 does not work on gfx1151");
}

#[test]
fn headers_come_from_git_or_a_checkout_where_the_toolchain_has_none() {
    let world = World::without_toolchain();
    world
        .mirror
        .put(&tarball_name(STABLE), Tarball::rocm(STABLE).pack());
    let template = "static_assert(@rocwmma_VERSION_MAJOR@@rocwmma_VERSION_MINOR@@rocwmma_VERSION_PATCH@ == 213);";
    let checkout = Repo::init(&world.path("rocWMMA"));
    checkout.write("CMakeLists.txt", "set ( VERSION_STRING \"2.1.3\" )");
    let commit = checkout
        .write(
            "library/include/rocwmma/internal/rocwmma-version.hpp.in",
            template,
        )
        .commit();

    let from_git = world.build("-p rocwmma");
    assert!(world.features().starts_with("rocwmma=1") && world.lock().contains(&commit));

    world.recipe("rocwmma_headers = '~/rocWMMA/library/include'");
    assert_eq!(
        world.build("-p rocwmma"),
        from_git,
        "the same headers make the same build"
    );
}
