"""The recipes of docs/python.md, run as they stand there."""

import re

import gpudiff as package
import pytest
import torch
import torch.distributed as dist
from conftest import BINARY, ROOT
from tiny_models import saved
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor
from transformers import AutoModelForCausalLM


def run_recipe(heading, **names):
    code = re.search(rf"# {heading}.*?```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1]
    names |= {"gpudiff": package, "assert_same": package.testing.assert_same}
    exec(code, names)
    return names


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUDIFF_BINARY", str(BINARY))
    return saved("LlamaForCausalLM", "checkpoint", tie_word_embeddings=False)


def test_the_first_example(model, monkeypatch, capsys):
    monkeypatch.chdir(ROOT / "examples")
    run_recipe("Python")
    assert f"# {capsys.readouterr().out}" in (ROOT / "docs/python.md").read_text()


def test_after_loading(model):
    run_recipe("Did everything load")
    model.config.num_hidden_layers += 1
    model.config.save_pretrained("checkpoint")
    with pytest.raises(AssertionError, match="only in A"):
        run_recipe("Did everything load")


def test_frozen_layers(model):
    def train(model):
        tokens = torch.arange(8)[None]
        model(tokens, labels=tokens).loss.backward()
        torch.optim.SGD(model.parameters(), 0.1).step()

    model.model.requires_grad_(False)
    run_recipe("Is the frozen part frozen", model=model, train=train)
    model.model.norm.requires_grad_(True)
    with pytest.raises(AssertionError, match=r"model\.norm\.weight +another digest"):
        run_recipe("Is the frozen part frozen", model=model, train=train)


def sync_as(rank, meeting):
    dist.init_process_group("gloo", init_method=f"file://{meeting}", rank=rank, world_size=2)
    model = AutoModelForCausalLM.from_pretrained("checkpoint")
    model.model.norm.weight.data[0] += rank
    assert run_recipe("Does the server hold", model=model)["stale"] == ["model.norm.weight"] * rank
    dist.broadcast(model.model.norm.weight.data, 0)
    assert run_recipe("Does the server hold", model=model)["stale"] == []

    sharded = distribute_tensor(torch.ones(4, 2), init_device_mesh("cpu", (2,)), [Shard(0)])
    with pytest.raises(package.Error, match="sharded across ranks; gather"):
        package.stats({"w": sharded})
    dist.destroy_process_group()


def test_a_weight_sync_between_two_ranks(model, tmp_path):
    torch.multiprocessing.spawn(sync_as, (tmp_path / "meeting",), nprocs=2)
