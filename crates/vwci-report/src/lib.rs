//! Calibration tables, plots and HTML reports for [`vwci_metrics::Predictions`].
//!
//! ```
//! use vwci_metrics::Predictions;
//! use vwci_report::{Report, summary_table};
//!
//! let labels = [0, 0, 0, 1];
//! let bold = Predictions::from_probabilities([0.99, 0.01].repeat(4), 2, &labels)?;
//! let modest = Predictions::from_probabilities([0.75, 0.25].repeat(4), 2, &labels)?;
//!
//! // For a terminal.
//! println!("{}", summary_table([("bold", &bold.summary(15)?), ("modest", &modest.summary(15)?)]));
//!
//! // One self-contained page, and the reliability diagrams side by side as one picture.
//! let report = Report::new("Two models").model("bold", &bold).model("modest", &modest);
//! assert!(report.to_html()?.contains("0.2400"));
//! assert!(report.reliability_diagrams()?.to_svg().starts_with("<svg"));
//! # Ok::<(), vwci_metrics::Error>(())
//! ```
//!
//! [`Render`] and [`RenderPage`] show the results of `vwci-eval` as the `vwci` command does.
//! Nothing here touches a file, and every name is escaped for the place where it is shown.

mod page;
pub mod plot;
mod report;
mod results;
mod summary;
mod table;
mod text;

pub use page::Page;
pub use plot::Plot;
pub use report::Report;
pub use results::{Render, RenderPage};
pub use summary::{change, conventions, summary_of, summary_table};
pub use table::Table;
pub use text::{printable, wrap};
