import json
import shutil
import signal
import time
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import detect
from detect.batches.crops import Crops
from detect.data.synthetic import write_synthetic_leaves
from detect.inference.resources import cost_on_first, resources_of
from detect.model_file import ModelFile
from detect.models.build import build_network, restore_network
from detect.models.model_stitching import take_heads
from detect.tasks import Detection
from detect.tasks.base import Verdict
from detect.training import monitor, validator
from detect.training.quantisation import try_int8
from detect.training.run_folder import RunFolder
from tests.conftest import TINY
from tests.support import finished, lesion_in_process, needs_posix, python, write


def test_a_run_learns_and_leaves_its_files(leaves, run, model):
    scores = detect.evaluate(leaves, model)
    assert (scores.split, scores.score_threshold) == ("test", model.score_threshold)
    assert scores.ap50 > 0.7
    assert {path.name for path in run.glob("[!.]*")} == {
        "best.safetensors",
        "last.safetensors",
        "run.json",
        "split.csv",
        "tensorboard",
    }
    tags = EventAccumulator(str(run / "tensorboard")).Reload().Tags()
    assert {"loss/objectness", "val/ap50"} <= set(tags["scalars"]) and tags["images"]


def test_a_run_folder_is_never_overwritten_or_shared(leaves, run, tiny_config, tmp_path):
    before = (run / "best.safetensors").read_bytes()
    with pytest.raises(detect.LesionError, match="never overwritten"):
        detect.train(leaves, tiny_config, steps=1, out=run)
    with pytest.raises(detect.LesionError, match="another `steps`"):
        detect.train(leaves, steps=1, out=run, resume=True)
    with pytest.raises(detect.LesionError, match="photos or labels"):
        detect.train(leaves / "train", out=run, resume=True)
    detect.train(leaves, out=run, resume=True)
    assert (run / "best.safetensors").read_bytes() == before
    with RunFolder(tmp_path).held(), pytest.raises(detect.LesionError, match="another training"):
        detect.train(leaves, tiny_config, steps=1, out=tmp_path)


@needs_posix
def test_a_killed_and_then_interrupted_run_ends_with_the_weights_of_an_unbroken_one(
    leaves, run, tmp_path
):
    config = write(
        tmp_path / "c.yaml",
        TINY.replace("weights: random", "weights: random, checkpoint_seconds: 0, int8: false"),
    )
    data = detect.load_dataset(leaves)
    detect.convert(data.with_photos(data.photos[::4]), leaves := tmp_path / "fewer", "voc")
    detect.train(leaves, config, from_model=run, steps=14, out=tmp_path / "whole", device="cpu")
    options = "--config", config, "--from", run, "--steps", 14, "--device", "cpu"
    command = "-m", "detect", "train", leaves, *options, "--out"

    checkpoint = tmp_path / "broken/checkpoint.pt"
    for stop, more, status in ((signal.SIGKILL, [], -9), (signal.SIGINT, ["--resume"], 130)):
        before = checkpoint.exists() and checkpoint.stat().st_mtime_ns
        process = python(*command, tmp_path / "broken", *more)
        while (
            process.poll() is None
            and (checkpoint.exists() and checkpoint.stat().st_mtime_ns) == before
        ):
            time.sleep(0.01)
        process.send_signal(stop)
        result = finished(process)
        assert result.returncode == status and "Traceback" not in result.stderr
    assert "--resume" in result.stderr
    assert "Resuming at step" in result.stderr
    detect.train(leaves, out=tmp_path / "broken", resume=True, device="cpu")
    whole, broken = (
        ModelFile.load(tmp_path / name / "last.safetensors").tensors for name in ("whole", "broken")
    )
    assert all(np.array_equal(whole[name], broken[name]) for name in whole)


def test_a_run_from_a_model_resumes_with_the_arguments_that_started_it(leaves, tmp_path):
    data = detect.load_dataset(leaves)
    data, config = data.with_photos(data.photos[::12]), detect.load_config("lite")
    config = config.changed(channels=32, batch_size=2)
    arguments = {"from_model": "lesions", "steps": 1, "out": tmp_path}
    first = detect.train(data, config, **arguments)
    assert detect.train(data, config, resume=True, **arguments).path == first.path
    with pytest.raises(detect.LesionError, match="another `config`"):
        detect.train(data, config.changed(seed=1), resume=True, **arguments)


