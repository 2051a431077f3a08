"""What scripts/gpu_check.sh prints must follow from what it measured."""

import gguf
import numpy as np
import pytest
from gpu_rates import inputs
from gpu_rates.timing import Line
from gpu_rates.twins import differences


def test_rate_and_start_come_apart():
    # 40 GB/s after a start of 0.8 s.
    line = Line.through(1, [0.825, 0.826], 9, [1.025, 1.03])
    assert (line.seconds_per_gb, line.start) == pytest.approx((1 / 40, 0.8))


def test_no_rate_is_claimed_from_noise():
    assert "lost in noise" in str(Line.through(1, [0.825, 0.95], 9, [1.025, 1.03]))


@pytest.mark.parametrize(
    ("change", "count"),
    [({"l2": 2 + 1e-10}, 0), ({"l2": 2 + 1e-8}, 1), ({"max": 3 + 1e-12}, 1), ({"more": 1}, 1), ({"l2": None}, 1)],
)
def test_only_sums_may_differ_between_devices(change, count):
    record = {"l2": 2.0, "max": 3.0}
    assert len(list(differences({"tensors": [record | change]}, {"tensors": [record]}))) == count


def test_the_q4_k_input_opens_in_gguf_py(tmp_path):
    inputs.write_q4_k(tmp_path / "q.gguf", 1024, "cpu")
    tensors = gguf.GGUFReader(tmp_path / "q.gguf").tensors
    assert [tensor.tensor_type.name for tensor in tensors] == inputs.TENSORS * ["Q4_K"]
    assert 0.001 < np.std(gguf.dequantize(tensors[-1].data, tensors[-1].tensor_type)) < 0.1
