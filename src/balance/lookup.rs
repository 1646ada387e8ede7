//! Asks DeepSeek for the balance, but only with a key that dsh itself would send there.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::funds::{AccountReply, Funds, KeyReply};
use crate::dsh::credentials::{Credentials, Destination, Key};
use crate::dsh::http::{self, HttpError};
use crate::dsh::{Children, Dsh, Fault};

const ENDPOINT: &str = "https://api.deepseek.com/user/balance";
const LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum BalanceError {
    #[error("{0}")]
    NoKey(String),
    #[error("dsh sends its key to {0}, so DeepSeek is not asked for a balance.")]
    Elsewhere(String),
    #[error("dsh's base URL is an expression or no URL, so the key may not be DeepSeek's and is not sent there.")]
    UnknownDestination,
    #[error("DeepSeek rejected the key (HTTP {status}). {advice}")]
    KeyRejected { status: u16, advice: String },
    #[error("DeepSeek no longer accepts dsh's sign-in. Sign in again in `dsh web`.")]
    SignedOut,
    #[error("DeepSeek {0}. {remedy}", remedy = remedy(.0))]
    Http(#[from] HttpError),
    #[error("dsh could not get the account's balance from DeepSeek. Check the network, or try again later.")]
    AccountFailed,
    #[error("dsh could not be asked for the account's balance. {0}")]
    Dsh(#[from] Fault),
}

/// A lookup by key starts no dsh. One for a signed-in account does, as only dsh may use that token.
pub async fn look_up(children: &Arc<Children>, dsh: &Dsh, credentials: &Credentials) -> Result<Funds, BalanceError> {
    match (&credentials.key, &credentials.destination) {
        _ if credentials.uses_account() => by_account(children, dsh).await,
        (_, Destination::Other(origin)) => Err(BalanceError::Elsewhere(origin.clone())),
        (_, Destination::Unknown) => Err(BalanceError::UnknownDestination),
        (Err(no_key), Destination::DeepSeek) => Err(BalanceError::NoKey(no_key.to_string())),
        (Ok(key), Destination::DeepSeek) => by_key(dsh, key, credentials).await,
    }
}

async fn by_key(dsh: &Dsh, key: &Key, credentials: &Credentials) -> Result<Funds, BalanceError> {
    let endpoint = ENDPOINT.parse().expect("the endpoint is a URL");
    match http::get_json::<KeyReply>(&dsh.env, endpoint, &key.secret, LIMIT).await {
        Err(HttpError::Status(status @ (401 | 403))) => {
            Err(BalanceError::KeyRejected { status, advice: credentials.advice() })
        }
        Err(HttpError::Status(402)) => Ok(Funds { sufficient: false, wallets: Vec::new() }),
        reply => Ok(reply?.into()),
    }
}

async fn by_account(children: &Arc<Children>, dsh: &Dsh) -> Result<Funds, BalanceError> {
    let params = json!({ "version": dsh.version, "limitMs": LIMIT.as_millis() });
    let reply: serde_json::Value = children.query(dsh, "account_balance", params).await?;
    match reply["status"].as_str() {
        Some("ready") => Ok(serde_json::from_value::<AccountReply>(reply).map_err(|_| HttpError::Malformed)?.into()),
        Some("signed-out") => Err(BalanceError::SignedOut),
        Some("timed-out") => Err(HttpError::TimedOut(LIMIT).into()),
        _ => Err(BalanceError::AccountFailed),
    }
}

fn remedy(error: &HttpError) -> &'static str {
    match error {
        HttpError::Status(429 | 500..) => "Try again later.",
        HttpError::Proxy(_) => "Then try again.",
        _ => "Check the network and any proxy (HTTPS_PROXY, SSL_CERT_FILE), or try again later.",
    }
}
