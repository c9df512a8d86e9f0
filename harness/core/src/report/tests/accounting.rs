//! A run passes only if it accounts for each part of the change.

use super::*;

fn file(name: &str, status: Coverage, reason: &str) -> Account {
    Account { subject: Changed::File(name.into()), status, reason: reason.into() }
}

#[test]
fn a_change_that_deploys_nothing_passes_and_says_why() {
    let report = Report::of_change(
        "main",
        Vec::new(),
        Vec::new(),
        vec![file("README.md", Coverage::DeploysNothing, "no unit reads it")],
    );
    assert_eq!(report.verdict(), Verdict::Pass);
    assert!(report.markdown(TextOptions::default()).contains("README.md: no unit reads it"));
    assert_eq!(
        serde_json::to_value(&report).unwrap()["accounting"],
        json!([{"file": "README.md", "status": "deploys_nothing", "reason": "no unit reads it"}])
    );
}

#[test]
fn one_untested_file_keeps_a_run_from_passing() {
    let untested = |name| file(name, Coverage::Untested, "the root cannot be loaded");
    let report = Report::of_change("main", Vec::new(), Vec::new(), vec![untested("a.yaml"), untested("b.yaml")]);
    assert_eq!(report.verdict(), Verdict::Inconclusive);
    assert_eq!(report.inconclusive, ["a.yaml, b.yaml: not tested, because the root cannot be loaded"]);
    assert!(!report.unchanged && report.remarks.is_empty());
}
