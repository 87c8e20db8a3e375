//! DenseNet-40-12 without bottlenecks or compression, with dropout after each convolution but the
//! first.

use vwci_kernels::{Builder, Conv, Node};

use crate::trunk::Trunk;

const STAGES: usize = 3;
const LAYERS_PER_STAGE: usize = 12;
const GROWTH: usize = 12;

pub fn densenet40_12(net: &mut Builder, images: Node, trunk: &Trunk) -> Node {
    let mut x = net.conv("stem.conv", images, Conv::to(trunk.scaled(16)));
    for stage in 0..STAGES {
        let rate = trunk.noise.dropout_in(stage, STAGES);
        for index in 0..LAYERS_PER_STAGE {
            let grown = unit(
                net,
                &format!("stage{stage}.{index}"),
                x,
                Conv::to(trunk.scaled(GROWTH)),
                rate,
            );
            x = net.concat(x, grown);
        }
        if stage + 1 < STAGES {
            x = unit(
                net,
                &format!("transition{stage}"),
                x,
                Conv::to(x.channels()).size(1),
                rate,
            );
            x = net.mean_pool(x);
        }
    }
    let x = net.norm_relu("head.norm", x);
    trunk.noise.pooled(net, x)
}

fn unit(net: &mut Builder, name: &str, x: Node, conv: Conv, rate: f32) -> Node {
    let x = net.norm_relu(&format!("{name}.norm"), x);
    let x = net.conv(&format!("{name}.conv"), x, conv);
    net.dropout(x, rate)
}
