//! What is left on the DeepSeek account that agents spend from, and what a session has cost.

mod card;
mod funds;
mod ledger;
mod lookup;
mod money;

use std::path::Path;
use std::sync::Arc;

pub use self::card::{accounts, report};
pub use self::ledger::Ledger;
pub use self::lookup::{BalanceError, look_up};
use crate::dsh::{Children, Dsh, credentials};

/// The balance in one line, or why there is none. `project` is the folder whose `.env` dsh has loaded, if any.
pub async fn line(children: &Arc<Children>, dsh: &Dsh, project: Option<&Path>) -> String {
    let funds = match credentials::resolve(dsh, project).await {
        Ok(credentials) => look_up(children, dsh, &credentials).await,
        Err(untold) => return untold.to_string(),
    };
    funds.map_or_else(|error| error.to_string(), |funds| funds.to_string())
}
