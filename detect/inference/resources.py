"""What a model costs to train, to keep and to run."""

import statistics
import time
from functools import partial

from detect.core.dataset import Dataset
from detect.images import read_photo
from detect.inference.loading import AnyModel
from detect.metrics.comparison import Resources
from detect.model_file import BEST, LAST, ModelFile

_TIMED_PHOTOS = 9


def resources_of(model: AnyModel, dataset: Dataset, tile: int | None) -> Resources:
    """Latency is the median for a few of the photos, one at a time, from decoded and scaled pixels to the answer."""
    photos = dataset.photos[:: max(1, len(dataset) // _TIMED_PHOTOS)][:_TIMED_PHOTOS]
    seconds = []
    for photo in photos:
        scaled = read_photo(photo.path, partial(model.input_size, tile=tile))
        for _ in range(2):  # the first run on a new shape compiles it
            started = time.perf_counter()
            model.run_scaled([scaled], tile=tile)
        seconds.append(time.perf_counter() - started)
    record = model.info.training
    parameters, gflops = record.get("parameters"), record.get("gflops")
    if parameters is None and model.path and model.path.suffix != ".onnx":
        from detect.models.build import restore_network
        from detect.models.cost import count_cost

        network = restore_network(model.info, ModelFile.load(model.path).tensors)
        pixels = read_photo(photos[0].path, model.input_size)[0]
        parameters, gflops = count_cost(network, network, model.network_input(pixels))
    if model.path and model.path.name == BEST and (last := model.path.with_name(LAST)).is_file():
        record = ModelFile.load(
            last
        ).info.training  # the whole run's time, even if its best model came earlier
    return Resources(
        None if parameters is None else int(parameters),
        None if gflops is None else float(gflops),
        model.path.stat().st_size / 1e6 if model.path else None,
        1000 * statistics.median(seconds),
        model.runtime.name,
        float(record["seconds"]) / 60 if "seconds" in record else None,
        float(record["epochs"]) if "epochs" in record else None,
    )
