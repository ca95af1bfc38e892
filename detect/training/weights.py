"""A run's first weights and its graph: from ImageNet, or from an earlier model."""

import torch
from torch import nn

from detect.batches.base import Batches
from detect.config import TrainingSettings
from detect.inference import onnx_graph
from detect.model_file import GraphLayout, ModelFile
from detect.models.build import build_network, transfer_weights
from detect.models.cbam import CBAM
from detect.models.frozen_batch_norm import ScaledConv
from detect.models.model_stitching import take_heads
from detect.models.network import Network
from detect.models.onnx_export import export_graph
from detect.tasks import task_of
from detect.training import few_photos
from detect.training.job import TrainingJob

_SAMPLE_PIXELS = 48 * 256**2


def initial_network(job: TrainingJob, batches: Batches) -> Network:
    settings = job.info.config.training
    torch.manual_seed(settings.seed)
    network = build_network(job.info)
    if job.run.has_checkpoint():
        return network

    def sample() -> torch.Tensor:
        return torch.from_numpy(batches.sample(_SAMPLE_PIXELS))

    if settings.weights != "random" and not _has_whole_backbone(job.source, network):
        network.load_pretrained(settings.weights, sample)
    if job.source:
        transfer_weights(job.source, network, job.info.classes)
    elif job.head_donor:
        take_heads(network, job.head_donor, job.info.classes, sample())
    return network


def _has_whole_backbone(source: ModelFile | None, network: Network) -> bool:
    """A distilled start leaves out the stages that it shares with ImageNet."""
    names = network.backbone.state_dict(prefix="backbone.")
    return source is not None and names.keys() <= source.tensors.keys()


def freeze_layers(job: TrainingJob, network: Network, first_layers: int) -> None:
    """The first layers, and those that a distilled start was taught around."""
    freeze_first_layers(network, first_layers, is_attention_learnt=bool(job.source))
    if job.source:
        for name, parameter in network.backbone.named_parameters(prefix="backbone"):
            if name not in job.source.tensors:
                parameter.requires_grad_(False)


def freeze_first_layers(network: Network, count: int, *, is_attention_learnt: bool) -> None:
    """Freeze `count` of the backbone's convolutions. A CBAM among them must learn first."""
    attention = {
        layer
        for block in network.backbone.modules()
        if isinstance(block, CBAM)
        for layer in block.modules()
    }
    for layer in network.backbone.modules():
        if count and layer in attention:
            layer.requires_grad_(not is_attention_learnt)
        elif count and isinstance(layer, nn.Conv2d | ScaledConv):
            layer.requires_grad_(False)
            count -= 1


def rates_for_start(job: TrainingJob) -> TrainingSettings:
    """The settings, with the learning rates that suit the first weights."""
    settings = job.info.config.training
    if job.source or job.head_donor:
        share = settings.fine_tuning_rate * few_photos.rate_share(len(job.train))
        frozen_layers = max(settings.frozen_layers, settings.fine_tuning_frozen_layers)
        return settings.model_copy(
            update={"learning_rate": settings.learning_rate * share, "frozen_layers": frozen_layers}
        )
    if settings.weights == "random":  # nothing is gained by holding on to random features
        return settings.model_copy(
            update={"frozen_share": 0, "frozen_layers": 0, "backbone_rate": 1}
        )
    return settings


def class_layers_rate(job: TrainingJob) -> float | None:
    """Classes that the source lacks start from nothing, so their layers keep the whole rate."""
    source = job.source or job.head_donor
    if source and not set(job.info.classes) <= set(source.info.classes):
        return job.info.config.training.learning_rate
    return None


def graph_for(job: TrainingJob, network: Network) -> tuple[bytes, GraphLayout | None]:
    """Exporting takes seconds. The source's graph serves where it has all that this one needs."""
    layout = job.source and job.source.info.graph
    has_same_heads = job.source and job.source.info.has_organ_heads == job.info.has_organ_heads
    if job.source and has_same_heads and layout and "class_scores" in layout.outputs:
        if job.info.has_outlines == job.source.info.has_outlines:
            return job.source.graph, layout
        if job.source.info.has_outlines:
            return onnx_graph.without_masks(job.source.graph, layout)
    return export_graph(network, task_of(job.info).export_size(job.info))
