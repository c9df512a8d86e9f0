//! A finding, and the builder with which checks word one.

use std::{collections::BTreeSet, fmt::Display};

use serde::Serialize;

use super::{CheckId, Severity};
use crate::{
    FileLine,
    history::Step,
    object::{FieldPath, ObjectKey},
};

/// What is wrong with an object, in terms that checks share.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// The object exists after it should have gone.
    Leftover,
    /// The object was deleted, or deleted and created again.
    Removed,
    /// The object's deletion does not finish.
    Stuck,
    /// Nothing serves this Service, or the Service behind this webhook.
    Backend,
    /// The CRD's schema or versions are at fault.
    Schema,
    /// A write to the object was refused, or never made because the step failed.
    Refused,
    /// One of the workload's real containers fails.
    Container,
    /// This field has the wrong value, or keeps changing.
    Field(FieldPath),
}

/// An object and what is wrong with it. Findings that share a cause are told as one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cause(pub ObjectKey, pub Topic);

/// One fault, with its cause and its remedy.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub check: CheckId,
    pub severity: Severity,
    /// The object at fault, or else the release: see [`Finding::release`].
    pub object: ObjectKey,
    pub step: String,
    /// The parts from `headline` to `output` as one text.
    pub message: String,
    /// Both of `remedies` as one text.
    pub remedy: Option<String>,
    /// The harm, in one line without a full stop. It names no object, step or version, so it holds for all of a group.
    pub headline: String,
    /// Whole sentences: what happened to which object, and who did it.
    pub evidence: String,
    /// Whole sentences: why. Reports tell findings with the same headline and cause as one.
    pub cause: Option<String>,
    /// Another program's own words. In the other parts, but not here, backticks enclose code.
    pub output: Option<String>,
    pub remedies: Remedies,
    pub field: Option<FieldPath>,
    /// The chart's file that made the object.
    pub template: Option<String>,
    /// The line of the user's own file that causes the fault: a value, or a manifest in a repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_place: Option<FileLine>,
    /// Who had this fault before the change under test. Such a finding never fails a trial.
    #[serde(rename = "released", skip_serializing_if = "Option::is_none")]
    pub inherited: Option<Inherited>,
    /// The moves of the platform, such as `Helm 3 to 4`, without which the trial does not have it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub moves: Vec<String>,
    /// See [`Step::runs_past_release`].
    #[serde(skip)]
    pub under_past_release: bool,
    #[serde(skip)]
    pub step_index: usize,
    #[serde(skip)]
    pub causes: BTreeSet<Cause>,
    /// See [`Finding::faults`].
    #[serde(skip)]
    pub faults: BTreeSet<(ObjectKey, String)>,
}

/// Who had a fault before the change under test.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Inherited {
    /// The commit that the change starts from.
    #[serde(rename = "base")]
    Base,
    /// A past release, which nobody can change, by its name and version.
    #[serde(untagged)]
    Release(String),
}

/// What each kind of reader can do about a finding.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Remedies {
    /// The remedy for whoever writes the chart or the manifests.
    pub author: Option<String>,
    /// The remedy for whoever deploys the chart or the manifests and cannot change them, in the terms of the step's
    /// engine.
    pub deployer: Option<String>,
}

impl Finding {
    pub fn new(
        check: CheckId,
        severity: Severity,
        step: &Step,
        object: &ObjectKey,
        headline: impl Into<String>,
    ) -> Self {
        Self {
            check,
            severity,
            object: object.clone(),
            step: step.name.clone(),
            message: String::new(),
            remedy: None,
            headline: headline.into(),
            evidence: String::new(),
            cause: None,
            output: None,
            remedies: Remedies::default(),
            field: None,
            template: None,
            value_place: None,
            inherited: None,
            moves: Vec::new(),
            under_past_release: step.runs_past_release,
            step_index: step.index,
            causes: BTreeSet::new(),
            faults: BTreeSet::new(),
        }
        .joined()
    }

