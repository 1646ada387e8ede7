//! The few requests that we make ourselves, sent the way dsh would send them.

use std::error::Error;
use std::time::Duration;

use reqwest::{Certificate, Client, NoProxy, Proxy, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use url::{Host, Url};

use super::dotenv::Dotenv;
use super::user_file::FileProblem;
use super::{Env, mask};

const REPLY_LIMIT_MIB: usize = 4;

/// Each reads as the rest of a sentence about the server. None quotes its reply, which may repeat the key.
#[derive(Clone, Debug, thiserror::Error)]
pub enum HttpError {
    #[error("answered with HTTP {0}")]
    Status(u16),
    #[error("did not answer in {} s", .0.as_secs())]
    TimedOut(Duration),
    #[error("sent a reply over the limit of {REPLY_LIMIT_MIB} MiB")]
    TooLarge,
    #[error("sent a reply in an unknown form")]
    Malformed,
    #[error("could not be reached ({0})")]
    Unreachable(String),
    #[error("was not asked, as the proxy is unclear ({0})")]
    Proxy(#[from] FileProblem),
}

/// Follows no redirect, so the key reaches only the host of `url`.
pub async fn get_json<T: DeserializeOwned>(
    env: &Env,
    url: Url,
    key: &SecretString,
    limit: Duration,
) -> Result<T, HttpError> {
    let failed = |error: reqwest::Error| {
        if error.is_timeout() {
            return HttpError::TimedOut(limit);
        }
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        HttpError::Unreachable(mask(&causes.last().map(ToString::to_string).unwrap_or_default(), env))
    };
    let client = client(env, &url, &ProxyVariables::of(env)?).map_err(failed)?;
    let mut response = client.get(url).bearer_auth(key.expose_secret()).timeout(limit).send().await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(HttpError::Status(response.status().as_u16()));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
        if body.len() > REPLY_LIMIT_MIB << 20 {
            return Err(HttpError::TooLarge);
        }
    }
    serde_json::from_slice(&body).map_err(|_| HttpError::Malformed)
}

fn client(env: &Env, url: &Url, proxies: &ProxyVariables) -> reqwest::Result<Client> {
    let agent = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
    let mut builder = Client::builder().user_agent(agent).redirect(redirect::Policy::none()).no_proxy();
    if let Some(proxy) = proxies.proxy_for(url) {
        builder = builder.proxy(Proxy::all(proxy)?.no_proxy(proxies.exceptions()));
    }
    // Like Node, go on without a certificate file that cannot be read.
    let files = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"].into_iter().filter_map(|name| env.text(name));
    let bundles = files.filter_map(|file| Certificate::from_pem_bundle(&std::fs::read(file).ok()?).ok());
    builder.tls_certs_merge(bundles.flatten()).build()
}

#[derive(Default)]
struct ProxyVariables {
    http: Option<String>,
    https: Option<String>,
    all: Option<String>,
    none: Option<String>,
}

impl ProxyVariables {
    /// Lower case outranks upper case, and the environment outranks the `.env` in dsh's home.
    fn of(env: &Env) -> Result<Self, FileProblem> {
        let file = Dotenv::read(&env.folder("DSH_HOME", ".dsh"))?;
        let read = |lower: &str, in_file: fn(&Dotenv, &str) -> Result<Option<String>, FileProblem>| {
            for name in [lower, &lower.to_ascii_uppercase()] {
                let value = env.get(name).map_or_else(|| in_file(&file, name), |value| Ok(Some(value.to_owned())))?;
                if let Some(value) = value.filter(|value| !value.trim().is_empty()) {
                    return Ok(Some(value));
                }
            }
            Ok::<_, FileProblem>(None)
        };
        Ok(Self {
            http: read("http_proxy", Dotenv::get)?,
            https: read("https_proxy", Dotenv::get)?,
            all: read("all_proxy", Dotenv::get)?,
            none: read("no_proxy", |file, name| Ok(file.list(name)))?,
        })
    }

    /// dsh connects directly when the variable for the scheme names a proxy that it cannot use, such as SOCKS.
    fn proxy_for(&self, url: &Url) -> Option<Url> {
        let usable = |value: &String| Url::parse(value).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let all = || self.all.as_ref().and_then(usable);
        let http = || self.http.as_ref().map_or_else(all, usable);
        match url.scheme() {
            _ if is_loopback(url) => None,
            "https" => self.https.as_ref().map_or_else(|| all().or_else(http), usable),
            _ => http(),
        }
    }

    /// dsh also takes spaces between hosts, and `*.` before one.
    fn exceptions(&self) -> Option<NoProxy> {
        NoProxy::from_string(&self.none.as_ref()?.replace("*.", ".").replace(char::is_whitespace, ","))
    }
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback() || address.is_unspecified(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_proxy_is_the_one_dsh_picks() {
        let home = tempfile::tempdir().unwrap();
        let picked = |variables: &str, url: &str| {
            let mut env: Env = variables.split(' ').filter_map(|pair| pair.split_once('=')).collect();
            env.set("DSH_HOME", home.path().to_str().unwrap());
            let proxy = ProxyVariables::of(&env).unwrap().proxy_for(&url.parse().unwrap());
            proxy.map(|proxy| proxy.host_str().unwrap().to_owned()).unwrap_or_default()
        };
        assert_eq!(picked("HTTPS_PROXY=http://upper https_proxy=http://lower", "https://a.example"), "lower");
        assert_eq!(picked("HTTP_PROXY=http://plain ALL_PROXY=socks5://all", "https://a.example"), "plain");
        assert_eq!(picked("HTTPS_PROXY=socks5://own HTTP_PROXY=http://plain", "https://a.example"), "");
        assert_eq!(picked("HTTPS_PROXY=http://secure", "http://a.example"), "");
        for url in ["http://localhost:1", "https://127.0.0.2", "http://[::1]"] {
            assert_eq!(picked("ALL_PROXY=http://all", url), "");
        }
        std::fs::write(home.path().join(".env"), "HTTPS_PROXY=http://file\nNO_PROXY=localhost, 127.0.0.1\n").unwrap();
        assert_eq!(picked("", "https://a.example"), "file");
        assert_eq!(picked("HTTPS_PROXY=http://upper", "https://a.example"), "upper");
    }
}
