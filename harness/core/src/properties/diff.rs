//! Properties of the difference between two objects.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{any_json, any_map, seeded};
use crate::object::{FieldChange, FieldPath, diff};

/// The value at `path`, or null if there is none.
fn at<'a>(path: &FieldPath, root: &'a Value) -> &'a Value {
    path.get(root).unwrap_or(&Value::Null)
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn the_other_way_round_it_is_the_same_changes_reversed(old in any_map(), new in any_map()) {
        let reversed = |FieldChange { path, old, new }| FieldChange { path, old: new, new: old };
        prop_assert_eq!(diff(&old, &new), diff(&new, &old).into_iter().map(reversed).collect::<Vec<_>>());
        prop_assert_eq!(diff(&old, &old), []);
    }

    #[test]
    fn a_change_holds_what_is_at_its_path_and_its_path_reads_back(old in any_map(), new in any_map()) {
        for change in diff(&old, &new) {
            prop_assert_ne!(&change.old, &change.new);
            prop_assert_eq!(&change.old.unwrap_or_default(), at(&change.path, &old));
            prop_assert_eq!(&change.new.unwrap_or_default(), at(&change.path, &new));
            prop_assert_eq!(change.path.to_string().parse::<FieldPath>(), Ok(change.path));
        }
    }

    #[test]
    fn one_edited_leaf_is_the_one_change(rest in any_json(), other in any_json()) {
        let with = |leaf: i64, flipped: bool| {
            let mut items = [json!({"name": "x", "leaf": leaf, "rest": rest}), json!({"name": "y", "rest": other})];
            items.rotate_left(flipped.into());
            json!({"items": items})
        };
        let changes = diff(&with(1, false), &with(2, true));
        let paths: Vec<String> = changes.iter().map(|change| change.path.to_string()).collect();
        prop_assert_eq!(paths, ["items[name=x].leaf"]);
    }
}
