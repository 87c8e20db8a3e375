//! Small tables with a row for each class: its share, or the costs of deciding.

use std::collections::BTreeSet;
use std::path::Path;

use vwci_files::table::{Table, number};
use vwci_files::{listed, quoted};

use super::error::Result;
use super::location::Location;
use super::names::{LABELS, has_word, is_one_of, loosely};
use super::settings::Reader;
use crate::Predictions;

/// Far above a thousand decisions for each of a thousand classes.
const MAX_CELLS: usize = 1 << 24;

/// What else people call the column of true classes.
const CORNERS: &str = "true classname name cost costs";

/// The words that head a column of decisions, in a table that is the other way round.
const DECISIONS: &str = "pred predicted prediction decision decided action";

type Grid = Vec<Vec<String>>;
type Header = Option<Vec<String>>;

/// What each decision costs for each true class.
#[derive(Clone, Debug, PartialEq)]
pub struct Costs {
    /// The decisions' names.
    pub decisions: Vec<String>,
    /// A row for each class, in the order of the scores, with a cost for each decision.
    pub costs: Vec<Vec<f64>>,
}

impl Reader {
    /// Reads a share for each class of `named`, in one row or one column, with the classes' names or
    /// else in their order.
    pub fn prior(&self, file: impl AsRef<Path>, named: &Predictions) -> Result<Vec<f64>> {
        let (table, grid) = self.grid(file.as_ref(), "prior priors shares")?;
        let across =
            (0..grid[0].len()).map(|place| grid.iter().map(|row| row[place].clone()).collect());
        let shares = |grid: &Grid| {
            let (_, rows) = by_class(grid, named, Some(1))?;
            Ok::<_, String>(rows.concat())
        };
        // Two rows of two cells can be read either way, but only one way has the classes' names.
        let down = shares(&grid);
        let across = shares(&across.collect());
        let found = if grid.len() == 1 {
            across
        } else {
            down.or_else(|problem| {
                across.map_err(|other| {
                    if grid.len() == 2 && grid[0].len() > 2 {
                        other
                    } else {
                        problem
                    }
                })
            })
        };
        Ok(found.map_err(|problem| table.origin.error(problem))?)
    }

    /// Reads a row for each true class of `named`, with a column for each decision. A header names the
    /// decisions, which are otherwise the classes, and a first column may name the rows.
    pub fn costs(&self, file: impl AsRef<Path>, named: &Predictions) -> Result<Costs> {
        let (table, grid) = self.grid(file.as_ref(), "cost costs")?;
        let (header, costs) =
            by_class(&grid, named, None).map_err(|problem| table.origin.error(problem))?;
        let classes = named.classes();
        let decisions = match header {
            _ if costs[0].len() < 2 => {
                return Err(table
                    .origin
                    .error("there is only one decision; give a column of costs for each")
                    .into());
            }
            Some(names) => names,
            None if costs[0].len() == classes => (0..classes)
                .map(|class| named.class_name(class).into())
                .collect(),
            None => {
                let problem = format!(
                    "found {} costs in a row, for {classes} classes; name each decision in a header",
                    costs[0].len()
                );
                return Err(table.origin.error(problem).into());
            }
        };
        Ok(Costs { decisions, costs })
    }

    /// Every cell, and any header. A first row such as `0,1` may be either, which only the number of
    /// classes can tell.
    fn grid(&self, file: &Path, arrays: &str) -> Result<(Table, Grid)> {
        let table = self.open(&Location::parse(file, None), arrays, Some("*"))?;
        let mut places = table.find(|_| true);
        // The classes' names go first, wherever they stand.
        if table.rows > 1
            && let [names] = table.find(|column| column.is_text())[..]
        {
            places.sort_by_key(|&place| place != names);
        }
        if !(1..=MAX_CELLS).contains(&(table.rows * places.len())) {
            return Err(table
                .origin
                .error("expected a small table with a row for each class")
                .into());
        }
        let header = table.has_header().then(|| {
            places
                .iter()
                .map(|&at| table.columns[at].name.clone())
                .collect()
        });
        let rows = (0..table.rows).map(|row| {
            places
                .iter()
                .map(|&at| table.text(row, at).to_string())
                .collect()
        });
        let grid = header.into_iter().chain(rows).collect();
        Ok((table, grid))
    }
}

