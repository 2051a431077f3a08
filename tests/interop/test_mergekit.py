"""Each method of `gpudiff merge` against mergekit, on seeded F32 models."""

from pathlib import Path
from unittest import mock

import pytest
import torch
import transformers
from mergekit import sparsify
from mergekit.config import MergeConfiguration
from mergekit.merge import run_merge
from mergekit.options import MergeOptions
from safetensors.torch import load_file

WEIGHTS = {"a": 0.7, "b": 0.4}
METHODS = {
    "linear": {},
    "slerp": {"t": 0.3},
    "task_arithmetic": {"scale": 0.8},
    "ties": {"density": 0.4, "scale": 1.2},
    "dare_linear": {"density": 0.4},
    "dare_ties": {"density": 0.4},
}


def save_models():
    sizes = {"hidden_size": 128, "intermediate_size": 640, "num_hidden_layers": 2, "num_attention_heads": 4}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, vocab_size=999))
    start = {name: x.clone() for name, x in model.state_dict().items()}
    for name in ("base", *WEIGHTS):
        model.load_state_dict({key: x + 0.005 * torch.randn(x.shape) for key, x in start.items()})
        model.save_pretrained(name)


def by_gpudiff(gpudiff, method, weights):
    options = [f"--{key}={number}" for key, number in METHODS[method].items()]
    options += [] if method == "slerp" else ["--weights", ",".join(map(str, weights))]
    options += [] if method in ("linear", "slerp") else ["--base", "base"]
    gpudiff("merge", *WEIGHTS, "--method", method, *options, "-o", "ours/")
    return load_file("ours/model.safetensors")


def by_mergekit(method):
    settings = {"lambda" if key == "scale" else key: number for key, number in METHODS[method].items()}
    models = [{"model": str(Path(name).resolve()), "parameters": {"weight": x}} for name, x in WEIGHTS.items()]
    recipe = {"merge_method": method, "models": models, "parameters": settings, "dtype": "float32"}
    if method != "linear":
        recipe["base_model"] = str(Path("a" if method == "slerp" else "base").resolve())
    run_merge(MergeConfiguration(**recipe), "theirs", MergeOptions(copy_tokenizer=False, quiet=True))
    return {name: x for path in Path("theirs").glob("*.safetensors") for name, x in load_file(path).items()}


def with_our_masks(gpudiff, method):
    """mergekit draws DARE's masks from torch's generator. A merge in which one model has all the weight shows ours."""
    base = load_file("base/model.safetensors")
    masks = {}
    for number, name in enumerate(WEIGHTS):
        alone = by_gpudiff(gpudiff, "dare_linear", [1e6 * (i == number) for i in range(len(WEIGHTS))])
        for key, x in load_file(f"{name}/model.safetensors").items():
            masks[(x - base[key]).numpy().tobytes()] = (alone[key] != base[key]).float()
    real = sparsify.bernoulli

    def bernoulli(difference, *arguments, **options):
        with mock.patch("torch.bernoulli", return_value=masks[difference.numpy().tobytes()]):
            return real(difference, *arguments, **options)

    with mock.patch.object(sparsify, "bernoulli", bernoulli):
        return by_mergekit(method)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_gives_what_mergekit_gives(gpudiff, method):
    save_models()
    theirs = with_our_masks(gpudiff, method) if "dare" in method else by_mergekit(method)
    torch.testing.assert_close(by_gpudiff(gpudiff, method, WEIGHTS.values()), theirs, rtol=0, atol=1e-6)
