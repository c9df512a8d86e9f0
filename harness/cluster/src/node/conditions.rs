//! A real kubelet's conditions for starting a container and calling it ready, in its order and its words.

use driftsim_core::{
    object::{Object, items, text, views::ContainerView},
    pods::{Input, Via, containers, image_name_error, inputs, runs_for_ever, volume_mounts},
    recording::{Need, Obstacle, probe::ImageAnswer},
};
use serde_json::Value;

use crate::{mirror::Snapshot, needs::is_evidence, simulation::KnownImages};

/// The first condition that a pod fails.
pub(super) struct Blocked<'a> {
    pub obstacle: Obstacle,
    pub stage: Stage<'a>,
    /// The kubelet's words for the failure.
    pub message: String,
}

/// How far a pod gets before it fails a condition.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage<'a> {
    /// The mounting of the pod's volumes.
    Mount,
    /// The image or the configuration of this container.
    Container(&'a str),
    /// A probe of this container.
    Probe(&'a str),
    ReadinessGate,
}

impl Blocked<'_> {
    /// Returns the reason and the message of the kubelet's warning.
    pub fn event(&self) -> Option<(&'static str, String)> {
        match self.stage {
            Stage::Mount => Some(("FailedMount", self.message.clone())),
            Stage::Container(_) if self.has_invalid_image() => Some(("InspectFailed", self.message.clone())),
            Stage::Container(_) => Some(("Failed", format!("Error: {}", self.message))),
            Stage::Probe(_) => Some(("Unhealthy", self.message.clone())),
            Stage::ReadinessGate => None,
        }
    }

    /// Returns the reason in the status of a container that waits at [`Stage::Container`].
    pub fn waiting_reason(&self) -> &'static str {
        match self.obstacle {
            Obstacle::InvalidImage { .. } => "InvalidImageName",
            Obstacle::MissingImage { .. } => "ErrImagePull",
            _ => "CreateContainerConfigError",
        }
    }

    fn has_invalid_image(&self) -> bool {
        matches!(self.obstacle, Obstacle::InvalidImage { .. })
    }

    /// Whether an init container has run before this point.
    pub fn is_after_init(&self, pod: &Object) -> bool {
        let first = items(&pod["spec"]["initContainers"]).first();
        matches!(self.stage, Stage::Container(name) if first.is_some_and(|first| first["name"] != name))
    }
}

/// Returns the first condition that a pod fails. `is_met` tells the needs that are stood in for, and `images` has what
/// registries have said.
pub(super) fn first_failed<'a>(
    objects: &Snapshot,
    pod: &'a Object,
    is_met: &dyn Fn(&Need) -> bool,
    images: &KnownImages,
) -> Option<Blocked<'a>> {
    // A container that runs does not stop when what it read goes.
    let has_started = pod["status"]["phase"] == "Running";
    let inputs = if has_started { Vec::new() } else { inputs(pod) };
    let unmet_need = |input: &Input| unmet_need(objects, input, is_met);
    let mount = inputs.iter().find_map(|input| {
        let Via::Volume { name } = input.via else { return None };
        volume_mounts(pod, name).next()?;
        let need = unmet_need(input)?;
        let message = format!("MountVolume.SetUp failed for volume \"{name}\" : {}", mount_error(&need));
        Some(Blocked { obstacle: Obstacle::Lacks(need), stage: Stage::Mount, message })
    });
    let configuration = || {
        containers(pod).filter(|_| !has_started).find_map(|container| {
            let name = text(&container["name"]);
            let need =
                inputs.iter().filter(|input| input.via == Via::Environment { container: name }).find_map(unmet_need);
            let lacking = need.map(|need| (environment_error(&need), Obstacle::Lacks(need)));
            let answer = images.get(text(&container["image"]));
            let (message, obstacle) = (image_error(container).or_else(|| pull_error(container, answer?)).or(lacking))
                .or_else(|| root_error(pod, container))
                .or_else(|| image_user_error(pod, container, answer?))?;
            Some(Blocked { obstacle, stage: Stage::Container(name), message })
        })
    };
    mount.or_else(configuration).or_else(|| readiness(pod, is_met).filter(|_| runs_for_ever(pod)))
}

/// Returns the object or the first key that a required input lacks, unless that is stood in for.
fn unmet_need(objects: &Snapshot, input: &Input, is_met: &dyn Fn(&Need) -> bool) -> Option<Need> {
    if input.optional || input.object.kind == "PersistentVolumeClaim" {
        return None;
    }
    let live = objects.get(&input.object).filter(is_evidence);
    let has =
        |key: &str| live.is_some_and(|live| ["data", "binaryData"].iter().any(|field| live[field].get(key).is_some()));
    let keys =
        input.keys.iter().filter(|(_, key)| !has(key)).map(|(_, key)| Need::Key(input.object.clone(), key.to_string()));
    let whole = live.is_none().then(|| Need::Object(input.object.clone()));
    whole.into_iter().chain(keys).find(|need| !is_met(need))
}

