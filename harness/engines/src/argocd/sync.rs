//! Tells from an Application's status how far a comparison, and the sync that it may start, have got.

use driftsim_core::object::items;
use serde_json::{Value, json};

use super::{
    application::{forget_operation, is_manual},
    status::App,
};
use crate::driver::{Retry, UnitProgress};

/// Argo CD is going in circles if it starts this many syncs after one request.
const MOST_OPERATIONS: usize = 3;

/// Argo CD reads the schemas whenever any CRD changes, which can be before the API server has published a new one's.
const UNKNOWN_SCHEMA: &str = "unable to resolve parseableType";
const MOST_SCHEMA_READS: usize = 4;

/// When driftsim does what `argocd app sync` does, once Argo CD has come to rest.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum SyncByHand {
    #[default]
    Never,
    /// Only an Application without automated sync is synced, and only if it is out of sync.
    IfManual,
    Always,
}

/// One request to Argo CD about an Application, and what has come of it so far.
#[derive(Debug, Default)]
pub(super) struct SyncRequest {
    pub by_hand: SyncByHand,
    /// A sync that adds CRDs changes what the chart is rendered for, so one self-heal still belongs to a delivery.
    pub may_self_heal: bool,
    /// The state of the last operation whose end has been followed by a comparison.
    pub seen_operation: Value,
    /// The number of operations that have ended since driftsim last asked for one.
    pub operations: usize,
    pub schema_reads: usize,
    /// A comparison that failed has been repeated in a settled cluster.
    pub has_compared_again: bool,
}

/// What is due for an Application.
#[derive(Debug, PartialEq)]
pub(super) enum SyncState {
    /// Nothing is due, and the Application has got this far.
    Reached(UnitProgress),
    /// The status is from before the operation, so a comparison is due.
    OperationEnded,
    SchemasAreStale,
    SyncIsDue,
    SelfHealIsDue,
}

impl SyncRequest {
    pub fn classify(&self, app: &App) -> SyncState {
        if let Some(progress) = progress_of_operation(app) {
            return SyncState::Reached(progress);
        }
        if *app.operation() != self.seen_operation && self.operations + 1 < MOST_OPERATIONS {
            return SyncState::OperationEnded;
        }
        let comparison_error = app.comparison_error();
        let lacks_schema = comparison_error.as_ref().is_some_and(|error| error.contains(UNKNOWN_SCHEMA));
        if lacks_schema && self.schema_reads < MOST_SCHEMA_READS {
            return SyncState::SchemasAreStale;
        }
        if app.last_sync_failed() {
            return SyncState::Reached(UnitProgress::Failed(app.sync_failure(), Retry::No));
        }
        // A failure to compare may pass. If it stays, it fails the request only where no sync has succeeded.
        if let Some(error) = app.failure().or(comparison_error.filter(|_| !self.has_compared_again)) {
            return SyncState::Reached(UnitProgress::Failed(error, Retry::Later));
        }
        let is_manual = is_manual(&app.0["spec"]);
        match self.by_hand {
            SyncByHand::Always => SyncState::SyncIsDue,
            SyncByHand::IfManual if is_manual && app.is_out_of_sync() => SyncState::SyncIsDue,
            _ if self.may_self_heal && app.self_heals() && app.is_out_of_sync() => SyncState::SelfHealIsDue,
            _ => SyncState::Reached(UnitProgress::Ready),
        }
    }
}

/// Returns the progress of a running operation or comparison, or `None` if Argo CD has finished both.
fn progress_of_operation(app: &App) -> Option<UnitProgress> {
    if app.awaits_retry() && !app.is_retry_due() {
        let limit = app.operation()["operation"]["retry"]["limit"].as_i64();
        let retry = if limit.is_some_and(i64::is_negative) { Retry::Endless } else { Retry::Later };
        return Some(UnitProgress::Failed(app.sync_failure(), retry));
    }
    if app.is_waiting() {
        return Some(UnitProgress::Waiting(format!("the sync cannot go on: {}", app.message())));
    }
    // Argo CD starts a sync before it writes the comparison that called for it.
    (app.is_operating() || !app.is_compared()).then_some(UnitProgress::Working)
}

/// Writes what `argocd app sync` asks for. It prunes only where an automated sync would.
pub(super) fn request_plain_sync(app: &mut Value) {
    let policy = &app["spec"]["syncPolicy"];
    let prune = !is_manual(&app["spec"]) && policy["automated"]["prune"] == true;
    app["operation"] = json!({
        "initiatedBy": {"username": "driftsim"},
        "retry": policy["retry"].as_object().cloned().unwrap_or_default(),
        "sync": {"prune": prune, "syncOptions": items(&policy["syncOptions"])},
    });
    forget_operation(app);
}

