//! `vwci data`. The downloader itself is tested in `vwci-data`.

use crate::support::Sandbox;

#[test]
fn list_says_what_is_here() {
    let sandbox = Sandbox::new();
    std::fs::create_dir_all(sandbox.path("other/cifar-10-batches-bin")).unwrap();
    let result = sandbox.run("data list --json --data-dir other").json();
    assert_eq!(result["data_dir"], "other");
    for (name, available) in [("sample", true), ("cifar10", true), ("cifar100", false)] {
        let mut sets = result["datasets"].as_array().unwrap().iter();
        assert_eq!(
            sets.find(|set| set["name"] == name).unwrap()["available"],
            available
        );
    }
}

#[test]
fn a_part_of_a_data_set_is_not_called_whole() {
    let sandbox = Sandbox::new();
    let folder = sandbox.path("other/tiny-imagenet-200");
    std::fs::create_dir_all(folder.join("train/n01")).unwrap();
    std::fs::write(folder.join("wnids.txt"), "n01\nn02\n").unwrap();
    let folder = sandbox.path("other/cifar-100-binary");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("train.bin"), [0; 3 * 3074]).unwrap();

    let list = sandbox.run("data list --data-dir other").succeeds().stdout;
    assert!(list.contains("only 1 of its 200 classes"), "{list}");
    assert!(list.contains("only 3 of its 60000 images"), "{list}");
    sandbox
        .run("data fetch tiny-imagenet --data-dir other")
        .fails(1, &["only 1 of its 200 classes", "move it away"]);
}

#[test]
fn fetch_knows_the_names() {
    let sandbox = Sandbox::new();
    assert!(
        sandbox
            .run("data fetch sample")
            .succeeds()
            .stdout
            .contains("embedded")
    );
    sandbox
        .run("data fetch imagenet")
        .fails(2, &["\"imagenet\"", "tiny-imagenet"]);
}
