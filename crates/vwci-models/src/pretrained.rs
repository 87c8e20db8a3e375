//! ResNet weights under the names that torchvision, timm and Transformers give them.

use std::collections::HashMap;

use candle_core::Tensor;

use crate::heads;
use crate::{Architecture, Error, Network, Result};

/// What wrappers such as `DataParallel`, Lightning, `torch.compile` and Transformers put before each name.
const WRAPPERS: [&str; 4] = ["module.", "model.", "_orig_mod.", "resnet."];
const FIRST_CONVOLUTION: &str = "conv1.weight";

/// The ResNet that such weights are for. It has the [`Stem::ImageNet`](crate::Stem::ImageNet).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pretrained {
    /// ResNet-18, -34 or -50.
    pub architecture: Architecture,
    /// Its [`Spec::width`](crate::Spec::width).
    pub width: f64,
}

impl Pretrained {
    /// The mean of each channel of the images that these networks were trained on.
    pub const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
    /// The standard deviation of each channel of those images.
    pub const SD: [f32; 3] = [0.229, 0.224, 0.225];

    /// Tells the network from its tensors' names and shapes. `None` if the names are not
    /// torchvision's, timm's or Transformers' for a ResNet.
    pub fn recognise<'a>(
        shapes: impl IntoIterator<Item = (&'a str, &'a [usize])>,
    ) -> Result<Option<Self>> {
        let shapes = shapes.into_iter();
        let shapes: HashMap<_, _> = shapes
            .map(|(name, dims)| (torchvision_name(name), dims))
            .collect();
        let has = |name: String| shapes.contains_key(name.as_str());
        let depths = [1, 2, 3, 4].map(|stage| {
            let exists = |block: &usize| has(format!("layer{stage}.{block}.{FIRST_CONVOLUTION}"));
            (0..).take_while(exists).count()
        });
        let name = match (depths, has("layer1.0.conv3.weight".into())) {
            ([0, 0, 0, 0], _) => return Ok(None),
            ([2, 2, 2, 2], false) => "resnet18",
            ([3, 4, 6, 3], false) => "resnet34",
            ([3, 4, 6, 3], true) => "resnet50",
            _ => return Err(Error::OtherResNet(format!("stages of {depths:?} blocks"))),
        };
        match shapes.get(FIRST_CONVOLUTION) {
            Some(&&[channels, 3, 7, 7]) => Ok(Some(Self {
                architecture: name.parse()?,
                width: channels as f64 / 64.0,
            })),
            _ => Err(Error::OtherResNet("another stem".into())),
        }
    }

    /// The tensors under this crate's names, for [`Network::load`] or [`Network::load_features`].
    ///
    /// For images of one channel, the first filters are summed over red, green and blue.
    pub fn rename(
        tensors: HashMap<String, Tensor>,
        channels: usize,
    ) -> Result<HashMap<String, Tensor>> {
        let mut renamed = HashMap::new();
        for (name, mut tensor) in tensors {
            let theirs = torchvision_name(&name);
            if theirs == FIRST_CONVOLUTION && channels == 1 {
                tensor = tensor.to_dtype(candle_core::DType::F32)?.sum_keepdim(1)?;
            }
            if !name.ends_with(".num_batches_tracked") {
                renamed.insert(own_name(&theirs).unwrap_or(name), tensor);
            }
        }
        Ok(renamed)
    }
}

impl Network {
    /// Like [`Network::load`], but keeps its own last layer, as a new head for other classes.
    pub fn load_features(&mut self, mut tensors: HashMap<String, Tensor>) -> Result<()> {
        tensors.retain(|name, _| !name.starts_with(heads::CLASSIFIER_PREFIX));
        let own = self.tensors()?.into_iter();
        tensors.extend(own.filter(|(name, _)| name.starts_with(heads::CLASSIFIER_PREFIX)));
        self.load(&tensors)
    }
}

fn torchvision_name(mut name: &str) -> String {
    while let Some(inner) = WRAPPERS.iter().find_map(|outer| name.strip_prefix(outer)) {
        name = inner;
    }
    from_transformers(name).unwrap_or_else(|| name.to_owned())
}

