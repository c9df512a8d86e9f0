//! Trades an identity token for an access token, as Helm does. oci-client lacks this grant.

use std::{io::Read, time::Duration};

use anyhow::{Context, Result, ensure};
use oci_client::secrets::RegistryAuth;
use reqwest::{
    Url,
    blocking::Client,
    header::{CONTENT_TYPE, WWW_AUTHENTICATE},
    redirect::Policy,
};
use serde_json::Value;

use super::refusal::Answered;
use crate::runtime::install_tls_provider;

const MAX_ANSWER_BYTES: u64 = 1 << 20;

/// An HTTP client that follows no redirect, which would take the token in a request's body along. With `direct`, no
/// proxy is used. It gives up after a silence of `stall`.
pub(super) fn client(direct: bool, stall: Duration) -> Result<Client> {
    install_tls_provider();
    let builder = Client::builder().timeout(stall).redirect(Policy::none());
    Ok(if direct { builder.no_proxy() } else { builder }.build()?)
}

/// Asks the registry's token service for the right to pull from `repository`.
pub(super) fn trade(registry: &Url, repository: &str, token: &str, client: &Client) -> Result<RegistryAuth> {
    let greeting = client.get(registry.join("/v2/")?).send()?;
    let challenge = greeting.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
    let Some(challenge) = challenge.filter(|text| text.to_lowercase().starts_with("bearer ")) else {
        return Ok(RegistryAuth::Anonymous);
    };
    let parameter = |name: &str| Some(challenge.split_once(&format!("{name}=\""))?.1.split_once('"')?.0);
    let realm = Url::parse(parameter("realm").context("the registry names no server for tokens")?)?;
    ensure!(realm.scheme() == "https" || registry.scheme() == "http", "the registry's server for tokens has no TLS");
    let form = form_urlencoded::Serializer::new(String::new())
        .append_pair("grant_type", "refresh_token")
        .append_pair("refresh_token", token)
        .append_pair("client_id", "driftsim")
        .append_pair("service", parameter("service").unwrap_or_default())
        .append_pair("scope", &format!("repository:{repository}:pull"))
        .finish();
    let response = client.post(realm).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form).send()?;
    ensure!(response.status().is_success(), Answered(response.status()));
    let answer: Value = serde_json::from_reader(response.take(MAX_ANSWER_BYTES)).unwrap_or_default();
    let token = answer["access_token"].as_str().or(answer["token"].as_str());
    Ok(RegistryAuth::Bearer(token.context("the registry sent no token")?.into()))
}
