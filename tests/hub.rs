//! `--init hf:NAME`, against hubs that the tests start on loopback.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, channel};
use std::time::Instant;

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use vwci_train::RunFolder;

use crate::predict::write_photos;
use crate::support::{Outcome, Sandbox};

/// What to replace in our tensors' names, in order.
type Names = &'static [(&'static str, &'static str)];

pub const TIMM: Names = &[
    ("stem.conv", "conv1"),
    ("stem.norm", "bn1"),
    ("shortcut.conv", "downsample.0"),
    ("shortcut.norm", "downsample.1"),
    ("norm", "bn"),
    ("classifier", "fc"),
    ("stage0", "layer1"),
    ("stage1", "layer2"),
    ("stage2", "layer3"),
    ("stage3", "layer4"),
];
const TRANSFORMERS: Names = &[
    ("conv1", "layer.0.conv"),
    ("conv2", "layer.1.conv"),
    ("norm1", "layer.0.norm"),
    ("norm2", "layer.1.norm"),
    ("conv", "convolution"),
    ("norm", "normalization"),
    ("stem", "resnet.embedder.embedder"),
    ("classifier", "classifier.1"),
    ("stage0", "resnet.encoder.stages.0.layers"),
    ("stage1", "resnet.encoder.stages.1.layers"),
    ("stage2", "resnet.encoder.stages.2.layers"),
    ("stage3", "resnet.encoder.stages.3.layers"),
];
const HALVES: &str = r#"{"architecture": "resnet18", "pretrained_cfg": {"mean": [0.5, 0.5, 0.5], "std": [0.5, 0.5, 0.5]}}"#;
const SMALL: &str = "--width 0.125 --image-size 16 --batch 8 --epochs 1";

/// A narrow ResNet-18, trained on the sandbox's `photos`, under another library's names.
pub fn stand_in(sandbox: &Sandbox, names: Names) -> Vec<u8> {
    let train = "train --data photos --model resnet18 --stem imagenet --width 0.125 --loss ce --batch 8 --epochs 3 --out donor";
    sandbox.run(train).succeeds();
    let weights = sandbox.read("donor/model.safetensors");
    let (length, rest) = weights.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
    let mut header: Map<String, Value> = serde_json::from_slice(header).unwrap();
    header.remove("__metadata__");
    let mut header = Value::from(header).to_string();
    for (ours, theirs) in names {
        header = header.replace(ours, theirs);
    }
    let length = (header.len() as u64).to_le_bytes();
    [&length, header.as_bytes(), data].concat()
}

struct Hub {
    url: String,
    requests: Receiver<String>,
}

impl Hub {
    /// `answer` is given the path and the whole request, and returns the status with any headers, and the body.
    fn start(answer: impl Fn(&str, &str) -> (String, Vec<u8>) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (sender, requests) = channel();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request = lines
                    .take_while(|line| !line.is_empty())
                    .collect::<Vec<_>>()
                    .join("\n");
                let (head, body) = answer(request.split(' ').nth(1).unwrap(), &request);
                let head = format!(
                    "HTTP/1.1 {head}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                    body.len()
                );
                let body = if request.starts_with("HEAD") {
                    &[][..]
                } else {
                    &body
                };
                let _ = sender.send(request);
                let _ = stream.write_all(&[head.as_bytes(), body].concat());
            }
        });
        Self { url, requests }
    }

    /// Serves files named `MODEL/FILE`, of the owner `o`.
    fn serving(files: &[(&str, &[u8])]) -> Self {
        let entry = |(name, bytes): &(&str, &[u8])| {
            (
                format!("/o/{}", name.replace('/', "/resolve/main/")),
                bytes.to_vec(),
            )
        };
        let files: HashMap<_, _> = files.iter().map(entry).collect();
        Self::start(move |path, _| match files.get(path) {
            Some(bytes) => found("c0ffee", bytes),
            None => ("404 Not Found".into(), Vec::new()),
        })
    }

    fn requests(&self) -> Vec<String> {
        self.requests.try_iter().collect()
    }
}

fn found(commit: &str, bytes: &[u8]) -> (String, Vec<u8>) {
    let hash: String = Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    (
        format!("200 OK\r\nX-Repo-Commit: {commit}\r\nETag: \"{hash}\""),
        bytes.to_vec(),
    )
}

fn photos() -> Sandbox {
    let sandbox = Sandbox::new();
    write_photos(&sandbox, "photos", 6);
    sandbox
}

/// With none of the user's own settings for the hub.
fn train(
    sandbox: &Sandbox,
    endpoint: &str,
    variables: &[(&str, &str)],
    init: &str,
    out: &str,
) -> Outcome {
    let mut command = sandbox.command(&format!(
        "train --data photos {SMALL} --init {init} --out {out}"
    ));
    for name in ["HF_TOKEN", "HF_HUB_CACHE", "HF_HUB_OFFLINE"] {
        command.env_remove(name);
    }
    command.env("HF_ENDPOINT", endpoint).env("HF_HOME", "home");
    command
        .envs(variables.iter().copied())
        .output()
        .unwrap()
        .into()
}

