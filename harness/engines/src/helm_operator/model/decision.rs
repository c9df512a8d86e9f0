//! What a pass does, as a pure function of what it finds.

/// What a pass finds before it changes anything.
#[derive(Clone, Debug, Default)]
pub struct Situation<'a> {
    /// Whether the custom resource has been deleted.
    pub deleting: bool,
    pub has_finalizer: bool,
    /// The name of the chart in the operator's folder.
    pub chart: &'a str,
    /// The name of the chart in Helm's storage.
    pub stored_chart: Option<&'a str>,
    /// The deployed revision's manifest.
    pub deployed: Option<&'a str>,
    /// The dry run's manifest or error, once it has been made.
    pub candidate: Option<Result<&'a str, &'a str>>,
}

/// What a pass does.
#[derive(Debug, PartialEq)]
pub enum OperatorAction {
    /// End with this error in the log, and nothing in the status.
    Refuse(String),
    Nothing,
    Uninstall,
    Install,
    /// Make the dry run, and ask again.
    DryRun,
    /// Report the resource as irreconcilable, with this error of the dry run.
    GiveUp(String),
    Upgrade,
    /// Restore the objects of the deployed manifest.
    CorrectDrift,
}

/// Chooses what a pass does in a situation.
pub fn decide(situation: &Situation) -> OperatorAction {
    if let Some(stored) = situation.stored_chart.filter(|stored| *stored != situation.chart) {
        return OperatorAction::Refuse(format!(
            "duplicate release name: the release is of chart \"{stored}\", not \"{}\"",
            situation.chart
        ));
    }
    match (situation.deployed, situation.candidate) {
        _ if situation.deleting && situation.has_finalizer => OperatorAction::Uninstall,
        _ if situation.deleting => OperatorAction::Nothing,
        (None, _) => OperatorAction::Install,
        (Some(_), None) => OperatorAction::DryRun,
        (Some(_), Some(Err(error))) => OperatorAction::GiveUp(error.into()),
        // The text counts, comments and all. The chart's version, its hooks and the values do not.
        (Some(deployed), Some(Ok(candidate))) if deployed != candidate => OperatorAction::Upgrade,
        (Some(_), Some(Ok(_))) => OperatorAction::CorrectDrift,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn installed() -> Situation<'static> {
        let stored_chart = Some("app");
        let deployed = Some("a: 1");
        Situation { has_finalizer: true, chart: "app", stored_chart, deployed, ..Situation::default() }
    }

    #[test]
    fn only_the_manifests_text_calls_for_an_upgrade() {
        let after = |candidate| decide(&Situation { candidate, ..installed() });
        assert_eq!(after(None), OperatorAction::DryRun);
        assert_eq!(after(Some(Ok("a: 1"))), OperatorAction::CorrectDrift);
        assert_eq!(after(Some(Ok("a: 1 # one"))), OperatorAction::Upgrade);
        assert_eq!(after(Some(Err("no"))), OperatorAction::GiveUp("no".into()));
    }

    #[test]
    fn a_release_with_no_deployed_revision_is_installed_afresh() {
        assert_eq!(decide(&Situation { deployed: None, ..installed() }), OperatorAction::Install);
    }

    #[test]
    fn a_deletion_needs_the_finalizer_and_the_same_chart() {
        let deleting = || Situation { deleting: true, ..installed() };
        assert_eq!(decide(&deleting()), OperatorAction::Uninstall);
        assert_eq!(decide(&Situation { has_finalizer: false, ..deleting() }), OperatorAction::Nothing);
        assert!(matches!(decide(&Situation { chart: "renamed", ..deleting() }), OperatorAction::Refuse(_)));
    }
}
