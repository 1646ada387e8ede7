//! What dsh can be asked without a session. The cache or the spare answers.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::adoption::adopt;
use super::boot::Booted;
use super::catalog::Listing;
use super::inbox::Inbox;
use super::overlay::text;
use super::spare::{Lease, Purpose, Spare};
use super::{Catalog, Children, Dsh, Fault, Logged, Mode, Overlay, Recipe, Selection, SlashCommand, credentials, home};
use crate::state::{Cache, digest};

/// What a stored session's log says of its present state.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stored {
    pub title: Option<String>,
    pub sandbox: Option<Mode>,
    pub plan: bool,
    pub preset: Option<String>,
    pub model: Option<Selection>,
    pub has_turns: bool,
    cursor: Option<u64>,
}

/// What a session can show before it has a child of its own.
pub struct Preview {
    children: Arc<Children>,
    spare: Lease,
    recipe: Recipe,
    cwd: PathBuf,
}

#[derive(Debug, Deserialize)]
pub struct Header {
    pub id: String,
    pub cwd: PathBuf,
    /// Milliseconds since 1970.
    pub updated: i64,
}

/// A session's title, and its last prompt.
#[derive(Debug, Deserialize)]
pub struct Summary {
    pub title: Option<String>,
    pub texts: Vec<String>,
    pub images: usize,
}

impl Children {
    /// Any method of the companion's that needs no session. Stores nothing, and leaves the user's settings alone.
    pub async fn query<T: DeserializeOwned>(
        self: &Arc<Self>,
        dsh: &Dsh,
        method: &str,
        params: Value,
    ) -> Result<T, Fault> {
        self.lease(&Recipe::for_a_question(dsh), Purpose::Question).await?.ask(method, params).await
    }

    pub async fn headers(self: &Arc<Self>, dsh: &Dsh) -> Result<Vec<Header>, Fault> {
        self.query(dsh, "sessions", json!({})).await
    }

    /// In the order given; `None` for a session that has no prompt or cannot be read.
    pub async fn summaries(self: &Arc<Self>, dsh: &Dsh, headers: &[Header]) -> Result<Vec<Option<Summary>>, Fault> {
        let recipe = Recipe::for_a_question(dsh);
        let spare = self.lease(&recipe, Purpose::Question).await?;
        let (ids, folders): (Vec<_>, HashSet<_>) = headers.iter().map(|header| (&header.id, &*header.cwd)).unzip();
        let inbox = spare.booted.hiding_keys(&recipe, folders);
        let mut summaries: Vec<Option<Summary>> = spare.ask("summaries", json!({"ids": ids})).await?;
        summaries.iter_mut().flatten().for_each(|summary| inbox.mask_title(&mut summary.title));
        Ok(summaries)
    }

    /// The spare for a session with this recipe, which it is kept ready for.
    pub async fn preview(self: &Arc<Self>, recipe: &Recipe, cwd: &Path) -> Result<Preview, Fault> {
        let spare = self.lease(recipe, Purpose::Session).await?;
        Ok(Preview { children: self.clone(), spare, recipe: recipe.clone(), cwd: cwd.to_owned() })
    }

    /// From the cache if nothing has changed.
    pub async fn catalog(self: &Arc<Self>, dsh: &Dsh) -> Result<Catalog, Fault> {
        if let Some(catalog) = self.cached_catalog(dsh) {
            return Ok(catalog);
        }
        let recipe = Recipe::from(dsh.clone());
        if !credentials::is_import_pending(dsh) {
            return self.read_catalog(&*self.lease(&recipe, Purpose::Question).await?).await;
        }
        // The user's routes are in a file that dsh would import and rename, so it is given a copy.
        let (files, copy) = (recipe.files(), Arc::new(self.state.scratch()?));
        home::copy_settings(dsh, copy.path()).await?;
        let in_copy = dsh.clone().with_env([("DSH_HOME", text(copy.path()))]);
        let overlay =
            Overlay { store: Some(copy), credentials_home: Some(dsh.home().to_owned()), ..Overlay::default() };
        let in_copy = Recipe { dsh: in_copy, overlay };
        let booted = self.boot(&in_copy, None).await?;
        adopt(&booted.child, &booted.launcher.applied_to(&in_copy), &self.state.folder("empty")?).await?;
        let catalog = booted.catalog(booted.child.link.companion("catalog", json!({})).await?)?;
        self.remember_catalog(&booted, dsh, &recipe.catalog_fingerprint(&files), &catalog);
        Ok(catalog)
    }

