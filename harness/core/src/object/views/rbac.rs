//! Views of roles, their bindings and their rules.

use serde_json::Value;

use super::{ReferenceView, ViewList, view};

view! {
    /// A RoleBinding or ClusterRoleBinding.
    BindingView from as_binding {
        role: ReferenceView<'a> = "roleRef";
        subjects: ViewList<'a, ReferenceView<'a>> = "subjects";
    }
}

view! {
    /// A Role or ClusterRole.
    RoleView from as_role {
        rules: ViewList<'a, RuleView<'a>> = "rules";
        aggregation_rule: &'a Value = "aggregationRule";
    }
}

view! {
    /// A rule that matches requests: a role's, which has verbs, or an admission webhook's, which has operations.
    RuleView {
        api_groups: ViewList<'a, &'a str> = "apiGroups";
        resources: ViewList<'a, &'a str> = "resources";
        verbs: ViewList<'a, &'a str> = "verbs";
        operations: ViewList<'a, &'a str> = "operations";
    }
}
