//! Saving, text and arrays. Tables are tested through their readers in `vwci-metrics`.

use std::fs;
use std::io::{self, Write};
use std::sync::Barrier;

use tempfile::TempDir;
use vwci_files::{
    TextFile, Values, check_writable, read_npy, remove_partial_files, save, save_bytes, write_npy,
};

fn files_in(folder: &TempDir) -> usize {
    fs::read_dir(folder).unwrap().count()
}

#[test]
fn two_writers_leave_one_whole_file() {
    let folder = TempDir::new().unwrap();
    let turn = Barrier::new(2);
    let path = folder.path().join("out.csv");
    let write = |line: &str| {
        let half = |out: &mut dyn Write| {
            let written = out.write_all(line.as_bytes()).and_then(|()| out.flush());
            turn.wait();
            written
        };
        save(&path, |out| half(out).and(half(out))).unwrap();
    };
    std::thread::scope(|scope| {
        scope.spawn(|| write("a\n"));
        write("bb\n");
    });
    assert!(["a\na\n", "bb\nbb\n"].contains(&fs::read_to_string(&path).unwrap().as_str()));
    assert_eq!(files_in(&folder), 1);
}

#[test]
fn a_failed_save_keeps_the_old_file() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("out");
    save_bytes(&path, "old").unwrap();
    let fail = |out: &mut dyn Write| out.write_all(b"new").and(Err(io::Error::other("full")));
    assert!(save(&path, fail).is_err());
    check_writable(folder.path().join("other")).unwrap();
    assert!(check_writable(path.join("below")).is_err() && check_writable(&folder).is_err());
    assert_eq!(
        (fs::read(&path).unwrap(), files_in(&folder)),
        (b"old".to_vec(), 1)
    );
}

#[cfg(unix)]
#[test]
fn partial_files_are_found_and_links_and_permissions_are_kept() {
    let folder = TempDir::new().unwrap();
    let [plain, link] = ["plain", "link"].map(|name| folder.path().join(name));
    fs::write(&plain, "old").unwrap();
    let usual = fs::metadata(&plain).unwrap().permissions();
    std::os::unix::fs::symlink(&plain, &link).unwrap();
    save_bytes(&link, "new").unwrap();
    assert!(link.is_symlink() && fs::read(&plain).unwrap() == b"new");
    assert_eq!(fs::metadata(&plain).unwrap().permissions(), usual);

    assert!(save(&plain, |_| remove_partial_files(&folder)).is_err());
    assert_eq!(files_in(&folder), 2);
}

#[test]
fn text_is_decoded_whatever_its_encoding() {
    use encoding_rs::{UTF_8, WINDOWS_1251, WINDOWS_1252};
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("names.csv");
    for (encoding, name) in [
        (UTF_8, "émeu"),
        (WINDOWS_1252, "émeu"),
        (WINDOWS_1252, "piña"),
        (WINDOWS_1252, "Größe"),
        (WINDOWS_1252, "blåbær"),
        (WINDOWS_1252, "maçã"),
        (WINDOWS_1251, "домашняя кошка и собака"),
    ] {
        let text = format!("{}2,{name}", "1,plain\r".repeat(5000));
        fs::write(&path, encoding.encode(&text).0).unwrap();
        let records = TextFile::open(&path).unwrap().records(b',').unwrap();
        let last = records.last().unwrap().unwrap();
        assert_eq!((last.line, last.field(1)), (5001, name));
    }
}

#[test]
fn arrays_come_back_as_written_even_from_python_2() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("a.npy");
    let mut bytes = Vec::new();
    write_npy(&mut bytes, &[2], [7_i64, -1]).unwrap();
    let header =
        b"\x93NUMPY\x01\x00v\x00{'descr': '<i8', 'fortran_order': False, 'shape': (2,), } ";
    assert!(bytes.starts_with(header) && bytes.len() == 128 + 16);
    for shape in [b"(2,), } ", b"(2L,), }"] {
        bytes[header.len() - 8..header.len()].copy_from_slice(shape);
        save_bytes(&path, &bytes).unwrap();
        assert_eq!(
            read_npy(&path).unwrap().values,
            Values::Integers(vec![7, -1])
        );
    }
}
