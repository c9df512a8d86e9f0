//! The three formats.

use driftsim_core::{
    judge::Verdict,
    report::{Report, counted, inert_json, printable},
};
use serde_json::{Value, json};

use super::{
    CellAnswer, Ending, Snippet, TriedRoute, describe,
    instructions::{self, Instruction},
};
use crate::workflows::fix::{
    assess::Assessment,
    markup::{code, fence, list},
};

/// What an answer says, in order.
struct AnswerParts {
    summary: String,
    instructions: Vec<Instruction>,
    remarks: Vec<String>,
    config: Option<String>,
    tried: Vec<String>,
}

impl AnswerParts {
    fn of(answer: &CellAnswer) -> Self {
        let target = &answer.target;
        let found = answer.found.map(|found| &answer.tried[found]);
        let steps = found.filter(|TriedRoute { route, .. }| !route.is_direct());
        let plain = answer.tried[0].assessment.result();
        let mut summary = match (answer.verdict(), found, steps) {
            (Verdict::Pass, _, None) => "The upgrade passes as it is, and needs no steps.".into(),
            (Verdict::Pass, ..) => format!("The plain upgrade fails: {plain}. With these steps it passes every check."),
            (_, Some(TriedRoute { assessment, .. }), steps) => format!(
                "No route passes every check, because of what no step of an upgrade can change: {}. {}",
                assessment.unrelated_clauses().join("; "),
                match steps {
                    Some(_) =>
                        "These steps clear all other findings. An `allow` entry in `--config` accepts a finding.",
                    None => "The upgrade itself needs no steps.",
                }
            ),
            (Verdict::Inconclusive, ..) => "No route was found, but the search is inconclusive.".into(),
            _ if answer.tried.len() == 1 && answer.ending == Ending::Complete => {
                "No route was found: driftsim knows no step that clears these findings and loses nothing.".into()
            }
            _ => "No route was found that passes every check and loses nothing.".into(),
        };
        let rest = if found.is_some() { ", so some steps may not be needed" } else { "" };
        match answer.ending {
            Ending::Complete => {}
            Ending::Limit => {
                let limit = counted(answer.limit, "trial");
                summary += &format!(" The search stopped at its limit of {limit}{rest}. `--limit` raises it.");
            }
            Ending::Interrupted => summary += &format!(" The search was interrupted{rest}."),
        }
        if !target.given_notes.is_empty() {
            summary +=
                &format!(" The notes at {} were taken first, and are not repeated here.", list(&target.given_notes));
        }
        let tried = answer.tried.iter().map(|TriedRoute { route, stops, assessment }| {
            format!("{}: {}", describe(route, stops), assessment.result())
        });
        Self {
            summary,
            instructions: steps
                .map(|TriedRoute { route, stops, .. }| instructions::of(route, stops, target))
                .unwrap_or_default(),
            remarks: found
                .map(|TriedRoute { assessment, .. }| remarks(assessment, target.runs_pods))
                .unwrap_or_default(),
            config: steps.and_then(|TriedRoute { route, .. }| instructions::config(route, target)),
            tried: tried.collect(),
        }
    }
}

/// Sentences on the downtime, the remaining warnings and the simulated pods of a route's trial.
fn remarks(assessment: &Assessment, runs_pods: bool) -> Vec<String> {
    let objects = list(assessment.downtime.iter().map(|gap| &gap.object));
    let downtime = match objects.is_empty() {
        true => "The trial had no downtime: every Service and workload kept a ready pod.".into(),
        false => format!(
            "The trial had downtime: {objects} had no ready pod for a time. It lasts until the new pods are ready."
        ),
    };
    let warnings =
        (!assessment.warnings.is_empty()).then(|| format!("Warnings remain: {}.", assessment.warnings.join("; ")));
    let simulated = (!runs_pods).then(|| "Pods were simulated, so what their programs do was not tested.".into());
    [Some(downtime), warnings, simulated].into_iter().flatten().collect()
}

fn indented(text: &str, width: usize) -> String {
    printable(text).lines().map(|line| format!("{:width$}{line}\n", "")).collect()
}

