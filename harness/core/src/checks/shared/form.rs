//! The form that every finding must have. The test helpers hold each finding to it.

use crate::{
    checks::{CheckId, Finding, Severity},
    scenario::EngineKind,
};

const LONGEST_HEADLINE: usize = 72;
/// How a sentence starts that describes something, or sets a condition.
const DESCRIPTIONS: [&str; 13] =
    ["A ", "An ", "Any ", "Before ", "Every", "If ", "It ", "Its ", "No ", "Once ", "The ", "To ", "While "];

/// Panics unless the finding keeps the rules for headlines, evidence and remedies.
#[track_caller]
pub fn assert_well_formed(finding: &Finding) {
    let Finding { headline, evidence, cause, remedies, object, .. } = finding;
    let require = |holds: bool, rule: &str| assert!(holds, "{rule}: {finding:#?}");
    require((1..=LONGEST_HEADLINE).contains(&headline.chars().count()), "the headline is empty or too long");
    require(!headline.contains('\n') && !headline.ends_with('.'), "the headline is not one line without a full stop");
    // A name such as `data` is also a plain word.
    let name = if object.name.contains(['-', '.']) { object.name.clone() } else { format!("/{}", object.name) };
    require(!headline.contains(&name), "the headline names the object");
    require(EngineKind::ALL.iter().all(|engine| !headline.contains(engine.title())), "the headline names an engine");
    require(!evidence.is_empty(), "there is no evidence");
    let parts = [Some(headline), Some(evidence), cause.as_ref(), remedies.author.as_ref(), remedies.deployer.as_ref()];
    require(parts.iter().flatten().all(|part| part.matches('`').count() % 2 == 0), "a backtick has no partner");
    let describes = |remedy: &&String| DESCRIPTIONS.iter().any(|opening| remedy.starts_with(opening));
    require(
        ![&remedies.author, &remedies.deployer].into_iter().flatten().any(|remedy| describes(&remedy)),
        "a remedy does not start with the action",
    );
    // Only the scenario's author knows what an assertion stands for.
    if finding.severity != Severity::Note && finding.check != CheckId::FailedAssertion {
        require(remedies.author.is_some() && remedies.deployer.is_some(), "a remedy is missing");
    }
}
