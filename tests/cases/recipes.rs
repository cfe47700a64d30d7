use crate::support::*;

#[test]
fn recipes_work_as_people_save_and_type_them() {
    let world = World::new();
    world.recipe(
        "targets = ['gfx1100', 'gfx1101']\ntoolchain.family = 'gfx1151'\ncmake.GGML_NATIVE = false",
    );
    let expected = world.json("plan")["cmake_args"].clone();
    let typed = "targets = \" GFX1101;gfx1100 \"  \r\n\r\n[toolchain]\r\n  family = ' gfx1151'\r\nversion = 'Stable '\r\n\
                 [source]\r\nrepo = '~/llama.cpp'\r\n[cmake]\r\nGGML_NATIVE = \"off\"\r\n";
    let utf16 = format!("\u{feff}{typed}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();

    for saved in [format!("\u{feff}{typed}").into_bytes(), utf16] {
        write(world.path("box/rocbake.toml"), saved);
        assert_eq!(world.json("plan")["cmake_args"], expected);
    }
}

#[test]
fn a_mistake_is_pointed_at_with_the_way_out() {
    let world = World::without_toolchain();
    for (recipe, place, advice) in [
        ("rocwma = true", ":2:1", "did you mean `rocwmma`"),
        ("[toolchain]\nversion = 7.10", ":3:11", "version = \"7.10\""),
        (
            "[toolchain]\nversion = 7.14.0",
            ":3:",
            "version = \"7.14.0\"",
        ),
        ("[source]\nref = b10043", ":3:7", "ref = \"b10043\""),
        (
            "[build]\ncpu = 'protable'",
            ":3:7",
            "did you mean `portable`",
        ),
        ("rocwmma = 'yes'", ":2:11", "true or false"),
        ("description = “mine”", ":2:", "straight quotes"),
        ("targets = ['RX 6701']", ":1:", "give its target"),
        (
            "patches = ['fattn-ocupancy']",
            ":2:1",
            "did you mean `fattn-occupancy`",
        ),
        (
            "[toolchain]\nversion = 'stable'\npath = '/opt/rocm'",
            ":4:1",
            "only one of",
        ),
        ("[source]\nref = '--upload-pack=x'", ":3:7", "not a git ref"),
        ("[source]\nrepo = 'ext::sh -c x'", ":3:8", "not a path"),
        ("name = '../out'", ":2:8", "not a name"),
        ("toolchain.family = '../..'", ":2:20", "not a name"),
        ("build.hip_flags = ['$(reboot)']", ":2:", "compiler flags"),
        (
            "cmake.CMAKE_CXX_FLAGS = '; reboot'",
            ":2:",
            "compiler flags",
        ),
        ("env.'A;B' = 'x'", ":2:", "variable's name"),
    ] {
        world
            .recipe(recipe)
            .run("build")
            .exits(2)
            .says(&format!("rocbake.toml{place}"))
            .says(advice);
    }
    world
        .recipe(&"#".repeat(2 << 20))
        .run("build")
        .exits(2)
        .says("limit of 1 MiB");
    world
        .run("build missing.toml")
        .exits(2)
        .says("missing.toml");
    world
        .run("build strix-hallo")
        .exits(2)
        .says("did you mean `strix-halo`");
}

#[test]
fn every_built_in_recipe_and_profile_is_listed_and_loads() {
    let world = World::without_toolchain();
    let listed = world.json("recipes");
    for (shelf, folder) in [
        ("recipes", "../recipes"),
        ("profiles", "../profiles"),
        ("patches", "../recipes/patches"),
    ] {
        let mut names: Vec<_> = each(&listed[shelf], "name")
            .iter()
            .map(|name| format!("{name}.toml"))
            .collect();
        names.sort();
        assert_eq!(
            names,
            names_in(fixture(folder))
                .into_iter()
                .filter(|name| name.contains('.'))
                .collect::<Vec<_>>()
        );
    }
    let profiles = each(&listed["profiles"], "name")
        .into_iter()
        .map(|name| format!("strix-halo+{name}"));
    for variant in each(&listed["recipes"], "name")
        .into_iter()
        .map(str::to_owned)
        .chain(profiles)
    {
        world
            .run(&format!("init {variant}.toml --from {variant}"))
            .ok();
        world
            .run(&format!(
                "schedule ./{variant}.toml --target gfx1151 --no-model --print"
            ))
            .ok();
    }
    assert!(
        read(world.path("box/strix-halo-2025-10.toml"))
            .contains("\nversion = \"7.10.0a20251017\"\n")
    );
}

#[test]
fn init_writes_a_recipe_for_this_machine_and_overwrites_nothing() {
    let world = World::new();
    world
        .gpu(RX_6700)
        .mirror
        .put("therock-dist-linux-gfx103X-all-10.0.0.tar.gz", "");

    world.run("init my.toml").ok();

    let plan = world.json("plan my.toml");
    assert_eq!(
        (&plan["targets"], each(&plan["patches"], "name")),
        (&json!(["gfx1031"]), vec!["fattn-occupancy"])
    );
    world.run("init my.toml").exits(2).says("already exists");
}

#[test]
fn a_variant_is_named_by_what_changes_it() {
    let world = World::new();
    world
        .mirror
        .put("therock-dist-linux-gfx110X-all-10.0.0.tar.gz", "");
    for (line, name) in [
        ("-p hip --target 'strix halo'", "box"),
        ("-p rocwmma -p hip", "box"),
        ("strix-halo+rocwmma", "strix-halo+rocwmma"),
        ("auto --target 'RX 7900 XTX'", "radeon-7000+gfx1100"),
        (
            "-p portable --ref b10043 --rocm 10.2",
            "box+portable@b10043-rocm-10.2",
        ),
    ] {
        assert_eq!(world.json(&format!("plan {line}"))["variant"], name);
    }
}

#[test]
fn a_profile_is_looked_for_beside_the_recipe_then_in_the_config_folder() {
    let world = World::new();
    let flags = || world.json("plan -p debug")["cmake_args"].to_string();
    assert!(flags().contains("RelWithDebInfo"));
    write(
        world.path(".config/rocbake/profiles/debug.toml"),
        "build.hip_flags = '-from-config'",
    );
    assert!(flags().contains("-from-config"));
    write(
        world.path("box/profiles/debug.toml"),
        "build.hip_flags = '-from-beside'",
    );
    assert!(flags().contains("-from-beside") && !flags().contains("-from-config"));
}

#[test]
fn two_files_may_not_share_a_name() {
    let world = World::new();
    world.run("fetch").ok();
    write(world.path("box/box.toml"), "targets = 'gfx1151'");
    world
        .run("fetch box.toml")
        .exits(2)
        .says("already belongs to")
        .says("name = ");
}

#[test]
fn credentials_reach_the_server_and_nothing_that_is_kept_or_shown() {
    let mut world = World::new();
    let url = world.mirror.url.replace("//", "//me:hunter2@");
    world
        .recipe(&format!("toolchain.mirror = '{url}?token=hunter2'"))
        .config("cache.remote = 'redis://u:hunter2@127.0.0.1:1'");

    for line in [
        "plan",
        "plan --json",
        "build -v",
        "show --json",
        "toolchains --remote --json",
        "bundle -o ../b.tar.gz",
    ] {
        world.run(line).ok().never_says("hunter2");
    }
    world
        .run(&format!("build --repo {url}none.git"))
        .exits(1)
        .never_says("hunter2");
    assert_eq!(
        world
            .program("grep")
            .args(["-rl", "hunter2", "rocbake.lock"])
            .arg(&world.store)
            .run()
            .stdout,
        ""
    );

    world.store = world.path("second");
    world.mirror.site().requests.clear();
    world.run("fetch --locked").ok();
    assert!(
        world
            .mirror
            .site()
            .requests
            .iter()
            .all(|it| it.contains("authorization: Basic") && it.contains("token=hunter2"))
    );
}
