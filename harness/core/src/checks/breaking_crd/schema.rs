//! The ways in which one OpenAPI schema accepts or keeps less than another.

use crate::{
    checks::shared::{list, show},
    object::{
        items, text,
        views::{SchemaView, ValidationView},
    },
};

/// One incompatible change to a CRD.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Narrowing {
    /// The change in words, such as `spec.size is now required`.
    pub clause: String,
    /// Whether the change can hardly harm an object that has worked so far.
    pub is_remote: bool,
}

impl From<String> for Narrowing {
    fn from(clause: String) -> Self {
        Self { clause, is_remote: false }
    }
}

impl Narrowing {
    /// The same change, with these words in front of its clause.
    pub fn after(self, words: &str) -> Self {
        Self { clause: format!("{words} {}", self.clause), ..self }
    }
}

/// The ways in which `new` accepts or keeps less than `old`.
pub(super) fn narrowings(old: SchemaView, new: SchemaView) -> Vec<Narrowing> {
    let mut found = Vec::new();
    walk("", old, new, &mut found);
    found
}

/// Adds the narrowings of the field at `path`, and of all fields below it.
fn walk(path: &str, old: SchemaView, new: SchemaView, found: &mut Vec<Narrowing>) {
    if old == new {
        return;
    }
    let child = |name: &str| if path.is_empty() { name.to_string() } else { format!("{path}.{name}") };
    let subject = if path.is_empty() { "the object" } else { path };
    // A status is written by the controller that comes with the new definition. It can still fail to read another type.
    let is_status = path == "status" || path.starts_with("status.");
    let placed = |change: Narrowing| Narrowing { is_remote: change.is_remote || is_status, ..change };
    if let Some(change) = retyped(old, new) {
        return found.push(format!("{subject} {change}").into());
    }
    for name in new.required().filter(|name| !old.required().contains(name)) {
        if new.property(name).and_then(SchemaView::default).is_none() {
            found.push(placed(format!("{} is now required", child(name)).into()));
        }
    }
    let plain = [allowed_values(old, new), combinations(old, new), handling(old, new)].concat();
    let own = plain.into_iter().map(Narrowing::from).chain(bounds(path, old, new)).chain(rules(old, new));
    found.extend(own.chain(default(old, new)).map(|change| placed(change.after(subject))));
    for (name, field) in old.properties().as_object().into_iter().flatten() {
        let any_other = Some(new.additional_properties()).filter(|schema| schema.0.is_object());
        match new.property(name).or(any_other) {
            Some(successor) => walk(&child(name), SchemaView(field), successor, found),
            // The server keeps an object's own header whether the schema lists it or not.
            None if path.is_empty() && ["apiVersion", "kind", "metadata"].contains(&name.as_str()) => {}
            None if keeps_any(new) => {}
            None => found.push(placed(format!("{} is removed", child(name)).into())),
        }
    }
    // An enum on a list of words refuses every list, and was meant for its items.
    let mut old_items = old.items().0.clone();
    if old_items.is_object() && items(old.keyword("enum")).iter().any(|word| !word.is_array()) {
        old_items["enum"] = old.keyword("enum").clone();
    }
    for (old, new) in
        [(SchemaView(&old_items), new.items()), (old.additional_properties(), new.additional_properties())]
    {
        if old.0.is_object() && new.0.is_object() {
            walk(&format!("{path}[*]"), old, new, found);
        }
    }
}

/// Whether the schema keeps fields that it does not list.
fn keeps_any(schema: SchemaView) -> bool {
    let others = schema.additional_properties().0;
    schema.preserves_unknown_fields() || *others == true || others.is_object()
}

/// A change of type that refuses values of the old type, as a clause.
fn retyped(old: SchemaView, new: SchemaView) -> Option<String> {
    fn name(schema: SchemaView<'_>) -> &str {
        if schema.is_int_or_string() { "integer or string" } else { schema.value_type().unwrap_or("any") }
    }
    match (name(old), name(new)) {
        (_, "any") | ("integer", "number") | ("integer" | "string", "integer or string") => None,
        (old, new) => (old != new).then(|| format!("changes its type from {old} to {new}")),
    }
}

/// Narrowings of `enum`, `nullable`, `pattern`, `format` and `multipleOf`.
fn allowed_values(old: SchemaView, new: SchemaView) -> Vec<String> {
    let mut found = Vec::new();
    let before = Vec::from_iter(old.allowed_values());
    let now = Vec::from_iter(new.allowed_values());
    let dropped = list(before.iter().filter(|value| !now.contains(value)));
    match (before.is_empty(), now.is_empty()) {
        (true, false) => found.push(format!("now allows only {}", list(now))),
        (false, false) if !dropped.is_empty() => found.push(format!("no longer allows {dropped}")),
        _ => {}
    }
    if old.is_nullable() && !new.is_nullable() {
        found.push("may no longer be null".into());
    }
    let longer_number = matches!(new.format(), "int64" | "double");
    for keyword in ["pattern", "format", "multipleOf"] {
        if !new.keyword(keyword).is_null()
            && new.keyword(keyword) != old.keyword(keyword)
            && !(keyword == "format" && longer_number)
        {
            found.push(format!("must now fit the {keyword} {}", show(Some(new.keyword(keyword)))));
        }
    }
    found
}

