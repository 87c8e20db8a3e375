//! `vwci embed`: save the features of photos.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use vwci_eval::number::{count, counted};
use vwci_fit::{Collection, Embed, Shard};
use vwci_run::BackbonePrecision;

use crate::global::Global;
use crate::progress::fitting;
use crate::{output, save};

const EXAMPLES: &str = "\
Examples:
  vwci embed photos --out features.npz
  vwci embed photos --shard 0/4 --out part-0.npz

The archive holds `features` and `files`, and for labelled photos `labels` and `sets`. The features
are also cached, so `vwci fit` won't make them again.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Args {
    /// A folder of photos, with or without a folder for each class, or a table of files and classes
    photos: PathBuf,
    /// Where to save the features
    #[arg(long, value_name = "FILE.npz", value_parser = save::archive_path)]
    out: PathBuf,
    /// Take only every Nth photo, starting with photo I, counted from 0
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    flags: EmbedFlags,
}

#[derive(clap::Args)]
pub struct EmbedFlags {
    /// A DINOv2 or a ResNet, as hf:NAME or a file; may be repeated
    /// [default: hf:facebook/dinov2-base and hf:timm/resnet18.a1_in1k]
    #[arg(long, value_name = "hf:NAME|FILE")]
    backbone: Vec<String>,
    /// Go on without the photos that can't be read
    #[arg(long)]
    skip_unreadable: bool,
    /// The backbones' arithmetic: int8, bf16 or f32 [default: int8 on a CPU with AVX2, else f32]
    #[arg(long, value_name = "NAME")]
    precision: Option<BackbonePrecision>,
}

impl EmbedFlags {
    pub fn get(&self, global: &Global) -> Result<Embed> {
        Ok(Embed {
            backbones: self.backbone.clone(),
            skip_unreadable: self.skip_unreadable,
            data_dir: global.data_dir.clone(),
            device: global.device()?,
            precision: self.precision,
        })
    }
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    save::check_outputs(&[Some(&args.out)], &[])?;
    let embed = args.flags.get(global)?;
    let shard = args.shard.unwrap_or(Shard::WHOLE);
    let collection = Collection::embed(&args.photos, shard, &embed, fitting("embed"))?;
    save::stream(&args.out, |out| Ok(collection.write_npz(out)?))?;
    let embedding = &collection.embedding;
    let rows = embedding.kept.len();
    let width = embedding.width();
    if global.json {
        let backbones: Vec<_> = embedding
            .backbones
            .iter()
            .map(|backbone| backbone.name())
            .collect();
        return output::json(&json!({
            "rows": rows,
            "features": width,
            "new": embedding.new,
            "backbones": backbones,
            "out": args.out.to_string_lossy(),
        }));
    }
    output::text(format_args!(
        "Saved {} features for each of {}.",
        count(width),
        counted(rows, "photo")
    ))
}
