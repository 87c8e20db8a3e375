//! Accuracy against confidence, in a panel for each setting.

use vwci_report::Plot;
use vwci_report::plot::Lines;

use super::methods;
use super::runs::Runs;
use crate::reproduce::ledger::Ledger;

/// Of the picture's file.
pub const NAME: &str = "reliability";
/// The accuracy of a smaller bin is mostly noise.
const FEWEST_ROWS: usize = 30;

pub fn diagrams<'a>(settings: impl Iterator<Item = Runs<'a>>, ledger: &Ledger) -> Vec<Plot> {
    let mut panels = Vec::new();
    for runs in settings {
        let (Some(baseline), Some(vwci)) = (ledger.get(&runs.baseline()), ledger.get(&runs.vwci()))
        else {
            continue;
        };
        let mut curves = vec![
            (methods::VWCI, &vwci.test),
            (methods::BASELINE, &baseline.test),
        ];
        if let Some(scaled) = &baseline.scaled {
            curves.push((methods::TEMPERATURE, &scaled.test));
        }
        let mut lines = Lines::new(runs.setting.name(), "Confidence", "Accuracy").with_diagonal();
        for (method, measured) in curves {
            let points = measured
                .reliability
                .iter()
                .filter(|(rows, ..)| *rows >= FEWEST_ROWS)
                .map(|&(_, confidence, accuracy)| (confidence.into(), accuracy.into()));
            lines = lines.line(method.label, points);
        }
        panels.push(lines.plot());
    }
    panels
}
