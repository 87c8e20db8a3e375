//! Writing NumPy's `.npz`.

use std::io::{self, Write};

use npyz::{DType, WriteOptions, WriterBuilder};
use zip::write::{SimpleFileOptions, ZipWriter};

use crate::write_npy;

/// Writes an archive of one named matrix with rows of `width` values, and of named columns of text.
pub fn write_npz(
    out: impl Write,
    name: &str,
    values: &[f32],
    width: usize,
    columns: &[(&str, Vec<String>)],
) -> io::Result<()> {
    let mut archive = ZipWriter::new_stream(out);
    let options = SimpleFileOptions::default()
        .compression_method(zip::CompressionMethod::Stored)
        .large_file(true);
    archive.start_file(format!("{name}.npy"), options)?;
    write_npy(
        &mut archive,
        &[values.len() / width.max(1), width],
        values.iter().copied(),
    )?;
    for (name, cells) in columns {
        archive.start_file(format!("{name}.npy"), options)?;
        let longest = cells
            .iter()
            .map(|cell| cell.chars().count())
            .fold(1, usize::max);
        let text = DType::Plain(format!("<U{longest}").parse().map_err(io::Error::other)?);
        let array = WriteOptions::<str>::new()
            .dtype(text)
            .shape(&[cells.len() as u64]);
        let mut array = array.writer(io::BufWriter::new(&mut archive)).begin_nd()?;
        cells.iter().try_for_each(|cell| array.push(cell))?;
        array.finish()?;
    }
    archive.finish()?;
    Ok(())
}
