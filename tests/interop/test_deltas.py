import json

import numpy as np
import pytest
import torch
import zstandard
from references import model_digest, raw
from safetensors import safe_open
from safetensors.torch import load_file, save_file


def decode_bf16(frames, sizes, base):
    """Decode one tensor as docs/deltas.md says."""

    def ordered(words):
        return words ^ ((words >> 15) * np.uint16(0x7FFF))

    tiles = []
    for number, size in enumerate(sizes):
        frame, frames = frames[:size], frames[size:]
        low, high = (
            np.frombuffer(zstandard.ZstdDecompressor().stream_reader(frame, read_across_frames=True).read(), np.uint8)
            .reshape(2, -1)
            .astype(np.uint16)
        )
        code = low | high << 8
        tiles.append(ordered(ordered(base[65536 * number :][: len(code)]) + ((code >> 1) ^ -(code & 1))))
    return np.concatenate(tiles).tobytes()


def test_an_exact_delta_is_small_and_can_be_decoded_from_its_description(gpudiff):
    weights = 0.02 * torch.randn(1000, 1001)
    base, tuned = weights.bfloat16(), (weights + 1e-4 * torch.randn_like(weights)).bfloat16()
    save_file({"w": base}, "base")
    save_file({"w": tuned}, "tuned")
    assert gpudiff("delta", "base", "tuned", "--exact", "-o", "d.safetensors")["bytes"] <= 0.29 * tuned.nbytes
    with safe_open("d.safetensors", "np") as file:
        metadata, frames = file.metadata(), file.get_tensor("frames").tobytes()
        (entry,) = json.loads(zstandard.decompress(file.get_tensor("index").tobytes()))["tensors"]
    assert (metadata["gpudiff.format"], metadata["gpudiff.tuned_digest"]) == (
        "exact-delta/1",
        model_digest({"w": ("BF16", tuned)}),
    )
    assert decode_bf16(frames, entry["frames"], np.frombuffer(raw(base), np.uint16)) == raw(tuned)


@pytest.mark.parametrize("kind", [[], ["--exact"]])
@pytest.mark.parametrize("has_head", ["base", "tuned"])
def test_a_head_on_one_side_only_is_restored_as_the_tuned_model_has_it(gpudiff, kind, has_head):
    models = {side: {"model.embed_tokens.weight": torch.randint(-99, 99, (8, 4)).float()} for side in ("base", "tuned")}
    models[has_head]["lm_head.weight"] = torch.randint(-99, 99, (8, 4)).float()
    for side, weights in models.items():
        save_file(weights, side)
    report = gpudiff("delta", "base", "tuned", "--align", "auto", *kind, "-o", "d.safetensors")
    assert report["removed"] == (["lm_head.weight"] if has_head == "base" else [])
    gpudiff("apply", "base", "d.safetensors", "-o", "restored.safetensors")
    torch.testing.assert_close(load_file("restored.safetensors"), models["tuned"], rtol=0, atol=0)


@pytest.mark.parametrize("kind", [[], ["--exact"]])
def test_a_delta_made_before_numpy_arrays_were_read_still_applies(gpudiff, kind):
    base, tuned = torch.arange(6.0), torch.arange(6.0) + 1
    torch.save({"w": base}, "as_it_was_read.pt")
    torch.save({"w": tuned}, "tuned.pt")
    gpudiff("delta", "as_it_was_read.pt", "tuned.pt", "-o", "d.safetensors", *kind)
    torch.save({"w": base, "means": np.ones(3)}, "base.pt")
    assert "NumPy" in gpudiff("apply", "base.pt", "d.safetensors", "-o", "out.pt")["warnings"][-1]
    assert torch.equal(torch.load("out.pt")["w"], tuned)
    torch.save({"w": tuned, "means": np.ones(3)}, "base.pt")
    assert "wrong base" in gpudiff("apply", "base.pt", "d.safetensors", "-o", "out.pt", status=2)
