//! The weights that a run starts from, and the settings that come with them.

use std::path::{Path, PathBuf};

use candle_core::Device;
use vwci_data::fetch::{Fetcher, HUB_PREFIX};
use vwci_data::{DataDir, Normalization};
use vwci_models::{Architecture, Network, Pretrained, Stem};
use vwci_run::RunFolder;
use vwci_run::folder::{
    MODEL, Snapshot, TensorFile, normalization_beside, recognise, stated_normalization,
};
use vwci_run::images::parse_source;

use super::model::{AVERAGE, VELOCITY};
use super::temperature;
use crate::event::Observer;
use crate::trainer::remove_rule_state;
use crate::{Error, Event, Recipe, Result};

/// The side of a pretrained network's images. It was trained at 224, which is three times the work.
const CPU_IMAGE_SIZE: usize = 128;
const GPU_IMAGE_SIZE: usize = 224;

/// What a recipe's `init` names.
#[derive(Clone, Debug)]
pub(crate) enum Init {
    /// A finished run, with its settings.
    Run(Box<RunFolder>, Box<Recipe>),
    /// A file under our own names.
    Own(PathBuf),
    /// A file from torchvision, timm or Transformers.
    Pretrained(PathBuf, Pretrained),
    /// A repository on the Hugging Face Hub.
    Hub(String),
}

impl Init {
    /// Finds out what the recipe starts from, and fills in the defaults that follow.
    pub fn resolve(recipe: &mut Recipe, device: &Device) -> Result<Option<Self>> {
        let Some(path) = &mut recipe.init else {
            return Ok(None);
        };
        let init = Self::open(path)?;
        let defaults = match &init {
            Self::Run(_, earlier) => earlier.inherited_by(recipe)?,
            Self::Own(_) => Recipe::default(),
            Self::Pretrained(_, network) => Recipe {
                width: Some(network.width),
                ..fine_tuning(Some(network.architecture), device)
            },
            Self::Hub(name) => fine_tuning(named_in(name), device),
        };
        *recipe = std::mem::take(recipe).or(defaults);
        if let (Self::Hub(name), None) = (&init, &recipe.model) {
            let expected = "a name with resnet18, resnet34 or resnet50 in it, or else a model";
            return Err(Error::setting("init", name, expected));
        }
        Ok(Some(init))
    }

    fn open(path: &mut PathBuf) -> Result<Self> {
        if let Some(name) = path.to_str().and_then(|text| text.strip_prefix(HUB_PREFIX)) {
            return Ok(Self::Hub(name.to_owned()));
        }
        // `runs/ce/` and `runs/ce` are one setting.
        *path = path.components().collect();
        if path.is_dir() {
            let run = RunFolder::open(path)?;
            let earlier = run.settings("weights to start from")?;
            return Ok(Self::Run(Box::new(run), earlier));
        }
        let bare_name = path.to_str().filter(|text| text.starts_with("timm/"));
        if let Some(name) = bare_name.filter(|_| !path.exists()) {
            let expected = format!("a file or folder that exists, or {HUB_PREFIX}{name}");
            return Err(Error::setting("init", &name, expected));
        }
        Ok(match recognise(path)? {
            Some(network) => Self::Pretrained(path.clone(), network),
            None => Self::Own(path.clone()),
        })
    }

    /// The file of weights, downloaded if need be.
    pub fn fetch(&self, data_dir: &DataDir, observer: &mut Observer<'_>) -> Result<PathBuf> {
        match self {
            Self::Run(run, _) => Ok(run.path().join(MODEL)),
            Self::Own(file) | Self::Pretrained(file, _) => Ok(file.clone()),
            Self::Hub(name) => {
                let file = Fetcher::new(data_dir).fetch_weights(name, |progress| {
                    let _ = observer(Event::Fetching(progress));
                })?;
                let problem = "its tensors are not named as in the ResNets of timm, torchvision or Transformers";
                match recognise(&file)? {
                    Some(_) => Ok(file),
                    None => Err(Error::weights(&file)(problem)),
                }
            }
        }
    }

    /// Whether a resolved `recipe` splits an earlier run's data anew, and so may hold out rows
    /// that the weights were trained on.
    pub fn may_know_validation_rows(&self, recipe: &Recipe) -> bool {
        self.run_on_data_of(recipe).is_some_and(|earlier| {
            recipe.val_fraction != Some(0.0) && split(recipe) != split(earlier)
        })
    }

    /// Whether a resolved `recipe` steers by rows that an earlier run was trained on.
    pub fn may_know_steering_rows(&self, recipe: &Recipe) -> bool {
        recipe.holds_rows_out() && !matches!(self, Self::Own(_)) && self.has_seen_every_row(recipe)
    }

