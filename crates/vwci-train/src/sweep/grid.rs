//! A TOML grid, and the runs that it stands for.

use std::collections::HashMap;
use std::path::Path;

use toml::{Table, Value};

use crate::{Error, Recipe, Settings};

/// Inside a grid a fault is text, which [`read`] puts the file's name before.
type Result<T> = std::result::Result<T, String>;

const MAX_RUNS: usize = 10_000;
/// The key of the tables that each add runs with other settings.
const GROUPS: &str = "runs";

/// One run of a sweep.
#[derive(Clone, Debug)]
pub struct Run {
    /// Its folder's name, which follows from its settings alone. So a grid can grow, and grids
    /// with one `--out` share the runs that they have in common.
    pub name: String,
    /// What sets it apart from the others, but for its seed.
    pub label: String,
    /// Its checked settings.
    pub settings: Settings,
    /// Whether an earlier release began it, under its defaults.
    pub(super) is_adopted: bool,
}

/// A key with each of its values, as written and as a recipe.
struct Axis {
    key: String,
    values: Vec<(String, Recipe)>,
    in_label: bool,
}

/// Reads a grid, and checks every run. Runs that come to the same settings are one run.
pub(super) fn read(path: &Path) -> crate::Result<Vec<Run>> {
    expand(&Recipe::read_text(path)?).map_err(|problem| Error::Recipe {
        origin: path.display().to_string(),
        problem,
    })
}

fn expand(text: &str) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    let mut owners = HashMap::new();
    for (group, axes) in parse(text)? {
        for index in 0..size(&axes) {
            let mut run = combine(group.as_deref(), &axes, index)?;
            let settings = spell(run.settings.recipe());
            // Other settings can have the same short hash. The first keeps the name, and any folder.
            while owners
                .get(&run.name)
                .is_some_and(|owner| *owner != settings)
            {
                let reversed: Vec<_> = settings.bytes().rev().collect();
                run.name += &format!("-{:08x}", crc32fast::hash(&reversed));
            }
            if owners.insert(run.name.clone(), settings).is_none() {
                runs.push(run);
            }
        }
    }
    Ok(runs)
}

fn size(axes: &[Axis]) -> usize {
    axes.iter()
        .map(|axis| axis.values.len())
        .fold(1, usize::saturating_mul)
}

/// Each group's name and axes, with the seed last so that it varies fastest.
fn parse(text: &str) -> Result<Vec<(Option<String>, Vec<Axis>)>> {
    let mut shared: Table = text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        let line = before.unwrap_or_default().matches('\n').count() + 1;
        format!("line {line}: {}", error.message().trim())
    })?;
    if shared.is_empty() {
        return Err("it holds no settings".into());
    }
    let groups: Vec<Table> = match shared.remove(GROUPS) {
        None => vec![Table::new()],
        Some(groups) => (groups.try_into().ok())
            .filter(|groups: &Vec<Table>| !groups.is_empty())
            .ok_or_else(|| format!("{GROUPS} must be tables, each headed [[{GROUPS}]]"))?,
    };
    let mut total = 0usize;
    let parse_group = |mut own: Table| {
        let name = match own.remove("name") {
            Some(Value::String(name)) => Some(name),
            Some(other) => return Err(format!("name is {other}; expected text in quotes")),
            None => None,
        };
        let inherited = shared.iter().filter(|(key, _)| !own.contains_key(*key));
        let axes = (inherited.map(|(key, value)| axis(key, value, false))).chain(
            own.iter()
                .map(|(key, value)| axis(key, value, name.is_none())),
        );
        let mut axes = axes.collect::<Result<Vec<_>>>()?;
        axes.sort_by_key(|axis| axis.key == "seed");
        // Each group holds its own copy of the shared lists, so the limit can't wait for the last.
        total = total.saturating_add(size(&axes));
        if total > MAX_RUNS {
            return Err(format!(
                "it has at least {total} runs; the limit is {MAX_RUNS}"
            ));
        }
        Ok((name, axes))
    };
    groups.into_iter().map(parse_group).collect()
}

fn axis(key: &str, value: &Value, in_label: bool) -> Result<Axis> {
    let setting = |value: &Value| -> Result<(String, Recipe)> {
        let written = value.to_string();
        let recipe = Recipe::from_setting(key, &written).map_err(|error| error.to_string())?;
        Ok((value.as_str().map_or(written, String::from), recipe))
    };
    // A list that is a valid value, as of milestones, is one value.
    let values = match (setting(value), value) {
        (Err(_), Value::Array(values)) if values.len() > MAX_RUNS => {
            return Err(format!(
                "{key} makes {} runs; the limit is {MAX_RUNS}",
                values.len()
            ));
        }
        (Err(_), Value::Array(values)) => values.iter().map(setting).collect::<Result<_>>()?,
        (one, _) => vec![one?],
    };
    if values.is_empty() {
        return Err(format!("{key} is an empty list"));
    }
    Ok(Axis {
        key: key.to_owned(),
        in_label: key != "seed" && (in_label || values.len() > 1),
        values,
    })
}

