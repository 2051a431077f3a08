"""The reports for monitoring systems, read back by Prometheus's own parser and by junitparser."""

import json
import os
import time
from pathlib import Path

import pytest
import torch
from junitparser import Error, Failure, JUnitXml, Skipped
from prometheus_client.parser import text_string_to_metric_families
from safetensors.torch import save_file

RUN = 'a "run" <&> \\ é'
HOUR = 3600


def write_run(broken_step=None):
    weight = torch.randn(32, 32)
    Path(RUN).mkdir()
    for step in (10, 20, 30, 40):
        weight = weight + 0.01 * torch.randn(32, 32)
        path = f"{RUN}/step-{step}.safetensors"
        save_file({"w\x1b<b>": weight * (torch.nan if step == broken_step else 1)}, path)
        os.utime(path, (time.time() - HOUR * (50 - step),) * 2)


def gauges(path):
    families = text_string_to_metric_families(Path(path).read_text())
    return {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}


def outcomes(path):
    (suite,) = JUnitXml.fromfile(path)
    found = {case.name: [type(result) for result in case.result] for case in suite}
    assert (suite.tests, suite.failures) == (len(found), list(found.values()).count([Failure]))
    return found


def test_a_bad_run_names_the_step_to_roll_back_to_and_its_age(gpudiff):
    write_run(broken_step=30)
    gpudiff("audit", RUN, "--report=r.prom", "--report=r.xml", status=1)
    found = gauges("r.prom")
    assert found["gpudiff_audit_good", RUN] == 0
    assert found["gpudiff_audit_last_good_step", RUN] == 20
    assert found["gpudiff_audit_last_good_age_seconds", RUN] == pytest.approx(30 * HOUR, abs=HOUR / 2)
    assert (found["gpudiff_audit_checkpoints", RUN, "good"], found["gpudiff_audit_checkpoints", RUN, "bad"]) == (3, 1)
    assert list(outcomes("r.xml").values()) == [[], [], [Failure], []]


def test_a_healthy_run_is_good_until_it_is_stale(gpudiff):
    write_run()
    gpudiff("audit", RUN, "--report=r.prom", "--max-age=12h")
    assert gauges("r.prom")["gpudiff_audit_good", RUN] == 1
    gpudiff("audit", RUN, "--report=r.prom", "--report=r.xml", "--max-age=9h", status=1)
    assert gauges("r.prom")["gpudiff_audit_good", RUN] == 0
    assert [Failure] in outcomes("r.xml").values()


def test_a_run_with_nothing_judged_is_not_good(gpudiff):
    Path("step-1.safetensors").write_bytes(b"half")
    gpudiff("audit", "step-1.safetensors", "--report=r.prom", "--report=r.xml")
    assert [value for key, value in gauges("r.prom").items() if key[0] == "gpudiff_audit_good"] == [0]
    assert outcomes("r.xml") == {"step-1.safetensors": [Skipped]}


def test_checks_and_manifests_give_test_cases(gpudiff):
    write_run()
    a, b = f"{RUN}/step-10.safetensors", f"{RUN}/step-20.safetensors"
    assert "JUnit" in gpudiff("diff", a, b, "--report=r.xml", status=2)
    gpudiff("diff", a, b, "--check", "--report=r.xml", "--report=r.prom", status=1)
    assert list(outcomes("r.xml").values()) == [[Failure]]
    assert [value for key, value in gauges("r.prom").items() if key[0] == "gpudiff_check_failed"] == [1]

    pairs = {"same": [a, a], "other": [a, b], "gone": [a, "absent"]}
    jobs = [{"id": name, "op": "diff", "inputs": inputs, "check": True} for name, inputs in pairs.items()]
    Path("jobs.json").write_text(json.dumps(jobs))
    gpudiff("--manifest=jobs.json", "--report=r.xml", "--report=r.prom", status=2)
    assert outcomes("r.xml") == {"same": [], "other": [Failure], "gone": [Error]}
    assert list(gauges("r.prom").values()) == [0, 1, 2]
