//! Refusing work that cannot fit in memory.

use candle_core::Device;
use vwci_files::Memory;
use vwci_models::Spec;

use crate::{Recipe, Result};

const FLOAT: f64 = size_of::<f32>() as f64;

/// A trained weight has a gradient and a velocity. A checkpoint copies it three times and its velocity
/// twice, and prediction packs it for Winograd's method, which comes to about three more.
const COPIES_OF_WEIGHTS: usize = 11;

/// A suggested batch leaves the rest of the memory to the system and to errors of the estimate.
const SUGGESTED_SHARE: f64 = 0.7;

/// The bytes that some work needs.
struct Need {
    fixed: f64,
    per_image: f64,
}

impl Need {
    fn of_step(recipe: &Recipe, spec: &Spec) -> Result<Self> {
        let graph = spec.graph()?;
        let side = recipe.image_size();
        let passes = recipe.passes();
        let groups = if spec.separates_passes() || recipe.augment_passes() {
            passes
        } else {
            1
        };
        // The average and a teacher are saved as the velocity is, and a teacher is a network too.
        // Each pass of DropConnect has a mask and masked weights.
        let copies = COPIES_OF_WEIGHTS
            + 3 * usize::from(recipe.average() > 0.0)
            + 4 * usize::from(recipe.has_teacher())
            + 2 * passes * usize::from(recipe.drop_connect() > 0.0);
        let precision = recipe.precision().parse()?;
        let maps = graph.training_floats(side, side, passes / groups, precision)? as f64;
        let input = (side * side * graph.input_channels()) as f64;
        Ok(Self {
            fixed: FLOAT * copies as f64 * graph.parameter_count() as f64,
            per_image: FLOAT * groups as f64 * (input + maps),
        })
    }

    fn check(&self, batch: usize, what: String, memory: Option<Memory>) -> Result<()> {
        let Some(Memory {
            capacity: available,
            held,
        }) = memory
        else {
            return Ok(());
        };
        let fixed = self.fixed + held as f64;
        let needed = fixed + batch as f64 * self.per_image;
        if needed <= available as f64 {
            return Ok(());
        }
        let room = (SUGGESTED_SHARE * available as f64 - fixed) / self.per_image;
        let fitting = (room as usize).checked_ilog2().map(|power| 1 << power);
        Err(vwci_run::Error::Memory {
            what,
            needed: needed as u64,
            available,
            advice: match fitting {
                Some(batch @ 2..) => format!("batch {batch} would fit"),
                _ => "no batch would fit, so lower width, image-size or passes".to_owned(),
            },
        }
        .into())
    }
}

/// What a step needs of the host. A GPU tells for itself when its own memory runs out.
pub(crate) fn check_step(
    recipe: &Recipe,
    spec: &Spec,
    batch: usize,
    device: &Device,
) -> Result<()> {
    if !device.is_cpu() {
        return check_inference(recipe, spec, batch);
    }
    let what = format!(
        "width {}, image-size {}, batch {batch} and passes {}",
        recipe.width(),
        recipe.image_size(),
        recipe.passes()
    );
    Need::of_step(recipe, spec)?.check(batch, what, Memory::now())
}

pub(crate) fn check_inference(recipe: &Recipe, spec: &Spec, batch: usize) -> Result<()> {
    let graph = spec.graph()?;
    let side = recipe.image_size();
    let need = Need {
        fixed: FLOAT * graph.parameter_count() as f64,
        per_image: FLOAT * (side * side * graph.input_channels()) as f64,
    };
    let what = format!("width {} and batch {batch}", recipe.width());
    need.check(batch, what, Memory::now())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_a_batch_that_fits() {
        let need = Need {
            fixed: 6e8,
            per_image: 1e8,
        };
        let check = |batch, capacity| {
            need.check(
                batch,
                "these".into(),
                Some(Memory {
                    capacity,
                    held: 400_000_000,
                }),
            )
        };
        assert!(check(90, 10_000_000_000).is_ok());
        // 70% of 10 GB leaves room for 60 images.
        assert_eq!(
            check(100, 10_000_000_000).unwrap_err().to_string(),
            "these need about 11.0 GB of memory, and there is 10.0 GB; batch 32 would fit"
        );
        let hopeless = check(100, 1_000_000_000).unwrap_err().to_string();
        assert!(hopeless.contains("no batch would fit"), "{hopeless}");
    }

    #[test]
    fn an_average_and_a_teacher_take_more_copies_of_the_weights() -> Result<()> {
        for (text, copies) in [
            ("loss = 'ce'", 11.0),
            ("", 15.0),
            ("average = 0.5", 18.0),
            ("drop-connect = 0.1", 25.0),
        ] {
            let recipe = Recipe::from_toml(text)?;
            let spec = recipe.spec(10, 3)?;
            let weights = 4.0 * spec.graph()?.parameter_count() as f64;
            assert_eq!(Need::of_step(&recipe, &spec)?.fixed, copies * weights);
        }
        Ok(())
    }
}
