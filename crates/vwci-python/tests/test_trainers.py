"""The adapters for Transformers and Lightning."""

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from transformers import BertConfig, BertForSequenceClassification, BertForTokenClassification, TrainingArguments

from loops import adam, loader, network, nll
from vwci.lightning import VWCICallback
from vwci.transformers import VWCITrainer


def texts(count, seed, each_token=False):
    tokens = torch.randint(30, (count, 6), generator=torch.Generator().manual_seed(seed))
    labels = tokens % 3 if each_token else (tokens[:, 0] + (tokens.sum(1) % 4 == 0)) % 3
    return [{"input_ids": row, "labels": label} for row, label in zip(tokens, labels, strict=True)]


def trainer(kind=BertForSequenceClassification, config=None, **data):
    torch.manual_seed(0)
    sizes = {"vocab_size": 30, "hidden_size": 32, "num_hidden_layers": 1, "intermediate_size": 64}
    model = kind(BertConfig(**sizes, num_attention_heads=2, num_labels=3, **config or {}))
    settings = {"learning_rate": 0.005, "max_steps": 160, "save_steps": 115, "gradient_accumulation_steps": 2}
    arguments = TrainingArguments("out", use_cpu=True, report_to="none", disable_tqdm=True, **settings)
    return VWCITrainer(model, arguments, **data)


def test_transformers_ends_calibrated_and_resumes():
    data = {"train_dataset": texts(64, 0), "eval_dataset": texts(40, 1)}
    whole = trainer(**data)
    whole.train()
    assert torch.load("out/checkpoint-115/vwci.pt")["_extra_state"]["guide"]["gap"] > 0.6
    saved = BertForSequenceClassification.from_pretrained("out/checkpoint-160")
    torch.testing.assert_close(saved.state_dict(), whole.model.state_dict())
    found = whole.predict(data["eval_dataset"])
    logits, labels = torch.tensor(found.predictions), torch.tensor(found.label_ids)
    losses = [torch.nn.functional.cross_entropy(logits * scale, labels) for scale in (1, 0.95, 1.05)]
    assert losses[0] == min(losses)

    resumed = trainer(**data)
    resumed.train("out/checkpoint-115")
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict())


def test_transformers_holds_rows_out_and_labels_tokens():
    tokens = trainer(BertForTokenClassification, train_dataset=texts(100, 0, each_token=True))
    tokens.train()
    assert len(tokens.train_dataset) == 90
    assert tokens.evaluate(texts(20, 1, each_token=True))["eval_loss"] < 0.1
    with pytest.raises(ValueError, match="one true class"):
        trainer(config={"problem_type": "multi_label_classification"})


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = network()

    def forward(self, inputs):
        return self.layers(inputs)

    def training_step(self, batch):
        # Lightning's checkpoints don't hold the generator.
        torch.manual_seed(self.global_step)
        return self.vwci(*batch)

    def validation_step(self, batch):
        self.log("loss", self.vwci(*batch))

    def configure_optimizers(self):
        return adam(self)


def fit(epochs, checkpoint=None):
    module, callbacks = (
        Module(),
        [VWCICallback(), ModelCheckpoint(".", filename="{epoch}", enable_version_counter=False)],
    )
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    fitting = lightning.Trainer(accelerator="cpu", max_epochs=epochs, callbacks=callbacks, **quiet)
    fitting.fit(module, loader(512, 0), loader(200, 1), ckpt_path=checkpoint)
    return module


def test_lightning_ends_calibrated_and_resumes():
    fit(16)
    resumed, whole = fit(20, "epoch=15.ckpt"), fit(20)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())
    torch.testing.assert_close(Module.load_from_checkpoint("epoch=19.ckpt").state_dict(), whole.state_dict())
    assert nll(whole) < 1.02 * min(nll(whole, temperature) for temperature in (0.8, 1.2, 1.5, 2))
