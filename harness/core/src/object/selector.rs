//! Label selectors.

use serde_json::Value;

use super::{items, text};

/// Whether a selector with `matchLabels` and `matchExpressions` picks `labels`. An empty one picks all, an absent one
/// none.
pub fn picks(selector: &Value, labels: &Value) -> bool {
    selector.is_object()
        && selector["matchLabels"].as_object().into_iter().flatten().all(|(name, value)| labels[name] == *value)
        && items(&selector["matchExpressions"]).iter().all(|requirement| holds(requirement, labels))
}

/// Whether `labels` meet one entry of `matchExpressions`.
fn holds(requirement: &Value, labels: &Value) -> bool {
    let label = &labels[text(&requirement["key"])];
    let values = items(&requirement["values"]);
    let numbers = || text(label).parse::<i64>().ok().zip(text(values.first()?).parse::<i64>().ok());
    match text(&requirement["operator"]) {
        "In" => values.contains(label),
        "NotIn" => !values.contains(label),
        "Exists" => !label.is_null(),
        "Gt" => numbers().is_some_and(|(own, bound)| own > bound),
        "Lt" => numbers().is_some_and(|(own, bound)| own < bound),
        _ => label.is_null(),
    }
}
