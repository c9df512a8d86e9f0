//! OpenTofu's machine-readable output. Unlike its text for people, it prints no attribute's value in a plan.

use driftsim_core::object::{Object, diff, text};
use serde_json::Value;

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// How many differing fields the message about an inconsistent plan names.
const FIELDS_SHOWN: usize = 5;

/// The messages that one command printed under `-json`.
pub struct TofuMessages(Vec<Value>);

impl TofuMessages {
    /// Reads one message from each line, and passes over lines that are not JSON.
    pub fn parse(stdout: &str) -> Self {
        Self(stdout.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
    }

    /// Every error, one to a line.
    pub fn errors(&self) -> String {
        let errors = self.0.iter().map(|message| &message["diagnostic"]).filter(|found| found["severity"] == "error");
        let mut lines: Vec<String> = errors.map(describe).collect();
        lines.dedup();
        lines.join("\n")
    }

    /// The messages as the lines of a log.
    pub fn log(&self) -> String {
        let line = |message: &Value| {
            let words = message.get("diagnostic").map_or_else(|| text(&message["@message"]).into(), describe);
            format!("{} {} {words}\n", text(&message["@timestamp"]), text(&message["@level"]))
        };
        self.0.iter().map(line).collect()
    }
}

/// A diagnostic as one message that quotes no attribute's value.
fn describe(diagnostic: &Value) -> String {
    let summary = text(&diagnostic["summary"]);
    let detail = text(&diagnostic["detail"]);
    if !summary.starts_with("Provider produced inconsistent") {
        return format!("{summary}: {detail}").trim_matches([':', ' ', '\n']).into();
    }
    // The detail quotes the attribute twice in full, with all the values in it.
    let (Some(planned), Some(applied)) = (quoted(detail, "was"), quoted(detail, "but now")) else {
        let rest = [" value for .", " value: ."].into_iter().find_map(|lead| Some(detail.split_once(lead)?.1));
        let attribute = rest.and_then(|rest| rest.split([':', '\n']).next()).unwrap_or("an attribute");
        return format!("{summary}: {attribute} changed between the plan and the apply");
    };
    let paths: Vec<_> = diff(&planned, &applied).into_iter().map(|change| change.path).collect();
    let hint = if paths.iter().any(|path| path.last_key() == Some(MANAGED_BY)) {
        format!("; the provider needs the chart itself to set the label `{MANAGED_BY}: Helm`")
    } else {
        String::new()
    };
    let fields = paths.iter().take(FIELDS_SHOWN).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    let object = Object::from(applied).key();
    let place = if object.kind.is_empty() { "the manifest".into() } else { object.to_string() };
    format!("{summary}: with the `manifest` experiment, the plan and the apply differ in {fields} of {place}{hint}")
}

/// The JSON document in the Go string that follows `lead`.
fn quoted(detail: &str, lead: &str) -> Option<Value> {
    let rest = detail.split_once(&format!(" {lead} cty.StringVal("))?.1;
    let document: String = serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()?;
    serde_json::from_str(&document).ok().filter(Value::is_object)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn output(diagnostics: &[(&str, &str, &str)]) -> TofuMessages {
        let line = |(severity, summary, detail): &(&str, &str, &str)| {
            format!("{}\n", json!({"diagnostic": {"severity": severity, "summary": summary, "detail": detail}}))
        };
        TofuMessages::parse(&diagnostics.iter().map(line).chain(["not JSON".into()]).collect::<String>())
    }

    #[test]
    fn errors_are_told_without_the_warnings() {
        let messages = output(&[("warning", "Created with warnings", "x"), ("error", "Helm release error", "no")]);
        assert_eq!(messages.errors(), "Helm release error: no");
    }

    #[test]
    fn an_inconsistent_plan_names_the_field_but_not_its_values() {
        let secret = |password: &str| {
            json!(json!({"kind": "Secret", "metadata": {"name": "login"}, "data": {"password": password}}).to_string())
        };
        let old = secret("hunter1");
        let new = secret("hunter2");
        let detail = format!("new value: .resources[\"a\"]: was cty.StringVal({old}), but now cty.StringVal({new}).");
        let messages = output(&[("error", "Provider produced inconsistent final plan", &detail)]);
        assert!(messages.errors().ends_with("differ in data.password of Secret/login"), "{}", messages.errors());
        assert!(!messages.log().contains("hunter"));
    }
}
