//! Finds the secrets in what a bundle will hold, and replaces them in its charts.

use std::{path::Path, time::Duration};

use anyhow::Result;
use driftsim_core::{
    plan::Plan,
    recording::{Placeholders, Sources},
    yaml,
};
use serde_json::Value;

use super::{
    archive::{Content, Files},
    flatten::yaml_text,
};
use crate::{
    process::{Command, Workspace},
    programs::Program,
    runner::Runner,
};

/// With the steps whose charts did not render, and so did not show which values they put into Secrets.
pub fn find(runner: &Runner, plan: &Plan, scenario: &Value, files: &Files) -> Result<(Placeholders, Vec<String>)> {
    let mut sources = Sources { scenario: scenario.clone(), ..Sources::default() };
    for (path, content) in files {
        sources.defaults.extend(values(path, content));
        sources.texts.extend(text(content).filter(|_| !path.contains("/crds/")));
    }
    let (helm, home) = (runner.programs().get(Program::Helm, None)?, Workspace::new()?);
    let mut unrendered = Vec::new();
    for delivery in plan.deliveries() {
        let output = Command::new(&helm.path)
            .env("HOME", home.path())
            .args(["template", &delivery.release.name, "--namespace", &delivery.release.namespace])
            .arg(&runner.charts().get(&delivery.chart)?.dir)
            .flag("values", home.write("values.json", delivery.values.to_string())?)
            .output(Duration::from_secs(120))?;
        match yaml::objects("", &output.stdout).ok().filter(|_| output.success()) {
            Some(objects) => sources.rendered.extend(objects.into_iter().map(|object| object.value)),
            None => unrendered.push(delivery.step.clone()),
        }
    }
    Ok((Placeholders::new(&sources), unrendered))
}

/// A file keeps its comments and layout if replacing text is enough, and its bytes if it holds no secret.
pub fn replace(placeholders: &mut Placeholders, path: &str, content: &mut Content) {
    let Some(text) = text(content) else { return };
    let replaced = placeholders.text(&text);
    let wanted = values(path, content).map(|mut values| {
        placeholders.value(&mut values);
        values
    });
    if replaced != text {
        content.bytes = replaced.into();
    }
    if let Some(wanted) = wanted.filter(|wanted| Some(wanted) != values(path, content).as_ref()) {
        content.bytes = yaml_text(&wanted).into();
    }
}

/// UTF-8, or UTF-16 with a byte order mark.
fn text(content: &Content) -> Option<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    match &content.bytes[..] {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        // One stray byte, as from Latin-1, must not hide a file's secrets.
        bytes => (!bytes.contains(&0)).then(|| String::from_utf8_lossy(bytes).into()),
    }
}

/// The file's one map, unless it is a template or a CRD.
fn values(path: &str, content: &Content) -> Option<Value> {
    let is_yaml = Path::new(path).extension().is_some_and(|ending| ending == "yaml" || ending == "yml");
    let text = text(content).filter(|_| is_yaml && !path.contains("/templates/") && !path.contains("/crds/"))?;
    let documents = yaml::documents(path, text.trim_start_matches('\u{feff}')).ok()?;
    let [document] = <[_; 1]>::try_from(documents).ok()?;
    document.value.is_object().then_some(document.value)
}
