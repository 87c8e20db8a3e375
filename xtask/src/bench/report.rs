//! The benchmark's Markdown page.

use vwci_report::Table;

use super::cases::{Case, Comparison, Network, PASSES, Plan, Quantity};
use super::journal::{Journal, Measurement, Record};
use crate::statistics::{Spread, geometric_mean};

/// A layer kind counts as serial if more threads speed it up by less than this.
const SERIAL_BELOW: f64 = 1.2;

/// The expected share of ResNet-34's FLOPs that stochastic depth keeps. Block b of 16 is dropped with
/// chance b / 32, and blocks 4, 8 and 14 are a quarter smaller than the rest.
const KEPT_FLOPS: f64 = 1.0 - (136.0 - 0.25 * 26.0) / 32.0 / 15.25;

/// A summary of all comparisons, then a table for each.
pub fn markdown(plan: &Plan, journal: &Journal, rounds: usize) -> String {
    let peaks = || journal.peaks.iter().take(rounds);
    let peak = Spread::of(peaks().map(|[all, _]| *all));
    let scaling = Spread::of(peaks().map(|[all, one]| all / one));

    let mut summary = Table::of_figures(&["Comparison"], &["Geometric mean", "Lowest", "Highest"]);
    let mut sections = String::new();
    for comparison in &plan.comparisons {
        let networks = comparison.networks.iter();
        let rows: Vec<Row> = networks
            .map(|network| Row::new(comparison, network, journal, rounds))
            .collect();
        let medians: Vec<f64> = rows
            .iter()
            .filter_map(|row| Some(row.ratio()?.median))
            .collect();
        let range = Spread::of(medians.iter().copied());
        summary.row([
            comparison.title.clone(),
            cell(geometric_mean(&medians), 2, "×"),
            cell(range.map(|range| range.lowest), 2, "×"),
            cell(range.map(|range| range.highest), 2, "×"),
        ]);
        let table = table(comparison, &rows, peak.map(|peak| peak.median));
        sections += &format!("\n## {}\n\n{}", comparison.title, table.to_markdown());
    }

    let conditions = &journal.conditions;
    let kernels = journal
        .records
        .iter()
        .find_map(|r| r.measurement.kernels.as_ref());
    let mut facts = vec![
        conditions.cpu.clone(),
        format!("threads: {}", conditions.threads),
    ];
    facts.extend(kernels.map(|kernels| format!("kernels: {kernels}")));
    facts.extend(
        journal
            .pytorch
            .iter()
            .map(|version| format!("PyTorch {version}")),
    );
    facts.push(format!("rounds: {rounds}"));
    let mut notes = vec![
        facts.join("; ") + ".",
        format!(
            "Training is in f32 at batch 64, with T = {PASSES} for VWCI, unless a title says otherwise."
        ),
        "ResNet-18 and ResNet-50 take images of 224 pixels, and the others of 32.".into(),
        "A ratio is the median of the rounds' ratios, with the lowest and highest in brackets."
            .into(),
        "Memory is the resident peak above the idle process's.".into(),
        format!(
            "A pure FMA loop reaches {}, which is {} its speed on one thread.",
            cell(peak.map(|peak| peak.median), 0, " GFLOP/s"),
            spread_cell(scaling)
        ),
        "Our share of that peak counts a direct convolution's FLOPs, so Winograd can pass 100%."
            .into(),
    ];
    if plan.has(Case::Epoch) {
        notes.push(format!("The epoch is over part of `{}`.", conditions.data));
    }
    if plan.has(Case::Threads) {
        notes.push(format!(
            "A serial stage is a layer kind that threads speed up by less than {SERIAL_BELOW}×."
        ));
    }
    if plan.skipped_bf16 {
        notes.push("bf16 was not measured: no bf16 instructions were found on this CPU.".into());
    }
    format!(
        "# Benchmark\n\n{}\n\n{}{sections}",
        notes.join("\n"),
        summary.to_markdown()
    )
}

/// One network's rounds in one comparison.
struct Row<'a> {
    network: &'a Network,
    quantity: Quantity,
    pairs: Vec<[&'a Record; 2]>,
}

