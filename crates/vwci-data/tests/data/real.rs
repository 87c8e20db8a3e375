//! Checks on the real data sets in `VWCI_DATA_DIR`.

use vwci_data::{DataDir, DataSet, ImageSet, Normalization, Source};

fn load(source: Source) -> DataSet {
    source.load(&DataDir::resolve(None).unwrap()).unwrap()
}

#[track_caller]
fn assert_means(images: &ImageSet, published: &[f32]) {
    let means = Normalization::fit(images).mean;
    assert!(
        means
            .iter()
            .zip(published)
            .all(|(got, want)| (got - want).abs() < 1e-4),
        "{means:?}"
    );
}

#[test]
#[ignore = "needs CIFAR-100 in VWCI_DATA_DIR"]
fn real_cifar100() {
    let data = load(Source::Cifar100);
    assert_eq!(
        (data.train.class_counts(), data.test.class_counts()),
        (vec![500; 100], vec![100; 100])
    );
    assert_means(&data.train, &[0.5071, 0.4865, 0.4409]);
    assert_eq!(
        data.keep_classes(20).unwrap().test.class_names()[..3],
        ["apple", "bed", "bowl"]
    );
}

#[test]
#[ignore = "needs Tiny ImageNet, or some of its classes, in VWCI_DATA_DIR"]
fn real_tiny_imagenet() {
    let data = load(Source::TinyImageNet);
    let classes = data.train.classes();
    assert_eq!(
        (data.train.class_counts(), data.test.class_counts()),
        (vec![500; classes], vec![50; classes])
    );
    assert_means(
        &data.test.resize(32, 32).unwrap(),
        &Normalization::fit(&data.test).mean,
    );
}

#[test]
#[ignore = "needs Fashion-MNIST in VWCI_DATA_DIR, or Debian's dataset-fashion-mnist"]
fn real_fashion_mnist_holds_the_sample() {
    let all = load(Source::FashionMnist);
    let sample = load(Source::Sample);
    assert_eq!(
        (all.train.class_counts(), all.test.class_counts()),
        (vec![6000; 10], vec![1000; 10])
    );
    assert_means(&all.train, &[0.2860 * 784.0 / 1024.0]);
    let first: Vec<usize> = (0..1000).collect();
    assert_eq!(
        all.train.select(&first).unwrap(),
        sample.train.select(&first).unwrap()
    );
    assert_eq!(
        all.test.select(&first).unwrap(),
        sample.test.select(&first).unwrap()
    );
}
