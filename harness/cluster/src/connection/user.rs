//! Decides which of a user's credentials count, where kube would decide otherwise than client-go.

use std::fs;

use anyhow::{Context, Result, ensure};
use http::{HeaderValue, Uri};
use kube::config::{AuthInfo, ExecAuthCluster};
use secrecy::ExposeSecret;

use super::kubeconfig::ChosenContext;

/// Returns the credentials that client-go would send to `server`.
pub fn credentials(context: &ChosenContext, server: &Uri) -> Result<AuthInfo> {
    let mut user = context.user.clone();
    if server.scheme_str() == Some("http") {
        // No credential is sent in the clear.
        let AuthInfo { impersonate, impersonate_groups, impersonate_uid, impersonate_user_extra, .. } = user;
        let nobody = AuthInfo::default();
        return Ok(AuthInfo { impersonate, impersonate_groups, impersonate_uid, impersonate_user_extra, ..nobody });
    }
    for secret in [&mut user.token, &mut user.password, &mut user.client_key_data] {
        secret.take_if(|secret| secret.expose_secret().is_empty());
    }
    for text in [
        &mut user.token_file,
        &mut user.client_certificate,
        &mut user.client_certificate_data,
        &mut user.client_key,
        &mut user.impersonate,
    ] {
        text.take_if(|text| text.is_empty());
    }
    settle_token(&mut user)?;
    if user.client_certificate.is_some() || user.client_certificate_data.is_some() {
        user.exec = None;
    }
    if let Some(plugin) = user.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
        let cluster = ExecAuthCluster::try_from(&context.cluster);
        plugin.cluster = Some(cluster.ok().context("its certificate authority cannot be read")?);
    }
    Ok(user)
}

/// Prefers a token file to a token, and fails for a token that no header can hold, on which kube would panic.
fn settle_token(user: &mut AuthInfo) -> Result<()> {
    if let Some(file) = &user.token_file {
        match fs::read_to_string(file) {
            // kube reads the file again as the token rotates, but does not trim a line's end.
            Ok(token) => user.token = (token != token.trim()).then(|| token.trim().into()),
            Err(_) if user.token.is_some() => {}
            Err(error) => return Err(error).with_context(|| format!("cannot read the token file {file}")),
        }
    }
    let is_sendable = user.token.as_ref().is_none_or(|token| HeaderValue::from_str(token.expose_secret()).is_ok());
    ensure!(is_sendable, "its token holds a line break or another control character");
    Ok(())
}
