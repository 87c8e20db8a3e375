//! JSON Lines, or a JSON list of objects, as CSV with a line for each object.

use std::fs::File;
use std::io::{self, BufReader, Read};

use indexmap::{IndexMap, IndexSet};
use serde_json::value::RawValue;

use crate::{Origin, Result, input};

/// Numbers stay as they were written, so that a long identifier keeps its digits.
type Object = IndexMap<String, Box<RawValue>>;

/// How the objects are set out.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    Lines,
    List,
}

impl Form {
    /// `None` for other text.
    pub fn of(text: impl Read) -> Option<Self> {
        let bytes = BufReader::new(text).bytes().map_while(io::Result::ok);
        let marks = bytes.filter(|byte| !byte.is_ascii_whitespace());
        match marks.take(2).collect::<Vec<_>>()[..] {
            [b'{', b'"'] => Some(Self::Lines),
            [b'[', b'{'] => Some(Self::List),
            _ => None,
        }
    }

    fn visit(
        self,
        text: impl Read,
        mut row: impl FnMut(Cells) -> io::Result<()>,
    ) -> io::Result<()> {
        let text = BufReader::new(text);
        match self {
            Self::Lines => serde_json::Deserializer::from_reader(text)
                .into_iter()
                .try_for_each(|object| row(cells(object?))),
            Self::List => serde_json::from_reader::<_, Vec<Object>>(text)?
                .into_iter()
                .try_for_each(|object| row(cells(object))),
        }
    }
}

type Cells = IndexMap<String, String>;

/// `text` gives the file from its start. The header is a line that the file lacks.
pub(crate) fn to_csv<R: Read>(
    origin: &Origin,
    form: Form,
    text: impl Fn() -> Result<R>,
) -> Result<File> {
    let mut headings = IndexSet::new();
    let mut rows = 0;
    let mut filled = 0;
    let surveyed = form.visit(text()?, |cells| {
        rows += 1;
        filled += cells.len();
        headings.extend(cells.into_keys());
        Ok(())
    });
    surveyed.map_err(|cause| {
        origin.error(format!("this is not a JSON object for each row: {cause}"))
    })?;
    if rows < 2 || rows * headings.len() > 100 * filled {
        return Err(origin.error("JSON needs an object for each row, with the same keys; in pandas, save it with orient=\"records\""));
    }
    let text = text()?;
    let csv = input::scratch(|out| {
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(&headings)?;
        form.visit(text, |cells| {
            let cell = |heading| cells.get(heading).map_or("", String::as_str);
            Ok(writer.write_record(headings.iter().map(cell))?)
        })?;
        writer.flush()
    });
    csv.map_err(|cause| origin.io(cause))
}

/// An object inside the row's gives a column for each of its keys, as `scores.cat`.
fn cells(object: Object) -> Cells {
    let mut cells = Cells::new();
    for (key, value) in object {
        if value.get().starts_with('{')
            && let Ok(inner) = serde_json::from_str::<Object>(value.get())
        {
            cells.extend(
                inner
                    .iter()
                    .map(|(part, value)| (format!("{key}.{part}"), spell(value))),
            );
        } else {
            cells.insert(key, spell(&value));
        }
    }
    cells
}

fn spell(value: &RawValue) -> String {
    let text = match value.get() {
        "null" => String::new(),
        text if text.starts_with('"') => serde_json::from_str(text).unwrap_or_default(),
        text => text.to_owned(),
    };
    // Messages count lines.
    text.replace(['\n', '\r'], " ")
}