def test_unsplit_data_gets_a_split_that_evaluate_honours(tiny_config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_synthetic_leaves(tmp_path / "data", 48, side=64)
    first, second = (detect.train("data", tiny_config, steps=2) for _ in range(2))
    assert (first.path.parent.name, second.path.parent.name) == ("tiny", "tiny-2")
    rows = (first.path.parent / "split.csv").read_text()
    assert rows == (second.path.parent / "split.csv").read_text()
    scores = detect.evaluate("data", first)
    assert set(scores.match_table.photo_names) == {
        row.split(",")[0] for row in rows.split() if row.endswith(",test")
    }
    assert not any("trained on" in note for note in scores.notes)
    assert "trained on" in detect.evaluate("data", first, split="all").notes[0]


def test_a_damaged_photo_is_skipped_and_the_exit_status_says_so(leaves, run, tmp_path):
    damaged = shutil.copytree(leaves, tmp_path / "data") / "train/synthetic-leaf-003.jpg"
    damaged.write_bytes(damaged.read_bytes()[:1500])
    options = "--from", run, "--steps", 9, "--out", tmp_path / "run"
    result = lesion_in_process("train", tmp_path / "data", *options)
    assert (result.returncode, result.stderr.count(damaged.name)) == (3, 1)
    assert (tmp_path / "run/best.safetensors").exists()


def test_a_loss_that_is_not_a_number_stops_the_run(leaves, tiny_config, tmp_path, monkeypatch):
    from detect.models.faster_rcnn import FasterRCNN

    monkeypatch.setattr(
        FasterRCNN, "losses", lambda self, *_: {"loss": self.roi_head.output.bias.sum() * torch.nan}
    )
    with pytest.raises(detect.LesionError, match="no longer a number"):
        detect.train(leaves, tiny_config, steps=60, out=tmp_path)


def test_paper_takes_real_steps_and_predicts(leaves, tmp_path):
    config = write(
        tmp_path / "c.yaml",
        "base: paper\nmodel: {backbone: resnet10t, stem_downsampling: true}\n"
        "training: {weights: random, batch_size: 2, input_size: 64}",
    )
    data = detect.load_dataset(leaves)
    data = data.with_photos([*data.split("train").photos[:4], *data.split("val").photos[:2]])
    later = detect.train(data, config, steps=2, out=tmp_path / "run")
    torch.manual_seed(0)
    first = build_network(later.info).roi_heads.box_predictor.cls_score.bias.detach().numpy()
    learnt = ModelFile.load(later.path).tensors["roi_heads.box_predictor.cls_score.bias"]
    assert 0 < np.abs(learnt - first.astype(learnt.dtype)).max() < 0.01
    assert len(later.predict(data.photos[0].path, min_score=0).detections) > 0
    with pytest.raises(detect.LesionError, match="PyTorch only"):
        detect.export(later, tmp_path / "paper.onnx")


@pytest.mark.slow
def test_two_processes_train_predict_and_evaluate_as_one(leaves, run, tmp_path):
    def torchrun(*arguments):
        launch = [
            "-m",
            "torch.distributed.run",
            "--standalone",
            "--local-addr",
            "127.0.0.1",
            "--nproc-per-node",
            2,
        ]
        result = finished(python(*launch, "-m", "detect", *arguments, "--device", "cpu"))
        assert result.returncode == 0, result.stderr
        return result.stdout

    torchrun("train", leaves, "--from", run, "--epochs", 2, "--out", tmp_path / "run")
    assert detect.load_model(tmp_path / "run").info.training["steps"] == 2 * 64 // (8 * 2)
    torchrun("predict", run, leaves / "test", "--out", tmp_path / "two", "--no-draw")
    alone = detect.predict(run, leaves / "test", tmp_path / "one", draw=False, device="cpu")
    assert (tmp_path / "two/detections.csv").read_text() == alone.csv.read_text()
    scores = json.loads(torchrun("evaluate", leaves, "--model", run, "--json"))
    assert (scores["photos"], scores["ap"]) == (
        16,
        pytest.approx(detect.evaluate(leaves, run, device="cpu").ap),
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_cuda_learns_in_mixed_precision_and_the_model_runs_on_a_cpu(
    leaves, tiny_config, tmp_path, monkeypatch, dtype
):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: dtype == torch.bfloat16)
    model = detect.train(leaves, tiny_config, steps=300, out=tmp_path)
    on_gpu = detect.evaluate(leaves, model).ap50
    assert model.info.training["device"] == "cuda" and on_gpu > 0.7
    assert detect.evaluate(leaves, tmp_path, device="torch-cpu").ap50 == pytest.approx(
        on_gpu, abs=0.02
    )


def test_int8_is_kept_only_if_validation_hardly_drops(leaves, run, tmp_path, monkeypatch):
    monkeypatch.setattr("detect.training.quantisation._CALIBRATION_PIXELS", 16 * 96**2)
    data, model_file = detect.load_dataset(leaves), ModelFile.load(run / "best.safetensors")
    train = data.split("train")
    batches = Crops(train, model_file.info)
    for claimed, kept in ((0.0, True), (1.0, False)):
        info = model_file.info.model_copy(
            update={"training": {"val_ap50": claimed, "val_ap": claimed}}
        )
        replace(model_file, info=info).save(tmp_path / "model")
        result = try_int8(tmp_path / "model", batches, data.split("val"))
        assert bool(result and result.info.int8.ranges) == kept


def test_a_report_takes_the_stored_cost_and_rebuilds_no_network(leaves, model, monkeypatch):
    data = detect.load_dataset(leaves).split("val")
    network = restore_network(model.info, ModelFile.load(model.path).tensors)
    parameters, gflops = cost_on_first(data, model, network)
    monkeypatch.delattr("detect.models.build.restore_network")
    for passes in (1, 2):
        stored = resources_of(model.with_flip_averaging(passes), data, tile=None)
        assert stored.parameters == parameters
        assert stored.gflops == pytest.approx(passes * gflops, rel=0.05)


def test_the_stored_recall_is_that_of_the_stored_threshold(leaves, run):
    model = detect.load_model(run, device="torch-cpu")
    recall = detect.evaluate(leaves, model, split="val").recall
    assert recall == pytest.approx(model.info.training["val_recall"], abs=0.04)


def test_a_model_that_finds_nothing_is_a_failure_and_measures_nothing(
    leaves, tiny_config, tmp_path
):
    result = lesion_in_process(
        "train", leaves, "--config", tiny_config, "--steps", 1, "--out", tmp_path / "run"
    )
    assert result.returncode == 1 and "finds none of the lesions" in result.stderr
    with pytest.raises(detect.LesionError):
        detect.measure(tmp_path / "run", leaves / "test")


def test_copies_of_training_photos_do_not_choose_the_model(leaves, run, tmp_path, monkeypatch):
    data, judged = detect.load_dataset(leaves), []
    copy = replace(data.split("train").photos[0], name="copy.jpg", split="val")
    judge = Detection.judge
    monkeypatch.setattr(
        Detection, "judge", lambda task, *given: judged.append(given[0]) or judge(task, *given)
    )
    detect.train(data.with_photos([*data.photos, copy]), from_model=run, steps=1, out=tmp_path)
    assert {photo.name for photo in judged[0].photos} == {p.name for p in data.split("val").photos}


def test_ten_photos_all_train_and_add_a_class_to_an_earlier_model(leaves, run, model, tmp_path):
    write_synthetic_leaves(tmp_path / "ten", 10, side=96, seed=7)
    table = tmp_path / "ten/labels.csv"
    table.write_text(table.read_text().replace("synthetic rust", "orange"))
    later = detect.train(tmp_path / "ten", from_model=run, steps=40, out=tmp_path / "run")
    assert later.info.config.model == model.info.config.model
    assert {split: len(hashes) for split, hashes in later.info.photos.items()} == {"train": 10}
    assert set(later.info.trained_on) > set(model.info.trained_on)
    by_class = detect.evaluate(leaves, later).per_class()["ap50"]
    assert "orange" in later.classes and by_class["synthetic blight"] > 0.6
    with pytest.raises(detect.LesionError, match="training photos"):
        detect.evaluate(leaves / "train", later)
    with pytest.raises(detect.LesionError, match="architecture"):
        detect.train(leaves, "ssd", from_model=run, out=tmp_path / "other")


def test_folds_keep_groups_together_and_score_each_photo_once(run, tmp_path):
    write_synthetic_leaves(tmp_path / "data", 24, side=96, seed=8)
    options = {"from_model": run, "steps": 4, "group_pattern": r"(\d)\.jpg"}
    model = detect.train(tmp_path / "data", folds=2, out=tmp_path / "run", **options)
    record = model.info.training
    assert len(model.info.photos["train"]) == 24 and record["folds"] == 2
    assert record["cv_ap50"] > 0.5 and record["cv_ap50_low"] < record["cv_ap50"]
    folder = tmp_path / "run/cross-validation"
    first, second = (
        {row[-11] for row in (folder / f"fold-{number}/split.csv").read_text().split()[1:]}
        for number in (1, 2)
    )
    assert len(first | second) == 10 and not first & second
    assert (folder / "report.html").exists()
    with pytest.raises(detect.LesionError, match="fewer `folds`"):
        detect.train(tmp_path / "data", folds=11, out=tmp_path / "other", **options)


def test_a_run_of_no_length_ends_on_a_plateau_and_says_what_it_may_need(
    leaves, run, tmp_path, monkeypatch, caplog
):
    config = detect.load_model(run).info.config.changed(min_steps=150, epochs=1, int8=False)
    monkeypatch.setattr(validator, "_MIN_STEPS_BETWEEN", 1)
    monkeypatch.setattr(monitor, "_SHORT_RUN_SECONDS", 0)
    merits = count(1, -0.001)
    monkeypatch.setattr(
        Detection, "judge", lambda *_: Verdict(merit=next(merits), figures={}, threshold=0.5)
    )
    with caplog.at_level("INFO"):
        model = detect.train(leaves, config, from_model=run, out=tmp_path, device="cpu")
    assert "This run may take" in caplog.text and "No more gain" in caplog.text
    assert 30 < model.info.training["steps"] < 50


def test_heads_still_find_lesions_on_another_backbone(leaves, model):
    leaves = detect.load_dataset(leaves)
    donor = ModelFile.load(model.path)
    teacher = restore_network(donor.info, donor.tensors)
    config = donor.info.config.changed(backbone="resnet10t", fixed_batch_norm=False)
    network = build_network(donor.info.model_copy(update={"config": config}))
    photos = torch.from_numpy(Crops(leaves.split("train"), donor.info).sample(48 * 96**2))
    take_heads(network, donor, donor.info.classes, photos)
    with torch.no_grad():
        ours, theirs = (
            one.train().extract_features(photos)["rpn_outputs"][..., 0].flatten()
            for one in (network, teacher)
        )
    assert np.corrcoef(ours, theirs)[0, 1] > 0.5  # from random features


@pytest.mark.parametrize(("plain_epochs", "augmented_steps"), [(0, 12), (0.5, 8), (3, 3)])
def test_the_last_epochs_are_plain_but_not_the_first_quarter(
    leaves, run, tmp_path, monkeypatch, plain_epochs, augmented_steps
):
    kinds, make_batch = {}, Crops.__getitem__

    def spy(crops, number):
        kinds[number] = crops.augmentation
        return make_batch(crops, number)

    monkeypatch.setattr(Crops, "__getitem__", spy)
    config = detect.load_model(run).info.config.changed(plain_epochs=plain_epochs, int8=False)
    detect.train(leaves, config, steps=12, from_model=run, out=tmp_path, device="cpu")
    plain_steps = 12 - augmented_steps
    assert list(kinds.values()) == ["standard"] * augmented_steps + ["flips"] * plain_steps


def test_another_config_is_refused_at_resuming_unless_our_configs_have_changed(
    leaves, run, tiny_config, tmp_path
):
    folder = RunFolder(shutil.copytree(run, tmp_path / "run"))
    other, data = detect.load_config(tiny_config).changed(seed=7), detect.load_dataset(leaves)
    with pytest.raises(detect.LesionError, match="another `config`"):
        detect.train(data, other, out=folder.path, resume=True)
    folder.write_record(folder.read_record().model_copy(update={"named_configs_digest": "older"}))
    assert detect.train(data, other, out=folder.path, resume=True).info.config.training.seed == 0
