//! The harm, the cause in our own words and the usual remedies of each obstacle of a pod.

use crate::{
    checks::shared::{FailureAccount, actor, advice, hook_annotation, quote},
    history::Step,
    pods::ImageName,
    recording::{Declared, Need, Obstacle, Provider, Role, Stuck},
};

const BY_HAND: &str = "Say so in the upgrade notes if the users are to bring it, and give it to the trial under \
    `prerequisites` or in an `apply` step.";
const SUPPLY: &str = "Supply it yourself before this step.";
const READ: &str = "Read the pod's log and the Events, which `--out` saves.";
const DO_NOT_COME_UP: &str = "Pods do not come up";
const MISCONFIGURED: &str = "Pods never become ready, because a container is misconfigured";

/// One obstacle in a finding's words.
pub(super) struct ObstacleDiagnosis {
    pub headline: &'static str,
    pub cause: String,
    /// The words of the API server, the scheduler or the kubelet.
    pub said: Option<String>,
    pub for_author: String,
    pub for_deployer: String,
}

/// The diagnosis of a stuck workload, whose template is `declared`.
pub(super) fn of(step: &Step, stuck: &Stuck, declared: &Declared) -> ObstacleDiagnosis {
    let workload = &stuck.workload;
    let patch =
        |aim| if declared.role == Role::Hook { advice::patch_source(step, aim) } else { advice::patch(step, aim) };
    let (headline, cause, said, for_author, for_deployer) = match &stuck.obstacle {
        Obstacle::Lacks(need) => return lack(step, stuck, declared, need),
        // Only a registry has a port, so a second one stands in front of it.
        Obstacle::InvalidImage { container, image }
            if ImageName::of(image).path.rsplit_once('/').is_some_and(|(folders, _)| folders.contains(':')) =>
        {
            (
                "Pods cannot start, because an image's name is not valid",
                format!(
                    "Its container {container} has the image `{}`, which names two registries.",
                    image.replace('`', "'")
                ),
                None,
                "Leave the registry empty by default, or `fail` if the repository starts with a host.",
                "Move your registry from the value for the repository to the chart's value for the registry.".into(),
            )
        }
        Obstacle::InvalidImage { container, image } => (
            "Pods cannot start, because an image's name is not valid",
            format!(
                "Its container {container} has the image `{}`, which no kubelet can parse.",
                image.replace('`', "'")
            ),
            None,
            "Correct the name. Look for a value that is empty, and quote a tag that YAML reads as a number.",
            "Set the image's repository and tag, with the tag in quotes.".into(),
        ),
        Obstacle::MissingImage { container, image } => (
            "Pods cannot start, because an image does not exist",
            format!("Its container {container} has the image `{image}`, which its registry does not have."),
            None,
            "Push the image, or name one that exists.",
            "Set the image's repository and tag to one that exists, in your own mirror if need be.".into(),
        ),
        Obstacle::ImageUser { container, image, user } => (
            MISCONFIGURED,
            match user.as_str() {
                "" | "0" => {
                    format!("Its container {container} has `runAsNonRoot`, and the image `{image}` runs as root.")
                }
                name => format!(
                    "Its container {container} has `runAsNonRoot`, and the image `{image}` runs as {}. A kubelet accepts \
                     only a number there.",
                    name.replace('`', "'")
                ),
            },
            None,
            "Set `runAsUser` to a number other than 0, or give the image such a `USER`.",
            patch("give the container a `runAsUser`"),
        ),
        Obstacle::RunsAsRoot { container } => (
            MISCONFIGURED,
            format!("Its container {container} has `runAsUser: 0`, and `runAsNonRoot` forbids that."),
            None,
            "Run the container as another user, or set `runAsNonRoot: false` on that container.",
            patch("make `runAsUser` and `runAsNonRoot` agree"),
        ),
        Obstacle::ProbePort { container, probe, port } => (
            MISCONFIGURED,
            format!(
                "The {probe} of its container {container} names the port {port}, which that container does not have."
            ),
            None,
            "Give the probe the name or the number of one of the container's ports.",
            patch("correct the probe's port"),
        ),
        Obstacle::Refused { message } => {
            let (cause, for_author, for_deployer) = if message.contains("violates PodSecurity") {
                (
                    "The namespace's Pod Security level forbids them.".into(),
                    "Take out of the pod what the namespace's Pod Security level forbids. The namespace can \
                     keep its level.",
                    patch("take out what the level forbids"),
                )
            } else if message.contains("exceeded quota") {
                (
                    "They do not fit into the namespace's quota.".into(),
                    "Ask for less, or roll with `maxSurge: 0` so that old and new pods do not count together.",
                    "Raise the quota first, or ask for less in the values.".into(),
                )
            } else {
                (
                    format!("The API server does not admit the pods of {workload}."),
                    "Change the pod's template so that the API server admits it.",
                    patch("change what the message names"),
                )
            };
            (
                "Pods cannot be created, because the API server refuses them",
                cause,
                Some(message),
                for_author,
                for_deployer,
            )
        }
        Obstacle::Unschedulable { message } if message.contains("Insufficient ") => (
            "Pods stay pending, because no node has room for them",
            format!("The scheduler finds no node with the resources that {workload} requests."),
            Some(message),
            "Request less, or roll with `maxSurge: 0` so that old and new pods do not need room together.",
            "Add room to the nodes first, or request less in the values.".into(),
        ),
        Obstacle::Unschedulable { message } => (
            "Pods stay pending, because no node fits them",
            format!("The scheduler finds no node for {workload}."),
            Some(message),
            "Have the pod that holds the port or the claim stop first, with `maxSurge: 0`, or ask for what a \
             node can give.",
            patch("roll with `maxSurge: 0` or ask for what a node can give"),
        ),
        Obstacle::OldPod { finalizer } => (
            "New pods wait for an old one that never goes",
            format!("An old pod must go first, and the finalizer `{finalizer}` holds it."),
            None,
            "Keep the controller that removes this finalizer running until the old pods have gone.",
            "Bring back the controller that removes this finalizer until the old pods have gone.".into(),
        ),
        Obstacle::Fails { container } => {
            (DO_NOT_COME_UP, format!("The container {container} of {workload} fails."), None, READ, READ.into())
        }
        Obstacle::Reported { message } => (
            DO_NOT_COME_UP,
            format!("The kubelet reports a fault in a pod of {workload}."),
            Some(message),
            READ,
            READ.into(),
        ),
    };
    ObstacleDiagnosis {
        headline,
        cause,
        said: said.map(|message| quote(message, 600)),
        for_author: for_author.into(),
        for_deployer,
    }
}

