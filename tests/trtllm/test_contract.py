"""Against TensorRT-LLM's own source: set TENSORRT_LLM_CHECKOUT to a checkout of v0.12.0-jetson."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from edged.backends.trtllm.recipe import recipe
from edged.backends.trtllm.release import release_refusal
from edged.engine import machine
from edged.engine.store import EngineFolder
from edged.whisper.backend import MOST_SKIMMED
from tests.trtllm.conftest import STAND_IN

CHECKOUT = os.environ.get("TENSORRT_LLM_CHECKOUT")
pytestmark = pytest.mark.skipif(not CHECKOUT, reason="TENSORRT_LLM_CHECKOUT is not set")
each_stack = pytest.mark.parametrize("stack", ["encoder", "decoder"])


@pytest.fixture(scope="module")
def real(state_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    paths = Path(CHECKOUT).absolute(), EngineFolder(state_dir, "tiny").weights, folder
    command = [sys.executable, "-m", "tests.trtllm.probe", *paths]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
    return json.loads((folder / "probe.json").read_text())


def test_the_checkout_is_recognised_as_the_release(monkeypatch):
    version = runpy.run_path(Path(CHECKOUT, "tensorrt_llm/version.py"))["__version__"]
    monkeypatch.setattr(machine, "installed_version", lambda name: version)
    monkeypatch.setattr(machine, "find_gpu", lambda: None)
    monkeypatch.syspath_prepend(CHECKOUT)
    assert release_refusal() is None


@each_stack
def test_the_loader_takes_every_tensor_as_it_was_written(real, stack):
    assert real[stack]["altered"] == []


@each_stack
def test_the_model_is_configured_as_in_nvidias_example(real, stack):
    ours, example = real[stack]["config"]["pretrained_config"], real["example"][stack]
    unread = {"num_languages", "ffn_hidden_size", "use_prompt_tuning"}  # By these two models.
    for key in example.keys() - unread - {"quantization"}:
        assert ours[key] == example[key], key
    assert example["quantization"].items() <= ours["quantization"].items()


@each_stack
def test_every_flag_takes_effect_and_the_int8_plugin_is_on(real, stack):
    build = real[stack]["config"]["build_config"]
    settings = build | build["plugin_config"]
    meanings = {"enable": [True], "disable": [False, None]}
    for name, value in recipe().flags[stack].items():
        assert settings[name] in meanings.get(value, [value]), name
    assert settings["weight_only_quant_matmul_plugin"] == "float16"


@each_stack
def test_the_stand_in_demands_what_the_real_models_do(real, stack):
    contract = runpy.run_path(STAND_IN / "tensorrt_llm/contract.py")
    config = real[stack]["config"]
    assert contract["parameters"](config["pretrained_config"]) == real[stack]["parameters"]
    assert contract["inputs"](config) == real[stack]["inputs"]


@pytest.mark.parametrize("prompt", [1, MOST_SKIMMED])
def test_each_step_binds_what_generation_session_binds(real, prompt):
    steps = real["steps"][str(prompt)]
    positions = [step["position_ids"]["values"] for step in steps["theirs"]]
    assert positions == [list(range(prompt)), *([prompt + step] for step in range(4))]
    for ours, theirs in zip(steps["ours"], steps["theirs"], strict=True):
        assert ours == theirs