    /// Whether none of the rows that `recipe` could steer by is sure to be new to our own earlier weights.
    pub fn has_seen_every_row(&self, recipe: &Recipe) -> bool {
        let Some(earlier) = self.run_on_data_of(recipe) else {
            return matches!(self, Self::Own(_));
        };
        let has_unseen = earlier.holds_rows_out() || earlier.val_fraction != Some(0.0);
        !(has_unseen && split(recipe) == split(earlier))
    }

    /// Whether only the validation rows are new to it, so that they must steer `recipe`.
    pub fn leaves_only_validation_rows(&self, recipe: &Recipe) -> bool {
        let earlier = self.run_on_data_of(recipe);
        earlier.is_some_and(|earlier| !earlier.holds_rows_out()) && !self.has_seen_every_row(recipe)
    }

    fn run_on_data_of(&self, recipe: &Recipe) -> Option<&Recipe> {
        match self {
            Self::Run(_, earlier) if is_same_data(earlier, recipe) => Some(earlier),
            _ => None,
        }
    }

    /// The normalisation that the weights expect, if it is known. Weights whose `config.json`
    /// describes another network are refused, so call this before [`fetch`](Self::fetch).
    pub fn normalization(
        &self,
        data_dir: &DataDir,
        observer: &mut Observer<'_>,
    ) -> Result<Option<Normalization>> {
        let stated = match self {
            Self::Run(run, _) => return Ok(Some(run.preprocessing().normalization.clone())),
            Self::Own(_) => return Ok(None),
            Self::Pretrained(file, _) => normalization_beside(file)?,
            Self::Hub(repository) => {
                let fetcher = Fetcher::new(data_dir);
                stated_normalization(|name| {
                    Ok(fetcher.fetch_config(repository, name, |progress| {
                        let _ = observer(Event::Fetching(progress));
                    })?)
                })?
            }
        };
        let usual = || Normalization::new(Pretrained::MEAN.into(), Pretrained::SD.into());
        Ok(Some(stated.unwrap_or_else(usual)))
    }

    /// Loads `file` into a network for `classes`. A classifier of another shape is left behind.
    pub fn load(&self, file: &Path, network: &mut Network, classes: &[String]) -> Result<()> {
        let channels = network.graph().input_channels();
        if matches!(self, Self::Run(run, _) if run.preprocessing().normalization.mean.len() != channels)
        {
            return Err(Error::weights(file)(match channels {
                1 => "it was trained on colour images, and these are grey",
                _ => "it was trained on grey images, and these are in colour",
            }));
        }
        let mut weights = TensorFile::read(file)?.tensors()?;
        // So that a diverged run can go on from its checkpoint, at a lower rate.
        weights.remove(VELOCITY);
        weights.remove(AVERAGE);
        remove_rule_state(&mut weights);
        // A folded last layer would scale every gradient, and so change what the rate means.
        if let Self::Run(run, _) = self
            && let Some(folded) = run.metrics().folded_temperature
        {
            temperature::scale_logits(&mut weights, folded)?;
        }
        let heads = network.heads();
        let loaded = match self {
            Self::Run(run, earlier)
                if run.class_names() != classes || earlier.heads.unwrap_or(1) != heads =>
            {
                network.load_features(weights)
            }
            Self::Run(..) | Self::Own(_) => network.load(&weights),
            Self::Pretrained(..) | Self::Hub(_) => Pretrained::rename(weights, channels)
                .and_then(|weights| network.load_features(weights)),
        };
        loaded.map_err(Error::weights(file))?;
        match Snapshot::of(network.tensors()?)?.not_finite() {
            Some(name) => Err(Error::damaged(file)(format!(
                "{name} holds a NaN or an infinity"
            ))),
            None => Ok(()),
        }
    }
}

fn is_same_data(earlier: &Recipe, recipe: &Recipe) -> bool {
    parse_source(&earlier.data()).ok() == parse_source(&recipe.data()).ok()
}

/// The settings that decide which rows are held out.
fn split(recipe: &Recipe) -> impl PartialEq + use<> {
    (recipe.classes, recipe.train_size, recipe.val_fraction)
}

fn named_in(repository: &str) -> Option<Architecture> {
    let name = repository.to_lowercase().replace(['-', '_'], "");
    let mut known = Architecture::all().iter().copied();
    known.find(|known| known.is_resnet() && name.contains(known.name()))
}

/// A short, gentle schedule, which keeps what the network knows.
fn fine_tuning(architecture: Option<Architecture>, device: &Device) -> Recipe {
    Recipe {
        model: architecture.map(|architecture| architecture.to_string()),
        stem: Some(Stem::ImageNet.to_string()),
        image_size: Some(if device.is_cpu() {
            CPU_IMAGE_SIZE
        } else {
            GPU_IMAGE_SIZE
        }),
        noise: Some(0.2),
        // So short a training leaves it calibrated.
        loss: Some("ce".to_owned()),
        average: Some(0.0),
        epochs: Some(10),
        batch: Some(32),
        lr: Some(0.02),
        ..Recipe::default()
    }
}