/// The diagnosis of a workload whose container has run and failed.
pub(super) fn of_failure(account: &FailureAccount) -> ObstacleDiagnosis {
    ObstacleDiagnosis {
        headline: "Pods do not come up, because a container fails",
        cause: account.cause.clone(),
        said: account.output.clone(),
        for_author: account.for_author.into(),
        for_deployer: account.for_deployer.into(),
    }
}

/// The diagnosis of pods that lack something, by who could have provided it.
fn lack(step: &Step, stuck: &Stuck, workload: &Declared, need: &Need) -> ObstacleDiagnosis {
    let engine = step.engine_name();
    let absence = match need {
        Need::Key(object, key) => format!("{object} has no key {key}"),
        Need::Object(object) => format!("{object} does not exist"),
        other => format!("The cluster lacks {other}"),
    };
    let template = need.object().and_then(|key| step.attempted().get(key).copied());
    let hook = template.filter(|own| own.role == Role::Hook).and_then(|own| hook_annotation(&own.object));
    let earlier = || advice::patch_source(step, "have it created before the pods that need it");
    let (why, for_author, for_deployer) = match (&stuck.evidence.provider(), need, hook) {
        (Provider::LateCreator(maker), ..) => (
            format!(", and {maker}, which could make it, has not had its turn while the pods wait"),
            format!("Have {maker} come first, as a pre-install and pre-upgrade hook or in an earlier sync wave."),
            earlier(),
        ),
        (Provider::Engine, _, Some(hook)) if step.succeeded() || workload.role == Role::Hook => (
            format!(": it is a hook ({hook}) that is not there at this point of the step"),
            "Make it an ordinary template, or a hook of this event with a lower weight that is not deleted on success."
                .into(),
            earlier(),
        ),
        (Provider::Engine, _, Some(hook)) => (
            format!(": it is a hook ({hook}), which {engine} creates only once the workload is ready"),
            "Make it an ordinary template, or a pre-install and pre-upgrade hook.".into(),
            earlier(),
        ),
        (Provider::Engine, ..) if workload.role == Role::Hook => (
            format!(" yet: it is an ordinary template, which {engine} applies only after this hook"),
            "Give the hook a copy of its own, as a hook with a lower weight, or ship the object one version ahead."
                .into(),
            format!("{} A longer timeout does not help.", earlier()),
        ),
        (Provider::Engine, ..) => (
            format!(" yet: {engine} applies it only once the workload is ready"),
            "Put it in the workload's sync wave, or in an earlier one.".into(),
            earlier(),
        ),
        (Provider::Nobody, Need::Key(object, _), _) => (
            String::new(),
            format!("Add that key and keep the others, or name a key that {object} has."),
            format!("Add that key by hand and keep the others. Do not delete {object}."),
        ),
        (Provider::Nobody, Need::Object(object), _) if step.before.contains_key(object) => (
            format!(" any more. {} deleted it in this step", actor(step, step.deleter(object))),
            format!("Keep {object}, or change the reference together with it."),
            format!("Keep {object}. {}", advice::keep(step)),
        ),
        (Provider::Nobody, ..) => (
            ", and nothing in the release makes it".into(),
            format!("Correct the name, or add the object to the release. {BY_HAND}"),
            SUPPLY.into(),
        ),
        _ => (String::new(), BY_HAND.into(), SUPPLY.into()),
    };
    let headline = "Pods cannot start, because something that they need is missing";
    ObstacleDiagnosis { headline, cause: format!("{absence}{why}."), said: None, for_author, for_deployer }
}
