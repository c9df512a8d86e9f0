//! The check `version-mismatch`: a tag or version that does not name what is delivered.

mod images;
mod same_as;
mod stale_chart;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    Check, CheckId, Finding, Judgement, Severity,
    shared::{deliveries, list, release_key},
};
use crate::{history::History, object::views::ContainerView};

pub(super) const CHECK: Check = Check {
    summary: "A tag that holds another version than it names, or an image that is not the one that was meant",
    explanation: include_str!("explanation.md"),
    run,
};

fn run(history: &History, judgement: &mut Judgement) {
    images::run(history, judgement);
    same_as::run(history, judgement);
    stale_chart::run(history, judgement);
    let mut seen = BTreeSet::new();
    for (step, release) in deliveries(history) {
        let Some((chart, tag)) = step.chart.as_ref().and_then(|chart| Some((chart, chart.tag.as_ref()?))) else {
            continue;
        };
        let Some(named) = numbers(tag) else { continue };
        let fits = |version: &str| numbers(version).is_some_and(|own| own.iter().zip(&named).all(|(a, b)| a == b));
        if !seen.insert((release, &chart.reference))
            || fits(&chart.version)
            || chart.app_version.as_deref().is_some_and(fits)
        {
            continue;
        }
        let Some(manifest) = step.stored().or(step.rendered()) else {
            let reason = format!("whether tag {tag} matches an image: step {} has no manifest", step.name);
            if step.succeeded() {
                judgement.unknown.push(reason);
            } else {
                judgement.not_checked.push(reason);
            }
            continue;
        };
        let mut image_tags = BTreeSet::new();
        manifest.objects.iter().for_each(|declared| collect_image_tags(&declared.object, &mut image_tags));
        if image_tags.iter().any(|tag| fits(tag)) {
            continue;
        }
        let held = [
            Some(format!("chart version {}", chart.version)),
            chart.app_version.as_ref().map(|version| format!("app version {version}")),
            (!image_tags.is_empty()).then(|| format!("images tagged {}", list(&image_tags))),
        ];
        let headline = "A tag deploys another version than it names";
        judgement.findings.push(
            Finding::new(CheckId::VersionMismatch, Severity::Error, step, &release_key(history, step), headline)
                .evidence(format!(
                    "Tag {tag} of {} holds {}. Step {} asked for that tag.",
                    chart.name,
                    list(held.into_iter().flatten()),
                    step.name
                ))
                .cause(format!("The versions in {} were not those of the tag when it was cut.", chart.name))
                .for_author("Bump `Chart.yaml` and the image tag before cutting the tag.")
                .for_deployer("Deploy the published chart instead of the tag, or set the image's tag in the values.")
                .template(Some(&format!("{}/Chart.yaml", chart.name))),
        );
    }
}

/// The first dotted number in a tag or version, or the first with three parts if there are several.
fn numbers(text: &str) -> Option<Vec<u64>> {
    let runs = text.split(|c: char| !c.is_ascii_digit() && c != '.');
    let parsed = runs.filter_map(|run| run.trim_matches('.').split('.').map(|part| part.parse().ok()).collect());
    parsed.filter(|parts: &Vec<u64>| parts.len() > 1).min_by_key(|parts| parts.len() < 3)
}

/// Adds the tag under every `image` key below `value`, since custom resources name images too.
fn collect_image_tags<'a>(value: &'a Value, tags: &mut BTreeSet<&'a str>) {
    match value {
        Value::Object(map) => {
            tags.extend(ContainerView(value).image_tag());
            map.values().for_each(|item| collect_image_tags(item, tags));
        }
        Value::Array(list) => list.iter().for_each(|item| collect_image_tags(item, tags)),
        _ => {}
    }
}
