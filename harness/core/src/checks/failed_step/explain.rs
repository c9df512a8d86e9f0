//! The harm, the cause in our own words and the usual remedies of each class of refusal.

use super::{Class, StepRefusal, diagnosis::Diagnosis, fields, immutable, unserved, values, waiting};
use crate::{
    checks::{
        Cause, Topic,
        shared::{FailureAccount, advice, code_list, crd_of, last_declared, list, named_backend},
    },
    history::{History, Provenance, Step},
    object::ObjectKey,
    recording::Role,
};

/// The diagnosis of a refusal, by its class and by the part that values have in it.
pub(super) fn diagnosis(history: &History, step: &Step, refusal: &StepRefusal) -> Diagnosis {
    values::refine(step, refusal, by_class(history, step, refusal))
}

/// The diagnosis of a step that failed because a container of the Job or bare pod `task` did.
pub(super) fn failed_task(task: &ObjectKey, account: &FailureAccount) -> Diagnosis {
    let told = Diagnosis::new("failed container", "fails because a container does", &account.cause);
    let causes = vec![Cause(task.clone(), Topic::Container)];
    Diagnosis { causes, ..told.remedies(account.for_author, account.for_deployer) }
}

fn by_class(history: &History, step: &Step, refusal: &StepRefusal) -> Diagnosis {
    let key = refusal.object.as_ref();
    let text = refusal.text;
    let subject = key.map_or("an object".into(), ToString::to_string);
    match refusal.class {
        Class::Immutable => immutable::diagnosis(history, step, refusal, &subject),
        Class::Ownership => {
            let cause = key
                .map(|key| format!("{key} exists already and Helm will not adopt it: {}.", owner(history, step, key)));
            Diagnosis::new(
                "ownership",
                "is refused because one of its objects exists already",
                cause.unwrap_or_default(),
            )
            .remedies(
                "Tell users in the upgrade notes to hand the object over. If it is meant to be another object, give \
                 it a name of its own.",
                format!(
                    "{} The release then overwrites it, and deletes it on uninstall, so save what only it holds.",
                    advice::adopt(step)
                ),
            )
        }
        Class::ApplyConflict => {
            let (manager, fields) = fields::conflict(text);
            let cause = manager.filter(|_| !fields.is_empty()).map(|manager| {
                format!(
                    "The step sets {} of {subject}, which {manager} has written since \
                    and now owns.",
                    code_list(&fields)
                )
            });
            let told = Diagnosis::new(
                "apply conflict",
                "is refused because another writer owns a field",
                cause.unwrap_or_default(),
            );
            Diagnosis {
                fields,
                ..told.remedies("Leave the field out of the template.", advice::resolve_conflict(step))
            }
        }
        Class::LostDependency => {
            let remedy = "Take the removed unit out of `dependsOn` in the same change, or keep that unit.";
            let cause = "Flux waits for every unit in `dependsOn`, also for one that no longer exists.";
            Diagnosis::new("lost dependency", "stops a unit that depends on a removed one", cause)
                .remedies(remedy, remedy)
        }
        Class::Resize => Diagnosis::new(
            "claim cannot grow",
            "is refused because a volume cannot be resized",
            format!("The step asks for more storage in {subject}, and its storage class does not allow that."),
        )
        .remedies(
            "Keep the old size for existing installs.",
            "Set the old size in the values, or set `allowVolumeExpansion: true` on the class if its \
             driver supports it.",
        ),
        Class::TooLarge => too_large(step, text, &subject),
        Class::Unserved => unserved::diagnosis(history, step, refusal),
        Class::Webhook => webhook(step, text, &subject),
        Class::Policy => {
            let name = text.split_once("ValidatingAdmissionPolicy '").and_then(|(_, rest)| rest.split('\'').next());
            let cause = format!("The admission policy {} does not allow {subject}.", name.unwrap_or("of the cluster"));
            Diagnosis::new("admission policy", "is refused by an admission policy", cause).remedies(
                "Give the object what the policy's message asks for, or a value by which users can.",
                "Set the values that give the object what the policy's message asks for, or have it exempted.",
            )
        }
        Class::Quota => Diagnosis::new(
            "quota",
            "is refused by a quota",
            format!("{subject} does not fit into its namespace's quota."),
        )
        .remedies("Ask for less.", "Raise the quota first, or remove what the namespace no longer needs."),
        Class::Render => render(step, refusal),
        Class::Invalid => invalid(step, refusal, &subject),
        Class::Locked => Diagnosis::new(
            "release locked",
            "is refused because the release is locked",
            "An earlier operation was cut off and left its revision pending, which Helm takes for one still running.",
        )
        .remedies(
            "Keep hooks and rollouts short, so that a timeout is less likely to cut an operation off.",
            "Run `helm rollback` to the last deployed revision, and try again. That deletes what only the pending \
             revision has, so first save the data on any new claim.",
        ),
        Class::Waiting => waited(history, step, key),
        Class::Other => {
            let read = "Read the message, and the programs' logs that `--out` saves.";
            Diagnosis { harm: "fails", ..Diagnosis::default() }.remedies(read, read)
        }
    }
}

