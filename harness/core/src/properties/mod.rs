//! Seeded property tests: every run tries the same cases, so a failure can be repeated.

mod diff;
mod recording;
mod redaction;
mod scenario;

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

/// The settings for a test that tries the same `cases` in every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() }
}

/// Picks from words that are few enough for two values to share some, and awkward for YAML and for field paths.
fn word() -> impl Strategy<Value = String> + Clone {
    let words = ["a", "b", "name", "on", "0644", "1.10", "null", "", "a.b", "x]", "- #: \"é\"\n'", "\u{1f980}"];
    proptest::sample::select(words.to_vec()).prop_map(String::from)
}

/// Makes JSON values up to four levels deep, among them lists of named items.
fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        prop_oneof![0..3_i64, any::<i64>()].prop_map(Value::from),
        Just(json!(0.5)),
        word().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 4, |inner| {
        let named = |(name, value)| json!({"name": name, "value": value});
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            btree_map(word(), inner.clone(), 0..4).prop_map(Value::from_iter),
            btree_map(word(), inner, 0..4).prop_map(move |items| items.into_iter().map(named).collect()),
        ]
    })
}

fn any_map() -> impl Strategy<Value = Value> {
    btree_map(word(), any_json(), 0..4).prop_map(Value::from_iter)
}
