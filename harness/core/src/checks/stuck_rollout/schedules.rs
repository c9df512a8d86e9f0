//! CronJobs whose pods could never start. None fires in a trial, so the templates are judged.

use super::diagnosis::{self, ObstacleDiagnosis};
use crate::{
    checks::{CheckId, Finding, Severity, shared::image_answer},
    history::Step,
    pods::image_name_error,
    recording::{Declared, Obstacle, Provider, StepKind, Stuck, probe::ImageAnswer},
};

pub(super) fn findings(step: &Step) -> Vec<Finding> {
    let delivered = step.attempted().iter().filter(|(key, _)| key.is("batch", "CronJob") && step.succeeded());
    delivered.filter_map(|(_, declared)| finding(step, declared)).collect()
}

fn finding(step: &Step, declared: &Declared) -> Option<Finding> {
    let workload = declared.object.key();
    let live = step.after.get(&workload).filter(|live| !live.as_job().is_suspended())?;
    let pod = live.pod()?;
    let obstacle = pod.all_containers().find_map(|own| {
        // The recording may have a digest in the place of a part of the name.
        let image = own.image().filter(|image| !image.contains("<secret:"))?;
        let container = own.name().into();
        match image_answer(step, image).filter(|_| step.kind != StepKind::Rollback) {
            Some(ImageAnswer::Missing) => Some(Obstacle::MissingImage { container, image: image.into() }),
            Some(ImageAnswer::Found(found)) => {
                let user = found.refused_user().filter(|_| pod.relies_on_image_user(own))?.into();
                Some(Obstacle::ImageUser { container, image: image.into(), user })
            }
            _ => image_name_error(image).map(|_| Obstacle::InvalidImage { container, image: image.into() }),
        }
    })?;
    let stuck = Stuck { workload, obstacle, evidence: Provider::Nobody.into() };
    let ObstacleDiagnosis { headline, cause, for_author, for_deployer, .. } = diagnosis::of(step, &stuck, declared);
    let finding = Finding::new(CheckId::StuckRollout, Severity::Error, step, &stuck.workload, headline)
        .evidence(format!("After step {}, no Job of {} can start its pod.", step.name, stuck.workload))
        .cause(cause)
        .for_author(for_author)
        .for_deployer(for_deployer);
    Some(finding.template(Some(&declared.template)))
}
