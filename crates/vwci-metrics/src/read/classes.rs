//! Matches labels to the columns of scores: by name where they can be, and otherwise by place.

use vwci_files::table::number;
use vwci_files::{Origin, Result, listed, quoted};

use super::columns::ROWS_FOR_A_PATTERN;
use super::labels::Labels;
use super::names::{self, finder, loosely, match_all, split_score_name};

pub(super) const NAME_THEM: &str =
    "give the classes' names in the order of the scores (--class-names)";

/// Refuses a lone column of scores whose heading names the first of two classes.
pub(super) fn refuse_negative(
    headings: &[String],
    origin: &Origin,
    names: Option<&[String]>,
) -> Result<()> {
    let ([heading], Some([negative, positive])) = (headings, names) else {
        return Ok(());
    };
    let class = split_score_name(heading).map_or(&**heading, |split| split.1);
    // pandas calls any unnamed column 0.
    if number(heading).is_some() || loosely(class) != loosely(negative) {
        return Ok(());
    }
    let [heading, negative, positive] = [heading, negative, positive].map(|name| quoted(name));
    Err(origin.error(format!(
        "the only column of scores, {heading}, is that of {negative}, but the positive class is {positive}; \
         give that class's column, or both"
    )))
}

fn is_reordered(given: &[String], headings: &[String]) -> bool {
    let find = finder(&headings.iter().map(String::as_str).collect::<Vec<_>>());
    let places: Option<Vec<_>> = given.iter().map(|name| find(name)).collect();
    let merely_count = headings
        .iter()
        .zip(0..)
        .all(|(heading, place)| *heading == place.to_string());
    !merely_count && places.is_some_and(|places| !places.is_sorted())
}

/// The classes that a table of nothing but scores has.
#[derive(Clone)]
pub(super) struct Classes {
    /// One for each column, or none at all.
    headings: Vec<String>,
    pub names: Option<Vec<String>>,
    pub count: usize,
    /// Whether the labels were found among the names.
    pub is_by_name: bool,
}

impl Classes {
    /// Names that the user has `given` replace the header's.
    pub fn of(
        mut headings: Vec<String>,
        origin: &Origin,
        given: Option<&[String]>,
    ) -> Result<Self> {
        let count = headings.len().max(2);
        let class = |name: &String| Some(split_score_name(name)?.1.to_owned());
        let stripped: Option<Vec<String>> = headings.iter().map(class).collect();
        let names = match given {
            Some(given) if given.len() != count => {
                let problem = format!("there are {count} classes, but {} names were given", given.len());
                return Err(origin.error(problem));
            }
            Some(given) if is_reordered(given, stripped.as_ref().unwrap_or(&headings)) => {
                return Err(origin.error("the names that were given are the headings in another order; leave them out, or reorder the columns"));
            }
            Some(given) => given.to_vec(),
            None if stripped.as_ref().is_some_and(|names| names == &["0"]) => return Err(origin.error(format!(
                "the only column of scores, {}, may be class 0's or the positive class's; give both classes' \
                 columns, or rename it \"score\" if it is the positive class's",
                quoted(&headings[0])
            ))),
            None => stripped.unwrap_or_else(|| headings.clone()),
        };
        if given.is_some() || headings.iter().any(String::is_empty) {
            headings = given.unwrap_or_default().to_vec();
        }
        let names = (headings.len() > 1).then_some(names);
        Ok(Self {
            headings,
            names,
            count,
            is_by_name: false,
        })
    }