    /// The same for all folders, and different whenever the catalog may be.
    pub fn catalog_key(&self, dsh: &Dsh) -> String {
        digest(self.fingerprint_now(dsh))
    }

    /// The spare goes too, as it has the gateway's list from when it booted.
    pub fn forget_catalog(&self, dsh: &Dsh) {
        self.refreshes.fetch_add(1, Ordering::Relaxed);
        self.catalog_cache(dsh).clear();
        self.dismiss_spare();
    }

    pub(super) fn cached_catalog(&self, dsh: &Dsh) -> Option<Catalog> {
        self.catalog_cache(dsh).get(&self.fingerprint_now(dsh))
    }

    fn fingerprint_now(&self, dsh: &Dsh) -> String {
        let recipe = Recipe::from(dsh.clone()).for_spare(&self.launch().env);
        recipe.catalog_fingerprint(&recipe.files())
    }

    pub(super) async fn read_catalog(&self, spare: &Spare) -> Result<Catalog, Fault> {
        let catalog = spare.booted.catalog(spare.ask("catalog", json!({})).await?)?;
        let Booted { recipe, files, warnings, .. } = &spare.booted;
        if warnings.is_empty() && !recipe.overlay.spares_settings && recipe.overlay.credentials_home.is_none() {
            self.remember_catalog(&spare.booted, &recipe.dsh, &recipe.catalog_fingerprint(files), &catalog);
        }
        Ok(catalog)
    }

    /// A child from before a refresh would undo it.
    fn remember_catalog(&self, source: &Booted, dsh: &Dsh, fingerprint: &str, catalog: &Catalog) {
        if !catalog.is_guessed && source.refreshes == self.refreshes.load(Ordering::Relaxed) {
            self.catalog_cache(dsh).put(fingerprint, catalog);
        }
    }

    fn catalog_cache(&self, dsh: &Dsh) -> Cache {
        self.state.cache("catalog", &format!("{:?}", (&dsh.program, &dsh.profile, dsh.home())))
    }
}

impl Booted {
    /// The inbox, once it masks the keys that agents in these folders can reach.
    fn hiding_keys<'a>(&self, recipe: &Recipe, folders: impl IntoIterator<Item = &'a Path>) -> &Inbox {
        let (inbox, keyholder) = (&self.child.link.inbox, self.launcher.applied_to(recipe).keyholder());
        folders.into_iter().for_each(|folder| inbox.hide_keys(&keyholder, folder));
        inbox
    }

    /// A list without the gateway would make DeepSeek the default of someone who chose the gateway.
    fn catalog(&self, listing: Listing) -> Result<Catalog, Fault> {
        match &self.gateway_fault {
            Some(fault) if fault.shows_intent() => Err(fault.clone().into()),
            _ => Ok(listing.into()),
        }
    }
}

impl Preview {
    pub async fn catalog(&self) -> Catalog {
        match self.children.cached_catalog(&self.recipe.dsh) {
            Some(catalog) => catalog,
            None => self.children.read_catalog(&self.spare).await.unwrap_or_else(|_| Catalog::built_in()),
        }
    }

    /// None if they cannot be listed: the session's own child will try again.
    pub async fn commands(&self, preset: Option<&str>) -> Vec<SlashCommand> {
        self.spare.ask("commands", json!({"cwd": text(&self.cwd), "preset": preset})).await.unwrap_or_default()
    }

    /// Takes no lock, so it works on a session that another process holds.
    pub async fn stored(&self, id: &str, replay: bool) -> Result<Stored, Fault> {
        let inbox = self.spare.booted.hiding_keys(&self.recipe, [&*self.cwd]);
        let stored = self.spare.ask("stored", json!({"sessionId": id, "replay": replay})).await;
        let mut stored: Stored = stored.map_err(|fault| fault.about_session(id, &self.recipe.dsh, &self.cwd))?;
        inbox.mask_title(&mut stored.title);
        Ok(stored)
    }

    /// The next entries; none at the end. One that cannot be read is `None`, and costs only itself.
    pub async fn next_page(&self, stored: &Stored) -> Result<Vec<Option<Logged>>, Fault> {
        let Some(cursor) = stored.cursor else { return Ok(Vec::new()) };
        let page: Vec<Value> = self.spare.ask("history", json!({"cursor": cursor})).await?;
        let inbox = &self.spare.booted.child.link.inbox;
        Ok(page.into_iter().map(|logged| Some(inbox.masked(serde_json::from_value(logged).ok()?))).collect())
    }
}
