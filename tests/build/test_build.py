"""`edged build`, as users run it."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import safetensors.torch
import torch

from edged.build.builder import Builder
from edged.build.checkpoint import Checkpoint
from edged.build.selection import select
from edged.jobs import EngineRequest
from edged.whisper.weights import Part

BUILD = [sys.executable, "-m", "edged", "build", "--backend", "cpu", "--model"]


def build(state, *options, before=(), **environment):
    environment = os.environ | {"EDGED_STATE_DIR": str(state)} | environment
    command = [*before, *BUILD, *map(str, options)]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def assert_refused(result, state, cause):
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    last = result.stderr.splitlines()[-1]
    assert last.startswith("edged: ") and cause in last, result.stderr
    assert list(state.glob("engines/**/*")) == []


@pytest.fixture
def checkpoint(tmp_path):
    """whisper-tiny as a local folder of links."""
    tiny, folder = Checkpoint("tiny", print), tmp_path / "my model"
    folder.mkdir()
    for name in ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors"):
        (folder / name).symlink_to(tiny.require(name))
    return folder


def rewrite(path, change):
    content = change(path.read_bytes())
    path.unlink()
    path.write_bytes(content)


@pytest.fixture
def built(state_dir, tmp_path):
    """A copy of the built engine, and an environment with neither a network nor a checkpoint."""
    shutil.copytree(state_dir / "engines", tmp_path / "engines")
    return {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}


def test_the_weights_are_int8_with_a_scale_for_each_channel(state_dir):
    matrix = Part.read(state_dir / "engines/tiny/weights", "encoder.0").matrix("up")
    source = safetensors.torch.load_file(Checkpoint("tiny", print).require("model.safetensors"))
    error = matrix.dequantised(torch.float32) - source["model.encoder.layers.0.fc1.weight"]
    assert matrix.weight.dtype == torch.int8
    assert (matrix.weight.abs().amax(dim=1) == 127).all()
    assert (error.abs().amax(dim=1) <= matrix.scale * 0.501).all()


def test_a_sharded_folder_with_fewer_decoder_layers_converts(checkpoint, tmp_path):
    """That is how the distil models differ. Cut down without training, it fails only the check."""
    tensors = safetensors.torch.load_file(checkpoint / "model.safetensors")
    (checkpoint / "model.safetensors").unlink()
    shards = {name: f"{name.split('.')[1]}.safetensors" for name in tensors}
    for shard in set(shards.values()):
        held = {name: tensor.half() for name, tensor in tensors.items() if shards[name] == shard}
        safetensors.torch.save_file(held, checkpoint / shard)
    (checkpoint / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert "is ready" in build(tmp_path / "whole", checkpoint).stdout

    fewer = {"decoder_layers": 1}
    rewrite(checkpoint / "config.json", lambda old: json.dumps(json.loads(old) | fewer).encode())
    assert_refused(build(tmp_path / "cut", checkpoint), tmp_path / "cut", "failed its check")


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("config.json", lambda old: old.replace(b'"whisper"', b'"t5"'), "not Whisper"),
        ("config.json", lambda old: old[:99], "damaged or incomplete"),
        ("config.json", lambda old: old.replace(b'mel_bins": 80', b'mel_bins": 128'), "of shape"),
        ("model.safetensors", lambda old: old[: len(old) // 2], "damaged or incomplete"),
    ],
)
def test_a_bad_checkpoint_is_refused(checkpoint, tmp_path, name, change, cause):
    rewrite(checkpoint / name, change)
    assert_refused(build(tmp_path, checkpoint), tmp_path, cause)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["trubo"], "no model 'trubo'"),
        (["/no/such/folder"], "no folder"),
        (["turbo", "--memory-mib", "700"], "the largest model that fits is"),
        (["tiny", "--module", "orin-nano-8gb"], "--plan"),
    ],
)
def test_refusals_come_before_any_download(tmp_path, options, cause):
    result = build(tmp_path, *options, HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path / "empty"))
    assert_refused(result, tmp_path, cause)


def test_an_interrupted_download_is_explained_and_can_be_run_again(checkpoint, tmp_path):
    class Hub(BaseHTTPRequestHandler):
        broken = True

        def do_HEAD(self):
            self.file = checkpoint / Path(self.path).name
            if not self.file.exists():
                return self.send_error(404)
            self.send_response(200)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", f'"{hashlib.sha256(self.file.read_bytes()).hexdigest()}"')
            self.send_header("Content-Length", str(self.file.stat().st_size))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            if not self.file.exists():
                return
            cut = self.broken and self.file.suffix == ".safetensors"
            self.wfile.write(self.file.read_bytes()[: 1000 if cut else None])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        local = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": f"{tmp_path}/hf"}
        assert_refused(build(tmp_path, "tiny", **local), tmp_path, "Could not download model.saf")
        Hub.broken = False
        result = build(tmp_path, "tiny", **local)
        hub.shutdown()
    assert "Downloading model.safetensors" in result.stderr
    assert "is ready" in result.stdout


def test_a_full_disk_is_explained_and_leaves_nothing(tmp_path):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    script = 'mount -t tmpfs -o size=30m x "$0"; "$@"; status=$?; find "$0" -type f; exit $status'
    result = build(tmp_path, "tiny", before=["unshare", "-rm", "sh", "-c", script, tmp_path])
    assert_refused(result, tmp_path, "disk is full")
    assert result.stdout == ""


def test_a_killed_build_leaves_no_engine_and_the_next_one_tidies_up(tmp_path):
    environment = os.environ | {"EDGED_STATE_DIR": str(tmp_path)}
    with subprocess.Popen([*BUILD, "tiny"], env=environment) as first:
        while not any(tmp_path.glob("engines/**/encoder.0.safetensors")):
            assert first.poll() is None
            time.sleep(0.01)
        first.kill()
    assert not (tmp_path / "engines/tiny").exists()
    assert "is ready" in build(tmp_path, "tiny").stdout
    assert [path.name for path in (tmp_path / "engines").iterdir()] == ["tiny"]


@pytest.mark.parametrize("fact", ["torch", "processor"])
def test_a_stale_or_foreign_engine_is_rebuilt_offline(built, tmp_path, fact):
    path = tmp_path / "engines/tiny/cpu/manifest.json"
    manifest = json.loads(path.read_text())
    manifest["environment"][fact] = "another"
    path.write_text(json.dumps(manifest))
    result = build(tmp_path, "tiny", **built)
    assert f"was built for {fact} another" in result.stderr
    assert "is ready" in result.stdout
    assert "another" not in path.read_text()


def test_one_flipped_bit_keeps_an_engine_from_loading(built, tmp_path):
    path = tmp_path / "engines/tiny/weights/decoder.2.safetensors"
    rewrite(path, lambda old: old[:-1] + bytes([old[-1] ^ 1]))
    result = build(tmp_path, "tiny", **built)
    assert "corrupt (decoder.2.safetensors fails its hash)" in result.stderr
    assert result.returncode == 1


def test_the_budget_given_to_build_is_the_one_served(built, tmp_path):
    def served(**budget):
        selection = select(EngineRequest(tmp_path, "tiny", "cpu", **budget))
        return Builder(tmp_path, selection, print).fastest().plan

    roomy = served()
    assert build(tmp_path, "tiny", "--memory-mib", roomy.total_mib - 1, **built).returncode == 0
    assert served().batch < roomy.batch
    assert served(memory_mib=9000).batch == roomy.batch
