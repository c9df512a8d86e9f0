//! Asks registries about the images of the pods that a delivery starts, and tells the kubelets.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use driftsim_cluster::WantedImage;
use driftsim_core::{
    object::{
        Object, ObjectKey,
        views::{ContainerView, PodView},
    },
    plan::{Delivery, Plan},
    pods::{ImageName, image_name_error},
    recording::{
        ChartInfo, Declared, Event, Fidelity, Role, StepKind,
        probe::{ImageAnswer, ImageLookup, Probe},
    },
};
use driftsim_host::{
    sources::{ImageQuestion, NamedBy},
    threads::side_by_side,
};

use super::testbed::Testbed;

/// How many questions are put at once.
const AT_ONCE: usize = 8;

/// What a trial remembers of images from one delivery to the next.
#[derive(Default)]
pub(super) struct Images {
    /// The registries that the baseline uses, which a stranger's change has not chosen.
    of_baseline: BTreeSet<String>,
}

/// One container of a pod that a delivery starts.
struct StartedContainer<'a> {
    image: &'a str,
    relies_on_image_user: bool,
    has_pull_secret: bool,
    /// The image that this container had before, and whether it relied on that one's user.
    former: Option<(&'a str, bool)>,
}

impl Images {
    /// Looks up and records the images of the `coming` objects that are new or whose pods restart. The baseline is
    /// known to run, so nothing is asked about it. kind's node is given the images first, and
    /// only the others are asked about. An existing cluster's pods find out for themselves.
    pub fn look_up<'a>(
        &mut self,
        testbed: &mut Testbed,
        delivery: &Delivery,
        coming: &'a [Declared],
        previous: impl Iterator<Item = &'a Declared>,
    ) -> Result<()> {
        let context = &testbed.context;
        if testbed.cluster().fidelity() == Fidelity::RealPods && !testbed.cluster().is_kind() {
            return Ok(());
        }
        let mut started = started_containers(coming, previous);
        let is_baseline = context.plan.is_baseline(delivery);
        if is_baseline {
            self.note_baseline(testbed, delivery, &started)?;
        }
        if testbed.cluster().is_kind() {
            let loaded = testbed.cluster().load_images(self.wanted(testbed, coming)?)?;
            started.retain(|container| !loaded.iter().any(|name| name == container.image));
        }
        if is_baseline {
            return Ok(());
        }
        // The trial of the change asks about what it starts. The rest of a fresh start is the base's.
        if delivery.source.as_repository().is_some() && delivery.kind == StepKind::Install && context.sources.has_base()
        {
            return Ok(());
        }
        let mut answers = self.ask(testbed, &questions(&started))?;
        let is_gated = context.plan.context.gated_chart.is_some() && delivery.kind != StepKind::Rollback;
        if let Some(source) = delivery.source.as_chart().filter(|_| is_gated) {
            let chart = &context.sources.chart(&source.chart)?.info;
            for container in started.iter().filter(|container| container.is_built_with(chart)) {
                if let Some(answer @ ImageAnswer::Missing) = answers.get_mut(container.image) {
                    *answer = ImageAnswer::NotPushed;
                }
            }
        }
        // If the old pods ran on an image that is root too, the user's cluster gives them a user, as OpenShift does.
        for container in started.iter().filter(|container| container.relies_on_image_user) {
            let Some((former, true)) = container.former else { continue };
            let ran_as_user =
                matches!(answers.get(former), Some(ImageAnswer::Found(found)) if found.refused_user().is_some());
            if let Some(ImageAnswer::Found(found)) = answers.get_mut(container.image).filter(|_| ran_as_user) {
                found.user = None;
            }
        }
        let is_started = |image: &str| started.iter().any(|container| container.image == image);
        answers.retain(|image, answer| is_started(image) || matches!(answer, ImageAnswer::Found(_)));
        let lookups = Vec::from_iter(answers.into_iter().map(|(image, answer)| ImageLookup { image, answer }));
        // The images of a rollback have run before, and the change is not to blame for what has become of them.
        if delivery.kind != StepKind::Rollback {
            testbed.cluster().expect_images(lookups.iter().filter(|lookup| is_started(&lookup.image)).cloned());
        }
        testbed.recorder.record_all(lookups.into_iter().map(|lookup| Event::Probe(Probe::Image(lookup))));
        Ok(())
    }

    /// Remembers the baseline's registries. A gate's values may come from the pull request, so of a chart only those
    /// count that its own files name.
    fn note_baseline(&mut self, testbed: &Testbed, delivery: &Delivery, started: &[StartedContainer]) -> Result<()> {
        let sources = &testbed.context.sources;
        // A prerequisite may be the pull request's as a whole.
        if !delivery.released {
            return Ok(());
        }
        let chart = delivery.source.as_chart().map(|source| sources.chart(&source.chart)).transpose()?;
        let texts = chart.as_ref().map(|chart| chart.texts()).transpose()?;
        let is_own = |host: &&str| {
            *host == ImageName::DOCKER_HUB || texts.is_none_or(|texts| texts.values().any(|text| has_host(text, host)))
        };
        let hosts = started.iter().map(|container| ImageName::of(container.image).registry());
        self.of_baseline.extend(hosts.filter(is_own).map(Into::into));
        Ok(())
    }

    fn named_by(&self, plan: &Plan, image: &str) -> NamedBy {
        match self.of_baseline.contains(ImageName::of(image).registry()) {
            _ if plan.context.is_bundled => NamedBy::Bundle,
            true => NamedBy::Baseline,
            false => NamedBy::Change,
        }
    }

    /// The images of the `coming` objects' pods that Docker can hand on. It loses the digest of one that is pinned.
    fn wanted(&self, testbed: &Testbed, coming: &[Declared]) -> Result<Vec<WantedImage>> {
        let containers = coming.iter().filter_map(|declared| declared.object.pod()).flat_map(PodView::all_containers);
        let images = BTreeSet::from_iter(containers.filter_map(ContainerView::image));
        let want = |image: &str| {
            let origin = testbed.context.sources.image_origin(image, self.named_by(&testbed.context.plan, image))?;
            Ok(WantedImage { name: image.into(), origin })
        };
        images.into_iter().filter(|image| !image.contains('@') && image_name_error(image).is_none()).map(want).collect()
    }

    /// The answer for each image that a real registry may have.
    fn ask(&self, testbed: &Testbed, questions: &[ImageQuestion]) -> Result<BTreeMap<String, ImageAnswer>> {
        let sources = &testbed.context.sources;
        let plan = &testbed.context.plan;
        let ask = |question: &ImageQuestion| {
            let named_by = self.named_by(plan, &question.image);
            anyhow::Ok(sources.image(question, named_by)?.map(|answer| (question.image.clone(), answer)))
        };
        side_by_side(questions, AT_ONCE, ask).into_iter().filter_map(Result::transpose).collect()
    }
}