/// Why an existing object is not the release's, as a clause.
fn owner(history: &History, step: &Step, key: &ObjectKey) -> String {
    match (last_declared(history, step, key), step.before.get(key).map(|object| history.provenance(object))) {
        (Some((_, old)), _) if old.role == Role::CrdFolder => {
            format!("it was installed from `crds/` ({}), where objects get no ownership metadata", old.template)
        }
        (Some((_, old)), _) if old.role == Role::Hook => {
            "it was created as a hook, and hooks get no ownership metadata".into()
        }
        (Some((release, _)), _) if Some(release) != step.unit.as_deref() => {
            format!("it belongs to release {release}")
        }
        (_, Some(Provenance::User)) => "the user created it".into(),
        (_, Some(Provenance::Controller { client })) => format!("the controller {client} created it at run time"),
        _ => "it lacks this release's ownership metadata".into(),
    }
}

fn render(step: &Step, refusal: &StepRefusal) -> Diagnosis {
    if step.chart.is_none() {
        return Diagnosis::new("render error", "fails before anything is applied", "The source does not render.")
            .remedies(
                "Correct the file that the message names.",
                "Stay on a revision that renders until the file is corrected.",
            );
    }
    let place = refusal.template().map(|template| format!(" in `{template}`")).unwrap_or_default();
    const COMPARE: &str =
        "Compare your values with this version's `values.yaml`; `helm template --debug` shows the place.";
    let (for_author, for_deployer) = match refusal.text {
        text if text.contains("nil pointer") => {
            ("Let the template cope with the missing key, as in `(.Values.a).b` or with `dig`.", COMPARE)
        }
        // These are Helm's words for a `fail` or a `required`.
        text if text.contains("execution error at") => (
            "Keep accepting the values that worked, or give the change in the upgrade notes.",
            "Change your values as the chart's message asks.",
        ),
        _ => ("Correct the template; `helm template --debug` with the same values shows the place.", COMPARE),
    };
    let cause = format!("The chart does not render with these values{place}.");
    Diagnosis::new("render error", "fails before anything is applied", cause).remedies(for_author, for_deployer)
}

fn invalid(step: &Step, refusal: &StepRefusal, subject: &str) -> Diagnosis {
    let key = refusal.object.as_ref();
    let fields = Vec::from_iter(fields::blamed(refusal.text));
    let flaw = fields::flaw(refusal.text).map(|flaw| format!(": {flaw}")).unwrap_or_default();
    if refusal.text.contains("rollingUpdate: Forbidden") && key.is_some_and(|key| step.before.contains_key(key)) {
        let cause = format!(
            "The step changes the strategy of {subject}, but leaves the `rollingUpdate` that Kubernetes filled in as a \
             default. A server-side apply removes only what its own manager wrote."
        );
        let told = Diagnosis::new("strategy changed", "is refused because it changes a workload's strategy", cause)
            .remedies(
                "Keep the strategy, or give users the patch in the upgrade notes. If the template itself has both, \
             remove its `rollingUpdate`.",
                "Patch the live object to the new `type` and `rollingUpdate: null` before the upgrade.",
            );
        return Diagnosis { fields, ..told };
    }
    let crd = key.and_then(|key| if key.is_crd() { Some(key.clone()) } else { Some(crd_of(key, &step.after)?.key()) });
    let for_deployer = match key {
        Some(key) if key.is_crd() => {
            "Migrate the objects that are stored in the old form first, or stay on the old version.".into()
        }
        _ if crd.is_some() => format!("Check that the live CRD is this version's. {}", advice::apply_crds(step)),
        _ => advice::patch(step, "correct the field"),
    };
    let cause = format!("The API server does not accept {subject} as it is written{flaw}.");
    let told = Diagnosis::new("invalid object", "is refused because an object is not valid", cause)
        .remedies("Correct the field that the message names.", for_deployer);
    Diagnosis { fields, causes: crd.into_iter().map(|crd| Cause(crd, Topic::Schema)).collect(), ..told }
}