/// The answers for a terminal. The routes that were tried are listed with `verbose`, or if none passes.
pub fn text(answers: &[CellAnswer], verbose: bool) -> String {
    let section = |answer: &CellAnswer| {
        let AnswerParts { summary, instructions, remarks, config, tried } = AnswerParts::of(answer);
        let target = &answer.target;
        let [from, to] = &target.versions;
        let versions = if from == to { to.clone() } else { format!("{from} to {to}") };
        let title = printable(&format!("{} {versions} [{}]", target.name, target.cell));
        let mut paragraphs = vec![format!("{title}\n{summary}\n")];
        for (Instruction { text, blocks }, number) in instructions.iter().zip(1..) {
            paragraphs.push(format!("{number}. {text}\n"));
            paragraphs.extend(blocks.iter().map(|block| indented(&block.text, 5)));
        }
        if !remarks.is_empty() {
            paragraphs.push(remarks.join("\n") + "\n");
        }
        paragraphs.extend(
            config.map(|config| format!("For the gate, add this to driftsim.yaml:\n\n{}", indented(&config, 5))),
        );
        if verbose || answer.verdict() != Verdict::Pass {
            let lines = tried.iter().zip(1..).map(|(line, number)| format!("  {number}. {line}\n"));
            paragraphs.push(format!("Tried:\n{}", String::from_iter(lines)));
        }
        paragraphs.join("\n")
    };
    Vec::from_iter(answers.iter().map(section)).join("\n")
}

/// The answers as sections for upgrade notes. The block for driftsim.yaml is of no use to their readers, so it needs
/// `verbose`.
pub fn markdown(answers: &[CellAnswer], verbose: bool) -> String {
    let fenced = |Snippet { language, text }: &Snippet, width: usize| {
        let fence = fence(text, 3);
        indented(&format!("{fence}{language}\n{}\n{fence}", text.trim_end()), width)
    };
    let section = |answer: &CellAnswer| {
        let AnswerParts { summary, instructions, remarks, config, tried } = AnswerParts::of(answer);
        let target = &answer.target;
        let [from, to] = target.versions.each_ref().map(code);
        let engine = target.engine.title();
        let versions = if from == to { to } else { format!("from {from} to {to}") };
        let mut paragraphs =
            vec![format!("## Upgrading {} {versions} with {engine}\n", code(&target.name)), summary + "\n"];
        for (Instruction { text, blocks }, number) in instructions.iter().zip(1..) {
            let marker = format!("{number}. ");
            paragraphs.push(format!("{marker}{text}\n"));
            paragraphs.extend(blocks.iter().map(|block| fenced(block, marker.len())));
        }
        let release = code(&target.release);
        let namespace = code(&target.namespace);
        let cell = code(&target.cell);
        let tested =
            format!("driftsim tested this as the release {release} in the namespace {namespace}, under {cell}.");
        paragraphs.push(Vec::from_iter([tested].into_iter().chain(remarks)).join(" ") + "\n");
        if let Some(text) = config.filter(|_| verbose) {
            paragraphs.push(format!(
                "For the gate, add this to driftsim.yaml:\n\n{}",
                fenced(&Snippet { language: "yaml", text }, 0)
            ));
        }
        if verbose || answer.verdict() != Verdict::Pass {
            paragraphs.push(format!("Tried:\n\n{}", String::from_iter(tried.iter().map(|line| format!("- {line}\n")))));
        }
        paragraphs.join("\n")
    };
    Vec::from_iter(answers.iter().map(section)).join("\n")
}

/// The report of all trials, with one entry under `fix` for each answer.
pub fn json(answers: &[CellAnswer], report: &Report) -> serde_json::Result<String> {
    let entry = |answer: &CellAnswer| {
        let AnswerParts { summary, instructions, config, .. } = AnswerParts::of(answer);
        let target = &answer.target;
        let route = answer.found.map(|found| {
            let TriedRoute { stops, assessment, .. } = &answer.tried[found];
            let via = Value::from_iter(stops.iter().map(|stop| stop.version.to_string()));
            let Assessment { downtime, warnings, .. } = assessment;
            json!({
                "via": via, "steps": instructions, "config": config,
                "downtime": downtime, "warnings": warnings, "failures": assessment.unrelated_clauses(),
            })
        });
        let (route, partial) = if answer.verdict() == Verdict::Pass { (route, None) } else { (None, route) };
        let tried = answer
            .tried
            .iter()
            .map(|TriedRoute { route, stops, assessment }| json!({"steps": describe(route, stops), "result": assessment.result()}));
        json!({
            "cell": target.cell, "engine": target.engine, "verdict": answer.verdict(), "summary": summary,
            "route": route, "partial": partial, "tried": Value::from_iter(tried),
            "limit": answer.limit, "complete": answer.ending == Ending::Complete,
        })
    };
    let mut document = serde_json::to_value(report)?;
    document["fix"] = answers.iter().map(entry).collect();
    Ok(inert_json(&format!("{document:#}\n")))
}
