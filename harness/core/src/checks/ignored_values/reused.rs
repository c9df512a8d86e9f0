//! What an upgrade delivers for lack of the new chart's defaults, if it keeps the old chart's as `--reuse-values` does.

use std::collections::BTreeSet;

use crate::{
    checks::{
        CheckId, Finding, Severity, Topic,
        shared::{advice, code_list, list, quote, release_key, source, unused_defaults},
    },
    history::{History, Step},
    object::{FieldChange, FieldPath, ObjectKey, diff},
    recording::{Declared, Role, probe::ShapingValue},
};

/// What Go's templates print for a value that is not there.
const NOTHING_PRINTED: [&str; 3] = ["<nil>", "<no value>", "%!"];

/// One field that Helm has stored otherwise than the new chart's defaults would have it.
struct Deviation<'r> {
    key: ObjectKey,
    declared: &'r Declared,
    /// The field, with what was delivered as `old` and what the new defaults give as `new`. An empty path stands
    /// for an object that was not delivered.
    change: FieldChange,
    /// The defaults that are known to shape the field.
    defaults: Vec<&'r ShapingValue>,
}

/// A warning each for the missing objects, the texts with a gap and the images that stay behind, and a note for all else
/// that differs.
pub(super) fn findings(history: &History, step: &Step) -> Vec<Finding> {
    let (missing, rest): (Vec<_>, Vec<_>) = deviations(step).into_iter().partition(|own| own.is_needed_object(step));
    let (gaps, rest): (Vec<_>, Vec<_>) = rest.into_iter().partition(Deviation::has_gap);
    let (images, rest): (Vec<_>, Vec<_>) = rest.into_iter().partition(Deviation::is_image);
    let sorts = [
        (missing, Severity::Warning, "An object is missing, because its new default is left out"),
        (gaps, Severity::Warning, "A setting comes out empty, because its new default is left out"),
        (images, Severity::Warning, "The new chart runs the old chart's images"),
        (rest, Severity::Note, "The upgrade goes without some of the new chart's defaults"),
    ];
    let finding = |(deviations, severity, headline): (Vec<Deviation>, Severity, &str)| {
        let first = deviations.first()?;
        let mut keys = Vec::from_iter(deviations.iter().flat_map(|own| &own.defaults).map(|default| &default.path));
        keys.sort();
        keys.dedup();
        let among = if keys.is_empty() { String::new() } else { format!(", among them {}", code_list(keys)) };
        let descriptions: BTreeSet<String> = deviations.iter().map(Deviation::describe).collect();
        let object = if severity == Severity::Note { release_key(history, step) } else { first.key.clone() };
        let finding = Finding::new(CheckId::IgnoredValues, severity, step, &object, headline)
            .evidence(format!("Step {} delivers {}.", step.name, list(descriptions)))
            .cause(format!("Reusing the values leaves out the defaults of {}{among}.", source(step)))
            .for_author("Give each new value a default in its template too, and take an image's tag from `appVersion`.")
            .for_deployer(advice::take_new_defaults(step))
            .faults(deviations.iter().map(|own| (&own.key, &own.change.path)))
            .template(Some(&first.declared.template));
        let tied = deviations.iter().filter(|_| severity != Severity::Note);
        Some(tied.fold(finding, |finding, own| finding.because(&own.key, Topic::Field(own.change.path.clone()))))
    };
    sorts.into_iter().filter_map(finding).collect()
}

/// Compares what Helm has stored with driftsim's own rendering, which has the new defaults.
fn deviations<'r>(step: &Step<'r>) -> Vec<Deviation<'r>> {
    let defaults = unused_defaults(step);
    let both = step.stored().zip(step.rendered()).filter(|_| step.succeeded() && !defaults.is_empty());
    let Some((stored, rendered)) = both else { return Vec::new() };
    let mut found = Vec::new();
    for declared in rendered.objects.iter().filter(|declared| !declared.is_hook_only_of("test")) {
        let key = declared.object.key();
        let Some(delivered) = stored.objects.iter().find(|own| own.object.key() == key) else {
            let change = FieldChange { path: FieldPath::default(), old: None, new: None };
            found.extend((declared.role == Role::Resource && declared.unstable.is_empty()).then(|| Deviation {
                key,
                declared,
                change,
                defaults: Vec::new(),
            }));
            continue;
        };
        for change in diff(&delivered.object, &declared.object) {
            let shapes = |(own, field): &(ObjectKey, FieldPath)| *own == key && *field == change.path;
            let defaults = Vec::from_iter(defaults.iter().copied().filter(|default| default.shaped.iter().any(shapes)));
            let is_checksum = change.path.to_string().contains("metadata.annotations") && defaults.is_empty();
            if !is_checksum && !declared.unstable.contains(&change.path) {
                found.push(Deviation { key: key.clone(), declared, change, defaults });
            }
        }
    }
    found
}

impl Deviation<'_> {
    /// Whether a whole object is missing that pods may depend on, and a default that is new may be why.
    fn is_needed_object(&self, step: &Step) -> bool {
        let is_needed = self.key.is_crd() || ["", "rbac.authorization.k8s.io"].contains(&&*self.key.group);
        self.change.path.0.is_empty() && is_needed && unused_defaults(step).iter().any(|default| default.is_new)
    }

    fn is_image(&self) -> bool {
        self.change.path.last_key() == Some("image") && !self.defaults.is_empty()
    }

    /// Each line of a text that differs, as it was delivered and as the new defaults have it.
    fn differing_lines(&self) -> impl Iterator<Item = (&str, &str)> {
        let delivered = self.change.old.as_ref().map_or(Some(""), |value| value.as_str());
        let both = delivered.zip(self.change.new.as_ref().and_then(|value| value.as_str()));
        let both = both.filter(|(delivered, wanted)| delivered.split('\n').count() == wanted.split('\n').count());
        let lines = both.into_iter().flat_map(|(delivered, wanted)| delivered.split('\n').zip(wanted.split('\n')));
        lines.filter(|(delivered, wanted)| delivered != wanted)
    }

    /// Whether the template printed nothing where a new default belongs. A field that it leaves out whole is no gap.
    fn has_gap(&self) -> bool {
        let is_changed_default = !self.defaults.is_empty() && self.defaults.iter().all(|default| !default.is_new);
        let is_gap = |(delivered, wanted): (&str, &str)| {
            let start = delivered.bytes().zip(wanted.bytes()).take_while(|(one, other)| one == other).count();
            let is_cut = delivered.len() < wanted.len() && wanted.as_bytes().ends_with(&delivered.as_bytes()[start..]);
            is_cut || NOTHING_PRINTED.iter().any(|mark| delivered.contains(mark) && !wanted.contains(mark))
        };
        // A variable that is printed without quotes comes out as null.
        let is_present = self.change.old.is_some() || self.change.path.last_key() == Some("value");
        !is_changed_default && is_present && self.differing_lines().any(is_gap)
    }

    /// What was delivered, as a phrase. Several containers with the same fault get the same one.
    fn describe(&self) -> String {
        let Self { key, change, .. } = self;
        let shown = |line: &str| quote(line, 90).replace('`', "'");
        match self.differing_lines().next() {
            _ if change.path.0.is_empty() => format!("no {key}"),
            Some(("", wanted)) => format!("nothing for `{}` at {} of {key}", shown(wanted), change.path),
            Some((delivered, wanted)) => format!("`{}` for `{}` in {key}", shown(delivered), shown(wanted)),
            None => format!("another {} of {key}", change.path),
        }
    }
}