/// The headings of the numbers, if there are any, and each class's numbers. There must be `width` of them.
fn by_class(
    grid: &Grid,
    named: &Predictions,
    width: Option<usize>,
) -> Result<(Header, Vec<Vec<f64>>), String> {
    let classes = named.classes();
    let names: Vec<_> = (0..classes)
        .map(|class| loosely(&named.class_name(class)))
        .collect();
    // `true` is a number only where it is a class.
    let is_heading = |cell: &String| number(cell).is_none() || cell.eq_ignore_ascii_case("true");
    // Numbers head the columns only if they are the classes, and there is a row to spare.
    let lists_classes = grid[0]
        .iter()
        .map(|cell| loosely(cell))
        .eq(names.iter().cloned());
    let is_titled = grid[0].iter().skip(1).any(is_heading)
        || (is_heading(&grid[0][0]) && width.is_none())
        || grid[0][0].is_empty();
    let has_header = grid[0].iter().all(is_heading)
        || (grid.len() == classes + 1 && (lists_classes || is_titled));
    let (header, rows) = grid.split_at(usize::from(has_header));
    let corner = &grid[0][0];
    let lists_decisions = has_word(corner, DECISIONS) && !has_word(corner, "true actual");
    if width.is_none()
        && has_header
        && lists_decisions
        && rows.iter().all(|row| is_heading(&row[0]))
    {
        return Err(format!(
            "its first column is headed {}; give a row for each true class and a column for each decision",
            quoted(corner)
        ));
    }
    if rows.len() != classes {
        return Err(format!(
            "it lists {} classes, but the scores have {classes}",
            rows.len()
        ));
    }
    let first: BTreeSet<_> = rows.iter().map(|row| loosely(&row[0])).collect();
    let has_names = rows.iter().any(|row| is_heading(&row[0]))
        || match (width, header.first().map(|header| &header[0])) {
            (Some(width), _) => grid[0].len() > width,
            (None, Some(corner))
                if corner.is_empty() || is_one_of(corner, CORNERS) || is_one_of(corner, LABELS) =>
            {
                true
            }
            (None, Some(corner))
                if !names.contains(&loosely(corner))
                    && names.iter().all(|name| first.contains(name))
                    && grid[0].len() > 2 =>
            {
                return Err(format!(
                    "the column {} may name the classes or hold costs; start with a column of classes that \
                     is headed \"class\"",
                    quoted(corner)
                ));
            }
            (None, _) => false,
        };
    let headed = header
        .iter()
        .flatten()
        .filter_map(|cell| names.iter().position(|name| *name == loosely(cell)));
    if !has_names && width.is_none() && !headed.is_sorted() {
        return Err("its header has the classes in another order than the scores, so the order of its rows is in doubt; start with a column of classes that is headed \"class\"".into());
    }
    let skip = usize::from(has_names);
    if grid[0].len() == skip || width.is_some_and(|width| grid[0].len() != skip + width) {
        return Err(
            "expected one share for each class, with its name or in the order of the scores".into(),
        );
    }
    let mut numbers = vec![None; classes];
    for (place, row) in rows.iter().enumerate() {
        let name = loosely(&row[0]);
        let class = if has_names {
            names.iter().position(|own| *own == name).ok_or_else(|| {
                let known = listed((0..classes).map(|class| quoted(&named.class_name(class))));
                format!("{} is none of the scores' classes, which are {known}; name them with --class-names", quoted(&row[0]))
            })?
        } else {
            place
        };
        let read = |cell: &String| {
            number(cell).ok_or_else(|| {
                let class = quoted(&named.class_name(class));
                format!("{} in the row of {class} is not a number", quoted(cell))
            })
        };
        let values = row[skip..]
            .iter()
            .map(read)
            .collect::<Result<Vec<_>, _>>()?;
        if numbers[class].replace(values).is_some() {
            return Err(format!("the class {} is listed twice", quoted(&row[0])));
        }
    }
    Ok((
        header.first().map(|header| header[skip..].to_vec()),
        numbers.into_iter().flatten().collect(),
    ))
}
