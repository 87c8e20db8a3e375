//! Keeps the grids in `data/grids/` current, as far as that is possible without `vwci` itself.

use std::fs;

use toml::{Table, Value};

use crate::files;

/// Each grid's file name and contents.
fn grids() -> Vec<(String, Table)> {
    let mut grids = Vec::new();
    for entry in fs::read_dir(files::root().join("data/grids")).unwrap() {
        let entry = entry.unwrap();
        let name = entry.file_name().to_string_lossy().into_owned();
        let text = files::read(&entry.path()).unwrap();
        let grid = text
            .parse()
            .unwrap_or_else(|error| panic!("{name}: {error}"));
        grids.push((name, grid));
    }
    assert!(!grids.is_empty());
    grids
}

/// The shared settings and those of each `[[runs]]` table.
fn settings(mut grid: Table) -> Vec<(String, Value)> {
    let groups: Vec<Table> = match grid.remove("runs") {
        Some(groups) => groups.try_into().unwrap(),
        None => Vec::new(),
    };
    let mut settings: Vec<_> = grid.into_iter().collect();
    for mut group in groups {
        group.remove("name");
        settings.extend(group);
    }
    settings
}

/// The page's table of settings is generated from their declarations.
#[test]
fn every_setting_and_choice_is_one_that_training_has() {
    let page = files::read(&files::root().join("docs/training.md")).unwrap();
    for (name, grid) in grids() {
        for (key, value) in settings(grid) {
            let start = format!("| `{key}` |");
            let Some(row) = page.lines().find(|line| line.starts_with(&start)) else {
                panic!("{name}: `{key}` is not a setting");
            };
            // The table doesn't list the data sets.
            if key == "data" {
                continue;
            }
            let values = value.as_array().cloned().unwrap_or(vec![value]);
            for choice in values.iter().filter_map(Value::as_str) {
                let is_listed = row.split([' ', ',']).any(|word| word == choice);
                assert!(is_listed, "{name}: `{key}` has no value {choice}");
            }
        }
    }
}

#[test]
fn every_grid_is_in_the_docs() {
    let page = files::read(&files::root().join("docs/reproducing.md")).unwrap();
    for (name, _) in grids() {
        assert!(
            page.contains(&format!("`{name}`")),
            "docs/reproducing.md lacks {name}"
        );
    }
}
