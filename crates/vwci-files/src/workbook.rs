//! A spreadsheet's workbook, as CSV with a line for each row of its sheet.

use std::fs::File;
use std::io::{Cursor, Read};

use calamine::{Data, Range, Reader, SheetType, SheetVisible};

use crate::limits::without_panic;
use crate::{Origin, Result, check_memory, input, listed, quoted};

/// How a zip archive and Excel's older format begin.
pub(crate) const MAGICS: [&[u8]; 2] = [b"PK\x03\x04", b"\xd0\xcf\x11\xe0"];
/// The memory that the cells take, for each byte of the file.
const GROWTH: u64 = 24;

pub(crate) fn to_csv(origin: &Origin, mut file: File) -> Result<File> {
    let size = file.metadata().map_err(|cause| origin.io(cause))?.len();
    check_memory(size * GROWTH, "this workbook").map_err(|cause| origin.error(cause))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)
        .map_err(|cause| origin.io(cause))?;
    let sheet = without_panic(|| only_sheet(origin, &bytes));
    let sheet = sheet.unwrap_or_else(|| Err(origin.damaged("workbook", "it can't be decoded")))?;
    let csv = input::scratch(|out| {
        let (above, _) = sheet.start().unwrap_or_default();
        out.write_all(&b"\n".repeat(above as usize))?;
        let mut writer = csv::Writer::from_writer(out);
        for row in sheet.rows() {
            writer.write_record(row.iter().map(spell))?;
        }
        writer.flush()
    });
    csv.map_err(|cause| origin.io(cause))
}

fn only_sheet(origin: &Origin, bytes: &[u8]) -> Result<Range<Data>> {
    let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).map_err(|_| {
        origin.error("this is an archive, or a workbook that is truncated, damaged or locked; unpack it, or save it again")
    })?;
    let mut filled = Vec::new();
    for sheet in workbook.sheets_metadata().to_vec() {
        if sheet.visible != SheetVisible::Visible || sheet.typ != SheetType::WorkSheet {
            continue;
        }
        let cells = workbook.worksheet_range(&sheet.name);
        let cells = cells.map_err(|cause| origin.damaged("workbook", cause))?;
        if !cells.is_empty() {
            filled.push((sheet.name, cells));
        }
    }
    if filled.len() > 1 {
        let names = listed(filled.iter().map(|(name, _)| quoted(name)));
        return Err(origin.error(format!(
            "the table could be on any of the sheets {names}; hide or remove the others"
        )));
    }
    Ok(filled.pop().unwrap_or_default().1)
}

fn spell(cell: &Data) -> String {
    match cell {
        // Its count of days would pass for a score.
        Data::DateTime(days) => format!("day {days}"),
        other => other.to_string(),
    }
}