fn too_large(step: &Step, text: &str, subject: &str) -> Diagnosis {
    let told = |cause: String| Diagnosis {
        fields: fields::blamed(text).into_iter().collect(),
        ..Diagnosis::new("too large", "is refused because an object exceeds a size limit", cause)
    };
    if text.contains("metadata.annotations: Too long") {
        told(format!(
            "Client-side apply copies all of {subject} into an annotation, and `metadata.annotations` may \
            hold only 256 KiB."
        ))
        .remedies(
            "Shorten it, or annotate it with `argocd.argoproj.io/sync-options: ServerSideApply=true`.",
            advice::apply_on_server(step),
        )
    } else if text.contains("sh.helm.release.") {
        told("Helm stores the whole chart and its manifest in one Secret, which may hold only 1 MiB.".into()).remedies(
            "Leave files out with `.helmignore`. A CRD that leaves the templates is deleted with all its \
             objects, so annotate \
             large ones with `helm.sh/resource-policy: keep` one release before you move them into a chart \
             of their own.",
            "Use a version that fits, or a copy without the files that you do not need. No patch of the rendering \
             shrinks the stored chart.",
        )
    } else {
        told(format!("The API server's limit on size is exceeded by {subject}."))
            .remedies("Shorten the field, or split the object.", advice::patch(step, "shorten the field"))
    }
}

fn webhook(step: &Step, text: &str, subject: &str) -> Diagnosis {
    let backend = named_backend(text, step).map(|object| object.key());
    let webhook = backend.as_ref().map_or("A webhook".into(), |key| format!("The webhook of {key}"));
    if text.contains("denied the request") {
        return Diagnosis::new(
            "webhook",
            "is refused by an admission webhook",
            format!("{webhook} denied the write to {subject}."),
        )
        .remedies(
            "Change the object so that the webhook admits it.",
            "Set values that the webhook admits, or have its owner exempt the object.",
        );
    }
    let cause = format!("{webhook} must answer for {subject}, and could not be reached.");
    let told = Diagnosis::new("webhook", "is refused because a webhook is down", cause).remedies(
        "Keep the release's own objects out of its webhook with a `namespaceSelector` or `objectSelector`, so \
         that it can be \
         repaired while the webhook is down.",
        "Bring the webhook's server back. Without an admission webhook's configuration, writes go unchecked, \
         so delete that \
         only as a last resort, and never a CRD, which takes its objects with it.",
    );
    Diagnosis { causes: backend.iter().map(|key| Cause(key.clone(), Topic::Backend)).collect(), ..told }
}

/// The diagnosis of a step that ran out of time, perhaps while it waited for the object `awaited`.
fn waited(history: &History, step: &Step, awaited: Option<&ObjectKey>) -> Diagnosis {
    let pending = waiting::pending(history, step);
    if let Some(job) = awaited.filter(|key| pending.is_empty() && waiting::has_expired(step, key)) {
        let cause = format!(
            "{job} completed, and Kubernetes deleted it for its `ttlSecondsAfterFinished` before {} had seen that.",
            step.engine_name()
        );
        return Diagnosis::new("expired Job", "waits for a Job that is gone", cause).remedies(
            "Give the Job a `ttlSecondsAfterFinished` of a minute or more, or none.",
            "Raise the Job's `ttlSecondsAfterFinished` if a value sets it. A newer Argo CD, such as 3.4, holds \
             its hooks with a finalizer.",
        );
    }
    let states = list(pending.iter().map(|(key, state)| format!("{key} ({state})")));
    let held = pending.iter().filter(|(key, _)| waiting::is_held(step, key));
    let cause =
        if pending.is_empty() { states } else { format!("When it ended, these had not come to rest: {states}.") };
    let told = Diagnosis::new("waited in vain", "never finishes", cause)
        .remedies("Find out why the object does not become ready or go away.", advice::wait_longer(step));
    Diagnosis { causes: held.map(|(key, _)| Cause((*key).clone(), Topic::Stuck)).collect(), ..told }
}
