#!/usr/bin/env python3
"""Hold each method of `gpudiff merge` to mergekit on seeded F32 models. Needs `pip install mergekit==0.1.5`.

mergekit draws DARE's masks from torch's generator. Here it is handed the masks that gpudiff drew.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import transformers
from mergekit import sparsify
from mergekit.config import MergeConfiguration
from mergekit.merge import run_merge
from mergekit.options import MergeOptions
from safetensors.torch import load_file

WEIGHTS = {"a": 0.7, "b": 0.4}
METHODS: dict[str, dict[str, float]] = {
    "linear": {},
    "slerp": {"t": 0.3},
    "task_arithmetic": {"scale": 0.8},
    "ties": {"density": 0.4, "scale": 1.2},
    "dare_linear": {"density": 0.4},
    "dare_ties": {"density": 0.4},
}
Weights = dict[str, torch.Tensor]


def save_models(folder: Path) -> None:
    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 640, "num_hidden_layers": 2, "num_attention_heads": 4}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, vocab_size=999))
    start = {name: x.clone() for name, x in model.state_dict().items()}
    for name in ("base", *WEIGHTS):
        model.load_state_dict({key: x + 0.005 * torch.randn(x.shape) for key, x in start.items()})
        model.save_pretrained(folder / name)


def by_gpudiff(binary: Path, folder: Path, method: str, weights: list[float]) -> Weights:
    command = [str(binary), "merge", *WEIGHTS, "--method", method, "-o", "ours/"]
    command += [f"--{key}={number}" for key, number in METHODS[method].items()]
    command += [] if method == "slerp" else ["--weights", ",".join(map(str, weights))]
    command += [] if method in ("linear", "slerp") else ["--base", "base"]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return dict(load_file(folder / "ours/model.safetensors"))


def by_mergekit(folder: Path, method: str) -> Weights:
    settings = {"lambda" if key == "scale" else key: number for key, number in METHODS[method].items()}
    models = [{"model": str(folder / name), "parameters": {"weight": weight}} for name, weight in WEIGHTS.items()]
    recipe: dict[str, Any] = {"merge_method": method, "models": models, "parameters": settings, "dtype": "float32"}
    if method != "linear":
        recipe["base_model"] = str(folder / ("a" if method == "slerp" else "base"))
    run_merge(MergeConfiguration(**recipe), str(folder / method), MergeOptions(copy_tokenizer=False, quiet=True))
    return {name: x for path in (folder / method).glob("*.safetensors") for name, x in load_file(path).items()}


def with_our_masks(binary: Path, folder: Path, method: str) -> Weights:
    """A merge in which one model has all the weight shows that model's mask."""
    base = load_file(folder / "base/model.safetensors")
    masks = {}
    for number, name in enumerate(WEIGHTS):
        alone = by_gpudiff(binary, folder, "dare_linear", [1e6 * (i == number) for i in range(len(WEIGHTS))])
        for key, x in load_file(folder / name / "model.safetensors").items():
            masks[(x - base[key]).numpy().tobytes()] = (alone[key] != base[key]).float()
    real = sparsify.bernoulli

    def bernoulli(difference: torch.Tensor, *arguments: Any, **options: Any) -> Any:
        with mock.patch("torch.bernoulli", return_value=masks[difference.numpy().tobytes()]):
            return real(difference, *arguments, **options)

    with mock.patch.object(sparsify, "bernoulli", bernoulli):
        return by_mergekit(folder, method)


def main() -> int:
    binary = Path(sys.argv[1] if len(sys.argv) > 1 else "build/gpudiff").resolve()
    worst = 0.0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_models(folder)
        for method in METHODS:
            theirs = with_our_masks(binary, folder, method) if "dare" in method else by_mergekit(folder, method)
            ours = by_gpudiff(binary, folder, method, list(WEIGHTS.values()))
            error = max(float((ours[key] - theirs[key]).abs().max()) for key in ours.keys() | theirs.keys())
            print(f"{method}: the largest difference is {error:.2g}")
            worst = max(worst, error)
    return 0 if worst <= 1e-5 else 1


if __name__ == "__main__":
    sys.exit(main())
