#!/usr/bin/env python3
"""Write tests/fixtures/exports with the real libraries: small files from which the fuzzers start."""

import io
import pickle
import tarfile
from pathlib import Path
from typing import Any

import h5py
import msgpack
import numpy as np
import onnx
from onnx import helper, numpy_helper
from safetensors.numpy import save

FOLDER = Path(__file__).resolve().parent.parent / "tests/fixtures/exports"
MATRIX = np.arange(24, dtype="f4").reshape(4, 6) / 8


def write_onnx() -> None:
    arrays: dict[str, Any] = {"w": MATRIX, "codes": MATRIX.astype("i1"), "scale": MATRIX[0], "zero": np.zeros(6, "i1")}
    stored = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    stored.append(helper.make_tensor("typed", onnx.TensorProto.INT64, [3], [1, -2, 300]))
    branch = helper.make_graph([helper.make_node("Constant", [], ["c"], value=stored[0])], "branch", [], [])
    nodes = [
        helper.make_node("DequantizeLinear", ["codes", "scale", "zero"], ["decoded"], axis=1),
        helper.make_node("Identity", ["w"], ["alias"]),
        helper.make_node("If", ["flag"], ["chosen"], then_branch=branch, else_branch=branch),
    ]
    onnx.save(helper.make_model(helper.make_graph(nodes, "graph", [], [], stored)), FOLDER / "model.onnx")


def write_hdf5() -> None:
    for version in ("earliest", "v110"):
        with h5py.File(FOLDER / f"{version}.h5", "w", libver=(version, "v110")) as file:
            file["layer/plain"] = MATRIX
            file.create_dataset("packed", data=MATRIX, chunks=(3, 4), compression="gzip", shuffle=True, fletcher32=True)


def write_archives() -> None:
    content = save({"w": MATRIX})
    member = tarfile.TarInfo("a" * 101 + "/model.safetensors")
    member.size = len(content)
    with tarfile.open(FOLDER / "model.tar", "w") as plain, tarfile.open(FOLDER / "model.tar.gz", "w:gz") as packed:
        for archive in (plain, packed):
            archive.addfile(member, io.BytesIO(content))


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    write_onnx()
    write_hdf5()
    write_archives()
    np.save(FOLDER / "array.npy", np.asfortranarray(MATRIX.astype(">f8")))
    np.savez_compressed(FOLDER / "arrays.npz", rows=MATRIX, columns=MATRIX.T)
    (FOLDER / "arrays.pkl").write_bytes(pickle.dumps({"w": MATRIX, "list": [MATRIX.T]}, 5))
    array = msgpack.ExtType(1, msgpack.packb([MATRIX.shape, "float32", MATRIX.tobytes()]))
    chunked = {"__msgpack_chunked_array__": True, "shape": {"0": 48}, "chunks": {"0": array, "1": array}}
    (FOLDER / "state.msgpack").write_bytes(msgpack.packb({"params": {"kernel": array, "large": chunked}, "step": 3}))


if __name__ == "__main__":
    main()