impl<'a> Row<'a> {
    fn new(
        comparison: &Comparison,
        network: &'a Network,
        journal: &'a Journal,
        rounds: usize,
    ) -> Self {
        let [first, second] = comparison
            .probes
            .map(|(_, probe)| journal.rounds(network, probe));
        let pairs = first.into_iter().zip(second).take(rounds);
        Self {
            network,
            quantity: comparison.quantity,
            pairs: pairs.map(Into::into).collect(),
        }
    }

    /// A figure of each round's two measurements, over the rounds that have it.
    fn spread(&self, figure: impl Fn([&Measurement; 2]) -> Option<f64>) -> Option<Spread> {
        let rounds = self.pairs.iter();
        Spread::of(rounds.filter_map(|pair| figure(pair.map(|record| &record.measurement))))
    }

    fn median(&self, figure: impl Fn([&Measurement; 2]) -> Option<f64>) -> Option<f64> {
        Some(self.spread(figure)?.median)
    }

    /// Images per second, or MiB.
    fn value(&self, measurement: &Measurement) -> Option<f64> {
        Some(match self.quantity {
            Quantity::Speed => measurement.images_per_second,
            Quantity::Memory => {
                (measurement.peak_memory_bytes? - measurement.idle_memory_bytes?)
                    / f64::from(1 << 20)
            }
        })
    }

    /// Ratios are taken within a round, so that a machine's slow spell affects both sides.
    fn ratio(&self) -> Option<Spread> {
        self.spread(|[first, second]| Some(self.value(first)? / self.value(second)?))
    }

    fn percent_of_peak(&self, peak_gflops: Option<f64>) -> Option<f64> {
        let gflops =
            self.median(|[ours, _]| Some(ours.flops_per_image? * ours.images_per_second / 1e9));
        let drops = self.network.drops_blocks(self.pairs.first()?[0].probe.1);
        let kept = if drops { KEPT_FLOPS } else { 1.0 };
        Some(100.0 * kept * gflops? / peak_gflops?)
    }

    /// The longest layer kind that threads don't help, with its share of a step.
    fn serial_stage(&self) -> Option<String> {
        let [record, _] = self.pairs.first()?;
        let images = (record.steps * record.probe.1.batch()) as f64;
        let serial = record
            .measurement
            .profile
            .as_ref()?
            .keys()
            .filter_map(|kind| {
                let time =
                    |measurement: &Measurement| measurement.profile.as_ref()?.get(kind).copied();
                let gain = self.median(|[all, one]| Some(time(one)? / time(all)?))?;
                let share =
                    self.median(|[all, _]| Some(time(all)? * all.images_per_second / images))?;
                (gain < SERIAL_BELOW).then_some((kind, 100.0 * share))
            });
        let longest = serial.max_by(|a, b| a.1.total_cmp(&b.1));
        Some(longest.map_or("none".into(), |(kind, percent)| {
            format!("{kind}, {percent:.1}%")
        }))
    }
}

fn table(comparison: &Comparison, rows: &[Row], peak_gflops: Option<f64>) -> Table {
    let unit = match comparison.quantity {
        Quantity::Speed => "images/s",
        Quantity::Memory => "MiB",
    };
    let [first, second] = comparison
        .probes
        .map(|(heading, _)| format!("{heading}, {unit}"));
    let mut headings = vec!["Width", &first, &second, "Ratio"];
    let extra: &dyn Fn(&Row) -> Option<String> = match comparison.case {
        Case::Plain | Case::Inference | Case::Onnx | Case::FineTuning => {
            headings.push("FMA peak");
            &|row| Some(cell(row.percent_of_peak(peak_gflops), 0, "%"))
        }
        Case::Threads => {
            headings.push("Longest serial stage");
            &|row| Some(row.serial_stage().unwrap_or(MISSING.into()))
        }
        _ => &|_| None,
    };
    let mut table = Table::of_figures(&["Network"], &headings);
    for row in rows {
        let side = |index: usize| cell(row.median(|pair| row.value(pair[index])), 1, "");
        let Network { model, width } = row.network;
        let cells = [
            model.clone(),
            width.to_string(),
            side(0),
            side(1),
            spread_cell(row.ratio()),
        ];
        table.row(cells.into_iter().chain(extra(row)));
    }
    table
}

