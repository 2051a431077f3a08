"""`lineage` on models that torch really trained, with torch's own distances as the reference."""

import re
import subprocess
from pathlib import Path

import gguf
import pytest
import torch
from conftest import BINARY
from fixtures import gguf_files
from safetensors.torch import load_file, save_file
from trained_registry import blend, cast, new_model, trained, write_registry


def as_edges(truth):
    return {(pair if directed else frozenset(pair)): (kind, directed) for pair, (kind, directed) in truth.items()}


def edges_in(report):
    return as_edges({(Path(e["a"]).stem, Path(e["b"]).stem): (e["kind"], e["directed"]) for e in report["edges"]})


def merges_in(report):
    return {
        Path(merge["path"]).stem: {Path(one["path"]).stem: one["weight"] for one in merge["parents"]}
        for merge in report["merges"]
    }


def lineage_of(gpudiff, **states):
    Path("models").mkdir(exist_ok=True)
    for name, state in states.items():
        save_file(state if isinstance(state, dict) else state.state_dict(), f"models/{name}.safetensors")
    return gpudiff("lineage", "models")


TUNE = ("fine_tune", False)
MERGE = ("merge", True)


@pytest.fixture(scope="module")
def family():
    base = trained(new_model(0, layers=4), 1, steps=40, rate=2e-3)
    return base, trained(base, 5), trained(base, 7)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_trained_registry_has_its_true_tree(gpudiff, seed):
    truth = write_registry("models", seed)
    report = gpudiff("lineage", "models")
    assert edges_in(report) == as_edges(truth)
    assert merges_in(report) == {"soup": pytest.approx({"za": 0.3, "zb": 0.7}, abs=0.001)}
    assert report["duplicate_bytes"] == Path("models/zz_final_v2.pt").stat().st_size

    names = [Path(model["path"]).stem for model in report["models"]]
    origins = [{"half": "x", "zz_final_v2": "y", "soup": "z"}.get(name, name[0]) for name in names]
    assert len({(origin, model["family"]) for origin, model in zip(origins, report["models"], strict=True)}) == 3
    assert {model["family"] for model in report["models"]} == {1, 2, 3}

    def vector(model):
        path = Path(model["path"])
        state = load_file(path / "model.safetensors" if path.is_dir() else path)
        return torch.cat([state[name].double().flatten() for name in sorted(state)])

    vectors = [vector(model) for model in report["models"][:-1]]
    for a, row in zip(vectors, report["distances"], strict=False):
        assert row[:-1] == pytest.approx([((b - a).norm() / a.norm()).item() for b in vectors], rel=0.15)


def test_a_renamed_and_transposed_fine_tune_is_found_by_content(gpudiff, family):
    base, a, _ = family
    exported = {f"w{i}": x.t().contiguous() for i, x in enumerate(a.state_dict().values())}
    report = lineage_of(gpudiff, base=base, export=exported, other=new_model(9))
    assert edges_in(report) == as_edges({("base", "export"): TUNE})
    exact = gpudiff("diff", "models/base.safetensors", "models/export.safetensors")["total"]["rel_l2"]
    assert report["distances"][0][1] == pytest.approx(exact, rel=0.15)
    assert report["distances"][1][2] is None


def test_a_model_of_some_layers_is_a_subset(gpudiff, family):
    base, a, b = family
    small = new_model(3)
    kept = {name: x for name, x in base.state_dict().items() if not re.search(r"layers\.[12]\.", name)}
    small.load_state_dict({name.replace("layers.3", "layers.1"): x for name, x in kept.items()})
    small = trained(small, 13)
    report = lineage_of(gpudiff, base=base, a=a, b=b, small=small, smaller_tune=trained(small, 17))
    truth = {("base", "a"): TUNE, ("base", "b"): TUNE, ("base", "small"): ("subset", False)}
    assert edges_in(report) == as_edges(truth | {("small", "smaller_tune"): TUNE})
    assert next(edge["rel_l2"] for edge in report["edges"] if edge["kind"] == "subset") < 0.2


