//! The entry's own requests: what Paseo asks of a plugin outside a connection.

use std::fmt::Display;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Provider;
use crate::balance;
use crate::dsh::{Children, Gateway, Unavailable};
use crate::lines::MAX_LINE_BYTES;
use crate::manifest::MANIFEST;
use crate::paseo::{Event, Id, Status, UsageAccount, UsageInput, UsageReport};

#[derive(Deserialize)]
#[serde(tag = "type")]
enum PluginRequest {
    #[serde(rename = "plugin.status")]
    Status,
    #[serde(rename = "plugin.catalog_key")]
    CatalogKey { force: Option<bool> },
    #[serde(rename = "plugin.connect")]
    Connect { capabilities: Vec<String> },
    #[serde(rename = "plugin.usage_accounts")]
    UsageAccounts { scope: Value },
    #[serde(rename = "plugin.usage_report")]
    UsageReport { input: UsageInput },
}

impl Provider {
    pub(super) fn plugin_request(&mut self, request_id: Id, message: &Value) {
        let children = self.host.children.clone();
        match PluginRequest::deserialize(message) {
            Ok(PluginRequest::Status) => {
                self.reply(request_id, async move { Ok::<_, String>(status(&children).await) })
            }
            Ok(PluginRequest::CatalogKey { force }) => {
                self.reply(request_id, catalog_key(children, force == Some(true)))
            }
            Ok(PluginRequest::Connect { mut capabilities }) => {
                capabilities.retain(|offered| MANIFEST.capabilities.contains(offered));
                let connected = json!({"capabilities": capabilities, "maxLineBytes": MAX_LINE_BYTES});
                self.host.capabilities = capabilities.into();
                self.reply(request_id, async { Ok::<_, String>(connected) });
            }
            Ok(PluginRequest::UsageAccounts { scope }) => self.reply(request_id, usage_accounts(children, scope)),
            Ok(PluginRequest::UsageReport { input }) => self.reply(request_id, usage_report(children, input)),
            Err(_) => {
                self.reply(request_id, async { Err::<(), _>("The entry and the binary are of different releases.") })
            }
        }
    }

    fn reply(
        &self,
        request_id: Id,
        answer: impl Future<Output = Result<impl Serialize, impl Display>> + Send + 'static,
    ) {
        self.answer(async move {
            match answer.await {
                Ok(result) => Event::Reply { request_id, result: Some(json!(result)), error: None },
                Err(error) => Event::Reply { request_id, result: None, error: Some(error.to_string()) },
            }
        });
    }
}

pub async fn status(children: &Children) -> Status {
    let dsh = match children.dsh().await {
        Ok(dsh) => dsh,
        Err(unavailable) => {
            return Status { available: false, diagnostic: unavailable.to_string().trim_end().to_owned() };
        }
    };
    let mut diagnostic = dsh.to_string();
    if let Err(half_configured) = Gateway::from_env(&dsh.env) {
        diagnostic = format!("{diagnostic}. {half_configured}");
    }
    Status { available: true, diagnostic }
}

/// One catalog serves all folders. Paseo keeps even "unavailable" under its key, so that has a key of its own.
async fn catalog_key(children: Arc<Children>, is_forced: bool) -> Result<String, String> {
    if is_forced && let Ok(dsh) = children.dsh().await {
        dsh.forget_version(children.state());
        children.forget_catalog(&dsh);
    }
    Ok(children.dsh().await.map_or_else(|_| "unavailable".to_owned(), |dsh| children.catalog_key(&dsh)))
}

/// Without a dsh there is no card, and the provider's status says why.
async fn usage_accounts(children: Arc<Children>, scope: Value) -> Result<Vec<UsageAccount>, String> {
    let Ok(dsh) = children.dsh().await else { return Ok(Vec::new()) };
    Ok(balance::accounts(&dsh, &scope).await)
}

async fn usage_report(children: Arc<Children>, input: UsageInput) -> Result<UsageReport, Unavailable> {
    let dsh = children.dsh().await?.with_env([("DSH_HOME", input.dsh_home)]);
    Ok(balance::report(&children, &dsh).await)
}
