//! Images that an upgrade takes back, does not really replace, or looks for in the wrong registry.

use std::{cmp::Ordering, sync::LazyLock};

use regex::Regex;

use crate::{
    checks::{
        CheckId, Finding, Judgement, Severity, Topic,
        shared::{ReplacedImage, replaced_images, value_effects},
    },
    history::{History, Step},
    pods::ImageName,
    recording::{Role, probe::ShapingValue},
};

/// A tag that is a version: a word, dotted numbers, perhaps a pre-release, and perhaps a variant such as `-alpine`.
static VERSION: LazyLock<Regex> = LazyLock::new(|| {
    let early = r"[-.]?(?<early>alpha|beta|rc)[-.]?(?<round>[0-9]*)";
    Regex::new(&format!(r"^(?<word>[A-Za-z]+[-.])?v?(?<numbers>[0-9]+(?:\.[0-9]+)*)(?:{early})?(?:[-_].*)?$"))
        .expect("the pattern is valid")
});

/// A number that stands alone and has more digits than this may be a commit's hash.
const LONGEST_LONE_NUMBER: usize = 4;

pub(super) fn run(history: &History, judgement: &mut Judgement) {
    for step in history.ran() {
        for image in replaced_images(history, step) {
            let told =
                prefixed(step, &image).or_else(|| pinned(step, &image)).or_else(|| downgraded(history, step, &image));
            let Some(finding) = told else { continue };
            let finding = finding.field(&image.field).template(Some(&image.declared.template));
            judgement.report_once(finding.faults([(&image.key, &image.new)]).about(Topic::Field(image.field)));
        }
    }
}

fn warning(step: &Step, image: &ReplacedImage, headline: &str) -> Finding {
    Finding::new(CheckId::VersionMismatch, Severity::Warning, step, &image.key, headline)
}

/// The finding for an image that goes to a lower version. Whoever takes the chart back means its images to follow, and a
/// hook keeps no data.
fn downgraded(history: &History, step: &Step, image: &ReplacedImage) -> Option<Finding> {
    let old = ImageName::of(&image.old);
    let new = ImageName::of(&image.new);
    let charts = history.previous_delivery(step)?.chart.as_ref().zip(step.chart.as_ref());
    let is_going_back = charts.is_some_and(|(old, new)| compare(&new.version, &old.version) == Some(Ordering::Less));
    let is_lower = old.last_part() == new.last_part() && compare(new.tag?, old.tag?)? == Ordering::Less;
    if !is_lower || is_going_back || image.declared.role == Role::Hook {
        return None;
    }
    let finding = warning(step, image, "An upgrade takes an image back to a lower version")
        .evidence(format!(
            "Step {} takes {} from {} back to {}. Older code then runs on whatever the newer code has written.",
            step.name, image.key, image.old, image.new
        ))
        .cause(format!("The tag of {} goes from {} down to {}.", new.last_part(), old.tag?, new.tag?))
        .for_author(format!(
            "Keep the tag at {} or above, or say in the upgrade notes why it is safe to go back.",
            old.tag?
        ))
        .for_deployer(format!("Set the image's tag to {} in your values, or stay on the old version.", old.tag?));
    Some(finding)
}

/// The finding for a tag that changes under a digest that does not. One image may rightly have a vaguer tag too.
fn pinned(step: &Step, image: &ReplacedImage) -> Option<Finding> {
    let old = ImageName::of(&image.old);
    let new = ImageName::of(&image.new);
    let tags = [old.tag?, new.tag?].map(|tag| tag.trim_start_matches('v'));
    let is_vaguer = |[one, other]: [&str; 2]| {
        one == "latest" || other.strip_prefix(one).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    if old.digest? != new.digest? || is_vaguer(tags) || is_vaguer([tags[1], tags[0]]) {
        return None;
    }
    let finding = warning(step, image, "An image's tag changes, but its digest keeps the old version running")
        .evidence(format!(
            "Step {} changes the tag in {} from {} to {}, and leaves its digest as it was.",
            step.name, image.key, old.tag?, new.tag?
        ))
        .cause(format!("A kubelet pulls {} by its digest, and pays no heed to the tag.", new.last_part()))
        .for_author("Change the digest together with the tag, or leave it out.")
        .for_deployer("Set the image's digest to that of the new tag in your values, or clear it.");
    Some(finding)
}

/// The finding for a whole name in the user's values, in front of which the new chart puts a registry. Where the user
/// edits the name in the same step, it is their own choice of a mirror.
fn prefixed(step: &Step, image: &ReplacedImage) -> Option<Finding> {
    let old = ImageName::of(&image.old);
    let new = ImageName::of(&image.new);
    let whole = format!("{}/{}", old.host?, old.path);
    let prefix = image.new[..image.new.find(&whole)?].strip_suffix('/')?;
    let shapes =
        |value: &&ShapingValue| value.shaped.iter().any(|(key, field)| *key == image.key && *field == image.field);
    let values = Vec::from_iter(value_effects(step).flat_map(|effects| &effects.images).filter(shapes));
    let is_name = |value: &&&ShapingValue| !matches!(value.path.last_key(), Some("tag" | "version" | "digest" | "sha"));
    let names = Vec::from_iter(values.iter().filter(is_name));
    let value = &names.first().filter(|_| names.iter().all(|value| !value.is_new))?.path;
    let finding = warning(step, image, "An image is looked for in the wrong registry")
        .evidence(format!("Step {} changes the image of {} from {} to {}.", step.name, image.key, image.old, image.new))
        .cause(format!(
            "`{value}` names the registry {} too, and the new chart puts {prefix} in front of it.",
            old.host?
        ))
        .for_author("Leave the registry empty by default, or `fail` if the repository starts with a host.")
        .for_deployer(format!(
            "Move {} from `{value}` to the chart's new value for the registry, which now gives {}.",
            old.host?,
            new.registry()
        ));
    Some(finding)
}

/// Orders two tags as versions, by as many numbers as both have. `None` unless they follow one scheme.
fn compare(one: &str, other: &str) -> Option<Ordering> {
    let one = VERSION.captures(one)?;
    let other = VERSION.captures(other)?;
    let [own, theirs] = [&one, &other].map(|parts| Vec::from_iter(parts["numbers"].split('.')));
    let may_be_hash =
        |numbers: &[&str]| numbers.len() == 1 && numbers[0].len() > LONGEST_LONE_NUMBER && !is_date(numbers[0]);
    let words = [&one, &other].map(|parts| parts.name("word").map(|word| word.as_str()));
    // A year and a major version do not compare.
    if words[0] != words[1] || own[0].len().abs_diff(theirs[0].len()) > 1 || may_be_hash(&own) || may_be_hash(&theirs) {
        return None;
    }
    for (own, theirs) in own.iter().zip(&theirs) {
        match own.parse::<u64>().ok()?.cmp(&theirs.parse().ok()?) {
            Ordering::Equal => {}
            unequal => return Some(unequal),
        }
    }
    // `alpha`, `beta` and `rc` are in the order of the alphabet, and a release comes after them.
    let [own_stage, their_stage] = [&one, &other].map(|parts| match parts.name("early") {
        Some(early) => (early.as_str(), parts["round"].parse().unwrap_or(0)),
        None => ("release", 0),
    });
    Some(if own.len() == theirs.len() { own_stage.cmp(&their_stage) } else { Ordering::Equal })
}

/// Whether digits look like 20240131.
fn is_date(digits: &str) -> bool {
    digits.len() == 8 && digits.starts_with("20")
}