def test_merges_of_the_same_parents_and_their_children_keep_apart(gpudiff, family):
    base, a, b = family
    even = new_model(0, layers=4)
    even.load_state_dict(blend((0.5, a), (0.5, b)))
    c = trained(base, 19)
    report = lineage_of(
        gpudiff,
        base=base,
        a=a,
        b=b,
        c=c,
        even=even,
        narrow=cast(blend((0.2, a), (0.8, b)), torch.bfloat16),
        three=blend((0.5, a), (0.3, b), (0.2, c)),
        child=trained(even, 23, steps=4),
    )
    merges = {"even": {"a": 0.5, "b": 0.5}, "narrow": {"a": 0.2, "b": 0.8}, "three": {"a": 0.5, "b": 0.3, "c": 0.2}}
    assert merges_in(report) == {name: pytest.approx(weights, abs=0.01) for name, weights in merges.items()}
    truth = {(parent, name): MERGE for name, weights in merges.items() for parent in weights}
    truth |= {("base", name): TUNE for name in "abc"} | {("even", "child"): TUNE}
    assert edges_in(report) == as_edges(truth)


def test_copies_in_other_types_hang_under_their_source(gpudiff, family):
    base, a, _ = family
    half = cast(a.state_dict(), torch.bfloat16)
    Path("models").mkdir()
    for kind in ("Q8_0", "Q4_0"):
        writer = gguf.GGUFWriter(f"models/{kind}.gguf", "llama")
        for i, x in enumerate(base.state_dict().values()):
            stored = gguf.GGMLQuantizationType[kind if x.ndim > 1 else "F32"]
            writer.add_tensor(f"t{i}", gguf.quantize(x.numpy(), stored), raw_dtype=stored)
        gguf_files.finish(writer)
    report = lineage_of(
        gpudiff, base=base, a=a, half=half, wide=cast(half, torch.float32), f16=cast(a.state_dict(), torch.float16)
    )
    truth = {("base", kind): ("quantized", True) for kind in ("Q8_0", "Q4_0")} | {("base", "a"): TUNE}
    truth |= {("a", "half"): ("cast", True), ("a", "f16"): ("cast", True), ("half", "wide"): ("cast", False)}
    assert edges_in(report) == as_edges(truth)


def test_a_merges_record_names_its_parents_where_no_sum_would(gpudiff, family):
    lineage_of(gpudiff, **dict(zip(("base", "a", "b"), family, strict=True)))
    inputs = [f"models/{name}.safetensors" for name in ("base", "a", "b")]
    gpudiff("merge", "--method=dare_ties", "--density=0.5", "--base", *inputs, "-o", "models/dare.safetensors")
    report = gpudiff("lineage", "models")
    truth = {(name, "dare"): MERGE for name in ("base", "a", "b")} | {("base", "a"): TUNE, ("base", "b"): TUNE}
    assert edges_in(report) == as_edges(truth)


def test_the_page_draws_the_tree_and_the_map(gpudiff, family):
    base, a, b = family
    lineage_of(gpudiff, base=base, a=a, b=b, soup=blend((0.3, a), (0.7, b)))
    gpudiff("lineage", "models", "--report", "page.html")
    command = ["chromium", "--headless", "--no-sandbox", "--user-data-dir=profile", "--dump-dom", "page.html"]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    tree, heat_map = re.findall(r"<svg role.*?</svg>", page)
    assert (tree.count("<circle"), tree.count('stroke-dasharray="3 3"'), heat_map.count("<rect")) == (4, 2, 16)
    assert "merge of 0.70 models/b.safetensors + 0.30 models/a.safetensors" in tree


def test_the_text_is_a_tree(gpudiff, family):
    base, a, b = family
    lineage_of(gpudiff, base=base, a=a, b=b, copy=a)
    lines = subprocess.check_output([BINARY, "lineage", "."], cwd="models", text=True).splitlines()
    assert lines[0].startswith("4 models in 1 family; 1 duplicate holds ")
    assert [re.sub(r"\.safetensors.*", "", line[10:]) for line in lines[-4:]] == [
        "./base",
        "├─ ./a",
        "│  └─ ./copy",
        "└─ ./b",
    ]