/// Whether a text has this host as a whole name.
fn has_host(text: &str, host: &str) -> bool {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && !".:-".contains(letter)).any(|word| word == host)
}

/// The containers of the hooks, and of the workloads whose pod template is not as it was.
fn started_containers<'a>(
    coming: &'a [Declared],
    previous: impl Iterator<Item = &'a Declared>,
) -> Vec<StartedContainer<'a>> {
    let previous: BTreeMap<ObjectKey, &Object> =
        previous.map(|declared| (declared.object.key(), &declared.object)).collect();
    let mut started = Vec::new();
    for declared in coming.iter().filter(|declared| !declared.is_hook_only_of("test")) {
        let Some(pod) = declared.object.pod() else { continue };
        let old = previous.get(&declared.object.key()).and_then(|object| object.pod());
        if declared.role != Role::Hook && old == Some(pod) {
            continue;
        }
        let former = |container: ContainerView, old: PodView<'a>| {
            let same = old.all_containers().find(|own| own.name() == container.name())?;
            Some((same.image()?, old.relies_on_image_user(same)))
        };
        for container in pod.all_containers().filter(|container| container.pull_policy() != "Never") {
            started.extend(container.image().map(|image| StartedContainer {
                image,
                relies_on_image_user: pod.relies_on_image_user(container),
                has_pull_secret: !pod.pull_secrets().is_empty(),
                former: old.and_then(|old| former(container, old)),
            }));
        }
    }
    started
}

