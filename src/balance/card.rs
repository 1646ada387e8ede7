//! The balance as a card in Paseo's Usage panel.

use std::sync::Arc;

use serde_json::Value;

use super::funds::{Funds, TOO_LOW, Wallet};
use super::lookup::{BalanceError, look_up};
use super::money::money;
use crate::dsh::credentials::{self, Credentials, Destination, NoKey};
use crate::dsh::{Children, Dsh};
use crate::manifest::MANIFEST;
use crate::paseo::{UsageAccount, UsageDetail, UsageInput, UsageProblem, UsageReport, UsageTone};
use crate::state::digest;

/// One account for dsh's home, or none for someone who spends nothing at DeepSeek. `scope` is as Paseo gave it.
pub async fn accounts(dsh: &Dsh, scope: &Value) -> Vec<UsageAccount> {
    if scope["kind"] == "session" && scope["provider"] != MANIFEST.provider_id.as_str() {
        return Vec::new();
    }
    let session = scope["env"].as_object().into_iter().flatten();
    let session = session.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)));
    let dsh = dsh.clone().with_env(session.clone().filter(|&(name, _)| name == "DSH_HOME"));
    if let Ok(credentials) = credentials::resolve(&dsh, None).await {
        // A report is given only the home, so it would show another key than the session's own.
        let decides = |name: &str| name == credentials.variable || name == credentials::BASE_VARIABLE;
        let has_own_key = session.clone().any(|(name, value)| decides(name) && dsh.env.get(name) != Some(value));
        if has_own_key || !has_card(&credentials) {
            return Vec::new();
        }
    }
    let dsh_home = dsh.home().to_string_lossy().into_owned();
    let (key, harness) = (digest(&dsh_home), MANIFEST.provider_label.as_str());
    vec![UsageAccount { key, label: "DeepSeek API", harness, input: UsageInput { dsh_home } }]
}

pub async fn report(children: &Arc<Children>, dsh: &Dsh) -> UsageReport {
    let rejected =
        |status, refreshed_by| UsageReport::Unavailable { problem: UsageProblem::Rejected { status, refreshed_by } };
    let credentials = match credentials::resolve(dsh, None).await {
        Ok(credentials) => credentials,
        Err(untold) => return UsageReport::Error { error: untold.to_string() },
    };
    match look_up(children, dsh, &credentials).await {
        Ok(funds) => card(&funds),
        Err(BalanceError::KeyRejected { status, .. }) => rejected(status, "paseo-dsh doctor"),
        Err(BalanceError::SignedOut) => rejected(401, "dsh web"),
        Err(error) => UsageReport::Error { error: error.to_string() },
    }
}

/// A key that is there but broken gets a card, which says what is wrong.
fn has_card(credentials: &Credentials) -> bool {
    let is_elsewhere = matches!(credentials.destination, Destination::Other(_));
    credentials.uses_account() || !(is_elsewhere || matches!(credentials.key, Err(NoKey::Unset { .. })))
}

fn card(funds: &Funds) -> UsageReport {
    let mut details: Vec<_> = funds.wallets.iter().flat_map(|wallet| rows(wallet, funds.sufficient)).collect();
    let status = |value: &str, tone| UsageDetail { id: "status".into(), label: "Status", value: value.into(), tone };
    match (funds.sufficient, details.is_empty()) {
        (false, true) => return UsageReport::Unavailable { problem: UsageProblem::NoQuota { detail: TOO_LOW.into() } },
        (false, false) => details.push(status(TOO_LOW, Some(UsageTone::Danger))),
        (true, true) => details.push(status("Enough for requests. DeepSeek states no amount.", Some(UsageTone::Ok))),
        (true, false) => {}
    }
    UsageReport::Available { windows: [], details }
}

fn rows(wallet: &Wallet, is_sufficient: bool) -> Vec<UsageDetail> {
    let row = |label: &'static str, value, tone| {
        let id = format!("{label} {}", wallet.currency).to_lowercase().replace(' ', "-");
        UsageDetail { id, label, value, tone }
    };
    let tone = if is_sufficient { wallet.is_funded().then_some(UsageTone::Ok) } else { Some(UsageTone::Danger) };
    let total = row("Balance", money(&wallet.currency, wallet.total), tone);
    std::iter::once(total).chain(wallet.parts().map(|(label, part)| row(label, part, None))).collect()
}
