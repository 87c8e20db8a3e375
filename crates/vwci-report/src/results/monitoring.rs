//! How new rows look, in sentences and a table.

use vwci_eval::Monitoring;
use vwci_eval::number::{count, counted, percent};

use super::promise::strangers;
use super::render::{Render, notes, paragraphs, sentences};
use crate::table::Table;

impl Render for Monitoring {
    fn to_text(&self) -> String {
        let mut table = Table::new(["", "Reference", "New"]);
        table.row([
            "Number".into(),
            count(self.reference_rows),
            count(self.rows),
        ]);
        table.row([
            "Confidence".into(),
            percent(self.reference_confidence),
            percent(self.mean_confidence),
        ]);
        table.row([
            "Accuracy".into(),
            percent(self.reference_accuracy),
            format!("about {}", percent(self.estimated_accuracy)),
        ]);
        if let Some(rule) = self.rule {
            table.row([
                "Answered".into(),
                percent(rule.reference_coverage),
                percent(rule.coverage),
            ]);
        }
        paragraphs([
            sentences(
                findings(self)
                    .iter()
                    .chain(&strangers(self.strangers, self.context.noun())),
            ),
            notes(&self.context),
            table.to_string(),
        ])
    }
}

fn findings(found: &Monitoring) -> [String; 2] {
    let noun = found.context.noun();
    let rows = counted(found.rows, found.context.noun());
    let (lower, upper) = found.accuracy_interval;
    let estimate = format!(
        "Their accuracy is estimated at {}, with a 95% interval from {} to {}.",
        percent(found.estimated_accuracy),
        percent(lower),
        percent(upper)
    );
    if !found.shifted {
        return [
            format!(
                "No shift stands out in these {rows}. A change that leaves the model's outputs as they were \
                 can't be seen without labels."
            ),
            estimate,
        ];
    }
    let confidence = found.shift.confidence_shift;
    let classes = found.shift.class_shift;
    let way = if found.mean_confidence < found.reference_confidence {
        "less"
    } else {
        "more"
    };
    let signs = [
        confidence
            .is_significant()
            .then(|| format!(" The model is {way} confident on them.")),
        (found.shift.distance_shift)
            .filter(|test| test.is_significant())
            .map(|_| format!(" They lie further from the training {noun}s.")),
        classes.is_significant().then(|| {
            format!(
                " The mix of predicted classes has moved by {:.1} points.",
                100.0 * classes.distance
            )
        }),
    ];
    [
        format!(
            "These {rows} have shifted, so a promise made on the reference {noun}s no longer covers them.{}",
            signs.into_iter().flatten().collect::<String>()
        ),
        format!(
            "{estimate} After a shift the truth can lie outside that. The model may still do well, but only \
             labels can tell, so label some of them and fit again."
        ),
    ]
}
