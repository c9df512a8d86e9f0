//! Workloads that keep their claim, and may no longer be able to open what is on it.

use super::mounts::{Mount, mounts};
use crate::{
    checks::{
        CheckId, Finding, Judgement, Severity,
        shared::{deliveries, template_of},
    },
    history::{History, Step},
    object::{Object, ObjectKey, views::ContainerView},
    products::{Database, upgrades_database},
    recording::StepKind,
};

pub(super) fn check(history: &History, judgement: &mut Judgement) {
    for (step, release) in deliveries(history).filter(|(step, _)| step.kind == StepKind::Upgrade && step.succeeded()) {
        for key in
            step.declared(release).into_iter().flat_map(|objects| objects.keys()).filter(|key| key.group == "apps")
        {
            let Some(old) = step.before.get(key) else { continue };
            let Some(new) = step.after.get(key) else { continue };
            let before = mounts(old);
            let after = mounts(new);
            let found = after.iter().find_map(|now| {
                let claim = now.first_claim().filter(|claim| step.before.contains_key(claim) && !now.read_only)?;
                let is_same = |then: &&Mount| {
                    then.uses(&claim) && then.sub_path == now.sub_path && then.container.name() == now.container.name()
                };
                let then = before.iter().find(is_same).filter(|_| is_main(new, now.container))?;
                major_version(step, then, now, &claim).or_else(|| owner(step, then, now, &after, &claim))
            });
            if let Some(finding) = found {
                judgement.report_once(finding.template(template_of(history, step, new)));
            }
        }
    }
}

/// Whether the container is one of the workload's ordinary ones, and no init container.
fn is_main(workload: &Object, container: ContainerView) -> bool {
    workload.pod().is_some_and(|pod| pod.containers().any(|own| own == container))
}

/// The database in a container's image, and the major version in its tag.
fn database(container: ContainerView) -> Option<(&'static Database, u64)> {
    let database = Database::in_image(container.image_name())?;
    let tag = container.image_tag()?.trim_start_matches('v');
    let major = tag.split(|letter: char| !letter.is_ascii_digit()).next()?;
    Some((database, major.parse().ok()?))
}

/// The finding for a database that goes to another major version on the same claim, with nothing to migrate it.
fn major_version(step: &Step, then: &Mount, now: &Mount, claim: &ObjectKey) -> Option<Finding> {
    let (old_database, old) = database(then.container)?;
    let (new_database, new) = database(now.container)?;
    let migrates = |object: &Object| upgrades_database(&object.as_any().spec().to_string());
    if old_database != new_database
        || old == new
        || step.attempted().values().any(|declared| migrates(&declared.object))
    {
        return None;
    }
    let name = new_database.name;
    let harm = match new_database.refuses_other_majors {
        true => "It cannot use the files of another major version, so it refuses to start or starts empty.",
        false => "It may refuse the old files, or convert them so that no rollback can read them.",
    };
    let headline = "A database moves to another major version without its data migrated";
    let finding = Finding::new(CheckId::DataLoss, Severity::Warning, step, claim, headline)
        .evidence(format!(
            "{} goes from {name} {old} to {new} on {claim}, and nothing \
            migrates the data.",
            now.workload.key()
        ))
        .cause(format!("The image holds another major version of {name}. {harm}"))
        .for_author("Keep the old major version for existing installs, or ship a migration and announce it.")
        .for_deployer(
            "Keep the claim. Pin the image to the old major version, or take a backup and migrate as the \
            database's own guide says.",
        );
    Some(finding)
}

/// The user as whom the mount's container runs, if the manifest names one.
fn user(mount: &Mount) -> Option<u64> {
    mount.container.user().or_else(|| mount.workload.pod()?.user())
}

/// The finding for a container that runs as another user on the same claim, with nothing to change the files' owner.
fn owner(step: &Step, then: &Mount, now: &Mount, all: &[Mount], claim: &ObjectKey) -> Option<Finding> {
    let new = user(now).filter(|new| *new != 0 && Some(*new) != user(then))?;
    if all.iter().any(|other| other.uses(claim) && other.container.0.to_string().contains("chown")) {
        return None;
    }
    let old = user(then).map_or("its image's user".into(), |id| format!("user {id}"));
    let headline = "A workload runs as another user, and may be unable to open its files";
    let finding = Finding::new(CheckId::DataLoss, Severity::Warning, step, claim, headline)
        .evidence(format!("{} wrote its files on {claim} as {old}, and now runs as user {new}.", now.workload.key()))
        .cause("Nothing changes their owner, since `fsGroup` changes only their group.")
        .for_author("Keep the old user, or change the files' owner in an init container.")
        .for_deployer(
            "Keep the claim. Set `runAsUser` back to the old user, or change the files' owner before the \
            new pods start.",
        );
    Some(finding)
}
