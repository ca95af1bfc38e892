"""Frozen batch norm, folded into the convolution before it."""

from torch import Tensor, nn

from detect.models import fast_ops


class ScaledConv(nn.Module):
    """A convolution and the batch norm after it, with fixed statistics, as one convolution.

    Scaling the weights costs far less than scaling the features, and small batches can't upset
    the statistics.
    """

    scale: Tensor

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight.detach() * (norm.running_var + norm.eps).rsqrt()
        shift = norm.running_mean if conv.bias is None else norm.running_mean - conv.bias.detach()
        self.weight = conv.weight
        self.bias = nn.Parameter(norm.bias.detach() - shift * scale)
        self.register_buffer("scale", scale[:, None, None, None])
        self.layout = conv.stride, conv.padding, conv.dilation, conv.groups

    def forward(self, features: Tensor) -> Tensor:
        return fast_ops.conv2d(features, self.weight * self.scale, self.bias, *self.layout)


def fold_batch_norms(body: nn.Module, *, siblings_only: bool = False) -> None:
    """Fold each batch norm into the plain convolution before it.

    A whole network needs `siblings_only`: its last batch norm may follow a sum of blocks, and not
    one convolution.
    """
    leaves = [
        (name, module)
        for name, module in body.named_modules()
        if isinstance(module, nn.Conv2d | nn.BatchNorm2d)
    ]
    for (conv_name, conv), (norm_name, norm) in zip(leaves, leaves[1:], strict=False):
        # In pre-activation networks the next batch norm belongs to another block.
        block = norm_name.rpartition(".")[0]
        same_block = (
            conv_name.rpartition(".")[0] == block if siblings_only else conv_name.startswith(block)
        )
        if (
            type(conv) is nn.Conv2d
            and isinstance(norm, nn.BatchNorm2d)
            and norm.affine
            and same_block
        ):
            body.set_submodule(conv_name, ScaledConv(conv, norm))
            act = getattr(norm, "act", nn.Identity())  # timm keeps the activation inside
            body.set_submodule(norm_name, fast_ops.ReLU6() if isinstance(act, nn.ReLU6) else act)
