//! `vwci data`: list the data sets, or download one.

use anyhow::{Result, bail};
use serde_json::json;
use vwci_data::fetch::Fetcher;
use vwci_data::{DataDir, Source};
use vwci_report::{Table, printable};

use crate::global::Global;
use crate::output;
use crate::progress::Status;

const EXAMPLES: &str = "\
Examples:
  vwci data list
  vwci data fetch cifar100 --data-dir datasets";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the data sets that have a name, and which of them are here
    #[command(after_help = EXAMPLES)]
    List,
    /// Download, check and unpack a data set; an interrupted download resumes
    #[command(after_help = EXAMPLES)]
    Fetch {
        /// cifar100, cifar10, fashion-mnist or tiny-imagenet
        name: String,
        /// Ask this address for the official files, by their names
        #[arg(long, value_name = "URL")]
        mirror: Option<String>,
    },
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let data_dir = DataDir::resolve(global.data_dir.as_deref())?;
    match args.action {
        Action::List => list(&data_dir, global),
        Action::Fetch { name, mirror } => fetch(&name, mirror.as_deref(), &data_dir, global),
    }
}

fn list(data_dir: &DataDir, global: &Global) -> Result<()> {
    let mut table = Table::new(["Name", "State", "Contents"]).with_remarks();
    let mut entries = Vec::new();
    for source in Source::named() {
        let available = source.is_available(data_dir);
        let location = source.location(data_dir);
        let bytes: u64 = source.remote_files().iter().map(|file| file.bytes()).sum();
        let shortfall = source.shortfall(data_dir);
        let state = match (&location, &shortfall) {
            (None, _) => "embedded".to_owned(),
            (_, Some(part)) => format!("only {part}"),
            _ if available => "here".to_owned(),
            _ => format!("{} MB to fetch", bytes.div_ceil(1_000_000)),
        };
        table.row([source.to_string(), state, source.description().to_owned()]);
        entries.push(json!({
            "name": source.to_string(),
            "available": available,
            "only": shortfall,
            "path": location.map(|path| path.display().to_string()),
            "download_bytes": bytes,
            "description": source.description(),
        }));
    }
    let folder = data_dir.path().to_string_lossy();
    if global.json {
        output::json(&json!({"data_dir": folder, "datasets": entries}))
    } else {
        output::text(format_args!(
            "{table}\n\nData folder: {}",
            printable(&folder)
        ))
    }
}

fn fetch(name: &str, mirror: Option<&str>, data_dir: &DataDir, global: &Global) -> Result<()> {
    let source = match name.parse() {
        Ok(Source::Folder(_)) | Err(_) => {
            let known = Source::named()
                .map(|source| source.to_string())
                .collect::<Vec<_>>()
                .join(", ");
            return Err(output::usage(format_args!(
                "unknown data set {name:?}; expected one of {known}"
            )));
        }
        Ok(source) => source,
    };
    let mut fetcher = Fetcher::new(data_dir);
    if let Some(url) = mirror {
        fetcher = fetcher.mirror(url);
    }
    let mut status = Status::default();
    let folder = fetcher.fetch(&source, |progress| status.show_download(progress))?;
    let folder = folder.map(|folder| folder.display().to_string());
    if let (Some(folder), Some(part)) = (&folder, source.shortfall(data_dir)) {
        bail!("{folder} holds only {part}; move it away to fetch all of {source}");
    }
    match folder {
        _ if global.json => output::json(&json!({"name": source.to_string(), "path": folder})),
        Some(folder) => output::text(format_args!("{source} is in {}", printable(&folder))),
        None => output::text(format_args!(
            "{source} is embedded, so there is nothing to fetch"
        )),
    }
}
