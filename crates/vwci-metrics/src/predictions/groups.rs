//! Rows that belong together, such as one patient's.

use std::sync::Arc;

#[derive(Clone)]
pub(super) struct Groups {
    /// Sorted, so that nothing depends on the order of the rows. Clumps have none.
    pub names: Arc<[String]>,
    pub of_row: Arc<[u32]>,
}

impl Groups {
    /// From the name of each row's group.
    pub fn new(groups: &[impl AsRef<str>]) -> Self {
        let mut names: Vec<_> = groups.iter().map(AsRef::as_ref).collect();
        names.sort_unstable();
        names.dedup();
        let place = |group: &_| names.partition_point(|&name| name < AsRef::<str>::as_ref(group));
        Self {
            of_row: groups.iter().map(|group| place(group) as u32).collect(),
            names: names.into_iter().map(String::from).collect(),
        }
    }

    pub fn subset(&self, rows: &[usize]) -> Self {
        Self {
            names: self.names.clone(),
            of_row: rows.iter().map(|&row| self.of_row[row]).collect(),
        }
    }

    /// The name and the rows of each group that has any, in the order of the names.
    pub fn members(&self) -> Vec<(&str, Vec<usize>)> {
        let Self { names, of_row } = self;
        let mut rows: Vec<_> = (0..of_row.len()).collect();
        rows.sort_by_key(|&row| of_row[row]);
        let named = |rows: &[usize]| {
            let name = names.get(of_row[rows[0]] as usize);
            (name.map_or("", String::as_str), rows.to_vec())
        };
        rows.chunk_by(|&a, &b| of_row[a] == of_row[b])
            .map(named)
            .collect()
    }
}
