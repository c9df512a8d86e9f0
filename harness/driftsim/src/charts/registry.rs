//! Lists the tags of a chart in an OCI registry, which Helm has no command for.

use std::{io::Read, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use driftsim_core::{InputError, chart_ref::Address, object::items};
use reqwest::{
    StatusCode, Url,
    blocking::{Client, RequestBuilder, Response},
    header::{HeaderName, LINK, WWW_AUTHENTICATE},
};
use serde_json::Value;

use super::{credentials, user::User};
use crate::{api::install_tls_provider, process::check_interrupted};

const MAX_PAGES: usize = 200;
const MAX_PAGE_BYTES: u64 = 16 << 20;

type Login = Option<(String, String)>;

enum Access {
    Anonymous,
    Basic(Login),
    Token(String),
}

pub(super) fn tags(user: &User, chart: &Address) -> Result<Vec<String>> {
    install_tls_provider();
    let builder = Client::builder().timeout(Duration::from_secs(60));
    let client = if chart.is_on_this_machine() { builder.no_proxy() } else { builder }.build()?;
    let host = if chart.host() == "docker.io" { "registry-1.docker.io" } else { chart.host() };
    let first = |scheme: &str| Url::parse(&format!("{scheme}://{host}/v2{}/tags/list?n=1000", chart.path()));
    // As for pulls, a registry on loopback may speak plain HTTP. One that speaks TLS refuses that at once.
    let answers = |url| client.get(url).send().is_ok_and(|response| response.status() != StatusCode::BAD_REQUEST);
    let mut url = first(if chart.is_on_this_machine() && answers(first("http")?) { "http" } else { "https" })?;
    let (mut access, mut tags) = (Access::Anonymous, Vec::new());
    for _ in 0..MAX_PAGES {
        check_interrupted()?;
        let mut response = access.sign(client.get(url.clone())).send()?;
        if response.status() == StatusCode::UNAUTHORIZED {
            let login = credentials::registry_login(user, chart)?;
            access = Access::answering(header(&response, WWW_AUTHENTICATE), login, &client)?;
            response = access.sign(client.get(url.clone())).send()?;
        }
        match response.status() {
            StatusCode::NOT_FOUND => {
                let error = InputError::new(format!("the registry has no chart at {chart}"));
                return Err(error.help("check the address; it ends in the chart's name").into());
            }
            status if !status.is_success() => return Err(refused(status)),
            _ => {}
        }
        let next = header(&response, LINK).split(['<', '>']).nth(1).map(|link| url.join(link)).transpose()?;
        tags.extend(items(&document(response)?["tags"]).iter().filter_map(Value::as_str).map(String::from));
        match next {
            // The login is for this registry only.
            Some(next) if next.origin() != url.origin() => bail!("the list of tags goes on at another server"),
            Some(next) => url = next,
            None => return Ok(tags),
        }
    }
    bail!("the list of tags is longer than the limit of {MAX_PAGES} pages")
}

impl Access {
    fn answering(challenge: &str, login: Login, client: &Client) -> Result<Self> {
        if !challenge.to_lowercase().starts_with("bearer ") {
            return Ok(Self::Basic(login));
        }
        let parameter = |name: &str| Some(challenge.split_once(&format!("{name}=\""))?.1.split_once('"')?.0);
        let mut url = Url::parse(parameter("realm").context("the registry names no server for tokens")?)?;
        url.query_pairs_mut()
            .extend_pairs(["service", "scope"].iter().filter_map(|name| Some((name, parameter(name)?))));
        let response = Self::Basic(login).sign(client.get(url)).send()?;
        if !response.status().is_success() {
            return Err(refused(response.status()));
        }
        let answer = document(response)?;
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        Ok(Self::Token(token.context("the registry sent no token")?.into()))
    }

    fn sign(&self, request: RequestBuilder) -> RequestBuilder {
        match self {
            Self::Anonymous | Self::Basic(None) => request,
            Self::Basic(Some((name, password))) => request.basic_auth(name, Some(password)),
            Self::Token(token) => request.bearer_auth(token),
        }
    }
}

fn refused(status: StatusCode) -> anyhow::Error {
    anyhow!("the registry answered {status}\n  help: check the address, and log in with `helm registry login`")
}

fn header(response: &Response, name: HeaderName) -> &str {
    response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn document(response: Response) -> Result<Value> {
    let mut body = Vec::new();
    response.take(MAX_PAGE_BYTES).read_to_end(&mut body).context("the registry's answer broke off")?;
    serde_json::from_slice(&body).context("the registry's answer is no JSON")
}
