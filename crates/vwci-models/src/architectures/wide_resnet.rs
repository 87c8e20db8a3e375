//! WideResNet-16-8: pre-activation blocks with dropout between their two convolutions.

use vwci_kernels::{Builder, Conv, Node};

use crate::trunk::Trunk;

const STAGES: usize = 3;
const BLOCKS_PER_STAGE: usize = 2;

pub fn wrn16_8(net: &mut Builder, images: Node, trunk: &Trunk) -> Node {
    let mut x = net.conv("stem.conv", images, Conv::to(trunk.scaled(16)));
    let first_masked = trunk.noise.masks_from.first_stage(STAGES);
    let masked = (STAGES - first_masked) * BLOCKS_PER_STAGE;
    let mut depth = 0;
    for stage in 0..STAGES {
        for index in 0..BLOCKS_PER_STAGE {
            depth += usize::from(stage >= first_masked);
            let stride = if stage > 0 && index == 0 { 2 } else { 1 };
            let ways = block(
                net,
                &format!("stage{stage}.{index}"),
                x,
                trunk.scaled(128 << stage),
                stride,
                trunk.noise.dropout_in(stage, STAGES),
            );
            x = trunk.noise.join(net, ways, depth, masked);
        }
    }
    let x = net.norm_relu("head.norm", x);
    trunk.noise.pooled(net, x)
}

/// The shortcut and the branch.
fn block(
    net: &mut Builder,
    name: &str,
    x: Node,
    outputs: usize,
    stride: usize,
    rate: f32,
) -> [Node; 2] {
    let activated = net.norm_relu(&format!("{name}.norm1"), x);
    let branch = net.conv(
        &format!("{name}.conv1"),
        activated,
        Conv::to(outputs).stride(stride),
    );
    let branch = net.norm_relu(&format!("{name}.norm2"), branch);
    let branch = net.dropout(branch, rate);
    let branch = net.conv(&format!("{name}.conv2"), branch, Conv::to(outputs));
    let shortcut = if x.channels() == outputs && stride == 1 {
        x
    } else {
        net.conv(
            &format!("{name}.shortcut.conv"),
            activated,
            Conv::to(outputs).size(1).stride(stride),
        )
    };
    [shortcut, branch]
}
