//! OpenTofu's machine-readable output. Unlike its text for people, it prints no attribute's value in a plan.

use driftsim_core::object::text;
use serde_json::Value;

pub struct Messages(Vec<Value>);

impl Messages {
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

    pub fn log(&self) -> String {
        let line = |message: &Value| {
            let words = message.get("diagnostic").map_or_else(|| text(&message["@message"]).into(), describe);
            format!("{} {} {words}\n", text(&message["@timestamp"]), text(&message["@level"]))
        };
        self.0.iter().map(line).collect()
    }
}

fn describe(diagnostic: &Value) -> String {
    let (summary, detail) = (text(&diagnostic["summary"]), text(&diagnostic["detail"]));
    if !summary.starts_with("Provider produced inconsistent") {
        return format!("{summary}: {detail}").trim_matches([':', ' ', '\n']).into();
    }
    // The detail quotes the attribute twice in full, with all the values in it.
    let rest = [" value for .", " value: ."].into_iter().find_map(|lead| Some(detail.split_once(lead)?.1));
    let attribute = rest.and_then(|rest| rest.split([':', '[', '.']).next());
    match attribute {
        Some("manifest" | "resources") => format!(
            "{summary}: with the `manifest` experiment, the chart's objects came out differently in the plan and in the apply"
        ),
        Some(attribute) => format!("{summary}: `{attribute}` changed between the plan and the apply"),
        None => summary.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn output(diagnostics: &[(&str, &str, &str)]) -> Messages {
        let line = |(severity, summary, detail): &(&str, &str, &str)| {
            format!("{}\n", json!({"diagnostic": {"severity": severity, "summary": summary, "detail": detail}}))
        };
        Messages::parse(&diagnostics.iter().map(line).chain(["not JSON".into()]).collect::<String>())
    }

    #[test]
    fn errors_are_told_without_the_warnings() {
        let messages = output(&[("warning", "Created with warnings", "x"), ("error", "Helm release error", "no")]);
        assert_eq!(messages.errors(), "Helm release error: no");
    }

    #[test]
    fn an_inconsistent_plan_is_told_once_and_without_the_manifests() {
        let summary = "Provider produced inconsistent final plan";
        let messages = output(&[
            ("error", summary, "invalid new value for .manifest: was cty.StringVal(\"hunter2\")"),
            ("error", summary, "invalid new value for .resources[\"v1/secret\"]: was cty.StringVal(\"hunter2\")"),
        ]);
        assert!(messages.errors().contains("`manifest` experiment") && !messages.errors().contains('\n'));
        assert!(!messages.log().contains("hunter2"));
    }
}
