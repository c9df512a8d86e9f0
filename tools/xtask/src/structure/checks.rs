//! The rule that no check asks whether it judges a repository.

use std::path::Path;

use syn::visit::{self, Visit};

use super::{SourceFiles, SourceLine};

/// The folder of the checks.
const CHECKS: &str = "harness/core/src/checks";
/// The method that tells a repository's step from a chart's.
const QUESTION: &str = "source_defines_units";

/// One message for each call of that method in a check.
pub(super) fn violations(files: &SourceFiles) -> Vec<String> {
    let mut violations = Vec::new();
    for (file, syntax) in files.iter().filter(|(file, _)| file.starts_with(CHECKS)) {
        QuestionFinder { file, violations: &mut violations }.visit_file(syntax);
    }
    violations
}

/// Walks one file and adds a message for each call.
struct QuestionFinder<'a> {
    file: &'a Path,
    violations: &'a mut Vec<String>,
}

impl Visit<'_> for QuestionFinder<'_> {
    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        if call.method == QUESTION {
            let line = SourceLine::of(self.file, call.method.span());
            self.violations.push(format!(
                "{line}: a check asks whether it is in a repository; ask the step what it needs to know"
            ));
        }
        visit::visit_expr_method_call(self, call);
    }
}
