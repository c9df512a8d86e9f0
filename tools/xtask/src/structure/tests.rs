//! Each rule on tiny crates that break it, and on near misses that must stay quiet.

use super::{SourceFiles, violations};

/// The violations in a workspace that has these files, each given by its path and its text.
fn check(files: &[(&str, &str)]) -> Vec<String> {
    let parsed: SourceFiles = files.iter().map(|(path, text)| (path.into(), syn::parse_file(text).unwrap())).collect();
    violations(&parsed)
}

/// The first line of each violation in a crate that is one file.
fn headlines(text: &str) -> Vec<String> {
    check(&[("src/lib.rs", text)]).iter().map(|message| message.lines().next().unwrap().to_owned()).collect()
}

#[test]
fn a_circle_through_re_exports_is_shown_with_its_lines() {
    let found = check(&[
        ("src/lib.rs", "mod a; mod b; pub use a::A;"),
        ("src/a.rs", "\nuse crate::b::B; pub struct A;"),
        ("src/b/mod.rs", "mod inner; pub use inner::B;"),
        ("src/b/inner.rs", "\n\npub struct B(crate::A);"),
    ]);
    let expected = "modules of src/lib.rs import each other: a, b\n    \
                    src/a.rs:2: a imports b (`crate::b::B`)\n    \
                    src/b/inner.rs:3: b imports a (`crate::A`)";
    assert_eq!(found, [expected]);
}

#[test]
fn a_circle_is_found_however_its_imports_are_spelt() {
    for (root, import) in [
        ("", "use super::a::{self};"),
        ("", "use crate::a::*;"),
        ("", "fn f() { use crate::a::A as Other; }"),
        ("", "fn f() { println!(\"{}\", Some(super::a::A::NAME)); }"),
        ("use a::A as Other;", "use super::Other;"),
        ("pub use a::*;", "use crate::A;"),
        ("use a::A;", "use super::*; fn f(_: A) {}"),
    ] {
        let text = format!("{root} mod a {{ use crate::b::B; pub struct A; }} mod b {{ pub struct B; {import} }}");
        assert_eq!(headlines(&text), ["modules of src/lib.rs import each other: a, b"], "{text}");
    }
}

#[test]
fn a_longer_circle_is_found_below_the_top_and_names_no_bystander() {
    let text = "mod top {
        mod a { use super::b::B; }
        mod b { use super::{c::C, d::D}; }
        mod c { mod deep { use crate::top::a::A; } }
        mod d {}
        mod e { use super::a::A; }
    }";
    assert_eq!(headlines(text), ["modules of src/lib.rs import each other: top::a, top::b, top::c"]);
}

#[test]
fn parents_tests_and_local_variables_make_no_circle() {
    for text in [
        "struct Shared; use a::A; mod a { use super::Shared; pub struct A; }",
        "mod a { use crate::b::B; } mod b { #[cfg(test)] mod tests { use crate::a::A; } }",
        "mod a { use crate::b::B; } mod b { #[cfg(all(test, unix))] use crate::a::A; }",
        "mod a { use crate::b::B; } mod b { use super::*; fn f(a: u8) -> u8 { a } }",
        "pub use a::*; pub use c::*; mod a { use crate::b::B; } mod b { use crate::C; } mod c { pub struct C; }",
        "pub use a::*; mod a { pub use super::*; fn f(_: Unknown) {} }",
    ] {
        assert_eq!(headlines(text), [""; 0], "{text}");
    }
}

#[test]
fn only_public_types_must_differ_in_name() {
    let found = check(&[
        ("one/src/lib.rs", "pub struct State; pub struct Scope; struct Route;"),
        ("two/src/lib.rs", "mod a {\npub(crate) enum State {} pub(super) struct Scope; } struct Route;"),
    ]);
    assert_eq!(found, ["2 public types are named `State`:\n    one/src/lib.rs:1\n    two/src/lib.rs:2"]);
}

#[test]
fn a_tuple_that_is_built_to_be_taken_apart_is_refused() {
    for (statement, refused) in [
        ("let (a, b) = (x, y);", true),
        ("let (mut a, b): (u8, u8) = (1, 2);", true),
        ("let (a, b) = Default::default();", true),
        ("(a, b) = (x, y);", true),
        ("let (a, b) = text.split_at(1);", false),
        ("let (Some(a), Some(b)) = (x, y) else { return };", false),
        ("let pair = (x, y);", false),
    ] {
        let found = headlines(&format!("fn f() {{\n{statement} }}"));
        assert_eq!(found.iter().any(|message| message.starts_with("src/lib.rs:2: a tuple")), refused, "{statement}");
    }
}

#[test]
fn a_binding_named_it_is_refused() {
    for (statement, refused) in [
        ("list.map(|it| 1);", true),
        ("list.map(|(_, &it)| 1);", true),
        ("assert!(list.all(|it| true));", true),
        ("list.map(|item| format!(\"it {item}\"));", false),
    ] {
        let found = headlines(&format!("fn f() {{\n{statement} }}"));
        assert_eq!(found.iter().any(|message| message.starts_with("src/lib.rs:2: a binding")), refused, "{statement}");
    }
}

#[test]
fn only_a_check_may_not_ask_for_a_repository() {
    let asks = "fn f(step: &Step) -> bool { step.source_defines_units() }";
    let found = check(&[("harness/core/src/checks/drift.rs", asks), ("harness/core/src/judge/effect.rs", asks)]);
    assert_eq!(found.len(), 1);
    assert!(found[0].starts_with("harness/core/src/checks/drift.rs:1: a check asks"), "{found:?}");
}
