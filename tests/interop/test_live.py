"""Inputs that are in this process's memory. Where there is a GPU, the tests that take `device` run on it too."""

import copy
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import gpudiff as package
import numpy as np
import peft
import pytest
import torch
from conftest import BINARY, ROOT
from gpudiff.testing import assert_same
from safetensors.torch import save_file
from tiny_models import build

CLASSES = [
    *("LlamaForCausalLM", "Qwen2ForCausalLM", "MixtralForCausalLM", "GPT2LMHeadModel", "Phi3ForCausalLM"),
    *("BertForMaskedLM", "T5ForConditionalGeneration", "WhisperForConditionalGeneration", "ViTModel", "CLIPModel"),
    *("Gemma2ForCausalLM", "ResNetForImageClassification"),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUDIFF_BINARY", str(BINARY))
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    return request.param


def tensors_in(report):
    return report["models"][0]["tensors"]


def saved_copy(state, path="saved.safetensors"):
    save_file({name: x.detach().cpu().contiguous().clone() for name, x in state.items()}, path)
    return path


def nudge(tensor):
    with torch.no_grad():
        tensor[(-1,) * tensor.ndim] += 1


@pytest.mark.parametrize("class_name", CLASSES)
def test_a_live_model_gives_the_figures_of_its_saved_copy(class_name, device):
    other = build(class_name).to(torch.bfloat16)
    other.save_pretrained("other")
    model = copy.deepcopy(other).to(device)
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.01 * torch.randn_like(weight)
    model.save_pretrained("saved")
    assert_same(model, "saved")
    assert_same("saved", model)
    assert_same(package.fingerprint(model), "saved")
    assert_same(package.fingerprint("saved"), model)
    assert_same(package.fingerprint(model), package.fingerprint("saved"))
    assert package.diff(model, "other")["total"] == pytest.approx(package.diff("saved", "other")["total"], rel=1e-9)
    live, saved = package.stats(model), package.stats("saved")
    assert sum(one["count"] for one in tensors_in(live)) == sum(one["count"] for one in tensors_in(saved))
    by_name = {one["name"]: one for one in tensors_in(saved)}
    assert all(by_name.get(one["name"], one)["median"] == one["median"] for one in tensors_in(live))

    name, weight = max(model.named_parameters(), key=lambda item: item[1].ndim)
    nudge(weight)
    report = package.diff(model, "saved", check=True)
    assert (report.ok, report["total"]["changed"]) == (False, 1)
    assert [one["name"] for one in package.diff(model, package.fingerprint("saved"), check=True)["failures"]] == [name]


def test_the_config_counts_and_wrappers_do_not():
    model = build("LlamaForCausalLM")
    model.save_pretrained("saved")
    assert package.diff(torch.nn.DataParallel(model).cpu(), "saved")["identical"]
    model.config.rms_norm_eps *= 2
    with pytest.raises(AssertionError, match="settings differ: rms_norm_eps"):
        assert_same(model, "saved")
    assert_same(model, "saved", weights_only=True)


def with_lora(alpha, name="default", inject=False):
    torch.manual_seed(0)
    model = build("LlamaForCausalLM")
    config = peft.LoraConfig(r=2, lora_alpha=alpha, target_modules=["q_proj"], init_lora_weights=False)
    return (peft.inject_adapter_in_model if inject else peft.get_peft_model)(
        model=model, peft_config=config, adapter_name=name
    )


@pytest.mark.parametrize("inject", [False, True])
@pytest.mark.parametrize("name", ["default", "style"])
def test_an_adapters_scale_counts(name, inject):
    model = with_lora(8, name, inject)
    for side in (model, package.fingerprint(model)):
        assert package.diff(side, with_lora(8, name, inject), check=True)["identical"]
        assert not package.diff(side, with_lora(32, name, inject), check=True)


def test_the_scale_of_an_adapter_that_is_not_understood_counts():
    for alpha in (8, 32):
        torch.manual_seed(0)
        config = peft.AdaLoraConfig(total_step=5, lora_alpha=alpha)
        peft.get_peft_model(build("LlamaForCausalLM"), config).save_pretrained(f"alpha-{alpha}")
    report = package.diff("alpha-8", "alpha-32", check=True)
    assert (report.ok, report["total"]["changed"]) == (False, 0)


def test_a_peft_model_has_the_update_of_its_saved_adapter():
    model = with_lora(8)
    model.save_pretrained("adapter")
    report = package.inspect(model)
    assert (report["models"][0]["adapter"]["alphas"], report["warnings"]) == ([8], [])
    assert_same(model, "adapter", include="*.lora_*")
    other = with_lora(8)
    other.base_model.model.model.norm.weight.data[0] += 1
    assert package.diff(model, other).text.startswith("Different: 1 of")


def test_a_tie_that_came_apart_is_found():
    model = build("GPT2LMHeadModel")
    model.save_pretrained("saved")
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight + 1)
    assert not package.diff(model, "saved", check=True)


