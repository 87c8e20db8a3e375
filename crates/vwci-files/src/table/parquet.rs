//! Parquet, a column at a time. A column of equally long lists is spread over several columns.

use std::fs::File;

use half::f16;
use parquet::basic::{Compression, ConvertedType as Converted, LogicalType, Type};
use parquet::column::page::Page;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use super::grid::{Floats, Hints, Table, check_width};
use crate::limits::{check_size, without_panic};
use crate::{Error, Origin, Result, quoted};

const BATCH_CELLS: usize = 1 << 12;

pub(super) fn read(origin: &Origin, file: File, hints: &Hints) -> Result<Table> {
    let table = without_panic(|| read_columns(origin, file, hints));
    table.unwrap_or_else(|| Err(origin.damaged("Parquet", "its pages can't be decoded")))
}

fn read_columns(origin: &Origin, file: File, hints: &Hints) -> Result<Table> {
    let damaged = |cause: ParquetError| origin.damaged("Parquet", cause);
    let reader = SerializedFileReader::new(file).map_err(damaged)?;
    let about = reader.metadata().file_metadata();
    let groups = reader.metadata().row_groups();
    let rows = about.num_rows() as u64;
    let schema = about.schema_descr().columns();
    let sum = |counts: Vec<i64>| {
        counts
            .iter()
            .fold(0_u64, |sum, &n| sum.saturating_add(n as u64))
    };
    if sum(groups.iter().map(|group| group.num_rows()).collect()) != rows {
        return Err(origin.damaged("Parquet", format!("its parts don't add up to {rows} rows")));
    }
    let mut names = Vec::new();
    let mut leaves = Vec::new();
    for (index, column) in schema.iter().enumerate().filter(|_| rows > 0) {
        let values = sum(groups
            .iter()
            .map(|g| g.column(index).num_values())
            .collect());
        let path = column.path().parts();
        let width = values / rows;
        let first = names.len();
        // Spark's vectors are a struct of `type`, `size`, `indices` and `values`. Only sparse ones use the first three.
        let has = |part| {
            schema.iter().any(|other| {
                other
                    .path()
                    .parts()
                    .starts_with(&[path[0].clone(), String::from(part)])
            })
        };
        let is_layout = path.len() > 1 && path[1] != "values" && has("indices") && has("values");
        check_width(origin, width.saturating_add(first as u64))?;
        match (column.max_rep_level(), width) {
            (_, 1) if is_layout && values == rows => continue,
            (0, 1) => names.push(column.name().to_owned()),
            (1, 1..) if !is_layout => {
                names.extend((0..width).map(|at| format!("{}[{at}]", path[0])))
            }
            (0, _) => return Err(origin.damaged("Parquet", "its columns differ in length")),
            _ => return Err(ragged(origin, column)),
        }
        leaves.push(Leaf {
            column,
            index,
            first,
            width: width as usize,
        });
    }
    let has = |wanted| {
        leaves
            .iter()
            .any(|leaf| leaf.column.physical_type() == wanted)
    };
    let is_decimal = |leaf: &Leaf| leaf.column.converted_type() == Converted::DECIMAL;
    let is_single = has(Type::FLOAT) && !has(Type::DOUBLE) && !leaves.iter().any(is_decimal);
    let count = rows.saturating_mul(names.len() as u64);
    check_size(
        origin,
        count,
        count.saturating_mul(if is_single { 4 } else { 8 }),
    )?;
    let numbers = if is_single {
        Floats::F32(Vec::new())
    } else {
        Floats::F64(Vec::new())
    };
    let mut table = Table::new(origin.clone(), names, numbers);
    for leaf in &leaves {
        for column in &mut table.columns[leaf.first..][..leaf.width] {
            column.is_spread = leaf.column.max_rep_level() > 0;
            column.holds_names = (hints.holds_names)(&column.name);
        }
    }
    for group in 0..groups.len() {
        let group = reader.get_row_group(group).map_err(damaged)?;
        let start = table.rows;
        for leaf in &leaves {
            leaf.check(origin, &*group)?;
            let cells = group.get_column_reader(leaf.index).map_err(damaged)?;
            leaf.read(
                cells,
                &mut table,
                start..start + group.metadata().num_rows() as usize,
            )?;
        }
    }
    table.finish()
}

fn ragged(origin: &Origin, column: &ColumnDescriptor) -> Error {
    let name = quoted(&column.path().parts()[0]);
    origin.error(format!(
        "column {name} holds nested lists or lists of different lengths; save the table without it"
    ))
}

/// A column of the file, which fills `width` columns of the table from `first`.
struct Leaf<'a> {
    column: &'a ColumnDescriptor,
    index: usize,
    first: usize,
    width: usize,
}

enum Cell<'a> {
    Float(f64),
    Integer(i128),
    Text(&'a str),
}

type Rows = std::ops::Range<usize>;

