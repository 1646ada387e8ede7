//! The `paseo-dsh` command: thin callers of the library.

mod balance;
mod dialogue;
mod doctor;
mod run;
mod terminal;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::filter::{EnvFilter, filter_fn};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

use crate::dsh::{Children, Env, Launch, NO_PRESET, NO_PRESET_LABEL};
use crate::manifest::MANIFEST;
use crate::provider;
use crate::state::State;

type Outcome = Result<ExitCode, Box<dyn Error>>;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    /// The plugin's own folder [default: $PASEO_HOME/plugin-data/deepseek-harness]
    #[arg(long, global = true, value_name = "FOLDER")]
    state: Option<PathBuf>,
    /// The dsh to use, instead of the one on PATH
    #[arg(long, global = true, value_name = "PROGRAM")]
    dsh: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run one task in this folder, and print the final answer
    Run(run::Arguments),
    /// List the presets that `run --preset` takes
    Presets,
    /// Show what is left on the DeepSeek account that an agent in this folder spends from
    Balance {
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
    /// Check the whole set-up, and say how to mend what is wrong
    Doctor,
    /// Say which dsh is used, or why none can be
    Status,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Speak Paseo's provider protocol on stdin and stdout; the plugin's entry runs this
    Serve {
        /// Paseo's command for the provider
        #[arg(last = true)]
        command: Vec<String>,
    },
}

pub fn main() -> ExitCode {
    let Cli { state, dsh, command } = Cli::parse();
    let env = Env::of_this_process();
    start_logging(&env);
    let state =
        state.unwrap_or_else(|| env.folder("PASEO_HOME", ".paseo").join("plugin-data").join(&MANIFEST.provider_id));
    let program = match &command {
        Command::Serve { command } if !command.is_empty() => command.clone(),
        _ => Vec::from_iter(dsh),
    };
    let outcome = std::path::absolute(state).map_err(Box::from).and_then(|state| {
        let children = Children::new(Launch::new(&program, env), State::at(state));
        // dsh does the work, and one thread relays it with the least memory.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(execute(command, &children));
        // A read of stdin cannot be cancelled.
        runtime.shutdown_background();
        outcome
    });
    outcome.unwrap_or_else(|error| {
        terminal::say(format!("paseo-dsh: {error}"));
        ExitCode::FAILURE
    })
}

async fn execute(command: Command, children: &Arc<Children>) -> Outcome {
    let outcome = match command {
        Command::Serve { .. } => return Ok(provider::serve(children.clone()).await.map(|()| ExitCode::SUCCESS)?),
        Command::Run(arguments) => run::run(children, arguments).await,
        Command::Presets => presets(children).await,
        Command::Balance { json } => balance::balance(children, json).await,
        Command::Doctor => doctor::doctor(children).await,
        Command::Status => {
            let status = provider::status(children).await;
            terminal::print(&status.diagnostic)?;
            Ok(if status.available { ExitCode::SUCCESS } else { ExitCode::FAILURE })
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), &mut script);
            terminal::print(String::from_utf8_lossy(&script).trim_end())?;
            Ok(ExitCode::SUCCESS)
        }
    };
    children.shut_down().await;
    outcome
}

async fn presets(children: &Arc<Children>) -> Outcome {
    let catalog = children.catalog(&children.dsh().await?).await?;
    let presets = catalog.presets.iter().map(|preset| (preset.id.as_str(), preset.label_and_purpose()));
    for (id, (label, purpose)) in
        [(NO_PRESET, (NO_PRESET_LABEL, "The tools of dsh's acp profile"))].into_iter().chain(presets)
    {
        terminal::print(format!("{id:<12} {label:<14} {purpose}").trim_end())?;
    }
    Ok(ExitCode::SUCCESS)
}

fn start_logging(env: &Env) {
    let filter = EnvFilter::builder().parse_lossy(env.text("PASEO_DSH_LOG").unwrap_or("warn"));
    // Libraries log whole messages, with the prompts and keys in them.
    let is_ours = filter_fn(|event| event.target().starts_with(env!("CARGO_CRATE_NAME")));
    let format = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_span_events(FmtSpan::CLOSE)
        .log_internal_errors(false);
    tracing_subscriber::registry().with(format).with(filter).with(is_ours).init();
}
