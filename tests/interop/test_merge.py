"""Merges against NumPy, and in transformers."""

import os
import subprocess
from pathlib import Path

import merge_formulas
import numpy as np
import pytest
import sentencepiece
import tokenizers
import torch
from conftest import BINARY
from safetensors.torch import load_file, save_file
from test_alignment import LAYERS, convert, hugging_face_model
from test_folders import assert_same_weights, loaded, small_llama

FILES = [f"{name}.safetensors" for name in ("base", "a", "b", "c")]
RECIPES = [
    {"method": "linear"},
    {"method": "linear", "weights": [1, 0.3, -0.5, 2]},
    {"method": "slerp", "t": 0.3},
    {"method": "task_arithmetic", "weights": [1, -0.5, 0.25], "scale": 0.8},
    {"method": "ties"},
    {"method": "ties", "density": 0.2, "weights": [1, 0.5, 2], "scale": 1.5},
    {"method": "ties", "density": 0.95},
    {"method": "dare_linear", "density": 0.3, "weights": [1, 0.5, 2]},
    {"method": "dare_ties", "density": 0.6, "seed": 2**40},
]


def save_family(dtype):
    """In BF16 thousands of differences have the same magnitude, so the rule for ties decides."""
    base = {"wide": torch.randn(301, 700), "near": 1 + 0.01 * torch.randn(300), "one": torch.randn(())}
    fixed = {"frozen": torch.randn(999), "zeros": torch.zeros(9)}
    for i, path in enumerate(FILES):
        tuned = {name: x * (1 + 0.02 * i * torch.randn(x.shape)) for name, x in base.items()}
        tuned["far"] = torch.randn(70000)
        save_file({name: x.to(dtype) for name, x in (tuned | fixed).items()}, path)


def arguments_of(recipe):
    inputs = FILES[:2] if recipe["method"] == "slerp" else FILES
    options = [f"--{key}={','.join(map(str, x)) if isinstance(x, list) else x}" for key, x in recipe.items()]
    return inputs, [*options, *([] if recipe["method"] in ("linear", "slerp") else ["--base"]), *inputs]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("recipe", RECIPES, ids=str)
def test_each_method_gives_what_numpy_gives(gpudiff, recipe, dtype):
    save_family(dtype)
    inputs, arguments = arguments_of(recipe)
    gpudiff("merge", *arguments, "--dtype", "f32", "-o", "out.safetensors")
    models, found = [load_file(path) for path in inputs], load_file("out.safetensors")
    assert found.keys() == models[0].keys()
    for name, tensor in found.items():
        expected = merge_formulas.merge(name, [model[name].double().flatten().numpy() for model in models], **recipe)
        np.testing.assert_allclose(tensor.flatten().numpy(), expected, rtol=6e-8, atol=1e-12, err_msg=name)
    assert torch.equal(found["frozen"], models[0]["frozen"].float())


@pytest.mark.parametrize("recipe", [RECIPES[i] for i in (1, 2, 5, 8)], ids=str)
def test_threads_and_cpu_targets_change_no_byte(gpudiff, recipe):
    save_family(torch.float16)
    outputs = set()
    for threads, backend in enumerate(gpudiff("doctor")["backends"], 1):
        command = [BINARY, "merge", *arguments_of(recipe)[1], f"--threads={threads}", "--device", backend["device"]]
        target = {"GPUDIFF_CPU_TARGET": backend["description"]} if backend["device"] == "cpu" else {}
        subprocess.run([*command, "-o", "out.safetensors"], check=True, env=os.environ | target)
        outputs.add(Path("out.safetensors").read_bytes())
    assert len(outputs) == 1


def test_dares_masks_are_fair_and_independent():
    count = 1 << 18
    keys = [(0, 1, "w"), (1, 1, "w"), (0, 2, "w"), (0, 1, "v")]
    masks = [merge_formulas.dare_mask(*key, count, 0.3) for key in keys]
    shifted = [np.roll(masks[0], lag) for lag in (1, 2, 256, 4096, 65536)]
    assert np.mean(masks, axis=1) == pytest.approx(0.3, abs=4 * (0.21 / count) ** 0.5)
    assert np.abs(np.corrcoef(masks + shifted)[0, 1:]).max() < 4 / count**0.5


@pytest.mark.parametrize("family", LAYERS)
def test_a_model_merged_with_its_gguf_stays_itself(gpudiff, family):
    weights = hugging_face_model(family)
    save_file(weights, "m.safetensors")
    convert(weights, family.split()[0])
    assert gpudiff("merge", "m.safetensors", "m.gguf", "-o", "out.safetensors")["merged"] == len(weights)
    torch.testing.assert_close(load_file("out.safetensors"), weights, rtol=0, atol=3e-7)
    gpudiff("merge", "m.gguf", "m.safetensors", "-o", "out.safetensors")
    assert gpudiff("diff", "m.gguf", "out.safetensors", "--align", "none")["total"]["changed"] == 0


def test_transformers_loads_a_merge(gpudiff):
    models = [small_llama().bfloat16() for _ in range(2)]
    for name, model in zip("ab", models, strict=True):
        model.save_pretrained(name)
    gpudiff("merge", "a", "b", "--shard-size", "300kB", "-o", "out/")
    a, b = (model.state_dict() for model in models)
    assert_same_weights(loaded("out"), {name: (a[name].double() + b[name]) / 2 for name in a}, torch.bfloat16)


def test_the_libraries_tokenizer_files_are_compared_by_their_tokens(gpudiff):
    for folder in "ab":
        small_llama().save_pretrained(folder)
    text = ["the quick brown fox", "jumps over the lazy dog"]
    with Path("a/tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(text), model_writer=file, vocab_size=30)
    model = sentencepiece.SentencePieceProcessor("a/tokenizer.model")
    pieces = [(model.id_to_piece(i), model.get_score(i)) for i in range(30)]
    tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, 0)).save("b/tokenizer.json")
    assert not gpudiff("merge", "a", "b", "-o", "out/")["warnings"]
    tokenizers.Tokenizer(tokenizers.models.Unigram(pieces[:28] + pieces[:27:-1], 0)).save("b/tokenizer.json")
    assert f'id 28 is "{pieces[28][0]}" in a' in gpudiff("merge", "a", "b", "-o", "out/", status=2)
