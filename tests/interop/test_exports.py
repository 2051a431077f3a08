"""Other frameworks' containers, written by their own libraries."""

import io
import os
import pickle
import shutil
import tarfile
from pathlib import Path

import h5py
import ml_dtypes
import msgpack
import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import save_file
from tiny_models import passes, saved

RANDOM = np.random.default_rng(0)


def normal(*shape, dtype="f4"):
    return RANDOM.normal(size=shape).astype(dtype)


def assert_holds(gpudiff, path, arrays):
    save_file(
        {name: np.array(array, array.dtype.newbyteorder("="), order="C") for name, array in arrays.items()}, "plain"
    )
    assert gpudiff("diff", "plain", path, "--check", "--align=none")["identical"]


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed, 2, 5])
def test_numpy_arrays_in_any_order(gpudiff, write):
    arrays = {
        "rows": normal(300, 250),
        "columns": normal(250, 300).T,
        "big": normal(9, dtype=">f8"),
        "one": np.array(3),
    }
    with Path("file").open("wb") as file:
        write(file, **arrays) if callable(write) else pickle.dump(arrays, file, write)
    assert_holds(gpudiff, "file", arrays)


def test_what_holds_no_arrays_is_no_checkpoint_and_objects_are_unread(gpudiff):
    Path("plain.pkl").write_bytes(pickle.dumps({"numbers": [1, 2, 3]}))
    assert "without NumPy arrays" in gpudiff("inspect", "plain.pkl", status=2)
    np.savez("mixed.npz", w=normal(3), nested=np.array({"w": normal(3)}), words=np.array(["a"]))
    report = gpudiff("diff", "mixed.npz", "mixed.npz", "--max-rel-l2=0", status=1)
    assert {failure["name"] for failure in report["failures"]} == {"nested in A", "nested in B"}


@pytest.mark.parametrize("version", ["earliest", "v110"])
def test_hdf5_layouts_and_filters(gpudiff, version):
    with h5py.File("file.h5", "w", libver=(version, "v110")) as file:
        for i in range(12):
            file[f"layers/{i}/w"] = normal(5, 3, dtype=">f4" if i else "f2")
        file.create_dataset("chunked", data=normal(70, 50, 3), chunks=(16, 7, 2), maxshape=(None, 50, 3))
        file.create_dataset("packed", data=normal(300, 301), compression="gzip", shuffle=True, fletcher32=True)
        file.create_dataset("partly", (40, 40), "f4", chunks=(8, 8), fillvalue=2.5)[3:12] = 1
        file.create_dataset("never", (6,), "i4", fillvalue=7)
        file["flags"], file["one"] = np.array([True, False]), 3.5
        arrays = {}
        file.visititems(
            lambda name, item: arrays.update(
                {name.replace("/", "."): np.array(item[()])} if hasattr(item, "shape") else {}
            )
        )
    assert_holds(gpudiff, "file.h5", arrays)


def test_hdf5_opens_no_other_file_and_names_what_it_cannot_read(gpudiff):
    with h5py.File("other.h5", "w") as file:
        file["secret"] = normal(4)
    with h5py.File("file.h5", "w") as file:
        file["w"], file["link"] = normal(4), h5py.ExternalLink("other.h5", "secret")
        file.create_dataset("outside", (4,), "f4", external=[("other.h5", 0, 16)])
    report = gpudiff("inspect", "file.h5")
    assert ([one["name"] for one in report["models"][0]["tensors"]], report["unread"]) == (["w"], ["link", "outside"])
    with h5py.File("lzf.h5", "w") as file:
        file.create_dataset("w", data=np.zeros(999), compression="lzf")
    assert "h5repack" in gpudiff("inspect", "lzf.h5", status=2)
    with h5py.File("summed.h5", "w") as file:
        place = file.create_dataset("w", data=normal(99), fletcher32=True).id.get_chunk_info(0).byte_offset
    with Path("summed.h5").open("r+b") as file:
        file.seek(place)
        file.write(b"1234")
    assert "checksum" in gpudiff("stats", "summed.h5", status=2)
    os.truncate("other.h5", 900)
    assert "damaged" in gpudiff("inspect", "other.h5", status=2)


