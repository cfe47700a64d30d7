//! Which GPUs `run` and the .env files hide.

use crate::support::*;

#[test]
fn run_and_the_env_files_agree_on_whether_a_recipe_picks_its_gpus() {
    let world = World::new();
    world.gpu(RAPHAEL).gpu(RX_7900);

    for (variable, hides) in [
        ("GGML_VK_VISIBLE_DEVICES", true),
        ("GPU_DEVICE_ORDINAL", false),
    ] {
        world
            .recipe(&format!(
                "targets = []\ntoolchain.family = 'gfx1151'\nenv.{variable} = '0'"
            ))
            .build("");

        let run = world.run("run env").ok();
        let file = read(world.store.join("current.env"));
        for shown in [&run.stdout, &file] {
            assert_eq!(
                shown.contains("ROCR_VISIBLE_DEVICES=1\n"),
                hides,
                "{variable}: {shown}"
            );
        }
    }
}