impl Leaf<'_> {
    /// The `parquet` crate allocates whatever a chunk or its dictionary claims.
    fn check(&self, origin: &Origin, group: &dyn RowGroupReader) -> Result<()> {
        let chunk = group.metadata().column(self.index);
        if let Compression::BROTLI(_) | Compression::LZO = chunk.compression() {
            return Err(
                origin.error("Brotli and LZO aren't read; compress with Snappy or Zstandard")
            );
        }
        check_size(
            origin,
            chunk.num_values() as u64,
            chunk.uncompressed_size() as u64,
        )?;
        match group
            .get_column_page_reader(self.index)
            .and_then(|mut pages| pages.get_next_page())
        {
            Ok(Some(Page::DictionaryPage {
                buf, num_values, ..
            })) if num_values as usize / 8 > buf.len() => Err(origin.damaged(
                "Parquet",
                format!("a short dictionary claims {num_values} entries"),
            )),
            _ => Ok(()),
        }
    }

    fn read(&self, reader: ColumnReader, table: &mut Table, rows: Rows) -> Result<()> {
        use ColumnReader as Of;
        use Converted::{DATE, TIME_MICROS, TIME_MILLIS, TIMESTAMP_MICROS, TIMESTAMP_MILLIS};
        const TIME: Cell = Cell::Text("a date or time");
        let logical = self.column.logical_type_ref();
        let converted = self.column.converted_type();
        // Some writers give only the older annotation, and nanoseconds have only the newer one.
        let is_time = matches!(
            converted,
            DATE | TIME_MICROS | TIME_MILLIS | TIMESTAMP_MICROS | TIMESTAMP_MILLIS
        ) || matches!(
            logical,
            Some(LogicalType::Time { .. } | LogicalType::Timestamp { .. })
        );
        let integer = |value: i128| match converted {
            _ if is_time => TIME,
            Converted::DECIMAL => Cell::Float(value as f64 / 10_f64.powi(self.column.type_scale())),
            // Unsigned values are stored in the bits of signed ones.
            Converted::UINT_32 => Cell::Integer((value as u32).into()),
            Converted::UINT_64 => Cell::Integer((value as u64).into()),
            _ => Cell::Integer(value),
        };
        let number = |bytes: &[u8]| match bytes {
            &[low, high] if logical == Some(&LogicalType::Float16) => {
                Some(Cell::Float(f16::from_le_bytes([low, high]).into()))
            }
            [first, rest @ ..] if converted == Converted::DECIMAL && rest.len() < 16 => {
                let append = |sum: i128, &byte| sum << 8 | i128::from(byte);
                Some(integer(rest.iter().fold((*first as i8).into(), append)))
            }
            _ => None,
        };
        fn text(bytes: &[u8]) -> Cell<'_> {
            Cell::Text(str::from_utf8(bytes).map_or("binary data", str::trim))
        }
        match reader {
            Of::BoolColumnReader(r) => self.drain(r, table, rows, |&v| Cell::Integer(v.into())),
            Of::Int32ColumnReader(r) => self.drain(r, table, rows, |&v| integer(v.into())),
            Of::Int64ColumnReader(r) => self.drain(r, table, rows, |&v| integer(v.into())),
            Of::Int96ColumnReader(r) => self.drain(r, table, rows, |_| TIME),
            Of::FloatColumnReader(r) => self.drain(r, table, rows, |&v| Cell::Float(v.into())),
            Of::DoubleColumnReader(r) => self.drain(r, table, rows, |&v| Cell::Float(v)),
            Of::ByteArrayColumnReader(r) => self.drain(r, table, rows, |v| {
                number(v.data()).unwrap_or(text(v.data()))
            }),
            Of::FixedLenByteArrayColumnReader(r) => self.drain(r, table, rows, |v| {
                number(v.data()).unwrap_or(text(v.data()))
            }),
        }
    }

    fn drain<D: DataType>(
        &self,
        mut reader: ColumnReaderImpl<D>,
        table: &mut Table,
        mut rows: Rows,
        to_cell: impl Fn(&D::T) -> Cell<'_>,
    ) -> Result<()> {
        while !rows.is_empty() {
            let mut defined = Vec::new();
            let mut repeated = Vec::new();
            let mut values = Vec::new();
            let wanted = BATCH_CELLS.div_ceil(self.width).min(rows.len());
            let read =
                reader.read_records(wanted, Some(&mut defined), Some(&mut repeated), &mut values);
            let (count, _, cells) = read.map_err(|cause| table.origin.damaged("Parquet", cause))?;
            let is_even = |(at, &level): (usize, &i16)| (level == 0) == (at % self.width == 0);
            if count == 0 || count > wanted {
                return Err(table.origin.damaged("Parquet", "a column ends early"));
            } else if cells != count * self.width || !repeated.iter().enumerate().all(is_even) {
                return Err(ragged(&table.origin, self.column));
            }
            // Memory is touched only as rows really arrive.
            table.grow(rows.start + count)?;
            let is_present = |&at: &usize| {
                defined
                    .get(at)
                    .is_none_or(|&level| level == self.column.max_def_level())
            };
            for (at, value) in (0..cells).filter(is_present).zip(&values) {
                let row = rows.start + at / self.width;
                let place = self.first + at % self.width;
                match to_cell(value) {
                    Cell::Float(value) => table.put(row, place, value),
                    Cell::Integer(value) if value.abs() < 1 << 24 => {
                        table.put(row, place, value as f64)
                    }
                    // A float may not hold a long identifier exactly.
                    Cell::Integer(value) => table.put_text(row, place, &value.to_string()),
                    Cell::Text(text) => table.put_text(row, place, text),
                }
            }
            rows.start += count;
        }
        Ok(())
    }
}
