//! The page, the plots and the verdicts, read back as their users would.

use roxmltree::{Document, Node};
use vwci_eval::Diagnosis;
use vwci_metrics::Predictions;
use vwci_report::{Report, plot, summary_table};

const HOSTILE: &str = "<script>";

/// For each (confidence, right, wrong), that many rows predicting class 0.
fn rows(groups: &[(f64, usize, usize)]) -> Predictions {
    let mut scores = Vec::new();
    let mut labels = Vec::new();
    for &(confidence, right, wrong) in groups {
        scores.extend([confidence, 1.0 - confidence].repeat(right + wrong));
        labels.extend([vec![0; right], vec![1; wrong]].concat());
    }
    Predictions::from_probabilities(scores, 2, &labels).unwrap()
}

fn model(groups: &[(f64, usize, usize)]) -> Diagnosis {
    Diagnosis::new("model", &rows(groups), 10).unwrap()
}

fn texts(svg: &str) -> Vec<String> {
    let document = Document::parse(svg).unwrap();
    let labels = document
        .descendants()
        .filter(|node| node.has_tag_name("text"));
    labels
        .filter_map(|node| Some(node.text()?.to_owned()))
        .collect()
}

fn number(node: Node, attribute: &str) -> f64 {
    node.attribute(attribute).unwrap().parse().unwrap()
}

#[test]
fn the_verdict_names_the_direction_of_the_error() {
    let check = |groups: &[_], start: &str| {
        let verdict = model(groups).verdict();
        assert!(verdict.starts_with(start), "{verdict}");
    };
    check(
        &[(0.95, 750, 250)],
        "Overconfident by 20.0 points: 95.00% sure",
    );
    check(&[(0.6, 900, 100)], "Underconfident by 30.0 points");
    check(
        &[(0.6, 800, 200), (0.9, 700, 300)],
        "Overconfident in some bins and underconfident",
    );
    check(&[(0.8, 800, 200)], "No miscalibration");
    // The first case's gap again, but one miss in four happens to a calibrated model 19% of the time.
    check(
        &[(0.95, 3, 1)],
        "No miscalibration stands out from the noise of 4 rows",
    );
}

#[test]
fn a_bin_is_drawn_at_its_accuracy_and_confidence() {
    let svg = plot::reliability_diagram(&model(&[(0.9, 60, 40)])).to_svg();
    let document = Document::parse(&svg).unwrap();
    let tip = document
        .descendants()
        .find(|node| node.has_tag_name("title"))
        .unwrap();
    // Wilson's interval for 60 of 100.
    assert_eq!(
        tip.text(),
        Some("100 rows: confidence 90.00%, accuracy 60.00% (50.20% to 69.06%)")
    );
    let bars: Vec<_> = tip
        .next_siblings()
        .filter(|node| node.has_tag_name("rect"))
        .collect();
    // An accuracy of 0.6 under a gap of 0.3, within the rounding of the coordinates.
    assert!((number(bars[0], "height") / number(bars[1], "height") - 2.0).abs() < 1e-3);
    assert!((number(bars[1], "y") + number(bars[1], "height") - number(bars[0], "y")).abs() < 0.1);
    // NLL = -(0.6 ln 0.9 + 0.4 ln 0.1).
    assert!(texts(&svg).contains(&"Accuracy 60.00% · ECE 0.3000 · NLL 0.9843".into()));
}

#[test]
fn diagrams_side_by_side_share_one_legend() {
    let predictions = rows(&[(0.9, 6, 4)]);
    let report = ["a", "b", "c"]
        .into_iter()
        .fold(Report::new(""), |report, name| {
            report.model(name, &predictions)
        });
    let texts = texts(&report.reliability_diagrams().unwrap().to_svg());
    let times = |text: &str| texts.iter().filter(|found| *found == text).count();
    assert_eq!(
        ["a", "b", "c", "Confidence", "95% interval"].map(times),
        [1, 1, 1, 3, 1]
    );
}

#[test]
fn a_rare_class_does_not_outrank_a_sure_gap() {
    // Class 0 is wrong in its only row, a gap of 0.7; class 1 has a gap of 0.2 over 100 rows.
    let confidences = [vec![0.7], vec![0.9; 100]].concat();
    let predicted = [vec![0], vec![1; 100]].concat();
    let labels = [vec![1; 71], vec![0; 30]].concat();
    let predictions = Predictions::from_confidences(&confidences, &predicted, &labels).unwrap();
    let model = Diagnosis::new("model", &predictions, 15).unwrap();
    let classes = model.worst_classes().iter();
    let ranked: Vec<_> = classes
        .map(|class| (class.name.as_str(), class.rows, class.accuracy))
        .collect();
    assert_eq!(ranked, [("1", 100, 0.7), ("0", 1, 0.0)]);
}

#[test]
fn users_text_stays_text() {
    let names = vec![HOSTILE.to_owned(), "b".to_owned()];
    let predictions = rows(&[(0.9, 6, 4)]).with_class_names(names).unwrap();
    let name = "\"><script>&\u{1b}";
    let summary = predictions.summary(15).unwrap();
    assert!(
        !summary_table([(name, &summary)])
            .to_string()
            .contains('\u{1b}')
    );

    let one = Report::new(name)
        .note(name)
        .finding(name)
        .model(name, &predictions);
    let one = one.table(name, summary_table([(name, &summary)]));
    for report in [one.clone(), one.model(name, &predictions)] {
        let html = report.to_html().unwrap();
        assert!(!html.contains("<script") && !html.contains('\u{1b}'));
        for (kind, plot) in report.plots().unwrap() {
            let texts = texts(&plot.to_svg());
            assert!(
                texts
                    .iter()
                    .any(|text| text.starts_with(r#""><script>&\u{1b}"#)),
                "{kind}"
            );
            assert_eq!(texts.contains(&HOSTILE.into()), kind == "worst-classes");
        }
    }
}

#[test]
fn extreme_inputs_give_finite_drawings() {
    let top_label = Predictions::from_confidences(&[0.0], &[0], &[1]).unwrap();
    for predictions in [rows(&[(1.0, 1, 0)]), rows(&[(1.0, 0, 3)]), top_label] {
        for bins in [1, 15, 1000] {
            let report = Report::new("").bins(bins).model("", &predictions);
            for (kind, plot) in report.plots().unwrap() {
                let svg = plot.to_svg();
                let document = Document::parse(&svg).unwrap();
                let attributes = document.descendants().flat_map(|node| node.attributes());
                for attribute in attributes.filter(|attribute| attribute.name() != "aria-label") {
                    let value = attribute.value();
                    assert!(
                        !value.contains("NaN") && !value.contains("inf"),
                        "{kind}: {value}"
                    );
                }
            }
        }
    }
    assert!(Report::new("no models").to_html().is_err());
}

#[test]
fn the_page_is_self_contained_and_stays_small() {
    let groups: Vec<_> = (0..20_000)
        .map(|row| (0.5 + row as f64 / 40_000.0, 2, 1))
        .collect();
    let html = Report::new("").model("", &rows(&groups)).to_html().unwrap();
    assert!(html.len() < 150_000, "{}", html.len());
    assert_eq!(html.matches("<svg").count(), 4);
    assert_eq!(
        html.matches("href=").count(),
        html.matches("href=\"data:").count()
    );
    assert!(!html.contains("src=") && !html.contains("url("));
}