fn normalization(sandbox: &Sandbox, run: &str) -> [Vec<f32>; 2] {
    let run = RunFolder::open(sandbox.path(run)).unwrap();
    let normalization = run.preprocessing().normalization.clone();
    [normalization.mean, normalization.sd]
}

#[test]
fn the_config_gives_the_normalisation_for_both_libraries_names() {
    let sandbox = photos();
    let timm = stand_in(&sandbox, TIMM);
    let transformers = stand_in(&sandbox, TRANSFORMERS);
    let hub = Hub::serving(&[
        ("resnet18.ra4/model.safetensors", &timm),
        ("resnet18.ra4/config.json", HALVES.as_bytes()),
        ("resnet18.bare/model.safetensors", &timm),
        ("resnet-18/model.safetensors", &transformers),
        ("resnet-18/config.json", br#"{"model_type": "resnet", "hidden_act": "relu", "downsample_in_first_stage": false}"#),
        ("resnet-18/preprocessor_config.json", br#"{"image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5]}"#),
    ]);
    for (init, out) in [
        ("hf:o/resnet18.ra4", "timm"),
        ("hf:o/resnet-18", "transformers"),
        (
            "home/hub/models--o--resnet18.ra4/snapshots/c0ffee/model.safetensors",
            "file",
        ),
    ] {
        train(&sandbox, &hub.url, &[], init, out).succeeds();
        assert_eq!(normalization(&sandbox, out), [[0.5; 3]; 2]);
        assert!(
            sandbox.read(&format!("{out}/model.safetensors"))
                == sandbox.read("timm/model.safetensors")
        );
    }
    train(&sandbox, &hub.url, &[], "hf:o/resnet18.bare", "bare").succeeds();
    assert_eq!(
        normalization(&sandbox, "bare"),
        [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]
    );
}

#[test]
fn another_network_is_refused_before_its_weights_are_fetched() {
    let sandbox = photos();
    for (number, (config, want)) in [
        (r#"{"architecture": "resnetblur50"}"#, "resnetblur50"),
        (r#"{"architecture": "resnetaa50"}"#, "resnetaa50"),
        (r#"{"model_type": "detr"}"#, "model_type is \"detr\""),
        (
            r#"{"model_type": "resnet", "downsample_in_bottleneck": true}"#,
            "downsample_in_bottleneck",
        ),
        (
            r#"{"architecture": "resnet50", "mean": [0.5]}"#,
            "three numbers",
        ),
        ("<html>", "config.json is damaged"),
    ]
    .into_iter()
    .enumerate()
    {
        let hub = Hub::serving(&[(&format!("resnet50.{number}/config.json"), config.as_bytes())]);
        train(
            &sandbox,
            &hub.url,
            &[],
            &format!("hf:o/resnet50.{number}"),
            "run",
        )
        .fails(1, &[want]);
        assert!(!hub.requests().concat().contains("safetensors"));
    }
}

#[test]
fn redirects_are_followed_and_the_token_stays_with_the_hub() {
    let sandbox = photos();
    let weights = stand_in(&sandbox, TIMM);
    let storage = Hub::serving(&[
        ("resnet18/model.safetensors", &weights),
        ("resnet18/config.json", HALVES.as_bytes()),
    ]);
    let elsewhere = storage.url.clone();
    let hub = Hub::start(move |path, _| {
        let head = match (
            path.strip_prefix("/mirror/old/"),
            path.strip_prefix("/mirror/o/"),
        ) {
            (Some(rest), _) => format!("307 Moved\r\nLocation: /mirror/o/{rest}"),
            (_, Some(rest)) => format!("308 Moved\r\nLocation: {elsewhere}/o/{rest}"),
            _ => "404 Not Found".into(),
        };
        (head, Vec::new())
    });
    let endpoint = format!("{}/mirror/", hub.url);
    std::fs::create_dir(sandbox.path("home")).unwrap();
    sandbox.write("home/token", "stored\n");
    for (given, want) in [("", "stored"), ("given", "given")] {
        let variables = [
            ("HF_TOKEN", given),
            ("HF_HUB_CACHE", &format!("cache-{want}")),
        ];
        train(&sandbox, &endpoint, &variables, "hf:old/resnet18", want).succeeds();
        assert!(
            sandbox.read(&format!(
                "cache-{want}/models--old--resnet18/snapshots/c0ffee/model.safetensors"
            )) == weights
        );
        let with_token = |hub: &Hub| {
            hub.requests()
                .iter()
                .map(|request| request.contains(&format!("Bearer {want}")))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            [with_token(&hub), with_token(&storage)],
            [[true; 4], [false; 4]]
        );
    }
}

#[test]
fn what_is_here_is_used_without_the_network() {
    let sandbox = photos();
    let weights = stand_in(&sandbox, TIMM);
    let hub = Hub::serving(&[
        ("resnet18/model.safetensors", &weights),
        ("resnet18/config.json", HALVES.as_bytes()),
    ]);
    let offline = |init, out| train(&sandbox, &hub.url, &[("HF_HUB_OFFLINE", "1")], init, out);
    offline("hf:o/resnet18", "first").fails(1, &["HF_HUB_OFFLINE is set"]);
    assert!(hub.requests().is_empty());

    train(&sandbox, &hub.url, &[], "hf:o/resnet18", "first").succeeds();
    assert_eq!(hub.requests().len(), 4);
    train(&sandbox, &hub.url, &[], "hf:o/resnet18", "second").succeeds();
    offline("hf:o/resnet18", "third").succeeds();
    assert!(hub.requests().is_empty());
    assert_eq!(normalization(&sandbox, "third"), [[0.5; 3]; 2]);

    let cached = std::fs::read_dir(sandbox.path("home/hub/models--o--resnet18/snapshots"));
    for snapshot in cached.unwrap() {
        std::fs::remove_file(snapshot.unwrap().path().join("config.json")).unwrap();
    }
    let stderr = offline("hf:o/resnet18", "fourth").succeeds().stderr;
    assert!(
        stderr.contains("warning: the config.json of o/resnet18"),
        "{stderr}"
    );
}

#[test]
fn a_stale_token_a_rate_limit_and_a_tilde_stop_no_download() {
    let sandbox = photos();
    let weights = stand_in(&sandbox, TIMM);
    let first_request = OnceLock::new();
    let hub = Hub::start(move |path, request| {
        if first_request.get_or_init(Instant::now).elapsed().as_secs() < 2 {
            (
                "429 Too Many\r\nRateLimit: \"resolvers\";r=0;t=2".into(),
                Vec::new(),
            )
        } else if request.contains("Bearer") {
            ("401 Unauthorized".into(), Vec::new())
        } else {
            found(
                "c0ffee",
                if path.ends_with("json") {
                    HALVES.as_bytes()
                } else {
                    &weights
                },
            )
        }
    });
    let user = sandbox.path("user");
    std::fs::create_dir_all(user.join("hf")).unwrap();
    sandbox.write("user/hf/token", "stale");
    let variables = [("HOME", user.to_str().unwrap()), ("HF_HOME", "~/hf")];
    let stderr = train(&sandbox, &hub.url, &variables, "hf:o/resnet18", "run")
        .succeeds()
        .stderr;
    assert_eq!(stderr.matches("wait of 2 s").count(), 1, "{stderr}");
    assert!(hub.requests()[0].contains("Bearer stale"));
    assert!(user.join("hf/hub/models--o--resnet18").exists() && !sandbox.path("~").exists());
}

#[test]
fn cached_weights_keep_their_place_and_get_the_config_of_their_commit() {
    let sandbox = photos();
    let cached = "home/hub/models--o--resnet18";
    for folder in ["refs", "snapshots/old"] {
        std::fs::create_dir_all(sandbox.path(&format!("{cached}/{folder}"))).unwrap();
    }
    sandbox.write(&format!("{cached}/refs/main"), "old");
    sandbox.write(
        &format!("{cached}/snapshots/old/model.safetensors"),
        stand_in(&sandbox, TIMM),
    );
    let hub = Hub::start(|path, _| match path {
        "/o/resnet18/resolve/old/config.json" => found("old", HALVES.as_bytes()),
        _ => found("new", b"{}"),
    });
    train(&sandbox, &hub.url, &[], "hf:o/resnet18", "run").succeeds();
    assert_eq!(normalization(&sandbox, "run"), [[0.5; 3]; 2]);
    assert_eq!(sandbox.text(&format!("{cached}/refs/main")), "old");
    assert!(!hub.requests().concat().contains("safetensors"));
}

#[test]
#[ignore = "downloads 150 MB from the Hugging Face Hub"]
fn hub_models_of_timm_and_transformers_train_by_name() {
    let sandbox = photos();
    for (name, parameters) in [
        ("timm/resnet18.a1_in1k", 11_176_512 + 513 * 3),
        ("microsoft/resnet-50", 23_508_032 + 2049 * 3),
    ] {
        let flags = "--image-size 32 --batch 8 --epochs 1 --lr 0.001";
        let command = format!("train --data photos --init hf:{name} {flags} --out {name}");
        let stderr = sandbox.run(&command).succeeds().stderr;
        assert!(!stderr.contains("can't be fetched"), "{stderr}");
        assert_eq!(
            RunFolder::open(sandbox.path(name))
                .unwrap()
                .metrics()
                .parameters,
            parameters
        );
        assert_eq!(
            normalization(&sandbox, name),
            [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]
        );
    }
}
