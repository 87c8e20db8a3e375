//! Combining recipes, and filling in and checking one by its declarations.

use super::declarations::Recipe;
use super::losses::{Arguments, Loss, SharedObjective};
use super::setting::{Inherited, Setting};
use crate::{Error, Result};

impl Recipe {
    /// Takes from `fallback` each setting that this recipe leaves open. If this names another loss,
    /// the settings of `fallback`'s preset are not taken, nor are passes that don't suit the new loss.
    #[must_use]
    pub fn or(self, mut fallback: Self) -> Self {
        if let (Some(new), Some(old)) = (self.given_loss(), fallback.given_loss())
            && new.name != old.name
        {
            if old.preset.is_some() {
                fallback.retain(|it| {
                    !old.takes.contains(&it.key.as_str()) && old.default_of(&it.key).is_none()
                });
            }
            let has_preset = old.preset.or(new.preset).is_some();
            fallback.passes.take_if(|passes| *passes == 1 || has_preset);
        }
        self.or_else(fallback)
    }

    /// Every key, with its value as it is spelt in TOML.
    pub fn entries(&self) -> Vec<(String, Option<String>)> {
        let entry = |it: &Setting<Self>| {
            (
                it.key.clone(),
                (it.get)(self).map(|value| value.to_string()),
            )
        };
        Self::settings().iter().map(entry).collect()
    }

    /// Leaves open the settings that `keep` doesn't hold for.
    pub(crate) fn retain(&mut self, keep: impl Fn(&Setting<Self>) -> bool) {
        (Self::settings().iter().filter(|it| !keep(it))).for_each(|it| (it.set)(self, None));
    }

    /// Fills in the defaults, checks each setting, and leaves out those that are off or have no effect.
    /// A resolved recipe resolves to itself.
    pub(crate) fn resolved(&self) -> Result<Self> {
        let preset = self.preset()?;
        let mut given = self.respelt()?.or_else(preset.clone());
        let heeded = |given: &Self| {
            Self::settings()
                .iter()
                .filter(|it| given.heeds(it))
                .collect::<Vec<_>>()
        };
        heeded(&given)
            .into_iter()
            .try_for_each(|it| it.check_range(&given))?;
        // The network's own kind of noise is always spelt `noise`, so that one run has one recipe.
        let by_name = if given.architecture().is_resnet() {
            given.stochastic_depth.take()
        } else {
            given.dropout.take()
        };
        given.noise = by_name.or(given.noise);

        let mut resolved = Self::default();
        for setting in heeded(&given) {
            let value = (setting.get)(&given).or_else(|| (setting.default_of)(&given));
            // What turns off a part of the preset is spelt out, or the preset would turn it on again.
            let in_preset = (setting.get)(&preset).is_some();
            (setting.set)(
                &mut resolved,
                value.filter(|value| in_preset || !setting.is_off(value)),
            );
        }
        if resolved.passes == Some(1) && resolved.needs_several_passes() {
            let expected = format!("at least 2, since {} compares the passes", resolved.loss());
            return Err(Error::setting("passes", &1, expected));
        }
        Ok(resolved)
    }

    /// The keys that are given here but have no effect in what this was `resolved` to.
    pub(crate) fn unused_keys(&self, resolved: &Self) -> Vec<String> {
        let is_on = |it: &&Setting<Self>| (it.get)(self).is_some_and(|value| !it.is_off(&value));
        let unused = Self::settings()
            .iter()
            .filter(is_on)
            .filter(|it| !resolved.heeds(it));
        let is_overruled = self.noise.is_some() && self.noise != resolved.noise;
        (unused
            .map(|it| it.key.clone())
            .chain(is_overruled.then(|| "noise".to_owned())))
        .collect()
    }

    /// What a run that is `given` these settings takes from this one, which it starts from.
    pub(crate) fn inherited_by(&self, given: &Self) -> Result<Self> {
        let given = given.respelt()?;
        let mut inherited = self.clone();
        inherited.retain(|setting| match setting.inherited {
            Inherited::Always => true,
            Inherited::WithSame(key) => given
                .value(key)
                .is_none_or(|new| Some(new) == self.value(key)),
            Inherited::Never => false,
        });
        inherited.epochs = self.epochs.map(|epochs| epochs.div_ceil(4));
        Ok(inherited)
    }

    /// How this stored recipe differs from the one that is `wanted`, if it does.
    pub(crate) fn difference_from(&self, wanted: &Self) -> Option<String> {
        // A resolved recipe leaves out some defaults, even where they were given.
        let show = |value: Option<String>| value.unwrap_or_else(|| "the default".to_owned());
        let pairs = self.entries().into_iter().zip(wanted.entries());
        let differences = (pairs.filter(|(stored, wanted)| stored != wanted)).map(
            |((key, stored), (_, wanted))| {
                format!("{key} is {} there, not {}", show(stored), show(wanted))
            },
        );
        differences.reduce(|all, next| format!("{all}; {next}"))
    }