#[cfg(test)]
mod tests {
    use driftsim_core::values::merge;

    use super::*;
    use crate::argocd::application::{LONG_AGO, REFRESH};

    /// Returns a compared, self-healing Application with `changes` merged into it.
    fn app(changes: &[&Value]) -> App {
        let mut app = json!({
            "spec": {"source": {"targetRevision": "a"}, "syncPolicy": {"automated": {"selfHeal": true}}},
            "status": {"sync": {"status": "Synced", "comparedTo": {"source": {"targetRevision": "a"}}}},
        });
        for change in changes {
            merge(&mut app, change);
        }
        App(app.into())
    }

    fn operation(state: Value) -> Value {
        json!({"status": {"operationState": state}})
    }

    fn failed(message: &str, retry: Retry) -> SyncState {
        SyncState::Reached(UnitProgress::Failed(message.into(), retry))
    }

    #[test]
    fn a_running_operation_works_waits_or_awaits_its_retry() {
        let running = json!({"operation": {}});
        let waiting = operation(json!({"phase": "Running", "message": "waiting for a hook"}));
        let refreshing = json!({"metadata": {"annotations": {REFRESH: "normal"}}});
        let pausing = operation(json!({"phase": "Running", "message": "no", "finishedAt": "2027-01-01T00:00:00Z"}));
        let unlimited = operation(json!({"operation": {"retry": {"limit": -1}}}));
        let backdated = operation(json!({"finishedAt": LONG_AGO}));
        let working = || SyncState::Reached(UnitProgress::Working);
        let stuck = SyncState::Reached(UnitProgress::Waiting("the sync cannot go on: waiting for a hook".into()));
        for (changes, expected) in [
            (vec![&running], working()),
            (vec![&refreshing], working()),
            (vec![&running, &waiting], stuck),
            (vec![&running, &waiting, &refreshing], working()),
            (vec![&running, &pausing], failed("no", Retry::Later)),
            (vec![&running, &pausing, &unlimited], failed("no", Retry::Endless)),
            (vec![&running, &pausing, &backdated], working()),
        ] {
            assert_eq!(SyncRequest::default().classify(&app(&changes)), expected, "{changes:?}");
        }
    }

    #[test]
    fn an_operation_is_followed_by_a_comparison_until_they_go_in_circles() {
        let synced = app(&[&operation(json!({"phase": "Succeeded"}))]);
        let after = |operations| SyncRequest { operations, ..SyncRequest::default() }.classify(&synced);
        assert_eq!(after(1), SyncState::OperationEnded);
        assert_eq!(after(2), SyncState::Reached(UnitProgress::Ready));
    }

    #[test]
    fn a_lasting_failure_to_compare_fails_only_what_has_not_synced() {
        let error = json!({"status": {"conditions": [{"type": "ComparisonError", "message": "no"}]}});
        let synced = app(&[&error, &operation(json!({"phase": "Succeeded"}))]);
        let classify = |app: &App, has_compared_again| {
            SyncRequest { has_compared_again, seen_operation: app.operation().clone(), ..SyncRequest::default() }
                .classify(app)
        };
        assert_eq!(classify(&synced, false), failed("ComparisonError: no", Retry::Later));
        assert_eq!(classify(&synced, true), SyncState::Reached(UnitProgress::Ready));
        assert_eq!(classify(&app(&[&error]), true), failed("ComparisonError: no", Retry::Later));
    }

    #[test]
    fn what_is_out_of_sync_is_synced_or_healed_only_if_the_request_allows_it() {
        let differs = json!({"status": {"sync": {"status": "OutOfSync"}}});
        let manual = json!({"spec": {"syncPolicy": {"automated": {"enabled": false}}}});
        let ready = || SyncState::Reached(UnitProgress::Ready);
        for (changes, by_hand, may_self_heal, expected) in [
            (vec![], SyncByHand::Always, false, SyncState::SyncIsDue),
            (vec![&manual], SyncByHand::IfManual, true, ready()),
            (vec![&manual, &differs], SyncByHand::IfManual, true, SyncState::SyncIsDue),
            (vec![&manual, &differs], SyncByHand::Never, true, ready()),
            (vec![&differs], SyncByHand::IfManual, true, SyncState::SelfHealIsDue),
            (vec![&differs], SyncByHand::Never, false, ready()),
        ] {
            let request = SyncRequest { by_hand, may_self_heal, ..SyncRequest::default() };
            assert_eq!(request.classify(&app(&changes)), expected, "{changes:?} {request:?}");
        }
    }
}
