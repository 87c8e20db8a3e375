//! Every tuned path against the portable one, and the portable one against hand arithmetic.

mod bf16;
mod by_hand;
mod gpu;
mod int8;
mod layers;
mod passes;
mod transformer;

use candle_core::{Device, Tensor, Var};

use crate::cpu::Isa;
use crate::{Builder, Draw, Engine, Graph, Mode, Node, Path, Precision, Role, Slot, Weights};

/// Of a tensor's largest value. F(4×4, 3×3) multiplies f32's rounding error by about a hundred.
const TOLERANCE: f32 = 2e-4;

/// Seeded values in (−1, 1).
fn values(count: usize, seed: u64) -> Vec<f32> {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1;
    let next = || {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    };
    std::iter::repeat_with(next).take(count).collect()
}

fn random(shape: &[usize], seed: u64) -> Tensor {
    Tensor::from_vec(values(shape.iter().product(), seed), shape, &Device::Cpu).unwrap()
}

fn flat(tensor: &Tensor) -> Vec<f32> {
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

fn random_weights(slots: &[Slot]) -> Tensor {
    let parts = slots.iter().flat_map(|slot| {
        let len = slot.range().len();
        values(len, slot.range().end as u64)
            .into_iter()
            .map(move |value| match slot.role() {
                Role::ConvWeight | Role::LinearWeight => {
                    value * (3.0 * slot.shape()[0] as f32 / len as f32).sqrt()
                }
                Role::RunningVariance => 1.0 + value / 2.0,
                // Some scales are negative, which turns the ReLU after them round.
                Role::Scale => value + 0.5 * value.signum(),
                _ => value / 2.0,
            })
    });
    Tensor::new(parts.collect::<Vec<_>>(), &Device::Cpu).unwrap()
}

#[track_caller]
fn assert_close(what: &str, got: &[f32], want: &[f32], scale: f32) {
    assert_eq!(got.len(), want.len(), "{what}");
    for (index, (got, want)) in got.iter().zip(want).enumerate() {
        assert!(
            (got - want).abs() <= TOLERANCE * scale,
            "{what}[{index}]: {got}, expected {want}"
        );
    }
}

fn largest(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |most, value| value.abs().max(most))
}

/// A graph with seeded weights and images.
struct Case {
    graph: Graph,
    parameters: Tensor,
    statistics: Tensor,
    images: Tensor,
}

impl Case {
    /// `shape` is batch, channels, height and width.
    fn new(shape: [usize; 4], build: impl FnOnce(&mut Builder, Node) -> Node) -> Self {
        let (mut net, input) = Builder::new(shape[1]);
        let output = build(&mut net, input);
        let graph = net.finish(output).unwrap();
        let parameters = random_weights(graph.parameters());
        let statistics = random_weights(graph.statistics());
        Self {
            graph,
            parameters,
            statistics,
            images: random(&shape, 1),
        }
    }

    fn weights(&self) -> Weights<'_> {
        Weights::new(&self.parameters, &self.statistics)
    }

    /// The output, the moved statistics, and the gradients of a random linear loss.
    fn run(&self, engine: &Engine, mode: Mode, draw: Draw) -> [(&'static str, Vec<f32>); 5] {
        let forward = || {
            engine
                .forward(self.weights(), &self.images, mode, draw)
                .unwrap()
        };
        let first = forward();
        let output = flat(first.output());
        let statistics = flat(first.statistics());
        let by_output = random(first.output().dims(), 2);
        let into = || Var::new(vec![f32::NAN; self.graph.parameter_count()], &Device::Cpu).unwrap();
        let with_images = into();
        let alone = into();
        let by_images = engine
            .backward_to_images(first, &by_output, &with_images)
            .unwrap();
        engine.backward(forward(), &by_output, &alone).unwrap();
        [
            ("output", output),
            ("statistics", statistics),
            ("image gradient", flat(&by_images)),
            ("parameter gradient", flat(&with_images)),
            ("parameter gradient alone", flat(&alone)),
        ]
    }

    /// Compares every tuned path with the portable one, on one thread and on three. The GPU's is among
    /// them if `VWCI_EMULATE_GPU` is set, which needs a C++ compiler.
    fn check(&self, mode: Mode, draw: Draw) {
        let portable = Engine::with_isa(self.graph.clone(), None);
        let expected = self.run(&portable, mode, draw);
        let frozen = |engine: &Engine| {
            let frozen = engine.freeze(self.weights());
            // The second call finds the weights packed.
            frozen.apply(&self.images).unwrap();
            flat(&frozen.apply(&self.images).unwrap())
        };
        let single_shot = frozen(&portable);
        let isas = Path::available()
            .into_iter()
            .filter_map(|path| Isa::of(path).unwrap());
        let cpu = isas.chain([Isa::WIDE]).map(|isa| {
            let engine = Engine::with_isa(self.graph.clone(), Some(isa));
            (format!("{isa:?}"), engine, &[1, 3][..])
        });
        let gpu = std::env::var_os("VWCI_EMULATE_GPU").map(|_| {
            let engine = Engine::new(self.graph.clone(), Path::Cudnn, Precision::F32).unwrap();
            ("emulated GPU".to_owned(), engine, &[1][..])
        });
        for (name, engine, thread_counts) in cpu.chain(gpu) {
            for &threads in thread_counts {
                let pool = rayon::ThreadPoolBuilder::new()
                    .num_threads(threads)
                    .build()
                    .unwrap();
                let (found, found_single_shot) =
                    pool.install(|| (self.run(&engine, mode, draw), frozen(&engine)));
                let case = format!(
                    "{name}, {threads} threads, {mode:?}, {draw:?}, {:?}",
                    self.images.dims()
                );
                for ((what, got), (_, want)) in found.iter().zip(&expected) {
                    assert_close(&format!("{case}: {what}"), got, want, largest(want));
                }
                assert_close(
                    &format!("{case}: frozen"),
                    &found_single_shot,
                    &single_shot,
                    largest(&single_shot),
                );
            }
        }
    }
}
