//! Properties of a recording's file: it reads back whole, and a damaged one never passes.

use proptest::{collection::vec, prelude::*, sample::Index};
use serde_json::{Value, json};

use super::{any_map, seeded, word};
use crate::{
    history::{
        History,
        fixture::{Fixture, namespaced},
    },
    judge::{Policy, Verdict},
    recording::{Recording, StepKind},
    report::TrialReport,
};

const KINDS: [(&str, &str); 5] = [
    ("v1", "ConfigMap"),
    ("v1", "Secret"),
    ("v1", "Service"),
    ("apps/v1", "Deployment"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
];

/// Makes up to three objects of common kinds, with arbitrary content.
fn objects() -> impl Strategy<Value = Vec<Value>> {
    let object = |((api, kind), name, content): ((&str, &str), String, Value)| {
        namespaced(api, kind, &format!("o{name}"), json!({"spec": content, "data": content}))
    };
    vec((proptest::sample::select(KINDS.to_vec()), word(), any_map()).prop_map(object), 0..4)
}

/// Makes the recording of an install and of an upgrade that may fail.
fn recording() -> impl Strategy<Value = Recording> {
    (objects(), objects(), proptest::option::of(word())).prop_map(|(old, new, failure)| {
        let mut fixture = Fixture::helm();
        fixture.install(&Vec::from_iter(&old)).deliver(StepKind::Upgrade, "upgrade", &Vec::from_iter(&new));
        match failure {
            Some(message) => fixture.fail(&message).finished(),
            None => fixture.end().finished(),
        }
    })
}

/// The bytes of a recording's file.
fn written(recording: &Recording) -> Vec<u8> {
    let mut bytes = Vec::new();
    recording.write(&mut bytes).unwrap();
    bytes
}

/// The verdict on a recording's file, or `None` if the file is refused.
fn verdict(bytes: &[u8]) -> Option<Verdict> {
    Recording::read("r", bytes).ok().map(|recording| TrialReport::of(&recording, Policy::default()).judged.verdict)
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn it_reads_back_equal(recording in recording()) {
        prop_assert_eq!(Recording::read("r", &written(&recording)[..]).unwrap(), recording);
    }

    #[test]
    fn cut_anywhere_it_never_passes(recording in recording(), cut: Index) {
        let bytes = written(&recording);
        prop_assert_ne!(verdict(&bytes[..cut.index(bytes.len() - 1)]), Some(Verdict::Pass));
    }

    #[test]
    fn with_a_stray_control_byte_it_is_refused(recording in recording(), place: Index, byte in 0..9_u8) {
        let mut bytes = written(&recording);
        bytes.insert(place.index(bytes.len()), byte);
        prop_assert_eq!(verdict(&bytes), None);
    }
}

#[test]
fn a_recording_large_enough_to_be_parsed_in_halves_keeps_its_order() {
    let object =
        |number| namespaced("v1", "ConfigMap", &format!("o{number}"), json!({"data": {"a": "x".repeat(50_000)}}));
    let objects: Vec<Value> = (0..30).map(object).collect();
    let recording = Fixture::helm().install(&Vec::from_iter(&objects)).finished();
    assert!(Recording::read("r", &written(&recording)[..]).unwrap() == recording);
}

/// The text of a recording's file.
pub(super) fn as_text(recording: &Recording) -> String {
    String::from_utf8(written(recording)).unwrap()
}

/// The recording of an install of one ConfigMap.
fn small() -> Recording {
    Fixture::helm().install(&[&namespaced("v1", "ConfigMap", "a", json!({"data": {"b": "c\nd"}}))]).finished()
}

#[test]
fn a_recording_reads_back_whole_however_it_was_saved() {
    let text = as_text(&small());
    for text in [text.clone(), format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))] {
        assert_eq!(Recording::read("r", text.as_bytes()).unwrap(), small());
    }
}

#[test]
fn a_recording_cut_anywhere_is_refused_or_flawed() {
    let text = as_text(&small());
    for length in 0..text.trim_end().len() {
        if let Ok(recording) = Recording::read("r", &text.as_bytes()[..length]) {
            assert!(History::new(&recording).flaws[0].contains("cut short"), "at {length}");
        }
    }
}

#[test]
fn a_damaged_line_and_a_newer_format_are_named() {
    let error = |text: String| Recording::read("r", text.as_bytes()).unwrap_err().to_string();
    assert!(error(as_text(&small()).replacen("step_start", "nonsense", 1)).starts_with("r:2:"));
    assert!(error("{\"format\": 99}".into()).contains("format 99 is newer"));
}
