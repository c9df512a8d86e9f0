//! Applies the variables in which Helm hands its `--namespace` and `--kube-*` flags to a plugin.

use super::{Environment, kubeconfig::ChosenContext};

/// Overrides a context's settings as client-go does for the flags behind these variables.
pub fn override_context(context: &mut ChosenContext, environment: &Environment) {
    let variable = |name| environment.get(name).map(String::from);
    if let Some(namespace) = variable("HELM_NAMESPACE") {
        context.namespace = Some(namespace);
    }

    let cluster = &mut context.cluster;
    if let Some(server) = variable("HELM_KUBEAPISERVER") {
        cluster.server = Some(server);
        cluster.tls_server_name = None;
    }
    if let Some(name) = variable("HELM_KUBETLS_SERVER_NAME") {
        cluster.tls_server_name = Some(name);
    }
    if let Some(file) = variable("HELM_KUBECAFILE") {
        cluster.certificate_authority = Some(file);
        cluster.certificate_authority_data = None;
        cluster.insecure_skip_tls_verify = None;
    }
    // Helm sets this to `false` without the flag, which leaves the kubeconfig's setting in force.
    if let Some("1" | "t" | "T" | "true" | "True" | "TRUE") = environment.get("HELM_KUBEINSECURE_SKIP_TLS_VERIFY") {
        cluster.insecure_skip_tls_verify = Some(true);
    }

    let user = &mut context.user;
    if let Some(token) = variable("HELM_KUBETOKEN") {
        user.token = Some(token.into());
        user.token_file = None;
        user.password = None;
        user.auth_provider = None;
    }
    if let Some(name) = variable("HELM_KUBEASUSER") {
        user.impersonate = Some(name);
    }
    if let Some(groups) = variable("HELM_KUBEASGROUPS") {
        user.impersonate_groups = Some(groups.split(',').filter(|group| !group.is_empty()).map(Into::into).collect());
    }
}
