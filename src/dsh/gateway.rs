//! An OpenAI-compatible gateway, configured by `AI_GATEWAY_*`, as one more route in dsh.

use std::collections::HashSet;
use std::time::Duration;

use secrecy::SecretString;
use serde_json::{Value, json};
use url::Url;

use super::http::{self, HttpError};
use super::{Env, credentials};

pub const ROUTE: &str = "gateway";

const BASE_URL: &str = "AI_GATEWAY_BASE_URL";
pub(super) const API_KEY: &str = "AI_GATEWAY_API_KEY";
const MODEL: &str = "AI_GATEWAY_MODEL";
const PREFERRED_MODEL: &str = "@makers/deepseek-v4-flash";
/// An agent's start waits for the list.
const LIST_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, thiserror::Error)]
pub enum GatewayError {
    #[error("{given} is set without {missing}. Set that too to use a gateway, or unset {given}.")]
    Incomplete { given: &'static str, missing: &'static str },
    #[error(
        "{BASE_URL} must be an http or https URL without a password or a query, such as https://gateway.example/v1."
    )]
    BadUrl,
    #[error("{API_KEY} has characters that no key has. Set it to the key alone.")]
    BadKey,
    #[error("Asked for its models, the gateway {0}. Check {BASE_URL} and {API_KEY}, or name a model in {MODEL}.")]
    Unlisted(HttpError),
    #[error("The gateway lists no models. Name one in {MODEL}.")]
    NoModels,
}

impl GatewayError {
    /// The variables are right, and asking again may work.
    pub fn is_an_outage(&self) -> bool {
        matches!(self, Self::Unlisted(_) | Self::NoModels)
    }

    /// Whether the user meant their agents for a gateway. Other tools set a variable with the key's name too.
    pub(super) fn shows_intent(&self) -> bool {
        !matches!(self, Self::Incomplete { given: API_KEY, .. })
    }

    pub fn is_a_rejection(&self) -> bool {
        matches!(self, Self::Unlisted(HttpError::Status(401)))
    }
}

#[derive(Clone, Debug)]
pub struct Gateway {
    base: Url,
    key: SecretString,
    model: Option<String>,
    env: Env,
}

impl Gateway {
    /// `None` when the user has set none of the variables.
    pub fn from_env(env: &Env) -> Result<Option<Self>, GatewayError> {
        let incomplete = |given, missing| Err(GatewayError::Incomplete { given, missing });
        let model = env.text(MODEL).map(str::to_owned);
        let (base, key) = match (env.text(BASE_URL), env.text(API_KEY)) {
            (Some(base), Some(key)) => (base, key),
            (Some(_), None) => return incomplete(BASE_URL, API_KEY),
            (None, Some(_)) => return incomplete(API_KEY, BASE_URL),
            (None, None) if model.is_some() => return incomplete(MODEL, "AI_GATEWAY_BASE_URL and AI_GATEWAY_API_KEY"),
            (None, None) => return Ok(None),
        };
        let is_root = |url: &Url| {
            let has_login = !url.username().is_empty() || url.password().is_some();
            matches!(url.scheme(), "http" | "https") && !has_login && url.query().or(url.fragment()).is_none()
        };
        let base = Url::parse(base).ok().filter(is_root).ok_or(GatewayError::BadUrl)?;
        let key = credentials::usable(key).ok_or(GatewayError::BadKey)?;
        Ok(Some(Self { base, key, model, env: env.clone() }))
    }

    /// Whether the user means their agents for a gateway, even if it is not set up right.
    pub fn is_intended(env: &Env) -> bool {
        Self::from_env(env).map_or_else(|fault| fault.shows_intent(), |gateway| gateway.is_some())
    }

    pub fn origin(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    /// The gateway's reply to `GET /models`.
    pub async fn listing(&self) -> Result<Value, GatewayError> {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/models", self.base.path().trim_end_matches('/')));
        http::get_json(&self.env, url, &self.key, LIST_LIMIT).await.map_err(GatewayError::Unlisted)
    }

    /// The parameters of the companion's `gateway` method. The first model is the default.
    pub async fn route(&self) -> Result<Value, GatewayError> {
        let listing = match self.listing().await {
            Err(error) if self.model.is_some() => {
                tracing::info!(%error, "only the named model is offered");
                Value::Null
            }
            listing => listing?,
        };
        match models(self.model.as_deref(), &listing) {
            models if models.is_empty() => Err(GatewayError::NoModels),
            models => Ok(json!({ROUTE: {
                "displayName": "AI Gateway",
                "api": "openai-completions",
                "apiKeyEnv": API_KEY,
                "baseURL": self.base.as_str().trim_end_matches('/'),
                "models": models.iter().map(|id| json!({"id": id})).collect::<Value>(),
            }})),
        }
    }
}

fn models<'a>(chosen: Option<&'a str>, listing: &'a Value) -> Vec<&'a str> {
    let entries = listing.get("data").unwrap_or(listing).as_array().into_iter().flatten();
    let listed = entries.filter_map(|entry| entry["id"].as_str()).filter(|id| !id.trim().is_empty());
    let default = chosen.or_else(|| listed.clone().find(|&id| id == PREFERRED_MODEL));
    let mut seen = HashSet::new();
    default.into_iter().chain(listed).filter(|&id| seen.insert(id)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_faulty_configuration_names_the_variable() {
        let outcome = |base, key, model| {
            let env = Env::from_iter([(BASE_URL, base), (API_KEY, key), (MODEL, model)]);
            Gateway::from_env(&env).map(|gateway| gateway.is_some()).map_err(|error| error.to_string())
        };
        assert_eq!(outcome("", " ", ""), Ok(false));
        assert_eq!(outcome(" https://g.example/v1/ ", "k", ""), Ok(true));
        for (base, key, model, cause) in [
            ("https://g.example", "", "", "without AI_GATEWAY_API_KEY"),
            ("", "k", "m", "without AI_GATEWAY_BASE_URL"),
            ("", "", "m", "without AI_GATEWAY_BASE_URL and AI_GATEWAY_API_KEY"),
            ("g.example:8080/v1", "k", "", "AI_GATEWAY_BASE_URL must be"),
            ("https://me:secret@g.example", "k", "", "AI_GATEWAY_BASE_URL must be"),
            ("https://g.example", "Bearer secret", "", "AI_GATEWAY_API_KEY has"),
        ] {
            let message = outcome(base, key, model).unwrap_err();
            assert!(message.contains(cause) && !message.contains("secret"), "{message}");
        }
    }

    #[test]
    fn the_default_model_comes_first_and_none_twice() {
        let listing = json!({"data": [{"id": "a"}, {"id": PREFERRED_MODEL}, {"id": "a"}, {"id": ""}, {"id": 1}, 2]});
        assert_eq!(models(None, &listing), [PREFERRED_MODEL, "a"]);
        assert_eq!(models(Some("mine"), &listing), ["mine", "a", PREFERRED_MODEL]);
        assert_eq!(models(None, &json!([{"id": "b"}, {"id": "a"}])), ["b", "a"]);
        assert_eq!(models(Some("mine"), &Value::Null), ["mine"]);
    }
}