    /// The key that stands for a whole release.
    pub fn release(name: &str, namespace: &str) -> ObjectKey {
        ObjectKey::new("", "Release", Some(namespace), name)
    }

    /// Whether the finding fails a trial that neither expects nor allows it.
    pub fn fails(&self, deny_warnings: bool) -> bool {
        self.severity == Severity::Error
            || (deny_warnings && self.severity == Severity::Warning && self.inherited.is_none())
    }

    /// Turns the finding into a note whose evidence starts with `sentence`.
    pub fn into_note(self, sentence: &str) -> Self {
        Self { severity: Severity::Note, evidence: spaced([sentence, &self.evidence]), ..self }.joined()
    }

    /// Adds sentences to the evidence.
    pub fn evidence(self, sentences: impl AsRef<str>) -> Self {
        Self { evidence: spaced([&self.evidence, sentences.as_ref()]), ..self }.joined()
    }

    /// Adds sentences to the cause.
    pub fn cause(self, sentences: impl AsRef<str>) -> Self {
        let cause = spaced([self.cause.as_deref().unwrap_or_default(), sentences.as_ref()]);
        Self { cause: Some(cause).filter(|cause| !cause.is_empty()), ..self }.joined()
    }

    pub fn output(self, words: impl Into<String>) -> Self {
        Self { output: Some(words.into()), ..self }.joined()
    }

    /// As [`Finding::output`], where the program may have said nothing.
    pub fn output_if_any(self, words: Option<impl Into<String>>) -> Self {
        match words {
            Some(words) => self.output(words),
            None => self,
        }
    }

    pub fn for_author(mut self, remedy: impl Into<String>) -> Self {
        self.remedies.author = Some(remedy.into());
        self.joined()
    }

    pub fn for_deployer(mut self, remedy: impl Into<String>) -> Self {
        self.remedies.deployer = Some(remedy.into());
        self.joined()
    }

    /// Brings `message` and `remedy` up to date with the parts. A note needs no advice.
    fn joined(mut self) -> Self {
        if self.severity == Severity::Note {
            self.remedies = Remedies::default();
        }
        let output = self.output.as_ref().map(|words| format!("The message was: {}.", words.trim_end_matches('.')));
        let headline = format!("{}.", self.headline);
        let parts = [Some(&headline), Some(&self.evidence), self.cause.as_ref(), output.as_ref()];
        self.message = spaced(parts.into_iter().flatten().map(String::as_str));
        let Remedies { author, deployer } = &self.remedies;
        let both = [author.as_deref(), deployer.as_deref().filter(|_| deployer != author)];
        self.remedy = Some(spaced(both.into_iter().flatten())).filter(|remedy| !remedy.is_empty());
        self
    }

    pub fn field(self, field: &FieldPath) -> Self {
        Self { field: Some(field.clone()), ..self }
    }

    pub fn template(self, template: Option<&str>) -> Self {
        Self { template: template.map(Into::into), ..self }
    }

    /// Names each single thing that is wrong, with its object, in words that no step, version or time changes. A base
    /// has the finding only if it has all of these. Without any, the headline, the cause and the causes stand for them,
    /// so a check names them if it tells of several in one finding, or if what tells two apart is only in the evidence.
    pub fn faults<'a>(mut self, faults: impl IntoIterator<Item = (&'a ObjectKey, impl Display)>) -> Self {
        self.faults.extend(faults.into_iter().map(|(object, fault)| (object.clone(), fault.to_string())));
        self
    }

    /// Says what is wrong with the finding's own object.
    pub fn about(self, topic: Topic) -> Self {
        let object = self.object.clone();
        self.because(&object, topic)
    }

    /// Ties the finding to what is wrong with another object: its cause, or its consequence.
    pub fn because(mut self, object: &ObjectKey, topic: Topic) -> Self {
        self.causes.insert(Cause(object.clone(), topic));
        self
    }
}

/// The parts that are not empty, joined by spaces.
fn spaced<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    parts.into_iter().map(str::trim).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}