def test_views_of_every_kind_and_dtype_have_their_copies_digests(device):
    x = torch.randn(300, 260, device=device)
    state = {
        "tail": x.bfloat16().flatten()[1:],
        "turned": x.half().t(),
        "columns": x[:, 3:200:7],
        "wide": x[0].expand(5, -1),
        "fp8": x.to(torch.float8_e4m3fn)[1:, 1:],
        "channels_last": x.view(30, 10, 13, 20).contiguous(memory_format=torch.channels_last),
        "mask": x > 0,
        "scalar": x[3, 4],
        "empty": x[:0],
        "trained": torch.nn.Parameter(x.double()),
    }
    assert package.diff(state, saved_copy(state))["identical"]
    for op, key in ((package.fingerprint, "digest"), (package.stats, "median")):
        live, saved = (tensors_in(op(one)) for one in (state, "saved.safetensors"))
        assert [one[key] for one in live] == [one[key] for one in saved]


def test_numpy_and_other_dlpack_arrays_nest():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    x = torch.randn(40, 30)
    frozen = x.numpy().copy()
    frozen.flags.writeable = False

    class Foreign:
        def __dlpack__(self, stream=None):
            return x.bfloat16()[2:].t().__dlpack__()

        def __dlpack_device__(self):
            return 1, 0

    live = {"a": {"reversed": frozen[::-1, ::-2], "step": 7}, "b": [frozen.astype(ml_dtypes.bfloat16), Foreign()]}
    expected = {"a.reversed": x.flip(0, 1)[:, ::2], "b.0": x.bfloat16(), "b.1": x.bfloat16()[2:].t()}
    assert package.diff(live, saved_copy(expected))["identical"]


def test_a_large_transpose_is_not_copied_or_written(monkeypatch):
    monkeypatch.setenv("TMPDIR", str(Path.cwd()))
    x = torch.ones(8192, 2048).t()

    def written():
        return int(re.search(r"wchar: (\d+)", Path("/proc/self/io").read_text())[1])

    before = written()
    assert tensors_in(package.stats({"x": x}))[0]["mean"] == 1
    assert written() - before < 100_000


def test_every_reading_op_and_delta_take_live_inputs(device):
    base = build("LlamaForCausalLM").to(device)
    base.save_pretrained("base")
    tuned = copy.deepcopy(base)
    nudge(tuned.lm_head.weight)
    assert package.inspect(tuned)["models"][0]["parameters"] == tuned.num_parameters()
    assert package.audit(tuned)
    assert [(edge["b"], edge["kind"]) for edge in package.lineage("base", base, tuned)["edges"]] == [
        ("<LlamaForCausalLM>", "duplicate"),
        ("<LlamaForCausalLM 2>", "fine_tune"),
    ]
    for exact in (False, True):
        package.delta(base, tuned, exact=exact, output="delta.safetensors")
        package.apply("base", "delta.safetensors", output=f"again-{exact}/")
        assert_same(tuned, f"again-{exact}", atol=0 if exact else 1e-6)
    with torch.no_grad():
        tuned.lm_head.weight[0, 0] = torch.nan
    assert not package.audit(tuned)


def test_what_has_no_values_says_what_to_do():
    with pytest.raises(package.Error, match=r"<Linear>: tensor 'weight': it is on the meta device.*load"):
        package.stats(torch.nn.Linear(2, 2, device="meta"))
    for content, words in (
        (torch.eye(2).to_sparse(), "to_dense"),
        (object(), "not an array"),
        (np.array("a"), "dtype"),
    ):
        with pytest.raises(package.Error, match=words):
            package.stats({"w": content})
    with pytest.raises(package.Error, match="a path, a module or a mapping"):
        package.stats(torch.ones(2))
    with pytest.raises(package.Error, match=r"^gone\.pt: .*No such file"):
        package.diff({"w": torch.ones(2)}, "gone.pt")


def test_other_threads_run_and_ctrl_c_stops_the_job():
    endless = {"w": torch.ones(1 << 16).expand(1 << 24, -1)}
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            package.diff(endless, endless)
    finally:
        signal.signal(signal.SIGINT, previous)
    used = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - used < 0.1, "the job still runs"


def test_a_call_on_files_loads_no_library():
    saved_copy({"w": torch.ones(2)})
    code = "import gpudiff; gpudiff.stats('saved.safetensors'); print(open('/proc/self/maps').read())"
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python")}
    assert "gpudiff_live" not in subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)


def test_a_report_has_its_text_and_its_page():
    state = {"<b>": torch.ones(2)}
    for a in (state, saved_copy(state)):
        report = pickle.loads(pickle.dumps(package.diff(a, saved_copy({"<b>": torch.zeros(2)}, "zeros.safetensors"))))
        assert report.text.startswith("Different: 1 of 1")
        assert re.fullmatch(
            r'<iframe [^<>]*srcdoc="&lt;!DOCTYPE[^<>"]*Moved most[^<>"]*"></iframe>', report._repr_html_()
        )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")
def test_a_job_waits_for_the_callers_stream():
    x, expected = torch.zeros(1 << 20, device="cuda"), {"x": torch.ones(1 << 20)}
    package.stats({"x": x})
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(1_000_000_000)
        x += 1
        assert_same({"x": x}, expected)