/// One question for each image. Only an image that replaces another is asked for its platforms, together with that one.
fn questions(started: &[StartedContainer]) -> Vec<ImageQuestion> {
    let mut all: BTreeMap<&str, ImageQuestion> = BTreeMap::new();
    for container in started {
        let wants_platforms = container.former.is_some_and(|(former, _)| former != container.image);
        let former = container.former.map(|(former, relied)| (former, relied && container.relies_on_image_user));
        for (image, wants_user) in [(container.image, container.relies_on_image_user)].into_iter().chain(former) {
            let question =
                all.entry(image).or_insert_with(|| ImageQuestion { image: image.into(), ..Default::default() });
            question.wants_platforms |= wants_platforms;
            question.wants_user |= wants_user;
            question.has_pull_secret |= container.has_pull_secret;
        }
    }
    all.into_values().collect()
}

impl StartedContainer<'_> {
    /// Whether the image is new and looks like the chart's own, which a release may push together with the chart.
    fn is_built_with(&self, chart: &ChartInfo) -> bool {
        let name = ImageName::of(self.image);
        let mut versions =
            chart.app_version.iter().chain([&chart.version]).map(|version| version.trim_start_matches('v'));
        let has_version =
            name.tag.is_some_and(|tag| versions.any(|version| tag.trim_start_matches('v').starts_with(version)));
        let has_name = name.path.contains(&chart.name) || chart.name.contains(name.last_part());
        (has_version || has_name) && self.former.is_none_or(|(former, _)| former != self.image)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn workload(name: &str, spec: Value) -> Declared {
        let template = json!({"spec": spec});
        let object = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {"template": template}});
        Declared::new(object.into(), "", Role::Resource)
    }

    #[test]
    fn only_pods_that_start_are_asked_about_and_only_as_much_as_is_needed() {
        let idle = workload("idle", json!({"containers": [{"name": "a", "image": "idle:1"}]}));
        let version = |tag: &str| {
            let main = json!({"name": "main", "image": format!("web:{tag}")});
            let proxy = json!({"name": "proxy", "image": "proxy:1", "securityContext": {"runAsNonRoot": true}});
            let loaded = json!({"name": "loaded", "image": "loaded:1", "imagePullPolicy": "Never"});
            [idle.clone(), workload("web", json!({"containers": [main, proxy, loaded]}))]
        };
        let old = version("1");
        let new = version("2");
        let asked = questions(&started_containers(&new, old.iter()));
        assert_eq!(
            Vec::from_iter(asked.iter().map(|question| (
                &*question.image,
                question.wants_platforms,
                question.wants_user
            ))),
            [("proxy:1", false, true), ("web:1", true, false), ("web:2", true, false)]
        );
    }

    #[test]
    fn a_charts_own_image_has_its_name_or_version_and_is_new() {
        let chart = ChartInfo {
            name: "shop".into(),
            version: "1.1.0".into(),
            app_version: Some("v3.2".into()),
            ..Default::default()
        };
        for (image, former, is_own) in [
            ("team/shop-api:abc", None, true),
            ("team/store:3.2", Some("team/store:3.1"), true),
            ("team/shop:3.1", Some("team/shop:3.1"), false),
            ("bitnami/kubectl:1.30", None, false),
        ] {
            let former = former.map(|image| (image, false));
            let container = StartedContainer { image, relies_on_image_user: false, has_pull_secret: false, former };
            assert_eq!(container.is_built_with(&chart), is_own, "{image}");
        }
    }
}
