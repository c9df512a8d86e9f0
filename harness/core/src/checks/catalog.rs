//! The list of all checks.

use std::{sync::Mutex, thread};

use super::{Check, CheckId, Judgement};
use crate::history::History;

/// What every check says, in the catalog's order. No check reads another's findings, so two run at a time.
pub fn all_checks(history: &History) -> Judgement {
    let mut said: Vec<Judgement> = CheckId::ALL.iter().map(|_| Judgement::default()).collect();
    let queue = Mutex::new(CheckId::ALL.iter().zip(&mut said));
    let work = || {
        while let Some((id, own)) = { queue.lock().unwrap().next() } {
            (id.check().run)(history, own);
        }
    };
    thread::scope(|scope| {
        scope.spawn(work);
        work();
    });
    said.into_iter().fold(Judgement::default(), |mut all, own| {
        all.findings.extend(own.findings);
        all.unknown.extend(own.unknown);
        all.not_checked.extend(own.not_checked);
        all
    })
}

impl CheckId {
    /// The check that has this id.
    pub fn check(self) -> &'static Check {
        match self {
            Self::LeakedWebhook => &super::leaked_webhook::CHECK,
            Self::OrphanedCrd => &super::orphaned_crd::CHECK,
            Self::DeleteRecreate => &super::delete_recreate::CHECK,
            Self::EndlessUpgrade => &super::endless_upgrade::CHECK,
            Self::DataLoss => &super::data_loss::CHECK,
            Self::UnreachableWebhook => &super::unreachable_webhook::CHECK,
            Self::BreakingCrd => &super::breaking_crd::CHECK,
            Self::StaleCrd => &super::stale_crd::CHECK,
            Self::StuckDeletion => &super::stuck_deletion::CHECK,
            Self::OwnershipConflict => &super::ownership_conflict::CHECK,
            Self::Drift => &super::drift::CHECK,
            Self::IgnoredValues => &super::ignored_values::CHECK,
            Self::VersionMismatch => &super::version_mismatch::CHECK,
            Self::BrokenReference => &super::broken_reference::CHECK,
            Self::DeniedRequest => &super::denied_request::CHECK,
            Self::StuckRollout => &super::stuck_rollout::CHECK,
            Self::Downtime => &super::downtime::CHECK,
            Self::StaleConfig => &super::stale_config::CHECK,
            Self::FailedStep => &super::failed_step::CHECK,
            Self::LeakedObject => &super::leaked_object::CHECK,
            Self::UpgradeResidue => &super::upgrade_residue::CHECK,
            Self::FailedAssertion => &super::failed_assertion::CHECK,
        }
    }
}
