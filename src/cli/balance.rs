//! `paseo-dsh balance`.

use std::process::ExitCode;
use std::sync::Arc;

use serde_json::json;

use super::{Outcome, terminal};
use crate::balance;
use crate::dsh::{Children, credentials};

/// For the key of an agent in the current folder, whose `.env` may hold one.
pub(super) async fn balance(children: &Arc<Children>, as_json: bool) -> Outcome {
    let dsh = children.dsh().await?;
    let credentials = credentials::resolve(&dsh, std::env::current_dir().ok().as_deref()).await?;
    let funds = balance::look_up(children, &dsh, &credentials).await?;
    let source = credentials.in_use();
    if as_json {
        terminal::print_json(&json!({"sufficient": funds.sufficient, "wallets": funds.wallets, "source": source}))?;
    } else {
        terminal::print(format!("{funds}\nFor {}", source.unwrap_or_default()))?;
    }
    Ok(ExitCode::SUCCESS)
}
