import zipfile
from pathlib import Path

import pytest
import torch
from fixtures import dcp_folder, gguf_files, torch_files
from references import assert_same_tensors, assert_statistics, raw
from safetensors.torch import load_file, save_file
from test_safetensors import model_of_every_dtype


@pytest.mark.parametrize("name", ["out.pt", "out.ckpt"])
@pytest.mark.parametrize("mmap", [False, True])
def test_torch_loads_what_is_written(gpudiff, name, mmap):
    weights = model_of_every_dtype() | {
        "é": torch.zeros(0, 3),
        "scalar": torch.tensor(1.5),
        "cube": torch.randn(2, 3, 4),
    }
    save_file(weights, "m.safetensors", {"title": "x"})
    gpudiff("cast", "m.safetensors", "-o", name)
    loaded = torch.load(name, weights_only=True, mmap=mmap)
    if name.endswith(".ckpt"):
        tensors = loaded.pop("state_dict")
        assert loaded == {"title": "x", "epoch": 0, "global_step": 0, "pytorch-lightning_version": "1.6.0"}
        loaded = tensors
    assert_same_tensors(loaded, weights)
    assert zipfile.ZipFile(name).testzip() is None


def test_torch_loads_a_file_past_4_gib(gpudiff):
    row = torch.randint(0, 256, (4099,), dtype=torch.uint8)
    torch.save({"huge": row.expand(2**20, -1), "last": row[:7]}, "small.pt")
    gpudiff("cast", "small.pt", "-o", "large.pt")
    try:
        assert Path("large.pt").stat().st_size > 2**32
        loaded = torch.load("large.pt", weights_only=True, mmap=True)
        assert torch.equal(loaded["huge"][-1], row)
        assert torch.equal(loaded["last"], row[:7])
        # More than 2^32 elements in one tensor, read back through ZIP64.
        found = gpudiff("stats", "large.pt")["models"][0]["tensors"][0]
        assert (found["count"], found["zeros"]) == (4099 * 2**20, (row == 0).sum() * 2**20)
        assert found["mean"] == pytest.approx(row.double().mean().item(), rel=1e-12)
    finally:
        Path("large.pt").unlink()


def test_large_views_equal_their_copies_also_when_deflated(gpudiff):
    base = torch.randn(1500, 1100)
    pairs = torch.view_as_complex(torch.randn(9, 2))
    views = {"t": base.t(), "rows": base[700:], "steps": base[::3, 5::2], "negated": pairs.conj().imag}
    views |= {"fp8": base.to(torch.float8_e4m3fn).t(), "plain": base.double()}
    torch.save(views, "views.pt")
    torch_files.deflate(Path("views.pt"), Path("deflated.pt"))
    for name in ("views.pt", "deflated.pt"):
        gpudiff("cast", name, "-o", "out.safetensors")
        assert_same_tensors(load_file("out.safetensors"), torch_files.dense(views))


def test_packed_f4_survives_both_containers(gpudiff):
    packed = torch.randint(0, 256, (3, 5), dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    torch.save({"w": packed}, "in.pt")
    gpudiff("cast", "in.pt", "-o", "middle.safetensors")
    gpudiff("cast", "middle.safetensors", "-o", "out.pt")
    for found in (load_file("middle.safetensors")["w"], torch.load("out.pt")["w"]):
        assert (found.shape, raw(found)) == (packed.shape, raw(packed))


def test_a_save_from_three_ranks_is_put_together(gpudiff):
    weights = {f"model.layers.{i}.w": torch.randn(401, 302) for i in range(2)} | {
        "tiny": torch.randn(2),
        "norm": torch.ones(()),
    }
    dcp_folder.save(weights, Path("dcp"), ranks=3)
    assert gpudiff("cast", "dcp", "-o", "out.safetensors")["models"][0]["format"] == "dcp"
    assert_same_tensors(load_file("out.safetensors"), weights)


def test_statistics_of_every_block_type_match_the_reference_values(gpudiff):
    """The values are gguf-py's, or those of gguf_files.decode_other for the types that gguf-py cannot decode."""
    expected = gguf_files.write_blocks(Path("m.gguf"), 256 * 300)
    tensors = gpudiff("stats", "m.gguf")["models"][0]["tensors"]
    assert {found["dtype"] for found in tensors} == expected.keys()
    for found in tensors:
        assert_statistics(found, expected[found["name"]])
