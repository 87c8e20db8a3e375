//! The statistics of each row's passes, and their file.

use std::io::{self, Write};

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use vwci_data::ImageSet;

use crate::classifier::MonteCarlo;
use crate::{Error, Result};

const MOST_COVARIANCE_BYTES: usize = 2 << 30;

/// Each row's mean, covariance, α, entropy and mutual information over the passes.
#[derive(Debug, Default)]
pub struct Moments {
    pub(super) alpha: Vec<f64>,
    pub(super) entropy: Vec<f64>,
    pub(super) mutual_information: Vec<f64>,
    pub(super) total_variance: Vec<f64>,
    /// This and the two after it stay empty unless the covariances are kept.
    labels: Vec<i64>,
    mean: Vec<f64>,
    covariance: Vec<f32>,
}

impl Moments {
    /// Refuses covariances that would not fit, before any is made.
    pub(super) fn with_covariances(images: &ImageSet) -> Result<Self> {
        let rows = images.len();
        let classes = images.classes();
        let refuse = |problem| Error::Covariances {
            rows,
            classes,
            problem,
        };
        let bytes = rows.saturating_mul(classes * classes * size_of::<f32>());
        if bytes > MOST_COVARIANCE_BYTES {
            let size = bytes as f64 / f64::from(1 << 30);
            return Err(refuse(format!(
                "they take {size:.1} GiB, and it writes at most 2"
            )));
        }
        // Saving holds a second copy.
        if let Some(memory) =
            vwci_files::memory_capacity().filter(|&memory| memory < 2 * bytes as u64)
        {
            let needed = 2 * bytes / 1_000_000;
            let memory = memory / 1_000_000;
            return Err(refuse(format!(
                "saving them takes {needed} MB of memory, and there is {memory} MB"
            )));
        }
        Ok(Self {
            labels: images.labels().iter().map(|&label| label.into()).collect(),
            covariance: Vec::with_capacity(rows * classes * classes),
            ..Self::default()
        })
    }

    pub(super) fn push(&mut self, row: &MonteCarlo) {
        self.alpha.push(row.alpha);
        self.entropy.push(row.entropy);
        self.mutual_information.push(row.mutual_information);
        self.total_variance.push(row.variance.iter().sum());
        if !self.labels.is_empty() {
            self.mean.extend(&row.mean);
            self.covariance
                .extend(row.covariance().into_iter().map(|value| value as f32));
        }
    }

    /// Writes them, with the labels, as safetensors.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        use bytemuck::cast_slice as bytes;
        let rows = self.labels.len();
        let classes = self.mean.len() / self.labels.len().max(1);
        let shape = [rows, classes, classes];
        let tensors: [(_, _, _, &[u8]); 6] = [
            ("mean", Dtype::F64, 2, bytes(&self.mean)),
            ("covariance", Dtype::F32, 3, bytes(&self.covariance)),
            ("alpha", Dtype::F64, 1, bytes(&self.alpha)),
            ("entropy", Dtype::F64, 1, bytes(&self.entropy)),
            (
                "mutual_information",
                Dtype::F64,
                1,
                bytes(&self.mutual_information),
            ),
            ("labels", Dtype::I64, 1, bytes(&self.labels)),
        ];
        let view = |(name, kind, rank, data)| {
            Ok((name, TensorView::new(kind, shape[..rank].to_vec(), data)?))
        };
        let views: std::result::Result<Vec<_>, _> = tensors.into_iter().map(view).collect();
        let version = [("vwci_passes_format".to_owned(), "1".to_owned())];
        let file = views.and_then(|views| safetensors::serialize(views, Some(version.into())));
        out.write_all(&file.map_err(io::Error::other)?)
    }
}
