"""One ONNX file that takes a photo as it is."""

import onnx
from onnx import helper

from detect.inference.onnx_graph import INPUT, parts_of
from detect.model_file import METADATA_KEY, ModelInfo

# Around the network in an exported file: the scaling of inference/scaling.py, and its inverse for the boxes.
_RESIZING = """
    resizing (uint8[height, width, 3] photo) => (float[detections, 4] boxes) {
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
        input = Resize<mode = "linear", antialias = 1, axes = [1, 2]>(photo_batch, , , photo_wanted_ints)
        photo_ratio = Div(photo_size, photo_wanted)
        photo_ratios = Gather(photo_ratio, photo_xyxy)
        boxes = Mul(input_boxes, photo_ratios)
    }
"""
_STRETCHING = """
    stretching (uint8[height, width, 3] photo) => (uint8[1, rows, columns, 3] input) {
        photo_axis = Constant<value_ints = [0]>()
        photo_wanted = Constant<value_ints = [%d, %d]>()
        photo_batch = Unsqueeze(photo, photo_axis)
        input = Resize<mode = "linear", antialias = 1, axes = [1, 2]>(photo_batch, , , photo_wanted)
    }
"""


def exported(model: onnx.ModelProto, info: ModelInfo) -> bytes:
    """A file that takes a photo of any size, and gives boxes in its pixels, or probabilities."""
    outputs = [output for output in model.graph.output if output.name in parts_of(model).outputs]
    if info.config.model.classifier:
        around = onnx.parser.parse_graph(_STRETCHING % info.photo_size[::-1])
        before, after = list(around.node), []
    else:
        shown = "ReduceMax(photo_size)" if info.by_long_side else "Sqrt(photo_area)"
        around = onnx.parser.parse_graph(_RESIZING % (info.input_size, shown))
        before, after, outputs = around.node[:-1], around.node[-1:], [*around.output, *outputs[1:]]
    if info.config.model.clahe:
        from detect.models.clahe_graph import clahe_graph

        clahe = onnx.compose.add_prefix(onnx.load_from_string(clahe_graph()), "clahe_").graph
        next(node for node in before if INPUT in node.output).output[0] = clahe.input[0].name
        before = [
            *before,
            *clahe.node,
            helper.make_node("Identity", [clahe.output[0].name], [INPUT]),
        ]
    nodes = [*before, *model.graph.node, *after]
    graph = helper.make_graph(
        nodes, "lesion_detect", around.input, outputs, model.graph.initializer
    )
    whole = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    helper.set_model_props(whole, {METADATA_KEY: info.model_dump_json()})
    return whole.SerializeToString()
