//! The models, presets and commands that a dsh offers, and the ids by which users name them.

use serde::{Deserialize, Serialize};

use super::{Fault, Mode, gateway};

pub const DEEPSEEK_ROUTE: &str = "deepseek-official";
const ACCOUNT_ROUTE: &str = "deepseek-account";
const FLASH: &str = "deepseek-flash";
/// DeepSeek serves both as `FLASH`. The first is still the acp profile's own default.
const RETIRED: [&str; 2] = ["deepseek-v4-flash", "deepseek-v4-flash-vision-exp"];

pub const NO_PRESET: &str = "none";
pub const NO_PRESET_LABEL: &str = "No preset";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    /// Never empty. The default is first.
    models: Vec<Model>,
    pub presets: Vec<Preset>,
    pub default_mode: Mode,
    /// dsh listed no model, as 0.2.1 does without a key, so these are the built-in ones.
    pub is_guessed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Model {
    pub route: String,
    pub route_name: String,
    /// The route's own name for it.
    #[serde(rename = "id")]
    pub api_name: String,
    pub name: String,
    pub description: Option<String>,
    pub takes_images: bool,
    pub context_window: Option<u64>,
    pub efforts: Vec<Effort>,
    pub default_effort: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Effort {
    pub id: String,
    pub name: String,
    pub description: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Preset {
    pub id: String,
    pub name: Option<String>,
    pub description: Option<String>,
    pub can_plan: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SlashCommand {
    pub name: String,
    pub description: String,
    pub hint: Option<String>,
    /// dsh loads a skill when a prompt's text names it; a command must be executed.
    pub is_skill: bool,
}

/// A model as dsh's configuration and log name it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Selection {
    pub provider: String,
    pub model: String,
    pub reasoning_effort: Option<String>,
}

impl Selection {
    pub fn model_id(&self) -> String {
        model_id(&self.provider, &self.model)
    }
}

/// The companion's answer to `catalog`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Listing {
    models: Vec<Model>,
    presets: Vec<Preset>,
    profile_model: Option<Selection>,
    default_model: Option<Selection>,
    default_sandbox: Mode,
    signed_in: bool,
}

impl From<Listing> for Catalog {
    fn from(listing: Listing) -> Self {
        let Listing { models, presets, default_sandbox: default_mode, .. } = listing;
        let mut catalog = Self { is_guessed: models.is_empty(), models, presets, default_mode };
        if catalog.is_guessed {
            catalog.models = Self::built_in().models;
        }
        if catalog.find(FLASH).is_some() {
            catalog.models.retain(|model| model.route != DEEPSEEK_ROUTE || !RETIRED.contains(&model.api_name.as_str()));
        }
        let first_on = |route: &str| catalog.models.iter().find(|model| model.route == route).map(Model::id);
        let preferences = [
            first_on(gateway::ROUTE),
            listing.profile_model.filter(|chosen| chosen.model != RETIRED[0]).map(|chosen| chosen.model_id()),
            listing.default_model.map(|chosen| chosen.model_id()),
            listing.signed_in.then(|| model_id(ACCOUNT_ROUTE, FLASH)),
            first_on(ACCOUNT_ROUTE),
        ];
        if let Some(default) = preferences.iter().flatten().find_map(|id| catalog.position(id)) {
            catalog.models[..=default].rotate_right(1);
        }
        catalog
    }
}

impl Catalog {
    /// For when dsh cannot be asked.
    pub fn built_in() -> Self {
        let efforts = [("off", "Off"), ("low", "Low"), ("high", "High"), ("max", "Max")];
        let model = |api_name: &str, name: &str| Model {
            route: DEEPSEEK_ROUTE.to_owned(),
            route_name: "DeepSeek".to_owned(),
            api_name: api_name.to_owned(),
            name: name.to_owned(),
            description: None,
            takes_images: api_name == FLASH,
            context_window: Some(1_000_000),
            efforts: efforts.map(|(id, name)| Effort { id: id.into(), name: name.into(), description: None }).into(),
            default_effort: Some("high".to_owned()),
        };
        let models = vec![model(FLASH, "DeepSeek-V4.1-Flash"), model("deepseek-v4-pro", "DeepSeek-V4-Pro")];
        Self { models, presets: Vec::new(), default_mode: Mode::WorkspaceWrite, is_guessed: true }
    }

    pub fn models(&self) -> &[Model] {
        &self.models
    }

    pub fn default_model(&self) -> &Model {
        &self.models[0]
    }

    /// By our id, dsh's JSON pair or a retired name.
    pub fn find(&self, id: &str) -> Option<&Model> {
        self.models.get(self.position(id)?)
    }

    /// `None` is the default.
    pub fn model(&self, id: Option<&str>) -> Result<&Model, Fault> {
        let Some(id) = id else { return Ok(self.default_model()) };
        let known = || self.models.iter().map(Model::id).collect::<Vec<_>>().join(", ");
        self.find(id).ok_or_else(|| Fault::UnknownModel { id: id.to_owned(), known: known() })
    }

    pub fn preset(&self, id: &str) -> Result<&Preset, Fault> {
        let known = || self.presets.iter().fold(NO_PRESET.to_owned(), |list, preset| format!("{list}, {}", preset.id));
        let found = self.presets.iter().find(|preset| preset.id == id);
        found.ok_or_else(|| Fault::UnknownPreset { id: id.to_owned(), known: known() })
    }

    pub fn check_mode(&self, mode: Mode, preset: Option<&str>, mcp_only: bool) -> Result<(), Fault> {
        let can_plan = || !mcp_only && preset.and_then(|id| self.preset(id).ok()).is_none_or(|preset| preset.can_plan);
        if mode != Mode::Plan || can_plan() { Ok(()) } else { Err(Fault::NoPlanMode) }
    }

    /// dsh would give a model that cannot see a placeholder, and say nothing.
    pub(super) fn check_vision(&self, id: Option<&str>) -> Result<(), Fault> {
        let model = self.model(id)?;
        let remedy = match self.models.iter().find(|model| model.takes_images) {
            Some(other) => format!("Switch to {} ({}), or remove the image.", other.name, other.id()),
            None => "Remove the image.".to_owned(),
        };
        if model.takes_images { Ok(()) } else { Err(Fault::BlindModel { model: model.name.clone(), remedy }) }
    }

    /// Adds a model of which only the name is known.
    pub(super) fn learn(&mut self, route: &str, api_name: &str, name: &str) {
        if self.find(&model_id(route, api_name)).is_none() {
            let [route, api_name, name] = [route, api_name, name].map(String::from);
            self.models.push(Model { route_name: route.clone(), route, api_name, name, ..Model::default() });
        }
    }

    fn position(&self, id: &str) -> Option<usize> {
        let (route, name) = split_model_id(id);
        let position = |name: &str| self.models.iter().position(|model| model.route == route && model.api_name == name);
        position(&name).or_else(|| position(FLASH).filter(|_| RETIRED.contains(&name.as_str())))
    }
}

impl Model {
    pub fn id(&self) -> String {
        model_id(&self.route, &self.api_name)
    }

    /// What ACP calls it, and so what the predecessor's agents have stored.
    pub fn acp_value(&self) -> String {
        acp_value(&self.route, &self.api_name)
    }

    /// The other ids that mean this model.
    pub fn aliases(&self) -> Vec<String> {
        let retired = RETIRED.iter().filter(|_| self.id() == FLASH);
        let retired = retired.flat_map(|name| [(*name).to_owned(), acp_value(&self.route, name)]);
        retired.chain([self.acp_value()]).collect()
    }

    /// `wanted` if this model has it, else its default.
    pub fn effort<'a>(&'a self, wanted: Option<&'a str>) -> Option<&'a str> {
        wanted
            .filter(|&wanted| self.efforts.iter().any(|effort| effort.id == wanted))
            .or(self.default_effort.as_deref())
    }
}

impl Preset {
    /// dsh's own presets have Chinese names on 0.1.5 and none on 0.2.1.
    pub fn label_and_purpose(&self) -> (&str, &str) {
        match self.id.as_str() {
            "standard" => ("Standard", "The full coding agent"),
            "ptc" => ("Code (PTC)", "Calls its tools from programs that it writes"),
            "minimal" => ("Minimal", "A shell and nothing else"),
            "cordis" => ("Cordis", "Can inspect and extend dsh itself"),
            id => (self.name.as_deref().unwrap_or(id), self.description.as_deref().unwrap_or_default()),
        }
    }
}

/// The preset that a user's word means; `None` is the plain acp profile.
pub fn preset_id(word: &str) -> Option<String> {
    match word {
        "" | NO_PRESET => None,
        "code" => Some("ptc".to_owned()),
        id => Some(id.to_owned()),
    }
}

/// The route and the name in any accepted form of a model id.
pub fn split_model_id(id: &str) -> (String, String) {
    serde_json::from_str(id).unwrap_or_else(|_| {
        let (route, name) = id.split_once('/').unwrap_or((DEEPSEEK_ROUTE, id));
        (route.to_owned(), name.to_owned())
    })
}

fn model_id(route: &str, name: &str) -> String {
    if route == DEEPSEEK_ROUTE && !name.contains('/') { name.to_owned() } else { format!("{route}/{name}") }
}

fn acp_value(route: &str, name: &str) -> String {
    serde_json::json!([route, name]).to_string()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn catalog(ids: &[&str], profile_model: Value) -> Catalog {
        let model = |id| {
            let (route, api_name) = split_model_id(id);
            Model { route, api_name, ..Model::default() }
        };
        let listing = json!({
            "models": ids.iter().copied().map(model).collect::<Vec<_>>(), "presets": [], "profileModel": profile_model,
            "defaultModel": {"provider": DEEPSEEK_ROUTE, "model": FLASH}, "defaultSandbox": "read-only", "signedIn": true,
        });
        serde_json::from_value::<Listing>(listing).unwrap().into()
    }

    #[test]
    fn every_stored_form_of_an_id_finds_its_model() {
        let catalog = catalog(&["deepseek-v4-flash", FLASH, "mine/org/big", "deepseek-official/org/x"], Value::Null);
        assert_eq!(
            catalog.models().iter().map(Model::id).collect::<Vec<_>>(),
            [FLASH, "mine/org/big", "deepseek-official/org/x"]
        );
        for model in catalog.models() {
            for id in model.aliases().iter().chain([&model.id()]) {
                assert_eq!(catalog.find(id), Some(model), "{id}");
            }
        }
        assert_eq!(catalog.find("mine/deepseek-v4-flash"), None);
    }

    #[test]
    fn the_default_is_the_gateways_then_the_profiles_then_dshs_then_the_accounts() {
        let default = |ids, profile: &str| {
            catalog(ids, json!({"provider": DEEPSEEK_ROUTE, "model": profile})).default_model().id()
        };
        assert_eq!(default(&[FLASH, "pro", "gateway/a", "gateway/b"], "pro"), "gateway/a");
        assert_eq!(default(&[FLASH, "pro"], "pro"), "pro");
        assert_eq!(default(&["pro", FLASH], RETIRED[0]), FLASH);
        assert_eq!(default(&["mine/a", "deepseek-account/b"], RETIRED[0]), "deepseek-account/b");
    }
}
