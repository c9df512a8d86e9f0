//! The shape of an ApplicationSet.

use serde_json::Value;

use crate::repository::Problem;

pub(super) const SET_KIND: &str = "ApplicationSet";

/// Visits each generator below `holder` that combines no others, with its kind, such as `git` or `list`.
pub(super) fn each_generator(
    holder: &mut Value,
    visit: &mut impl FnMut(&str, &mut Value) -> Result<(), Problem>,
) -> Result<(), Problem> {
    // Argo CD reads a key in any case.
    let lists = holder.as_object_mut().into_iter().flatten().filter(|(key, _)| key.eq_ignore_ascii_case("generators"));
    let entries = lists.filter_map(|(_, list)| list.as_array_mut()).flatten().filter_map(Value::as_object_mut);
    entries.flatten().filter(|(_, generator)| generator.is_object()).try_for_each(|(kind, generator)| {
        match kind.as_str() {
            "matrix" | "merge" => each_generator(generator, visit),
            kind => visit(kind, generator),
        }
    })
}