/// Narrowings of the lower and upper bounds on numbers, lengths, items and properties.
fn bounds(path: &str, old: SchemaView, new: SchemaView) -> Vec<Narrowing> {
    let mut found = Vec::new();
    for measure in ["imum", "Length", "Items", "Properties"] {
        let least = if measure == "imum" { f64::NEG_INFINITY } else { 0.0 };
        for (side, open, sign) in [("max", f64::INFINITY, 1.0), ("min", least, -1.0)] {
            let keyword = format!("{side}{measure}");
            let before = old.keyword(&keyword).as_f64().unwrap_or(open) * sign;
            let now = new.keyword(&keyword).as_f64().unwrap_or(open) * sign;
            let exclusive = if side == "max" { "exclusiveMaximum" } else { "exclusiveMinimum" };
            if now < before {
                let was = old.0.get(&keyword).map(|bound| format!(" instead of {bound}")).unwrap_or_default();
                // A count or a duration below zero has never meant anything, nor has a port outside the range of ports.
                let is_port = path.ends_with("Port") || path.ends_with(".port");
                let is_remote = (keyword == "minimum" && now == 0.0 && was.is_empty())
                    || (is_port && measure == "imum" && [-1.0, 65535.0].contains(&now));
                found
                    .push(Narrowing { clause: format!("now has {keyword} {}{was}", new.keyword(&keyword)), is_remote });
            } else if measure == "imum"
                && now == before
                && new.keyword(exclusive) == true
                && old.keyword(exclusive) != true
            {
                found.push(format!("now excludes its {keyword} {}", new.keyword(&keyword)).into());
            }
        }
    }
    found
}

/// New validation rules.
fn rules(old: SchemaView, new: SchemaView) -> Vec<Narrowing> {
    let squeezed = |validation: ValidationView| text(validation.rule()).split_whitespace().collect::<String>();
    let known: Vec<String> = old.validations().map(squeezed).collect();
    let is_about_new_field = |rule: &str| {
        let names = new.properties().as_object().into_iter().flatten().map(|(name, _)| name);
        let mut tests = names.filter(|name| old.property(name).is_none()).map(|name| format!("has(self.{name})"));
        // A test that stands alone demands the field, which no old object has.
        tests.any(|test| rule.contains(&test) && !rule.split(['|', '&']).any(|part| part == test))
    };
    let narrowing = |validation: ValidationView| {
        let rule = squeezed(validation);
        // A rule on `oldSelf` holds only for an edit of its field.
        let is_remote = rule.contains("oldSelf") || is_about_new_field(&rule);
        Narrowing { clause: format!("has the new rule {}", show(Some(validation.rule()))), is_remote }
    };
    new.validations().filter(|validation| !known.contains(&squeezed(*validation))).map(narrowing).collect()
}

/// New combinations of schemas.
fn combinations(old: SchemaView, new: SchemaView) -> Vec<String> {
    let mut found = Vec::new();
    let more_choices = |keyword| {
        let before = old.keyword(keyword);
        let keeps_all =
            || before.is_array() && items(before).iter().all(|choice| items(new.keyword(keyword)).contains(choice));
        keyword == "anyOf" && (new.is_int_or_string() || keeps_all())
    };
    for keyword in ["allOf", "anyOf", "oneOf", "not"] {
        if !new.keyword(keyword).is_null() && new.keyword(keyword) != old.keyword(keyword) && !more_choices(keyword) {
            found.push(format!("has a new {keyword} constraint"));
        }
    }
    found
}

/// A change in what the server fills in. An object keeps the default with which it was stored.
fn default(old: SchemaView, new: SchemaView) -> Option<Narrowing> {
    let clause = match (old.default(), new.default()) {
        (before, now) if before == now => return None,
        (None, now) => format!("now defaults to {}", show(now)),
        (before, None) => format!("no longer defaults to {}", show(before)),
        (before, now) => format!("defaults to {} instead of {}", show(now), show(before)),
    };
    Some(Narrowing { clause, is_remote: true })
}

/// Changes in what the server prunes and merges.
fn handling(old: SchemaView, new: SchemaView) -> Vec<String> {
    let mut found = Vec::new();
    if keeps_any(old) && !keeps_any(new) {
        found.push("no longer keeps unknown fields".into());
    }
    for (what, before, now) in [
        ("list", old.list_type().unwrap_or("atomic"), new.list_type().unwrap_or("atomic")),
        ("map", old.map_type().unwrap_or("granular"), new.map_type().unwrap_or("granular")),
    ] {
        if before != now {
            found.push(format!("changes its {what} type from {before} to {now}"));
        }
    }
    let before = Vec::from_iter(old.list_map_keys());
    let now = Vec::from_iter(new.list_map_keys());
    if before != now && !before.is_empty() && !now.is_empty() {
        found.push(format!("is now keyed by {}", list(now)));
    }
    found
}