const MISSING: &str = "–";

fn cell(value: Option<f64>, digits: usize, unit: &str) -> String {
    value.map_or(MISSING.into(), |value| format!("{value:.digits$}{unit}"))
}

fn spread_cell(spread: Option<Spread>) -> String {
    spread.map_or(MISSING.into(), |s| {
        format!("{:.2}× ({:.2}–{:.2})", s.median, s.lowest, s.highest)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::cases::{Probe, Side, Work};

    /// The page for `case`, given each width's rounds as measurements of the two `sides`.
    fn page(
        case: Case,
        work: Work,
        sides: [Side; 2],
        rounds: &[(f64, [Measurement; 2])],
    ) -> String {
        let mut journal = Journal::default();
        journal.peaks.push([200.0, 100.0]);
        let mut networks = Vec::new();
        for (width, pair) in rounds {
            networks.push(Network {
                model: "vgg16".into(),
                width: *width,
            });
            journal.records.extend([0, 1].map(|index| Record {
                network: networks[networks.len() - 1].clone(),
                probe: Probe(sides[index], work),
                steps: 1,
                measurement: pair[index].clone(),
            }));
        }
        networks.dedup();
        let plan = Plan::new(&[case], &networks, 2.try_into().unwrap()).unwrap();
        let page = markdown(&plan, &journal, 3);
        page.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    fn speed(images_per_second: f64) -> Measurement {
        Measurement {
            images_per_second,
            flops_per_image: Some(1e9),
            ..Measurement::default()
        }
    }

    #[test]
    fn ratios_are_medians_of_rounds_and_combine_geometrically() {
        // At width 1 the ratios are 1, 2 and 4, though the medians' ratio is 100 / 60.
        // The fourth round is beyond the three asked for.
        let rounds = [
            (1.0, [100.0, 100.0]),
            (1.0, [120.0, 60.0]),
            (1.0, [80.0, 20.0]),
            (1.0, [999.0, 1.0]),
            (0.5, [400.0, 50.0]),
        ];
        let rounds = rounds.map(|(width, pair)| (width, pair.map(speed)));
        let page = page(
            Case::Plain,
            Work::Plain,
            [Side::Ours, Side::Pytorch],
            &rounds,
        );
        assert!(
            page.contains("| 1 | 100.0 | 60.0 | 2.00× (1.00–4.00) | 50% |"),
            "{page}"
        );
        assert!(
            page.contains("against PyTorch | 4.00× | 2.00× | 8.00× |"),
            "{page}"
        );
    }

    #[test]
    fn memory_is_counted_above_idle_and_may_be_unknown() {
        let memory = |(peak, idle): (f64, f64)| Measurement {
            peak_memory_bytes: Some(peak * 1048576.0),
            idle_memory_bytes: Some(idle * 1048576.0),
            ..speed(1.0)
        };
        let rounds = [
            (1.0, [(110.0, 10.0), (700.0, 300.0)].map(memory)),
            (0.5, [1.0, 1.0].map(speed)),
        ];
        let page = page(Case::Vwci, Work::Vwci, [Side::Ours, Side::Pytorch], &rounds);
        assert!(
            page.contains("| 1 | 100.0 | 400.0 | 0.25× (0.25–0.25) |"),
            "{page}"
        );
        assert!(page.contains("| 0.5 | – | – | – |"), "{page}");
    }

    #[test]
    fn the_longest_stage_that_threads_do_not_help_is_named() {
        // A step of 64 images takes 2 s, of which the loss takes 0.1 s on any number of threads.
        let timed = |(rate, convolution): (f64, f64)| Measurement {
            profile: Some(
                [("conv", convolution), ("loss", 0.1), ("pool", 0.05)]
                    .map(|(k, t)| (k.into(), t))
                    .into(),
            ),
            ..speed(rate)
        };
        let rounds = [(1.0, [(32.0, 1.85), (16.0, 3.85)].map(timed))];
        let page = page(
            Case::Threads,
            Work::Plain,
            [Side::Ours, Side::OneThread],
            &rounds,
        );
        assert!(
            page.contains("| 2.00× (2.00–2.00) | loss, 5.0% |"),
            "{page}"
        );
    }
}
