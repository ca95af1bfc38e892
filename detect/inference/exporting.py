"""One ONNX file that takes a photo as it is."""

from collections.abc import Iterable

import onnx
from onnx import helper

from detect.inference.onnx_graph import INPUT
from detect.inference.outlining import lattice_of
from detect.model_file import METADATA_KEY, ModelInfo

_MASK_POINTS = 56
_IR_VERSION = 8  # the oldest that has our operators, so that older runtimes open the file

# Around the network: the scaling of core/scaling.py, and its inverse for the boxes.
_RESIZING = """
    resizing (uint8[height, width, 3] photo) => (uint8[1, rows, columns, 3] input) {
        photo_axis = Constant<value_ints = [0]>()
        photo_grid = Constant<value_float = 32.0>()
        photo_one = Constant<value_float = 1.0>()
        photo_side = Constant<value_float = %f>()
        photo_xyxy = Constant<value_ints = [1, 0, 1, 0]>()
        photo_shape = Shape<end = 2>(photo)
        photo_size = Cast<to = 1>(photo_shape)
        photo_area = ReduceProd(photo_size)
        photo_root = %s
        photo_scale = Div(photo_side, photo_root)
        photo_scaled = Mul(photo_size, photo_scale)
        photo_cells = Div(photo_scaled, photo_grid)
        photo_rounded = Round(photo_cells)
        photo_some = Max(photo_rounded, photo_one)
        photo_wanted = Mul(photo_some, photo_grid)
        photo_wanted_ints = Cast<to = 7>(photo_wanted)
        photo_batch = Unsqueeze(photo, photo_axis)
        input = Resize<mode = "linear", antialias = 1, axes = [1, 2]>(
            photo_batch, , , photo_wanted_ints)
        photo_xy = Constant<value_ints = [1, 0]>()
        image_size = Gather(photo_wanted_ints, photo_xy)
        photo_ratio = Div(photo_size, photo_wanted)
        photo_ratios = Gather(photo_ratio, photo_xyxy)
    }
"""
_BOXES = """
    boxes () => (float[found, 4] boxes, float[found] scores, int64[found] labels, bool[1] capped) {
        boxes = Mul(input_boxes, photo_ratios)
    }
"""
_MASK_INPUTS = """
    inputs () => () {
        lattice = Constant<value_floats = [%s]>()
        mask_boxes = Identity(input_boxes)
    }
"""
_MASKS = "masks () => (float[found, points, points] masks) { masks = Sigmoid(mask_logits) }"
_MASKS_BY_ROLE = """
    masks () => (float[found, points, points] masks) {
        masks_roles = Constant<value_ints = [%s]>()
        masks_axis = Constant<value_ints = [1]>()
        masks_role = Gather(masks_roles, labels)
        masks_index = Unsqueeze(masks_role, masks_axis)
        masks_chosen = GatherND<batch_dims = 1>(mask_logits, masks_index)
        masks = Sigmoid(masks_chosen)
    }
"""
_PROBABILITIES = "probabilities () => (float[classes] probabilities) {}"
_STRETCHING = """
    stretching (uint8[height, width, 3] photo) => (uint8[1, rows, columns, 3] input) {
        photo_axis = Constant<value_ints = [0]>()
        photo_wanted = Constant<value_ints = [%d, %d]>()
        photo_batch = Unsqueeze(photo, photo_axis)
        input = Resize<mode = "linear", antialias = 1, axes = [1, 2]>(
            photo_batch, , , photo_wanted)
    }
"""


def exported(model: onnx.ModelProto, info: ModelInfo) -> bytes:
    """A file that takes a photo of any size, and gives boxes in its pixels, or probabilities."""
    if info.task == "classification":
        before = onnx.parser.parse_graph(_STRETCHING % info.photo_size[::-1])
        after = onnx.parser.parse_graph(_PROBABILITIES)
    else:
        shown = "ReduceMax(photo_size)" if info.by_long_side else "Sqrt(photo_area)"
        before = onnx.parser.parse_graph(_RESIZING % (info.input_size, shown))
        after = onnx.parser.parse_graph(_BOXES)
    preprocessing, weights = list(before.node), list(model.graph.initializer)
    if info.clahe:
        from detect.models.clahe_graph import clahe_graph

        clahe = onnx.compose.add_prefix(clahe_graph(), "clahe_").graph
        next(node for node in preprocessing if INPUT in node.output).output[0] = clahe.input[0].name
        preprocessing += *clahe.node, helper.make_node("Identity", [clahe.output[0].name], [INPUT])
        weights += clahe.initializer
    nodes, outputs = [*preprocessing, *model.graph.node, *after.node], list(after.output)
    if info.has_outlines:
        lattice, boxes = onnx.parser.parse_graph(
            _MASK_INPUTS % _listed(lattice_of(_MASK_POINTS))
        ).node
        # The mask head's nodes are those after the one that makes the boxes.
        position = next(at for at, node in enumerate(nodes) if boxes.input[0] in node.output)
        nodes[position + 1 : position + 1] = lattice, boxes
        by_role = info.has_organ_heads and info.has_network
        is_organ = _listed(int(name in info.organs) for name in info.classes)
        masks = onnx.parser.parse_graph(_MASKS_BY_ROLE % is_organ if by_role else _MASKS)
        nodes += masks.node
        outputs += masks.output
    graph = helper.make_graph(nodes, "lesion_detect", before.input, outputs, weights)
    whole = helper.make_model(graph, opset_imports=model.opset_import, ir_version=_IR_VERSION)
    helper.set_model_props(whole, {METADATA_KEY: info.model_dump_json()})
    return whole.SerializeToString()


def _listed(numbers: Iterable[object]) -> str:
    return ", ".join(map(str, numbers))