def test_a_keras_model_pairs_with_its_weights_in_torchs_order(gpudiff, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    monkeypatch.setenv("KERAS_HOME", "settings")
    import keras

    layers = [keras.layers.Conv2D(20, 3), keras.layers.Flatten(), keras.layers.Dense(24, dtype="bfloat16")]
    model = keras.Sequential([keras.Input((5, 5, 4)), *layers])
    for variable in model.weights:
        variable.assign(torch.randn(variable.shape))
    model.save("model.keras")
    kernel, shift, matrix, bias = (variable.value.detach() for variable in model.weights)
    torch.save(
        {"conv.weight": kernel.permute(3, 2, 0, 1), "conv.bias": shift, "fc.weight": matrix.T, "fc.bias": bias}, "m.pt"
    )
    assert passes(gpudiff, "m.pt", "model.keras")["same_weights"]


def test_flax_arrays_whole_and_in_chunks(gpudiff):
    def packed(array):
        return msgpack.ExtType(1, msgpack.packb([array.shape, array.dtype.name, array.tobytes()]))

    arrays = {"a.kernel": normal(300, 200), "a.bias": normal(4, dtype=ml_dtypes.bfloat16), "large": normal(6, 4)}
    chunks = {str(i): packed(part) for i, part in enumerate(np.array_split(arrays["large"].ravel(), 11))}
    large = {"__msgpack_chunked_array__": True, "shape": {"0": 6, "1": 4}, "chunks": chunks}
    tree = {"a": {"kernel": packed(arrays["a.kernel"]), "bias": packed(arrays["a.bias"])}, "large": large, "rate": 0.5}
    Path("flax_model.msgpack").write_bytes(msgpack.packb(tree))
    assert_holds(gpudiff, "flax_model.msgpack", arrays)
    Path("orbax").mkdir()
    Path("orbax/_CHECKPOINT_METADATA").write_text("{}")
    assert "Orbax" in gpudiff("inspect", "orbax", status=2)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_a_model_in_an_archive(gpudiff, kind):
    model = saved("LlamaForCausalLM", "whole")
    model.save_pretrained("packed/" + "long" * 30, max_shard_size="20KB")
    torch.save({"state": {0: {"exp_avg": torch.ones(3)}}}, "packed/optimizer.pt")
    path = shutil.make_archive("archive", kind, "packed")
    report = gpudiff("diff", "whole", path, "--check")
    assert report["identical"] and "optimizer.pt" in report["unread"]
    os.truncate(path, Path(path).stat().st_size // 2)
    assert gpudiff("audit", path, "--settle=0", status=1)["findings"][0]["rule"] == "unreadable"


def test_a_tar_without_weights_is_no_checkpoint(gpudiff):
    with tarfile.open("notes.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("notes.txt"), io.BytesIO())
    assert "only notes.txt" in gpudiff("inspect", "notes.tar", status=2)


def onnx_model(nodes, stored, outputs=()):
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    return helper.make_model(helper.make_graph(nodes, "graph", [], results, stored))


def test_onnx_tensors_wherever_and_however_they_are_stored(gpudiff):
    arrays = {kind: normal(3, 2, dtype=kind) for kind in ("f2", "f4", "f8")} | {"i8": np.array([-1, 2**40])}
    typed = [
        helper.make_tensor(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape, x.ravel())
        for name, x in arrays.items()
    ]
    arrays |= {"raw": normal(40, 30), "inner": normal(5), "alias": arrays["f4"]}
    constant = helper.make_node("Constant", [], ["inner"], value=numpy_helper.from_array(arrays["inner"]))
    loop = helper.make_node("Loop", [], ["out"], body=helper.make_graph([constant], "body", [], []))
    model = onnx_model(
        [loop, helper.make_node("Identity", ["f4"], ["alias"])], [*typed, numpy_helper.from_array(arrays["raw"], "raw")]
    )
    Path("export").mkdir()
    onnx.save(model, "export/model.onnx", save_as_external_data=True, location="data")
    assert_holds(gpudiff, "export", arrays)
    assert "export/data" in gpudiff("cast", "export/model.onnx", "-o", "x.pt", "--report=export/data", status=2)
    model.graph.initializer[-1].external_data[0].value = "../export/data"
    Path("export/model.onnx").write_bytes(model.SerializeToString())
    assert "../export/data" in gpudiff("inspect", "export", status=2)


@pytest.mark.parametrize(
    ("dtype", "shape", "scales", "settings"),
    [
        ("u1", (300, 250), (), {}),
        ("i1", (300, 250), (250,), {"axis": 1}),
        ("i1", (6, 4, 3, 3), (6,), {"axis": 0}),
        (ml_dtypes.int4, (64, 9), (4, 9), {"axis": 0, "block_size": 16}),
        (ml_dtypes.uint4, (9, 64), (9, 2), {"axis": 1, "block_size": 32}),
    ],
)
def test_onnx_codes_decode_as_the_reference_evaluator_decodes_them(gpudiff, dtype, shape, scales, settings):
    limits = ml_dtypes.iinfo(np.dtype(dtype))
    codes, zeros = (
        np.array(RANDOM.integers(limits.min, limits.max + 1, size)).astype(dtype) for size in (shape, scales)
    )
    stored = {"w": codes, "s": np.array(RANDOM.uniform(0.5, 1, scales), "f4"), "z": zeros}
    node = helper.make_node("DequantizeLinear", list(stored), ["y"], **settings)
    model = onnx_model([node], [numpy_helper.from_array(array, name) for name, array in stored.items()], ["y"])
    onnx.save(model, "model.onnx")
    save_file({"w": ReferenceEvaluator(model).run(None, {})[0]}, "plain")
    gpudiff("diff", "plain", "model.onnx", "--max-rel-l2=1e-7")


@pytest.mark.parametrize(
    ("name", "values", "status"),
    [
        ("fill", np.array(-np.inf, "f4"), 0),
        ("/encoder/Constant_3_output_0", np.triu(np.full((32, 32), -np.inf, "f4"), 1), 0),
        ("/encoder/lstm/ConstantOfShape_output_0", np.zeros((2, 1, 256), "f4"), 0),
        ("onnx::MatMul_12", np.zeros((32, 32), "f4"), 1),
        ("/encoder/Transpose_output_0", np.full((32, 32), np.nan, "f4"), 1),
    ],
)
def test_an_audit_tells_a_graphs_literals_from_its_weights(gpudiff, name, values, status):
    stored = [numpy_helper.from_array(normal(16, 16), "w"), numpy_helper.from_array(values, name)]
    onnx.save(onnx_model([], stored), "model.onnx")
    gpudiff("audit", "model.onnx", status=status)


def test_onnxruntimes_four_bit_matrices(gpudiff):
    fields, zeros, scales = RANDOM.integers(16, size=(5, 3, 16)), RANDOM.integers(16, size=(5, 4)), normal(5, 3)
    pack = lambda x: (x[..., ::2] | x[..., 1::2] << 4).astype("u1")  # noqa: E731
    stored = {"w_Q4": pack(fields), "w_scales": scales.ravel(), "w_zeros": pack(zeros).ravel()}
    node = helper.make_node("MatMulNBits", ["x", *stored], ["y"], K=48, N=5, bits=4, block_size=16)
    onnx.save(
        onnx_model([node], [numpy_helper.from_array(array, name) for name, array in stored.items()]), "model.onnx"
    )
    save_file({"w": ((fields - zeros[:, :3, None]) * scales[..., None]).astype("f4").reshape(5, 48)}, "plain")
    gpudiff("diff", "plain", "model.onnx", "--max-rel-l2=1e-7")


def test_an_export_is_no_rival_and_a_run_of_exports_is_audited(gpudiff):
    Path("run").mkdir()
    weights = normal(32, 32)
    for step in range(1, 5):
        weights = weights + 0.01 * normal(32, 32)
        np.savez(f"run/step-{step}.npz", w=weights * (np.nan if step == 4 else 1))
    assert gpudiff("audit", "run", status=1)["first_bad"] == "run/step-4.npz"
    save_file({"w": weights}, "run/weights.safetensors")
    report = gpudiff("diff", "run", "run/weights.safetensors", "--check")
    assert report["identical"] and not report["warnings"]
    gpudiff("audit", "run")


@pytest.mark.filterwarnings("ignore")
def test_a_scripted_lstm_has_each_weight_once_and_keeps_its_released_digest(gpudiff):
    model = torch.nn.LSTM(4, 6)
    torch.jit.save(torch.jit.script(model), "scripted.pt")
    torch.save(model.state_dict(), "state.pt")
    assert gpudiff("diff", "scripted.pt", "state.pt", "--check")["identical"]
    assert len(gpudiff("fingerprint", "scripted.pt", "--parts=stored")["models"][0]["tensors"]) == 8
