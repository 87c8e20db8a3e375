use crate::{Error, ImageSet, Result};

/// A training set, a test set and perhaps a validation set, with the same shape and classes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataSet {
    /// The images to fit on.
    pub train: ImageSet,
    /// The images to tune and calibrate on. The benchmark sets have none.
    pub validation: Option<ImageSet>,
    /// The images to report on.
    pub test: ImageSet,
    /// The values that became 0 and 255, if the photos have 16 bits and use a narrow range of them.
    pub levels: Option<[u16; 2]>,
}

impl DataSet {
    /// Checks that the two sets agree on shape and classes.
    pub fn new(train: ImageSet, test: ImageSet) -> Result<Self> {
        check_alike(&train, &test, "test")?;
        Ok(Self {
            train,
            validation: None,
            test,
            levels: None,
        })
    }

    /// Adds a validation set that agrees with the others.
    pub fn with_validation(mut self, validation: ImageSet) -> Result<Self> {
        check_alike(&self.train, &validation, "validation")?;
        self.validation = Some(validation);
        Ok(self)
    }

    /// [`ImageSet::keep_classes`] on every set.
    pub fn keep_classes(&self, count: usize) -> Result<Self> {
        self.map(|images| images.keep_classes(count))
    }

    /// [`ImageSet::resize`] on every set.
    pub fn resize(&self, height: usize, width: usize) -> Result<Self> {
        self.map(|images| images.resize(height, width))
    }

    fn map(&self, change: impl Fn(&ImageSet) -> Result<ImageSet>) -> Result<Self> {
        Ok(Self {
            train: change(&self.train)?,
            validation: self.validation.as_ref().map(&change).transpose()?,
            test: change(&self.test)?,
            levels: self.levels,
        })
    }
}

fn check_alike(train: &ImageSet, other: &ImageSet, name: &str) -> Result<()> {
    if train.shape() != other.shape() {
        return Err(Error::Invalid(format!(
            "the training images are {} but the {name} images are {}",
            train.shape(),
            other.shape()
        )));
    }
    if train.class_names() != other.class_names() {
        return Err(Error::Invalid(format!(
            "the training and {name} images have different classes"
        )));
    }
    Ok(())
}
