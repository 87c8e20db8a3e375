//! ResNets with stochastic depth: a block's chance of being dropped rises linearly with its depth
//! among the blocks that have masks.

use vwci_kernels::{Builder, Conv, Node};

use crate::Stem;
use crate::trunk::Trunk;

/// A block's convolutions, given its stage's channels and its stride.
type Branch = fn(usize, usize) -> Vec<Conv>;

pub fn resnet18(net: &mut Builder, images: Node, trunk: &Trunk) -> Node {
    resnet(net, images, trunk, [2, 2, 2, 2], basic)
}

pub fn resnet34(net: &mut Builder, images: Node, trunk: &Trunk) -> Node {
    resnet(net, images, trunk, [3, 4, 6, 3], basic)
}

pub fn resnet50(net: &mut Builder, images: Node, trunk: &Trunk) -> Node {
    resnet(net, images, trunk, [3, 4, 6, 3], bottleneck)
}

fn basic(channels: usize, stride: usize) -> Vec<Conv> {
    vec![Conv::to(channels).stride(stride), Conv::to(channels)]
}

/// The stride is on the 3×3 convolution, as in torchvision and timm.
fn bottleneck(channels: usize, stride: usize) -> Vec<Conv> {
    vec![
        Conv::to(channels).size(1),
        Conv::to(channels).stride(stride),
        Conv::to(4 * channels).size(1),
    ]
}

fn resnet(
    net: &mut Builder,
    images: Node,
    trunk: &Trunk,
    depths: [usize; 4],
    branch: Branch,
) -> Node {
    let mut x = stem(net, images, trunk);
    let first_masked = (trunk.noise.masks_from.first_stage(depths.len())).max(trunk.freeze);
    let masked: usize = depths[first_masked..].iter().sum();
    let mut depth = 0;
    let mut means = None;
    for (stage, blocks) in depths.into_iter().enumerate() {
        for index in 0..blocks {
            let stride = if stage > 0 && index == 0 { 2 } else { 1 };
            depth += usize::from(stage >= first_masked);
            let convs = branch(trunk.scaled(64 << stage), stride);
            let dropout = if depth > 0 {
                trunk.noise.dropout as f32
            } else {
                0.0
            };
            let name = format!("stage{stage}.{index}");
            let ways = block(net, &name, x, &convs, stride, dropout);
            let sum = trunk.noise.join(net, ways, depth, masked);
            x = net.relu(sum);
        }
        if stage + 1 == trunk.freeze {
            net.cut();
        }
        if trunk.stage_means {
            let mean = net.global_mean(x);
            means = Some(means.map_or(mean, |earlier| net.concat(earlier, mean)));
        }
    }
    means.unwrap_or_else(|| trunk.noise.pooled(net, x))
}

fn stem(net: &mut Builder, images: Node, trunk: &Trunk) -> Node {
    let conv = Conv::to(trunk.scaled(64));
    let large = trunk.stem == Stem::ImageNet;
    let conv = if large { conv.size(7).stride(2) } else { conv };
    let x = net.conv("stem.conv", images, conv);
    let x = net.norm_relu("stem.norm", x);
    if large {
        net.overlapping_max_pool(x)
    } else {
        x
    }
}

/// The shortcut and the branch.
fn block(
    net: &mut Builder,
    name: &str,
    x: Node,
    convs: &[Conv],
    stride: usize,
    dropout: f32,
) -> [Node; 2] {
    let mut branch = x;
    for (number, &conv) in (1..).zip(convs) {
        if number > 1 {
            branch = net.relu(branch);
            // Even at rate 0 it would take a site's number, and so change the other masks.
            if dropout > 0.0 {
                branch = net.dropout(branch, dropout);
            }
        }
        branch = net.conv(&format!("{name}.conv{number}"), branch, conv);
        branch = net.norm(&format!("{name}.norm{number}"), branch);
    }
    let shortcut = if stride == 1 && branch.channels() == x.channels() {
        x
    } else {
        let conv = Conv::to(branch.channels()).size(1).stride(stride);
        let projected = net.conv(&format!("{name}.shortcut.conv"), x, conv);
        net.norm(&format!("{name}.shortcut.norm"), projected)
    };
    [shortcut, branch]
}