fn not_found(need: &Need) -> String {
    need.object().map(|key| format!("{} \"{}\" not found", key.kind.to_lowercase(), key.name)).unwrap_or_default()
}

/// Returns the kubelet's words for a need of a volume.
fn mount_error(need: &Need) -> String {
    match need {
        Need::Key(object, key) if object.kind == "Secret" => format!("references non-existent secret key: {key}"),
        Need::Key(_, key) => format!("configmap references non-existent config key: {key}"),
        _ => not_found(need),
    }
}

/// Returns the kubelet's words for a need of an environment variable.
fn environment_error(need: &Need) -> String {
    let Need::Key(object, key) = need else { return not_found(need) };
    format!(
        "couldn't find key {key} in {} {}/{}",
        object.kind,
        object.namespace.as_deref().unwrap_or_default(),
        object.name
    )
}

/// Returns the kubelet's words and the obstacle, if the name of a container's image does not parse.
fn image_error(container: &Value) -> Option<(String, Obstacle)> {
    let image = text(&container["image"]);
    let error = image_name_error(image)?;
    Some((
        format!("Failed to apply default image tag {image:?}: couldn't parse image name {image:?}: {error}"),
        Obstacle::InvalidImage { container: text(&container["name"]).into(), image: image.into() },
    ))
}

/// Returns the kubelet's words and the obstacle, if a container's image has to be pulled and does not exist.
fn pull_error(container: &Value, answer: &ImageAnswer) -> Option<(String, Obstacle)> {
    let container = ContainerView(container);
    let image = container.image().filter(|_| *answer == ImageAnswer::Missing && container.pull_policy() != "Never")?;
    Some((
        format!("Failed to pull image {image:?}: not found"),
        Obstacle::MissingImage { container: container.name().into(), image: image.into() },
    ))
}

/// Returns the kubelet's words and the obstacle, if a container must not run as root and is told to.
fn root_error(pod: &Object, container: &Value) -> Option<(String, Obstacle)> {
    let setting = |name: &str| container["securityContext"].get(name).unwrap_or(&pod["spec"]["securityContext"][name]);
    let name = text(&container["name"]);
    (setting("runAsNonRoot") == true && setting("runAsUser") == 0).then(|| {
        (
            format!("container's runAsUser breaks non-root policy ({})", place(pod, name)),
            Obstacle::RunsAsRoot { container: name.into() },
        )
    })
}

/// Returns the kubelet's words and the obstacle, if a container must not run as root and its image may.
fn image_user_error(pod: &Object, container: &Value, answer: &ImageAnswer) -> Option<(String, Obstacle)> {
    let ImageAnswer::Found(found) = answer else { return None };
    let container = ContainerView(container);
    let user = found.refused_user().filter(|_| pod.as_pod().relies_on_image_user(container))?;
    let fault = match user {
        "" | "0" => "image will run as root".into(),
        name => format!("image has non-numeric user ({name}), cannot verify user is non-root"),
    };
    Some((
        format!("container has runAsNonRoot and {fault} ({})", place(pod, container.name())),
        Obstacle::ImageUser { container: container.name().into(), image: container.image()?.into(), user: user.into() },
    ))
}

/// Names a container as the kubelet does.
fn place(pod: &Object, container: &str) -> String {
    let namespace = pod.namespace().unwrap_or_default();
    format!("pod: \"{}_{namespace}({})\", container: {container}", pod.name(), pod.uid())
}

/// Returns the probe or the readiness gate that keeps a running pod unready. A kubelet passes over a liveness probe
/// that it cannot make, so that does not count.
fn readiness<'a>(pod: &'a Object, is_met: &dyn Fn(&Need) -> bool) -> Option<Blocked<'a>> {
    let probes = containers(pod)
        .flat_map(|container| [(container, "startupProbe", "Startup"), (container, "readinessProbe", "Readiness")]);
    let probe = probes.into_iter().find_map(|(container, probe, title)| {
        let port = ["httpGet", "tcpSocket"].iter().find_map(|way| container[probe][way]["port"].as_str())?;
        if items(&container["ports"]).iter().any(|own| own["name"] == port) {
            return None;
        }
        let name = text(&container["name"]);
        Some(Blocked {
            obstacle: Obstacle::ProbePort { container: name.into(), probe: probe.into(), port: port.into() },
            stage: Stage::Probe(name),
            message: format!(
                "{title} probe errored and resulted in unknown state: strconv.Atoi: parsing \"{port}\": invalid syntax"
            ),
        })
    });
    probe.or_else(|| {
        let gates = items(&pod["spec"]["readinessGates"]).iter().map(|gate| text(&gate["conditionType"]));
        let mut open = gates.filter(|gate| !pod.condition_is_true(gate)).map(|gate| Need::ReadinessGate(gate.into()));
        let obstacle = Obstacle::Lacks(open.find(|need| !is_met(need))?);
        Some(Blocked { obstacle, stage: Stage::ReadinessGate, message: String::new() })
    })
}
