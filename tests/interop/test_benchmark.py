"""The benchmark is fair only if its torch versions work out what gpudiff does."""

from pathlib import Path

import gguf
import pytest
import torch
from benchmarks import in_torch, packed, q4_k, storage_orders
from benchmarks.processes import BUILD, Contender
from benchmarks.run import Settings
from references import raw
from safetensors.torch import load_file, save_file

FILES = ["step-1.safetensors", "step-2.safetensors"]


@pytest.fixture
def pair(gpudiff):
    base = {"large": torch.randn(3, in_torch.PIECE - 5), "small": torch.randn(7, 5)}
    for step, path in enumerate(FILES):
        save_file({name: (0.02 * x + 0.001 * step * torch.randn(x.shape)).bfloat16() for name, x in base.items()}, path)


def assert_same_figures(tensors, expected):
    assert {entry["name"] for entry in tensors} == expected.keys()
    for entry in tensors:
        figures = expected[entry["name"]]
        assert {key: entry[key] for key in figures} == pytest.approx(figures, rel=1e-9, abs=1e-12)


@pytest.mark.usefixtures("pair")
def test_torch_versions_give_the_same_figures(gpudiff):
    differences = gpudiff("diff", *FILES)["tensors"]
    assert_same_figures(differences, in_torch.diff(*FILES))
    models = gpudiff("stats", *FILES)["models"]
    for model, expected in zip(models, in_torch.stats(*FILES), strict=True):
        assert_same_figures(model["tensors"], expected)
    last = [a | b for a, b in zip(models[1]["tensors"], differences, strict=True)]
    assert_same_figures(last, in_torch.audit(*FILES)[1])
    found = gpudiff("fingerprint", FILES[0])["models"][0]["sigmoid_sum"]
    assert found == pytest.approx(in_torch.fingerprint(FILES[0]), abs=1e-3)


@pytest.mark.usefixtures("pair")
def test_torch_versions_write_the_same_delta_and_see_the_same_structure(gpudiff):
    gpudiff("delta", *FILES, "--dtype", "bf16", "-o", "delta.safetensors")
    in_torch.delta(*FILES, "delta.raw")
    delta = load_file("delta.safetensors")
    assert Path("delta.raw").read_bytes() == raw(delta["large"]) + raw(delta["small"])
    save_file({"large": delta["large"]}, "part.safetensors")
    assert in_torch.structure(FILES[0], "part.safetensors") == {("small", "BF16", (7, 5))}


@pytest.mark.usefixtures("pair")
def test_a_release_is_timed_only_on_the_jobs_that_it_has():
    settings = Settings(Path(), 2, "cpu", 1, None, BUILD / "gpudiff", no_torch=True)
    assert settings.released(Contender(["new", "diff", *FILES])).command == [str(BUILD / "gpudiff"), "diff", *FILES]
    assert settings.released(Contender(["new", "a-later-op", *FILES])) is None


@pytest.mark.parametrize("form", packed.FORMS)
def test_packed_forms_are_the_base_model_rounded(gpudiff, form):
    # Columns differ in size, so a weight in the wrong place or group is far off.
    weights = {"up_proj.weight": torch.randn(256, 384) * (1 + torch.rand(384)), "norm.weight": torch.randn(384)}
    save_file({name: x.bfloat16() for name, x in weights.items()}, "base.safetensors")
    report = gpudiff("diff", "base.safetensors", packed.folder_of(form, Path("base.safetensors")))
    errors = {entry["name"]: entry["rel_l2"] for entry in report["tensors"]}
    assert errors == {"norm.weight": 0, "up_proj.weight": pytest.approx(0.026 if form == "fp8" else 0.11, rel=0.2)}
    assert report["only_in_b"] == []


def test_the_q4_k_input_is_its_model_rounded():
    weights = 0.02 * torch.randn(64, 512, generator=torch.Generator().manual_seed(0))
    restored = gguf.dequantize(q4_k.quantize(weights.numpy()), gguf.GGMLQuantizationType.Q4_K)
    # Fifteen steps across the 4.1 standard deviations that 32 normal values span.
    assert (torch.from_numpy(restored) - weights).norm() / weights.norm() == pytest.approx(4.1 / 15 / 12**0.5, rel=0.1)


def test_both_storage_orders_hold_the_same_tensor(gpudiff):
    weight = torch.randn(4200, 4224).bfloat16()  # More than one tile each way.
    save_file({"w": weight}, "whole.safetensors")
    torch.save({"w": weight.t().contiguous().t()}, "turned.pt")
    storage_orders.save_split(weight, 1, Path("by-columns"))
    assert len(list(Path("by-columns").glob("*.distcp"))) == storage_orders.RANKS
    for other in ("turned.pt", "by-columns"):
        assert gpudiff("diff", "whole.safetensors", other, "--check")["identical"]


def test_serial_share_inverts_amdahls_law():
    # One second alone and eight shared among four threads.
    assert Contender([], seconds=[1 + 8 / 4], cpu_seconds=[1 + 8]).serial_share(4) == pytest.approx(1 / 9)
