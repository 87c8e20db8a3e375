//! VGG-16 with batch norm, and dropout before each of its two linear layers.

use vwci_kernels::{Builder, Conv, Node};

use crate::trunk::Trunk;

/// Each stage's channels and convolutions.
const STAGES: [(usize, usize); 5] = [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)];

pub fn vgg16(net: &mut Builder, images: Node, trunk: &Trunk) -> Node {
    let mut x = images;
    for (stage, (channels, depth)) in STAGES.into_iter().enumerate() {
        for index in 0..depth {
            x = net.conv(
                &format!("stage{stage}.{index}.conv"),
                x,
                Conv::to(trunk.scaled(channels)),
            );
            x = net.norm_relu(&format!("stage{stage}.{index}.norm"), x);
        }
        x = net.max_pool(x);
    }
    // One pixel is left of an image of up to 32 × 32; the mean lets larger ones in too.
    let x = net.global_mean(x);
    let rate = trunk.noise.dropout as f32;
    let x = net.dropout(x, rate);
    let x = net.linear("hidden", x, x.channels());
    let x = net.relu(x);
    net.dropout(x, rate)
}