fn from_transformers(name: &str) -> Option<String> {
    let from_one = |number: &str| {
        number
            .parse::<u8>()
            .ok()
            .map(|number| u16::from(number) + 1)
    };
    let kind = |layer: &str, [convolution, norm]: [&'static str; 2]| match layer {
        "convolution" => Some(convolution),
        "normalization" => Some(norm),
        _ => None,
    };
    let (layer, tensor) = name.rsplit_once('.')?;
    let layer = match layer.split('.').collect::<Vec<_>>()[..] {
        ["classifier", "1"] => "fc".to_owned(),
        ["embedder", "embedder", layer] => kind(layer, ["conv1", "bn1"])?.to_owned(),
        [
            "encoder",
            "stages",
            stage,
            "layers",
            block,
            "shortcut",
            layer,
        ] => {
            format!(
                "layer{}.{block}.downsample.{}",
                from_one(stage)?,
                kind(layer, ["0", "1"])?
            )
        }
        [
            "encoder",
            "stages",
            stage,
            "layers",
            block,
            "layer",
            number,
            layer,
        ] => {
            let layer = kind(layer, ["conv", "bn"])?;
            format!(
                "layer{}.{block}.{layer}{}",
                from_one(stage)?,
                from_one(number)?
            )
        }
        _ => return None,
    };
    Some(format!("{layer}.{tensor}"))
}

fn own_name(name: &str) -> Option<String> {
    let (layer, tensor) = name.rsplit_once('.')?;
    let layer = match layer {
        "conv1" => "stem.conv".to_owned(),
        "bn1" => "stem.norm".to_owned(),
        "fc" => "classifier".to_owned(),
        _ => {
            let (stage, rest) = layer.strip_prefix("layer")?.split_once('.')?;
            let (block, layer) = rest.split_once('.')?;
            let layer = match layer {
                "downsample.0" => "shortcut.conv".to_owned(),
                "downsample.1" => "shortcut.norm".to_owned(),
                _ => layer.replace("bn", "norm"),
            };
            let stage = stage.parse::<usize>().ok()?.checked_sub(1)?;
            format!("stage{stage}.{block}.{layer}")
        }
    };
    Some(format!("{layer}.{tensor}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_translated() {
        for (theirs, ours) in [
            ("conv1.weight", "stem.conv.weight"),
            ("module.bn1.running_var", "stem.norm.running_var"),
            ("layer1.0.conv2.weight", "stage0.0.conv2.weight"),
            ("layer4.2.bn3.bias", "stage3.2.norm3.bias"),
            (
                "layer2.0.downsample.0.weight",
                "stage1.0.shortcut.conv.weight",
            ),
            (
                "model._orig_mod.layer2.0.downsample.1.bias",
                "stage1.0.shortcut.norm.bias",
            ),
            ("fc.bias", "classifier.bias"),
            ("classifier.1.bias", "classifier.bias"),
            (
                "resnet.embedder.embedder.convolution.weight",
                "stem.conv.weight",
            ),
            (
                "resnet.encoder.stages.3.layers.2.layer.2.normalization.bias",
                "stage3.2.norm3.bias",
            ),
            (
                "encoder.stages.1.layers.0.shortcut.convolution.weight",
                "stage1.0.shortcut.conv.weight",
            ),
        ] {
            assert_eq!(own_name(&torchvision_name(theirs)).unwrap(), ours);
        }
        assert_eq!(own_name("layer0.0.conv1.weight"), None);
    }

    fn recognise(depths: [usize; 4], convs: usize, stem: &[usize]) -> Result<Option<Pretrained>> {
        let mut names = Vec::new();
        for (stage, depth) in (1..).zip(depths) {
            for block in 0..depth {
                names.extend((1..=convs).map(|n| format!("layer{stage}.{block}.conv{n}.weight")));
            }
        }
        let blocks = names.iter().map(|name| (name.as_str(), &[1usize][..]));
        Pretrained::recognise(blocks.chain([("conv1.weight", stem)]))
    }

    #[test]
    fn networks_are_told_apart() {
        let stem = [32, 3, 7, 7];
        for (depths, convs, want) in [
            ([2, 2, 2, 2], 2, "resnet18"),
            ([3, 4, 6, 3], 2, "resnet34"),
            ([3, 4, 6, 3], 3, "resnet50"),
        ] {
            let found = recognise(depths, convs, &stem).unwrap().unwrap();
            assert_eq!((found.architecture.name(), found.width), (want, 0.5));
        }
        assert_eq!(recognise([0; 4], 2, &stem).unwrap(), None);
        let deeper = recognise([3, 4, 23, 3], 3, &stem).unwrap_err().to_string();
        assert!(deeper.contains("[3, 4, 23, 3]"), "{deeper}");
        assert!(recognise([2; 4], 2, &[64, 3, 3, 3]).is_err());
    }
}
