//! The model, effort, mode and preset of a session: which changes are allowed, and how Paseo shows them.

use serde_json::{Map, Value};

use crate::dsh::{self, Catalog, Fault, Mode, NO_PRESET, NO_PRESET_LABEL, Settings, UnknownMode};
use crate::paseo::{self, Changes, ColorTier, ConfigState, Id, SelectOption, Setting, ThinkingOption};

pub(super) const PRESET_SETTING: &str = "preset";

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Choices {
    pub catalog: Catalog,
    pub settings: Settings,
    /// What an approved plan returns to; `None` for the default.
    pub before_plan: Option<Mode>,
    pub mcp_only: bool,
    pub is_plain: bool,
    /// The preset is fixed from the first turn on.
    pub has_turns: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ChoiceError {
    #[error(transparent)]
    Dsh(#[from] Fault),
    #[error(transparent)]
    Mode(#[from] UnknownMode),
    #[error("{model} has no thinking option \"{effort}\". It has: {known}.")]
    Effort { model: String, effort: String, known: String },
    #[error("The preset cannot change once the agent has run a turn. Start a new agent to use another.")]
    PresetFixed,
}

impl Choices {
    pub fn mode(&self) -> Mode {
        self.settings.mode.unwrap_or(self.catalog.default_mode)
    }

    pub fn mode_after_plan(&self) -> Mode {
        self.before_plan.unwrap_or(self.catalog.default_mode)
    }

    pub fn offers(&self, mode: Mode) -> bool {
        if self.is_plain {
            return Some(mode) == self.settings.mode;
        }
        self.catalog.check_mode(mode, self.settings.preset.as_deref(), self.mcp_only).is_ok()
    }

    pub fn with(&self, changes: &Changes) -> Result<Self, ChoiceError> {
        let mut next = self.clone();
        if let Some(model) = &changes.model {
            next.settings.model = Some(self.catalog.model(chosen(model.as_deref()))?.id());
        }
        if let Some(effort) = &changes.thinking_option {
            let (model, effort) = (self.catalog.model(next.settings.model.as_deref())?, chosen(effort.as_deref()));
            if let Some(effort) = effort.filter(|_| model.effort(effort) != effort) {
                let known = model.efforts.iter().map(|effort| effort.id.as_str()).collect::<Vec<_>>().join(", ");
                return Err(ChoiceError::Effort { model: model.name.clone(), effort: effort.to_owned(), known });
            }
            next.settings.effort = effort.map(String::from);
        }
        if let Some(mode) = &changes.mode {
            next.settings.mode = Some(chosen(mode.as_deref()).map_or(Ok(self.catalog.default_mode), str::parse)?);
            next.before_plan =
                [next.mode(), self.mode()].into_iter().find(|&mode| mode != Mode::Plan).or(self.before_plan);
        }
        if let Some(preset) =
            preset_in(&changes.settings).filter(|preset| !self.mcp_only && *preset != self.settings.preset)
        {
            if self.has_turns {
                return Err(ChoiceError::PresetFixed);
            }
            preset.as_deref().map(|id| self.catalog.preset(id)).transpose()?;
            next.settings.preset = preset;
        }
        self.catalog.check_mode(next.mode(), next.settings.preset.as_deref(), self.mcp_only)?;
        Ok(next)
    }

    pub fn shown(&self) -> ConfigState {
        let Self { catalog, settings, .. } = self;
        let model = catalog.model(settings.model.as_deref()).ok();
        ConfigState {
            // One that dsh no longer has is shown as it is: the next prompt will say so.
            model: model.map(dsh::Model::id).or_else(|| settings.model.clone()),
            mode: if self.is_plain { settings.mode } else { Some(self.mode()) }.map(|mode| mode.to_string()),
            thinking_option: model.and_then(|model| model.effort(settings.effort.as_deref())).map(String::from),
            models: models(catalog),
            modes: Mode::ALL.into_iter().filter(|&mode| self.offers(mode)).map(mode).collect(),
            thinking_options: model.map(thinking_options).unwrap_or_default(),
            settings: Vec::from_iter(self.preset_setting()),
        }
    }

    fn preset_setting(&self) -> Option<Setting> {
        let value = self.settings.preset.as_deref().unwrap_or(NO_PRESET);
        let presets = self.catalog.presets.iter().map(|preset| (preset.label_and_purpose().0, preset.id.as_str()));
        let options =
            [(NO_PRESET_LABEL, NO_PRESET)].into_iter().chain(presets).filter(|(_, id)| !self.has_turns || *id == value);
        (!self.mcp_only && !self.catalog.presets.is_empty()).then(|| Setting::Select {
            id: Id::fixed(PRESET_SETTING),
            label: "Preset",
            description: "The tools and persona that dsh gives the agent. Fixed after the first turn.",
            value: value.to_owned(),
            options: options
                .map(|(label, value)| SelectOption { label: label.to_owned(), value: value.to_owned() })
                .collect(),
        })
    }
}

/// Paseo's `default` means that nothing was chosen.
pub(super) fn chosen(id: Option<&str>) -> Option<&str> {
    id.filter(|id| !matches!(*id, "" | "default"))
}

/// The preset that Paseo's settings name, if they speak of it at all.
pub(super) fn preset_in(settings: &Map<String, Value>) -> Option<Option<String>> {
    settings.get(PRESET_SETTING).map(|value| value.as_str().and_then(dsh::preset_id))
}

/// What the new-agent form offers.
pub fn catalog(catalog: &Catalog) -> paseo::Catalog {
    paseo::Catalog {
        models: models(catalog),
        modes: Mode::ALL.map(mode).into(),
        default_model: catalog.default_model().id(),
        default_mode: catalog.default_mode.to_string(),
    }
}

fn models(catalog: &Catalog) -> Vec<paseo::Model> {
    let model = |model: &dsh::Model| {
        let is_deepseeks = model.route == dsh::DEEPSEEK_ROUTE;
        Some(paseo::Model {
            id: Id::new(&model.id())?,
            aliases: model.aliases(),
            label: if is_deepseeks { model.name.clone() } else { format!("{} ({})", model.name, model.route_name) },
            description: model.description.clone(),
            is_default: model == catalog.default_model(),
            context_window_max_tokens: model.context_window,
            thinking_options: thinking_options(model),
            default_thinking_option_id: model.default_effort.clone(),
        })
    };
    catalog.models().iter().filter_map(model).collect()
}

fn thinking_options(model: &dsh::Model) -> Vec<ThinkingOption> {
    let option = |effort: &dsh::Effort| {
        Some(ThinkingOption {
            id: Id::new(&effort.id)?,
            label: effort.name.clone(),
            description: effort.description.clone(),
            is_default: model.default_effort.as_ref() == Some(&effort.id),
        })
    };
    model.efforts.iter().filter_map(option).collect()
}

pub(super) fn mode(mode: Mode) -> paseo::Mode {
    let (label, description, icon, color_tier) = match mode {
        Mode::ReadOnly => {
            ("Read only", "Reads freely, and asks before it changes anything", "ShieldCheck", ColorTier::Safe)
        }
        Mode::WorkspaceWrite => (
            "Workspace write",
            "Edits and runs commands in this folder, and asks for more",
            "ShieldAlert",
            ColorTier::Moderate,
        ),
        Mode::DangerFullAccess => ("Full access", "No sandbox, and no approvals", "ShieldOff", ColorTier::Dangerous),
        Mode::Plan => {
            ("Plan", "Explores read-only, then presents a plan for review", "ShieldEllipsis", ColorTier::Planning)
        }
    };
    paseo::Mode { id: Id::fixed(mode.id()), label, description, icon, color_tier }
}
