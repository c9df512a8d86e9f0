//! The rules for bindings: one to a statement, and none named `it`.

use std::{collections::BTreeSet, path::Path};

use proc_macro2::{Span, TokenStream, TokenTree};
use syn::{
    Expr, Pat,
    visit::{self, Visit},
};

use super::{SourceFiles, SourceLine};

const PAIRED: &str = "a tuple is built only to be taken apart; bind one name a statement";
const NAMED_IT: &str = "a binding is named `it`; name it with a noun";

/// One message for each line that breaks a rule for bindings.
pub(super) fn violations(files: &SourceFiles) -> Vec<String> {
    let mut violations = Vec::new();
    for (file, syntax) in files {
        let mut finder = BindingFinder { file, found: BTreeSet::new() };
        finder.visit_file(syntax);
        violations.extend(finder.found.iter().map(|(line, message)| format!("{line}: {message}")));
    }
    violations
}

/// Walks one file and collects the lines that break a rule, each with the rule's message.
struct BindingFinder<'a> {
    file: &'a Path,
    found: BTreeSet<(SourceLine, &'static str)>,
}

impl BindingFinder<'_> {
    fn report(&mut self, span: Span, message: &'static str) {
        self.found.insert((SourceLine::of(self.file, span), message));
    }

    /// A macro's arguments have no syntax tree, so every identifier `it` among them counts.
    fn scan_macro_arguments(&mut self, tokens: TokenStream) {
        for token in tokens {
            match token {
                TokenTree::Group(group) => self.scan_macro_arguments(group.stream()),
                TokenTree::Ident(name) if name == "it" => self.report(name.span(), NAMED_IT),
                _ => {}
            }
        }
    }
}

impl Visit<'_> for BindingFinder<'_> {
    fn visit_local(&mut self, local: &syn::Local) {
        // `let (Some(a), Some(b)) = (x, y) else { .. }` tests two values at once, which two statements do not.
        if let Some(init) = &local.init
            && init.diverge.is_none()
            && is_tuple_pattern(&local.pat)
            && builds_a_tuple(&init.expr)
        {
            self.report(local.let_token.span, PAIRED);
        }
        visit::visit_local(self, local);
    }

    fn visit_expr_assign(&mut self, assignment: &syn::ExprAssign) {
        if matches!(*assignment.left, Expr::Tuple(_)) && builds_a_tuple(&assignment.right) {
            self.report(assignment.eq_token.span, PAIRED);
        }
        visit::visit_expr_assign(self, assignment);
    }

    fn visit_pat_ident(&mut self, binding: &syn::PatIdent) {
        if binding.ident == "it" {
            self.report(binding.ident.span(), NAMED_IT);
        }
        visit::visit_pat_ident(self, binding);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.scan_macro_arguments(call.tokens.clone());
    }
}

fn is_tuple_pattern(pattern: &Pat) -> bool {
    match pattern {
        Pat::Type(typed) => is_tuple_pattern(&typed.pat),
        other => matches!(other, Pat::Tuple(_)),
    }
}

/// Whether the expression is a tuple literal or `Default::default()`.
fn builds_a_tuple(expression: &Expr) -> bool {
    match expression {
        Expr::Tuple(_) => true,
        Expr::Call(call) => match &*call.func {
            Expr::Path(function) => function.path.segments.first().is_some_and(|segment| segment.ident == "Default"),
            _ => false,
        },
        _ => false,
    }
}