    /// Refuses what only our networks and images can heed.
    pub(crate) fn check_suits_any_model(&self) -> Result<()> {
        let given = self.clone().or_else(self.preset()?);
        let mut unsuited = Self::settings().iter().filter(|it| !it.suits_any_model);
        match unsuited.find_map(|it| Some((&it.key, (it.get)(&given)?))) {
            Some((key, value)) => Err(Error::setting(
                key,
                &format_args!("{value}"),
                "no such setting, which is for the built-in networks and images",
            )),
            None => Ok(()),
        }
    }

    /// The loss of a resolved recipe.
    pub(crate) fn objective(&self) -> Result<SharedObjective> {
        let loss = self
            .given_loss()
            .ok_or_else(|| Error::setting("loss", &self.loss, "a loss"))?;
        Ok((loss.make)(Arguments(&|key| self.value(key)))?)
    }

    fn value(&self, key: &str) -> Option<toml::Value> {
        (Self::settings().iter().find(|it| it.key == key)?.get)(self)
    }

    pub(crate) fn has_preset(&self) -> bool {
        self.given_loss().is_some_and(|loss| loss.preset.is_some())
    }

    fn given_loss(&self) -> Option<Loss> {
        Loss::named(self.loss.as_deref()?)
    }

    fn preset(&self) -> Result<Self> {
        Self::from_toml(
            self.given_loss()
                .and_then(|loss| loss.preset)
                .unwrap_or_default(),
        )
    }

    fn respelt(&self) -> Result<Self> {
        let mut recipe = self.clone();
        Self::settings()
            .iter()
            .try_for_each(|it| it.respell(&mut recipe))?;
        Ok(recipe)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn losses_presets_and_inheritance_name_only_declared_keys() {
        let keys: Vec<_> = Recipe::settings()
            .iter()
            .map(|it| it.key.as_str())
            .collect();
        for loss in Loss::all() {
            assert!(
                loss.takes.iter().all(|key| keys.contains(key)),
                "{}",
                loss.name
            );
            let recipe = Recipe::from_setting("loss", &format!("'{}'", loss.name)).unwrap();
            assert!(
                recipe.resolved().unwrap().objective().is_ok(),
                "{}",
                loss.name
            );
        }
        for setting in Recipe::settings() {
            assert!(!matches!(setting.inherited, Inherited::WithSame(key) if !keys.contains(&key)));
            // Its default has the field's type, and lies in its range.
            let default = (setting.default_of)(&Recipe::default());
            let mut recipe = Recipe::default();
            (setting.set)(&mut recipe, default.clone());
            assert_eq!((setting.get)(&recipe), default, "{}", setting.key);
            assert!(setting.check_range(&recipe).is_ok() && setting.respell(&mut recipe).is_ok());
        }
    }

    #[test]
    fn a_subset_is_inherited_only_with_its_data() {
        let recipe = |text| Recipe::from_toml(text).unwrap();
        let earlier = recipe("loss = 'vwci-plus'\nclasses = 3\nlr = 0.5\nepochs = 9")
            .resolved()
            .unwrap();
        let inherited = |given| {
            let found = earlier.inherited_by(&recipe(given)).unwrap();
            assert_eq!(
                (found.lr, found.epochs, found.repeats, found.mix),
                (Some(0.5), Some(3), None, None)
            );
            (found.classes, found.crop_padding)
        };
        assert_eq!(
            inherited("data = 'sample'\nimage-size = 32"),
            (Some(3), Some(4))
        );
        assert_eq!(inherited("data = 'cifar10'"), (None, Some(4)));
        assert_eq!(inherited("image-size = 16"), (Some(3), None));
    }

    #[test]
    fn the_first_recipe_wins() {
        let flags = Recipe::from_toml("epochs = 3\nflip = false").unwrap();
        let file = Recipe::from_toml("epochs = 9\nflip = true\nwidth = 2").unwrap();
        let want = Recipe::from_toml("epochs = 3\nflip = false\nwidth = 2.0").unwrap();
        assert_eq!(flags.or(file), want);
    }

    #[test]
    fn another_loss_keeps_only_passes_that_suit_it() {
        for (stored, loss, want) in [
            ("loss = 'ce'\npasses = 1", "vwci", None),
            ("loss = 'vwci'\npasses = 5", "vwci-plus", None),
            ("loss = 'vwci'\npasses = 5", "ce", Some(5)),
            ("passes = 5", "vwci-plus", Some(5)),
            ("passes = 1", "vwci", Some(1)),
        ] {
            let flags = Recipe::from_toml(&format!("loss = '{loss}'")).unwrap();
            let recipe = flags.or(Recipe::from_toml(stored).unwrap());
            assert_eq!(recipe.passes, want, "{stored}, {loss}");
        }
    }

    #[test]
    fn another_loss_leaves_the_parts_of_vwci_plus_behind() {
        let stored = Recipe::from_toml("loss = 'vwci-plus'\nsharpness = 2\nrepeats = 3").unwrap();
        let parts = |flags| {
            let recipe = Recipe::from_toml(flags).unwrap().or(stored.clone());
            (recipe.sharpness, recipe.repeats)
        };
        assert_eq!(parts("loss = 'vwci'"), (None, None));
        assert_eq!(
            [parts("seed = 1"), parts("loss = 'VWCI_plus'")],
            [(Some(2.0), Some(3)); 2]
        );
    }
}
