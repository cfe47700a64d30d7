use proptest::prelude::*;

use super::*;
use crate::base::host::entries;
use crate::base::types::ModelChoice;

fn file(path: &str, size: u64) -> RepoFile {
    RepoFile {
        path: path.into(),
        size,
        blob: String::new(),
    }
}

fn offers(paths: &[&str]) -> Vec<Offer> {
    Offer::all_among(&Vec::from_iter(paths.iter().map(|path| file(path, 1))))
}

fn chosen<'a>(offers: &'a [Offer], label: &str) -> Option<&'a Offer> {
    Offer::choose(offers, &FileChoice::Quant(label.into()))
}

#[test]
fn each_name_for_a_real_repository_gives_its_file() {
    let mut names = 0;
    for listing in entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hubs")) {
        let mut files = Vec::new();
        for line in std::fs::read_to_string(listing).unwrap().lines() {
            match line.split_once(' ') {
                Some(("repo", _)) => files.clear(),
                Some(("file", rest)) => {
                    let (size, path) = rest.split_once(' ').unwrap();
                    files.push(file(path, (size.parse::<f64>().unwrap() * 1e9) as u64));
                }
                Some(("name", rest)) => {
                    let (typed, expected) = rest.split_once(" => ").unwrap();
                    let Ok(ModelChoice::Hub(name)) = typed.parse() else {
                        panic!("{typed} is taken for no name");
                    };
                    let offers = Offer::all_among(&files);
                    assert_eq!(
                        Offer::choose(&offers, &name.file).map_or("refuse", Offer::path),
                        expected,
                        "{typed}"
                    );
                    names += 1;
                }
                _ => {}
            }
        }
    }
    assert_eq!(names, 29);
}

#[test]
fn a_quant_is_matched_whole_and_is_the_last_precision_in_a_name() {
    let offers = offers(&[
        "M-Q6_K_L.gguf",
        "m.q6_k.gguf",
        "M-BF16-Q4_K_M.gguf",
        "M-MXFP4_MOE.gguf",
    ]);

    assert_eq!(
        Vec::from_iter(offers.iter().map(|it| &it.label)),
        ["Q6_K_L", "Q6_K", "Q4_K_M", "MXFP4_MOE"]
    );
    assert_eq!(chosen(&offers, "Q6_K").unwrap().path(), "m.q6_k.gguf");
    assert!(chosen(&offers, "Q4_K").is_none() && chosen(&offers, "BF16").is_none());
}

#[test]
fn the_projector_and_the_draft_are_those_that_llama_cpp_takes() {
    let offers = offers(&[
        "Q4/M-Q4_K_M.gguf",
        "mmproj-F16.gguf",
        "mmproj-BF16.gguf",
        "mmproj-F32.gguf",
        "MTP/mtp-M-BF16.gguf",
        "MTP/mtp-M-Q4_0.gguf",
    ]);

    assert_eq!(
        offers[0].projector.as_ref().unwrap().path,
        "mmproj-BF16.gguf"
    );
    assert_eq!(offers[0].draft("mtp-").unwrap().path, "MTP/mtp-M-Q4_0.gguf");
    assert!(offers[0].draft("dflash-").is_none());
}

/// A file, and whether it is the start of a whole model.
fn made_up_files() -> impl Strategy<Value = Vec<(RepoFile, bool)>> {
    let quant = prop::sample::select(vec!["Q4_K_M", "UD-Q4_K_M", "Q8_0", "BF16", "Mini"]);
    let group = (0..9_usize, quant, any::<bool>()).prop_map(|(kind, quant, is_in_a_folder)| {
        let folder = if is_in_a_folder {
            format!("{quant}/")
        } else {
            String::new()
        };
        let named = |name: &str, size| file(&format!("{folder}{}", name.replace('*', quant)), size);
        match kind {
            0..4 => vec![(named(&format!("{}M-*.gguf", DRAFTS[kind]), 900), false)],
            4 => vec![(named("mmproj-*.gguf", 900), false)],
            5 => vec![(named("H-*-00001-of-00002.gguf", 900), false)],
            6 => vec![
                (named("M-lora-*.gguf", 9), false),
                (named("Big-F32.gguf", 900), true),
            ],
            7 => vec![
                (named("W-*-00002-of-00002.gguf", 900), false),
                (named("W-*-00001-of-00002.gguf", 1), true),
            ],
            _ => vec![(named("M-mtp-*.gguf", 900), true)],
        }
    });
    prop::collection::vec(group, 0..8).prop_map(|groups| groups.concat())
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_name_gives_a_draft_a_projector_an_adapter_or_half_a_model(listing in made_up_files()) {
        let files = Vec::from_iter(listing.iter().map(|(file, _)| file.clone()));
        let offers = Offer::all_among(&files);
        let labels = ["Q4_K_M", "Q8_0", "BF16", "Mini", "mtp", "mmproj", "dspark", "lora", "H"];
        let mut choices = vec![FileChoice::Default];
        choices.extend(labels.map(|label| FileChoice::Quant(label.into())));
        choices.extend(files.iter().map(|file| FileChoice::Path(file.path.clone())));
        let is_whole = |path: &str| listing.iter().any(|(file, is_model)| file.path == path && *is_model);

        for offer in choices.iter().filter_map(|choice| Offer::choose(&offers, choice)) {
            prop_assert!(is_whole(offer.path()), "{}", offer.path());
        }
        for (file, _) in listing.iter().filter(|(_, is_model)| *is_model) {
            prop_assert!(offers.iter().any(|offer| offer.path() == file.path));
        }
    }
}
