//! `rocbake models`, the right file for a name, and a first day in one command.

use super::models::{CACHED, User};
use crate::support::*;

const FILE: &str = "me/M-GGUF/M-Q4_K_M.gguf";

impl User {
    fn run(&self, line: &str) -> Run {
        self.command(line).run()
    }

    fn names(&self) -> Vec<String> {
        let listed = self.world.json("models");
        each(&listed, "name")
            .into_iter()
            .map(str::to_owned)
            .collect()
    }

    fn blobs(&self) -> usize {
        let mut blobs = names_in(self.world.path(CACHED).join("blobs"));
        blobs.retain(|name| name.len() == 64);
        blobs.len()
    }
}

#[test]
fn a_name_gives_the_same_file_whatever_the_cache_holds() {
    let user = User::new();
    user.hub.model("me/M-GGUF/M-uncensored-Q4_K_M.gguf", 4100);
    user.install("--model me/M-GGUF:uncensored-Q4_K_M", "")
        .run()
        .ok();

    user.install("--offline --model me/M-GGUF", "")
        .run()
        .exits(1);
    let changed = user.install("--model me/M-GGUF", "").run().ok();

    assert!(user.flag("-m").unwrap().ends_with("/M-Q4_K_M.gguf"));
    changed
        .says("me/M-GGUF:uncensored-Q4_K_M -> me/M-GGUF")
        .never_says("snapshots");
    user.run("service status")
        .ok()
        .says("me/M-GGUF\n")
        .never_says("snapshots");
    user.run("check --gate answers --model M-Q4_K_M")
        .ok()
        .says("right in");
}

#[test]
fn a_file_that_is_cut_short_comes_again_and_a_new_page_restarts_nothing() {
    let user = User::new();
    user.hub.model("me/M-GGUF/mmproj-F16.gguf", 1000);
    user.install("--model me/M-GGUF", "").run().ok();
    let model = user.flag("-m").unwrap();
    write(&model, "GGUF");

    user.install("--model me/M-GGUF", "").run().ok();
    user.hub.put("me/M-GGUF/README.md", "Hello again");

    user.install("--model me/M-GGUF", "")
        .run()
        .ok()
        .says("Nothing needed to change");
    assert_eq!(std::fs::metadata(model).unwrap().len(), 4000);
}

#[test]
fn the_draft_comes_with_the_flag_that_needs_it_and_goes_with_it() {
    let user = User::new();
    user.hub.model("me/M-GGUF/MTP/mtp-M-Q4_0.gguf", 500);
    user.install("--model me/M-GGUF", "").run().ok();
    assert_eq!(user.hub.bytes_sent(), 4000);

    user.run("service set -- --spec-type draft-mtp").ok();
    assert!(
        user.flag("--spec-draft-model")
            .unwrap()
            .ends_with("MTP/mtp-M-Q4_0.gguf")
    );

    user.run("service set --unset --spec-type").ok();
    assert_eq!(user.flag("--spec-draft-model"), None);
}

#[test]
fn an_expired_login_and_the_hubs_own_wait_do_not_stop_a_download() {
    let user = User::new();
    write(user.world.path(".cache/huggingface/token"), "hf_expired");
    user.hub.put("limited", "");

    user.install("--model me/M-GGUF", "").run().ok();

    assert_eq!(user.names(), ["me/M-GGUF"]);
}

#[test]
fn a_portals_page_keeps_what_has_come_which_can_be_listed_and_removed() {
    let user = User::new();
    user.hub
        .model("me/Big-GGUF/B-Q4_K_M.gguf", 40 << 20)
        .put("rate", "2000000");
    let mut download = user.install("--model me/Big-GGUF", "").start();
    let unfinished = || user.world.json("models")[0]["size"].as_u64().unwrap_or(0);
    wait_until("a part has come", || unfinished() > 1 << 20);
    download.kill().unwrap();
    download.wait().unwrap();
    let before = unfinished();
    user.hub.put("portal", "");

    user.install("--model me/Big-GGUF", "")
        .run()
        .exits(1)
        .says("may want you to log in");

    assert!(unfinished() >= before);
    user.run("models").ok().says("unfinished download");
    user.run("models remove me/Big-GGUF --yes").ok();
    assert!(user.names().is_empty());
}

