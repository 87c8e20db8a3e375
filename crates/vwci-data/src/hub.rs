//! Data sets from [`candle_datasets`]: its two grey hub loaders, and a conversion for the rest.

use candle_core::{DType, Tensor};
use candle_datasets::vision::{self, Dataset};

use crate::formats::{idx, labels::numbered_classes};
use crate::{DataSet, Error, ImageSet, Result, Shape};

/// MNIST from the Hugging Face hub or its cache, padded to 32×32.
pub fn mnist() -> Result<DataSet> {
    convert(&vision::mnist::load().map_err(download_error("ylecun/mnist"))?)
}

/// Fashion-MNIST from the Hugging Face hub or its cache, padded to 32×32.
pub fn fashion_mnist() -> Result<DataSet> {
    let data =
        vision::fashion_mnist::load().map_err(download_error("zalando-datasets/fashion_mnist"))?;
    convert_with_names(&data, &idx::fashion_classes())
}

/// Converts any of candle's image data sets, naming the classes by number.
///
/// Images are floats from 0 to 1, or bytes. They are shaped rows × channels × height × width, or
/// rows × pixels for grey squares. 28×28 images are padded to 32×32.
pub fn convert(data: &Dataset) -> Result<DataSet> {
    convert_with_names(data, &numbered_classes(data.labels))
}

fn convert_with_names(data: &Dataset, class_names: &[String]) -> Result<DataSet> {
    DataSet::new(
        image_set(&data.train_images, &data.train_labels, class_names)?,
        image_set(&data.test_images, &data.test_labels, class_names)?,
    )
}

fn image_set(images: &Tensor, labels: &Tensor, class_names: &[String]) -> Result<ImageSet> {
    let (shape, channels_last) = match *images.dims() {
        [_, pixels] if pixels.isqrt().pow(2) == pixels => (
            Shape::new(pixels.isqrt(), pixels.isqrt(), 1),
            images.clone(),
        ),
        [_, channels, height, width] => (
            Shape::new(height, width, channels),
            images.permute((0, 2, 3, 1)).map_err(tensor_error)?,
        ),
        ref dims => {
            return Err(Error::Invalid(format!(
                "the images have shape {dims:?}; expected rows × channels × height × width, or rows × a square number"
            )));
        }
    };
    let white = if images.dtype().is_float() {
        1.0
    } else {
        255.0
    };
    let to_byte = |value: f32| {
        if (0.0..=white).contains(&value) {
            Ok((value * (255.0 / white)).round() as u8)
        } else {
            Err(Error::Invalid(format!(
                "a pixel is {value}; expected values from 0 to {white}, not yet normalised"
            )))
        }
    };
    let to_label = |value: f32| {
        if value >= 0.0 && value.fract() == 0.0 {
            Ok(value as u32)
        } else {
            Err(Error::Invalid(format!(
                "a label is {value}; expected a class number"
            )))
        }
    };
    let pixels = values(&channels_last)?
        .into_iter()
        .map(to_byte)
        .collect::<Result<_>>()?;
    let labels = values(labels)?
        .into_iter()
        .map(to_label)
        .collect::<Result<_>>()?;
    idx::pad_28_to_32(ImageSet::new(shape, pixels, labels, class_names.to_vec())?)
}

fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    (|| tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1())().map_err(tensor_error)
}

/// candle may append a backtrace to its message.
fn first_line(error: &candle_core::Error) -> String {
    error
        .to_string()
        .lines()
        .next()
        .unwrap_or_default()
        .to_owned()
}

fn tensor_error(error: candle_core::Error) -> Error {
    Error::Invalid(first_line(&error))
}

fn download_error(repository: &str) -> impl Fn(candle_core::Error) -> Error {
    move |error| Error::Download {
        url: format!("hf://datasets/{repository}"),
        problem: first_line(&error),
    }
}
