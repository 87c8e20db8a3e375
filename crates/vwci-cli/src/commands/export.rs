//! `vwci export`: a run as one ONNX file.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use vwci_eval::describe_calibrator;
use vwci_report::{printable, wrap};
use vwci_run::Device;

use crate::global::Global;
use crate::input::Model;
use crate::{output, save};

const EXAMPLES: &str = "\
Examples:
  vwci export runs/pets --onnx pets.onnx
  vwci export runs/pets --onnx pets.onnx --calibrator calibrator.json
  vwci export runs/pets --onnx pets.onnx --rule rule.json

The model takes `image` (f32, batch x channels x height x width, from 0 to 1) and gives
`probabilities`. With a rule, or for a run from `vwci fit`, it also gives `answer`, which is false
where a person should look. It can hold any calibrator but isotonic and histogram.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    #[command(flatten)]
    model: Model,
    /// Where to save the ONNX model
    #[arg(long, value_name = "FILE")]
    onnx: PathBuf,
    /// How the weights are stored; int8 takes about a quarter of the room [default: int8 for a run that was fitted in it, else f32]
    #[arg(long, value_name = "NAME", value_parser = ["int8", "f32"], ignore_case = true)]
    precision: Option<String>,
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    save::check_outputs(&[Some(&args.onnx)], &args.model.files())?;
    let attachments = args.model.attachments()?;
    let classifier = args.model.open(&attachments, Device::Cpu, global)?;
    let calibrator = attachments.calibrator_in_use();
    let precision = match &args.precision {
        Some(name) => name.parse()?,
        None => classifier.export_precision(),
    };
    let bytes = classifier.to_onnx_in(precision)?;
    save::stream(&args.onnx, |file| Ok(file.write_all(&bytes)?))?;

    let shape = classifier.run().preprocessing().framing().shape();
    let [channels, height, width] = [shape.channels, shape.height, shape.width];
    let features = classifier.features();
    let side = |side: usize| features.is_none().then_some(side);
    let folded_temperature = classifier.run().metrics().folded_temperature;
    if global.json {
        let mut found = json!({
            "onnx": args.onnx.to_string_lossy(),
            "bytes": bytes.len(),
            "precision": precision,
            "channels": side(channels),
            "height": side(height),
            "width": side(width),
            "class_names": classifier.class_names(),
            "method": calibrator.map(|calibrator| calibrator.method()),
            "temperature": calibrator.and_then(|calibrator| calibrator.temperature()),
            "folded_temperature": folded_temperature,
        });
        if let Some(features) = features {
            found["features"] = features.into();
        }
        return output::json(&found);
    }
    let folded = folded_temperature.map_or(String::new(), |temperature| {
        format!(" The network's own temperature of {temperature:.2} is folded into it.")
    });
    let is_probe = classifier.run().is_probe();
    let answer = match (classifier.rule(), is_probe) {
        (Some(_), true) => {
            " Its output `answer` is false where the rule abstains, and for a stranger, whose `distance` is over 1."
        }
        (None, true) => " Its output `answer` is false for a stranger, whose `distance` is over 1.",
        (Some(_), false) => " Its output `answer` says whether the rule answers.",
        (None, false) => "",
    };
    let other = match classifier.run().other_class() {
        Some(class) => format!(
            " It is also false for the class {}.",
            printable(&classifier.class_names()[class])
        ),
        None => String::new(),
    };
    let input = match features {
        Some(features) => format!("`features` (f32, batch x {features})"),
        None => format!("`image` (f32, batch x {channels} x {height} x {width}, from 0 to 1)"),
    };
    let own = if is_probe {
        "its own calibration"
    } else {
        "no calibrator"
    };
    output::text(wrap(&format!(
        "{} takes {input} and gives \
         `probabilities` of {} classes, with {}.{folded}{answer}{other}",
        printable(&args.onnx.to_string_lossy()),
        classifier.class_names().len(),
        calibrator.map_or(own.into(), |used| describe_calibrator(
            used.method(),
            used.temperature()
        )),
    )))
}