#[test]
fn a_new_upload_replaces_the_old_one_only_if_it_answers_as_well() {
    let user = User::new();
    user.install("--model me/M-GGUF:Q4_K_M", "").run().ok();
    let old = user.flag("-m").unwrap();
    user.run("models update").ok().says("is up to date");
    user.hub.put(FILE, format!("{GGUF}babbles")).bytes_sent();

    user.run("models update --check")
        .ok()
        .says("has a new upload");
    assert_eq!(user.hub.bytes_sent(), 0);
    user.run("models update")
        .exits(1)
        .says("keeps its model")
        .says("a chat went wrong");
    assert_eq!(user.flag("-m").unwrap(), old);

    user.hub.put(FILE, format!("{GGUF}better"));
    user.run("models update me/M-GGUF:Q4_K_M")
        .ok()
        .says("Updated");

    assert!(read(user.flag("-m").unwrap()).ends_with("better"));
    assert!(!std::fs::exists(old).unwrap());
    user.run("models update").ok().says("is up to date");
}

#[test]
fn remove_asks_first_and_spares_what_is_in_use_or_shared() {
    let user = User::new();
    user.hub.model("me/M-GGUF/mmproj-F16.gguf", 1000);
    user.install("--model me/M-GGUF:Q8_0", "").run().ok();
    user.install("--model me/M-GGUF:Q4_K_M", "").run().ok();
    assert_eq!(user.world.json("models")[0]["used_by"], json!(["llama"]));
    assert_eq!(user.world.json("status")["disk"]["models"], 12_000);
    user.run("uninstall --dry-run")
        .ok()
        .says("me/M-GGUF:Q8_0 (7.81 KiB)");

    user.run("models remove me/M-GGUF:Q4_K_M --yes")
        .exits(2)
        .says("the service llama uses it");
    user.run("models remove me/M-GGUF --yes")
        .exits(2)
        .says("several models");
    user.run("models remove M-Q8_0")
        .exits(2)
        .says("not said yes");
    assert_eq!(user.blobs(), 4);
    user.run("models remove me/m-gguf:q8_0 --yes")
        .ok()
        .says("freed 7.81 KiB");

    assert_eq!(
        (user.names(), user.blobs()),
        (vec!["me/M-GGUF:Q4_K_M".to_owned()], 2)
    );
    user.run("service restart").ok();
    std::fs::remove_file(user.flag("-m").unwrap()).unwrap();
    user.run("doctor")
        .exits(1)
        .says("model of the service llama is gone");
}

#[test]
fn the_first_install_checks_the_name_and_then_builds_and_takes_a_pasted_line() {
    let user = User::new();
    user.run("uninstall --yes --keep-program").ok();
    user.world.mirror.site().tarball_bytes_sent = 0;

    user.install("--model me/M-GUFF", "")
        .run()
        .exits(2)
        .says("no model named");
    user.world.assert_nothing_downloaded();
    let line = format!(
        "service install -- ./build/bin/llama-server -hf me/M-GGUF --port {}",
        user.world.port
    );
    user.run(&line)
        .ok()
        .says("Downloading M-Q4_K_M.gguf")
        .says("The server is ready");

    assert_eq!(user.world.server()["alias"], "M-Q4_K_M");
    user.run(&line).ok().says("Nothing needed to change");
}

#[test]
fn a_model_that_a_service_reaches_through_a_link_or_a_stopped_routers_preset_stays() {
    let user = User::new();
    user.install("--model me/M-GGUF:Q4_K_M", "").run().ok();
    let inside_the_home = user
        .flag("-m")
        .unwrap()
        .replace(user.world.path("").to_str().unwrap(), "../");
    std::os::unix::fs::symlink(inside_the_home, user.world.path("box/link.gguf")).unwrap();
    write(
        user.world.path("box/preset.ini"),
        "[m]\nhf-repo = me/M-GGUF:Q4_K_M",
    );

    for change in [
        "service set --model link.gguf",
        "service stop",
        "service set -- --models-preset preset.ini",
    ] {
        user.run(change).ok();
        user.run("models remove me/M-GGUF:Q4_K_M --yes")
            .exits(2)
            .says("uses it");
    }
}
