//! `paseo-dsh doctor`: one line for each check, safe to paste into a bug report.

use std::env::consts::{ARCH, OS};
use std::io;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use super::{Outcome, terminal};
use crate::balance::{self, BalanceError};
use crate::dsh::credentials::{self, Credentials, Destination};
use crate::dsh::{Catalog, Checkup, Children, DEEPSEEK_ROUTE, Dsh, Env, Gateway, Sandbox, gateway, mask};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Grade {
    Pass,
    /// Agents work, though not fully or not as the user may expect.
    Warn,
    /// An agent on the default model cannot work.
    Fail,
}

/// Prints each line as soon as it is known, since some checks take seconds.
struct Report<'a> {
    env: &'a Env,
    has_failed: bool,
}

pub(super) async fn doctor(children: &Arc<Children>) -> Outcome {
    let mut report = Report { env: &children.launch().env, has_failed: false };
    report.line(Grade::Pass, "plugin", format!("paseo-dsh {} on {OS} {ARCH}", env!("CARGO_PKG_VERSION")))?;
    // A version manager may have switched dsh behind an unchanged shim.
    children.dsh().await.iter().for_each(|dsh| dsh.forget_version(children.state()));
    match children.dsh().await {
        Ok(dsh) => examine(&mut report, children, &dsh, &std::env::current_dir()?).await?,
        Err(unavailable) => report.line(Grade::Fail, "dsh", unavailable)?,
    }
    Ok(if report.has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

async fn examine(report: &mut Report<'_>, children: &Arc<Children>, dsh: &Dsh, project: &Path) -> io::Result<()> {
    report.line(Grade::Pass, "dsh", format!("{dsh}; profile {}, home {}", dsh.profile, dsh.home().display()))?;
    let catalog = startup(report, children, dsh).await?;
    if credentials::is_import_pending(dsh) {
        let text = format!(
            "The next dsh to start will move {} into its own profile and rename it settings.yaml.imported. To keep \
             those settings in `dsh web` too, copy the file back after an agent has started, then run `dsh web`.",
            dsh.home().join(credentials::SETTINGS_FILE).display()
        );
        report.line(Grade::Warn, "settings", text)?;
    }
    let route = &catalog.default_model().route;
    gateway(report, dsh, route == gateway::ROUTE).await?;
    let credentials = credentials::resolve(dsh, Some(project)).await;
    files(report, dsh, project, credentials.as_ref().ok())?;
    match credentials {
        Ok(credentials) => {
            let is_needed = route == DEEPSEEK_ROUTE || credentials.uses_account() && route.starts_with("deepseek-");
            key(report, children, dsh, &credentials, if is_needed { Grade::Fail } else { Grade::Warn }).await
        }
        Err(untold) => report.line(Grade::Warn, "key", untold),
    }
}

/// Returns the catalog, or the built-in one when dsh gives none.
async fn startup(report: &mut Report<'_>, children: &Arc<Children>, dsh: &Dsh) -> io::Result<Catalog> {
    match children.checkup(dsh).await {
        Ok(Checkup::Companion { catalog, sandbox, warnings }) => {
            let text = format!("dsh starts with the companion; the default model is {}", catalog.default_model().id());
            report.line(Grade::Pass, "start", text)?;
            // These two have lines of their own.
            let is_new = |warning: &&String| {
                !warning.contains("AI_GATEWAY_") && credentials::file_problem(dsh).as_ref() != Some(warning)
            };
            warnings.iter().filter(is_new).try_for_each(|warning| report.line(Grade::Warn, "start", warning))?;
            let (grade, text) = describe(&sandbox);
            report.line(grade, "sandbox", text)?;
            return Ok(catalog);
        }
        Ok(Checkup::Plain { why }) => {
            let text = format!("Agents run over plain ACP, without streaming, history or modes, because {why}");
            report.line(Grade::Warn, "start", text)?;
        }
        Err(fault) => report.line(Grade::Fail, "start", fault)?,
    }
    Ok(Catalog::built_in())
}

fn describe(sandbox: &Sandbox) -> (Grade, String) {
    match sandbox {
        Sandbox::Usable { program, is_partial: false } => (Grade::Pass, format!("Commands are confined by {program}")),
        Sandbox::Usable { program, .. } => (Grade::Pass, format!("Commands are confined in part by {program}")),
        Sandbox::Unusable { cause } => {
            (Grade::Warn, format!("Commands will fail in every mode but danger-full-access. dsh says: {cause}"))
        }
    }
}

async fn gateway(report: &mut Report<'_>, dsh: &Dsh, is_default: bool) -> io::Result<()> {
    let gateway = match Gateway::from_env(&dsh.env) {
        Ok(Some(gateway)) => gateway,
        Ok(None) => return Ok(()),
        Err(error) => return report.line(Grade::Warn, "gateway", error),
    };
    // A gateway need not list its models, but one that rejects the key there will reject it everywhere.
    let outcome = match gateway.listing().await {
        Err(error) if error.is_a_rejection() => Err(error),
        _ => gateway.route().await,
    };
    match outcome {
        Ok(_) => report.line(Grade::Pass, "gateway", format!("AI_GATEWAY_API_KEY goes to {}", gateway.origin())),
        Err(error) => {
            let grade = if is_default && error.is_a_rejection() { Grade::Fail } else { Grade::Warn };
            report.line(grade, "gateway", error)
        }
    }
}

fn files(report: &mut Report<'_>, dsh: &Dsh, project: &Path, credentials: Option<&Credentials>) -> io::Result<()> {
    let problems = credentials::file_problems(dsh, project, credentials);
    if problems.is_empty() {
        report.line(Grade::Pass, "files", "dsh accepts its credentials and .env files, and their keys are private")?;
    }
    problems.iter().try_for_each(|problem| report.line(Grade::Warn, "files", problem))
}

/// `without` is the grade of having no key that works.
async fn key(
    report: &mut Report<'_>,
    children: &Arc<Children>,
    dsh: &Dsh,
    credentials: &Credentials,
    without: Grade,
) -> io::Result<()> {
    let Some(in_use) = credentials.in_use() else { return report.line(without, "key", credentials.advice()) };
    let destination = match &credentials.destination {
        _ if credentials.uses_account() => "DeepSeek",
        Destination::DeepSeek => "https://api.deepseek.com",
        Destination::Other(origin) => origin,
        Destination::Unknown => "a base URL that only dsh can work out",
    };
    report.line(Grade::Pass, "key", format!("Requests go to {destination} with {in_use}"))?;
    match balance::look_up(children, dsh, credentials).await {
        Ok(funds) => report.line(if funds.sufficient { Grade::Pass } else { without }, "balance", funds),
        Err(error) => {
            let grade = match error {
                BalanceError::Elsewhere(_) | BalanceError::UnknownDestination => Grade::Pass,
                BalanceError::KeyRejected { .. } | BalanceError::SignedOut => without,
                _ => Grade::Warn,
            };
            report.line(grade, "balance", error)
        }
    }
}

impl Report<'_> {
    fn line(&mut self, grade: Grade, subject: &str, text: impl ToString) -> io::Result<()> {
        self.has_failed |= grade == Grade::Fail;
        let word = match grade {
            Grade::Pass => "ok",
            Grade::Warn => "warn",
            Grade::Fail => "FAIL",
        };
        let text = mask(&text.to_string(), self.env).lines().map(str::trim).collect::<Vec<_>>().join(" ");
        terminal::print(format!(
            "{word:<5} {subject:<9} {}",
            without_home(text.trim_end(), self.env.text(crate::platform::HOME_VARIABLE))
        ))
    }
}

/// The home folder names the user. Inside quotes it stays, since a shell would not expand `~` there.
fn without_home(text: &str, home: Option<&str>) -> String {
    let home = home.map(|home| home.trim_end_matches(std::path::MAIN_SEPARATOR)).filter(|home| !home.is_empty());
    home.map_or_else(
        || text.to_owned(),
        |home| format!(" {text}").replace(&format!(" {home}{}", std::path::MAIN_SEPARATOR), " ~/").split_off(1),
    )
}