/// The `index`th combination of the axes' values.
fn combine(group: Option<&str>, axes: &[Axis], mut index: usize) -> Result<Run> {
    let mut recipe = Recipe::default();
    let mut chosen = Vec::new();
    for axis in axes.iter().rev() {
        let (written, setting) = &axis.values[index % axis.values.len()];
        index /= axis.values.len();
        recipe = recipe.or(setting.clone());
        if axis.in_label {
            chosen.insert(0, (&axis.key, written));
        }
    }
    let label = |unused: &[String]| {
        let used = chosen.iter().filter(|(key, _)| !unused.contains(key));
        let words = used.map(|(key, value)| format!("{key}={value}"));
        let words: Vec<_> = group.map(String::from).into_iter().chain(words).collect();
        Some(words.join(" ")).filter(|label| !label.is_empty())
    };
    let settings = recipe.check().map_err(|error| match label(&[]) {
        Some(label) => format!("with {label}: {error}"),
        None => error.to_string(),
    })?;
    Ok(Run {
        name: folder_name(settings.recipe()),
        label: label(settings.unused_keys()).unwrap_or_else(|| "all".to_owned()),
        settings,
        is_adopted: false,
    })
}

fn spell(recipe: &Recipe) -> String {
    let set = recipe.entries().into_iter();
    let mut lines: Vec<_> = set
        .filter_map(|(key, value)| Some(format!("{key}={}", value?)))
        .collect();
    lines.sort();
    lines.join("\n")
}

pub(super) fn folder_name(recipe: &Recipe) -> String {
    let [model, loss] =
        [&recipe.model, &recipe.loss].map(|name| name.as_deref().unwrap_or_default());
    let seed = recipe.seed.unwrap_or_default();
    let hash = crc32fast::hash(spell(recipe).as_bytes());
    format!("{model}-{loss}-seed{seed}-{hash:08x}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(text: &str) -> Vec<String> {
        let show = |run: Run| format!("{} #{}", run.label, run.settings.recipe().seed.unwrap());
        expand(text).unwrap().into_iter().map(show).collect()
    }

    #[test]
    fn lists_multiply_and_a_setting_with_no_effect_adds_no_run() {
        assert_eq!(
            labels("seed = [3, 4]\nloss = ['ce', 'ci']\nbeta = [1, 0.5]\nepochs = 2"),
            [
                "loss=ce #3",
                "loss=ce #4",
                "beta=1 loss=ci #3",
                "beta=1 loss=ci #4",
                "beta=0.5 loss=ci #3",
                "beta=0.5 loss=ci #4",
            ]
        );
    }

    #[test]
    fn groups_override_what_is_shared() {
        let grid = "lr = [0.1, 0.2]\n[[runs]]\nname = 'control'\nloss = 'ce'\npasses = 5\n\
                    [[runs]]\nlr = 0.3";
        assert_eq!(
            labels(grid),
            ["control lr=0.1 #0", "control lr=0.2 #0", "lr=0.3 #0"]
        );
    }

    #[test]
    fn milestones_are_one_value_unless_nested() {
        assert_eq!(labels("schedule = 'step'\nmilestones = [1, 2]"), ["all #0"]);
        assert_eq!(
            labels("schedule = 'step'\nmilestones = [[1, 2], [3]]").len(),
            2
        );
    }

    #[test]
    fn a_run_keeps_its_name_in_a_larger_grid() {
        let alone = expand("\u{feff}loss = 'CE'\r\n").unwrap();
        let among = expand("loss = ['vwci', 'ce']\nlr = 0.1").unwrap();
        assert_eq!(alone[0].name, among[1].name);
        assert_ne!(
            alone[0].name,
            expand("loss = 'ce'\nlr = 0.2").unwrap()[0].name
        );
    }

    #[test]
    fn settings_with_the_same_hash_are_still_two_runs() {
        let shared = "data = 'sample'\nmodel = 'resnet18'\nwidth = 0.125\nepochs = 1\nloss = 'ce'\n\
             masks-from = 'start'\naverage = 0\n";
        let first = "[[runs]]\nlr = 0.324\nweight-decay = 0.01\nmomentum = 0.8\n";
        let second = "[[runs]]\nlr = 0.413\nweight-decay = 0.0044\nmomentum = 0.85\n";
        let names = |groups: &[&str]| {
            expand(&(shared.to_owned() + &groups.concat()))
                .unwrap()
                .into_iter()
                .map(|run| run.name)
                .collect::<Vec<_>>()
        };
        let alone = names(&[first]);
        assert_eq!(alone, names(&[second]));
        for groups in [
            &[first, second][..],
            &[second, first],
            &[first, second, first, second],
        ] {
            let found = names(groups);
            assert!(
                found.len() == 2 && found[0] == alone[0] && found[1] != alone[0],
                "{found:?}"
            );
        }
    }

    #[test]
    fn too_many_runs_are_refused_before_they_are_listed() {
        let list = |key, length| format!("{key} = [{}]\n", vec!["1"; length].join(","));
        for grid in [
            list("seed", 10_000) + &"[[runs]]\n".repeat(10_000),
            list("seed", 100) + &list("epochs", 100) + &"[[runs]]\n".repeat(50_000),
            list("seed", 200_000),
        ] {
            assert!(expand(&grid).unwrap_err().contains("the limit is 10000"));
        }
    }

    #[test]
    fn faults_are_named() {
        let hundred: Vec<_> = (1..=101).collect();
        let huge = format!("seed = {hundred:?}\nepochs = {hundred:?}");
        for (text, want) in [
            ("", "no settings"),
            ("lr = 1\nloss = ce", "line 2"),
            ("sead = [1, 2]", "did you mean `seed`"),
            ("lr = []", "lr is an empty list"),
            ("epochs = [1, 1.5]", "epochs = 1.5: "),
            (
                "loss = 'vwci'\npasses = [5, 1]",
                "with passes=1: passes is 1",
            ),
            ("[runs]\nloss = 'ce'", "[[runs]]"),
            (huge.as_str(), "10201 runs"),
        ] {
            let error = expand(text).unwrap_err();
            assert!(error.contains(want), "{text}: {error}");
        }
    }
}