    /// The class of each distinct label.
    pub fn find(&mut self, labels: &Labels) -> Result<Vec<i64>> {
        let wanted = labels.names();
        let count = self.count;
        if labels.is_one_hot && wanted.len() != count {
            let problem = format!(
                "the one-hot labels have {} columns, but the scores have {count} classes",
                wanted.len()
            );
            return Err(labels.origin.error(problem));
        }
        let headings = self.headings.clone();
        let names = self.names.clone().unwrap_or_default();
        let [headings, names] =
            [&headings, &names].map(|all| all.iter().map(String::as_str).collect::<Vec<_>>());
        let has_words = wanted.iter().any(|label| number(label).is_none());
        // The places of a vector are no names.
        let is_vector = headings.first().is_some_and(|first| first.ends_with("[0]"));
        let by_name = match_all(&wanted, &names).or_else(|| match_all(&wanted, &headings));
        if let Some((places, matched)) = by_name.filter(|_| !names.is_empty()) {
            self.is_by_name = !is_vector;
            if has_words && !labels.is_one_hot {
                self.names = Some(matched.into_iter().map(str::to_owned).collect());
            }
            return Ok(places.into_iter().map(|place| place as i64).collect());
        }
        let find = finder(&names);
        // One-hot labels that name some of the classes must not be in another order.
        let has = |label: &str, name: &str| {
            number(name).is_none() && loosely(label).ends_with(&loosely(name))
        };
        let is_moved = |(at, label): (usize, &&str)| {
            names.iter().any(|name| has(label, name)) && !has(label, names[at])
        };
        let are_numbered =
            !is_vector && !names.is_empty() && names.iter().all(|name| number(name).is_some());
        let places = if labels.is_one_hot {
            (!wanted.iter().enumerate().any(is_moved)).then(|| (0..count as i64).collect())
        } else {
            labels.numbers()
        };
        match places {
            // Such as −1 and 1, or 1 to 3: to ignore one of these would drop a whole class.
            Some(places)
                if places.len() == count
                    && labels.codes.len() >= ROWS_FOR_A_PATTERN
                    && let Some(code) = places
                        .iter()
                        .position(|place| !(0..count as i64).contains(place)) =>
            {
                return Err(labels.fault(code, &format!(
                    "is not a class's index, which is 0 to {}; number labels from 0, or {NAME_THEM}", count - 1
                )));
            }
            Some(places) if !are_numbered => return Ok(places),
            // `p1,p2,p3` may merely count the columns, if a label is 0.
            Some(places) if places.iter().all(|place| (0..count as i64).contains(place)) => {
                self.names = Some(self.headings.clone());
                return Ok(places);
            }
            _ if headings.len() == 1 && !labels.is_one_hot => return self.find_positive(labels),
            _ => {}
        }
        // Among class numbers, the fault is the odd one out, not the first.
        let unknown = (0..wanted.len()).filter(|&code| find(wanted[code]).is_none());
        let code = unknown
            .min_by_key(|&code| names::whole_number(wanted[code]).is_some())
            .unwrap_or(0);
        let all = listed(names.iter().map(|name| quoted(name)));
        Err(labels.fault(code, &match number(wanted[code]) {
            Some(_) if are_numbered => format!("is none of the classes in the scores' header: {all}; correct it, or declare it as the label to ignore"),
            _ if names.is_empty() || is_vector => format!("is not a class's index, and the scores have no header of class names; {NAME_THEM}"),
            _ => format!("matches no single class in the scores' header: {all}; correct it, or {NAME_THEM}"),
        }))
    }

    /// With one column of scores, its heading says which of two named classes is the positive one.
    fn find_positive(&mut self, labels: &Labels) -> Result<Vec<i64>> {
        let wanted = labels.names();
        let heading = self.headings[0].as_str();
        let class = split_score_name(heading).map_or(heading, |split| split.1);
        let is_positive = |label: &str| {
            [heading, class]
                .iter()
                .any(|name| loosely(name) == loosely(label))
        };
        let Some(positive) = wanted.iter().find(|label| is_positive(label)) else {
            let code = wanted
                .iter()
                .position(|label| names::whole_number(label).is_none());
            let problem = "is not 0 or 1; to use names, head the column of scores with the positive class's name";
            return Err(labels.fault(code.unwrap_or(0), problem));
        };
        let negative = wanted.iter().find(|label| !is_positive(label));
        let negative = negative.map_or(format!("not {positive}"), |name| name.to_string());
        let is_third =
            |label: &&str| !is_positive(label) && names::fold(label) != names::fold(&negative);
        if let Some(code) = wanted.iter().position(is_third) {
            let both = [quoted(positive), quoted(&negative)].join(" and ");
            return Err(labels.fault(
                code,
                &format!("is a third class, after {both}, but there is one column of scores"),
            ));
        }
        let indices = wanted
            .iter()
            .map(|label| is_positive(label).into())
            .collect();
        self.names = Some(vec![negative, positive.to_string()]);
        self.is_by_name = true;
        Ok(indices)
    }
}
