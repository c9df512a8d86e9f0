//! Tests of how chart references are read and shown.

use std::{fs, path::Path};

use super::*;
use crate::InputError;

fn parse(text: &str) -> Result<ChartRef, InputError> {
    ChartRef::parse(text, Path::new("/nonexistent"), None)
}

#[test]
fn remote_references_read_back_as_written() {
    for (text, needs_network) in [
        ("oci://example.invalid/a/b@1.2.3+build", true),
        ("oci://127.0.0.1:5000/b@sha256:00ff", false),
        ("https://example.invalid/stable#app@^1.2", true),
        ("http://localhost:8080#app@1.0.0", false),
        ("http://[::1]:8080#app@1.0.0", false),
        ("http://127.0.0.1.example.invalid#app@1.0.0", true),
        ("git+https://example.invalid/r.git#charts/app@release/1.x", true),
        ("git+ssh://git@example.invalid:2222/r#.@main", true),
        ("git+git@example.invalid:org/r.git#app-1.tgz@v1", true),
        ("git+file:///srv/my repo#app@v1", false),
    ] {
        let reference = parse(text).unwrap();
        assert_eq!((reference.to_string(), reference.needs_network()), (text.into(), needs_network));
    }
}

#[test]
fn a_git_path_and_a_tag_may_both_hold_an_at_sign() {
    for (fragment, expected) in
        [("p/@s/app@app@1.0", ("p/@s/app", "app@1.0")), ("@v1", (".", "v1")), ("./a/@v1", ("a", "v1"))]
    {
        let Ok(ChartRef::Git { path, revision, .. }) = parse(&format!("git+file:///r#{fragment}")) else { panic!() };
        assert_eq!((&*path, &*revision), expected);
    }
}

#[test]
fn a_bare_version_follows_only_a_remote_chart() {
    let next = |previous: Option<&ChartRef>| ChartRef::parse("@2.0.0", Path::new("/nonexistent"), previous);
    for base in ["oci://u:p@example.invalid/a", "https://example.invalid#a", "git+file:///r#a"] {
        assert_eq!(next(parse(&format!("{base}@1.0.0")).ok().as_ref()), parse(&format!("{base}@2.0.0")));
    }
    assert!(next(None).unwrap_err().to_string().contains("needs a chart before it"));
    assert!(next(Some(&ChartRef::Local("a".into()))).unwrap_err().to_string().contains("only one version"));
}

#[test]
fn mistakes_are_named() {
    for (text, message) in [
        ("", "empty"),
        ("stable/app", "does not exist"),
        ("s3://bucket/app", "starts with oci://"),
        ("oci://example.invalid/app:1.0.0", "no @VERSION"),
        ("oci://example.invalid@1.0.0", "no chart"),
        ("oci://example.invalid/app@--untar", "no chart version"),
        ("https://example.invalid/app-1.0.0.tgz", "no #CHART"),
        ("https://example.invalid#app", "no @VERSION"),
        ("https://example.invalid:port#app@1", "no valid host"),
        ("git+https://example.invalid/r@v1", "no #PATH"),
        ("git+https://example.invalid/r#app", "no @REF"),
        ("git+https://example.invalid/r#../app@v1", "cannot hold `..`"),
        ("git+file:///r#app@--upload-pack=x", "no git tag"),
        ("git+file:///r#app@main:other", "no git tag"),
        ("git+ext::true#app@v1", "no repository"),
        ("git+--upload-pack=x:y#app@v1", "no repository"),
        ("git+ssh://-option/r#app@v1", "no valid host"),
    ] {
        let error = parse(text).unwrap_err().to_string();
        assert!(error.contains(message), "{text}: {error}");
    }
}

#[test]
fn credentials_never_show() {
    for text in [
        "oci://me:sesame@example.invalid/app@1.0.0",
        "oci://me:sesame@example.invalid/app",
        "oci://me:sesame@example.invalid",
        "https://sesame@example.invalid#app@1.0.0",
        "https://example.invalid/r?token=sesame#app@1.0.0",
        "https://me:open@sesame@example.invalid#app@1.0.0",
        "https://me:12/sesame@example.invalid#app@1.0.0",
        "https://me:12#sesame@example.invalid/r",
        "https://me:sesame#x@example.invalid#app@1.0.0",
        "git+https://me:sesame@example.invalid/r#app@v1",
        "git+ssh://me:sesame@example.invalid/r#app@v1",
        "git+me:sesame@example.invalid/r#app@v1",
        "ftp://me:sesame@example.invalid",
        "me:sesame@example.invalid/app",
    ] {
        let parsed = parse(text);
        let shown = format!("{parsed:?} {}", parsed.as_ref().map_or_else(ToString::to_string, ToString::to_string));
        assert!(!shown.contains("sesame"), "{shown}");
    }
    let address = Address::parse("https://me:sesame@example.invalid/r?key=k").unwrap();
    assert_eq!(address.scrub(&address.expose_all()), "https://example.invalid/r");
}

#[test]
fn a_folder_must_hold_a_chart_and_a_near_one_is_suggested() {
    let dir = tempfile::tempdir().unwrap();
    let chart = dir.path().join("charts/app");
    fs::create_dir_all(&chart).unwrap();
    fs::write(chart.join("Chart.yaml"), "").unwrap();
    let parse = |text| ChartRef::parse(text, dir.path(), None);
    assert_eq!(parse("./charts/app/"), Ok(ChartRef::Local(chart.clone())));
    let error = parse(".").unwrap_err().to_string();
    assert!(error.contains("holds no Chart.yaml") && error.ends_with(&format!("mean {}?", chart.display())), "{error}");
    assert!(parse("charts/app/Chart.yaml").unwrap_err().to_string().contains("name its folder"));
}
