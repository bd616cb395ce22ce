"""The loss that translators are trained on."""

from typing import Any

import torch
from torch import Tensor

from kanopy.text.translation.pieces import PADDING

SMOOTHING = 0.1


def smoothed_cross_entropy(logits: Tensor, pieces: Tensor) -> Tensor:
    """torch's `cross_entropy` with label smoothing, as the mean over the pieces that are not padding."""
    return _SmoothedCrossEntropy.apply(logits.flatten(0, 1), pieces.reshape(-1, 1))


class _SmoothedCrossEntropy(torch.autograd.Function):
    """It makes one array of the logits' size. torch's makes five, which take two fifths of a training step."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, pieces: Tensor) -> Tensor:
        logs, shares = logits.log_softmax(1), (pieces != PADDING).to(logits.dtype)
        ctx.save_for_backward(logs, pieces, shares.div_(shares.sum()))
        return -(shares * logs.gather(1, pieces).lerp(logs.mean(1, keepdim=True), SMOOTHING)).sum()

    @staticmethod
    def backward(ctx: Any, slope: Tensor) -> tuple[Tensor, None]:
        logs, pieces, shares = ctx.saved_tensors
        errors = logs.exp_().sub_(SMOOTHING / logs.shape[1])
        return errors.scatter_add_(1, pieces, torch.full_like(shares, SMOOTHING - 1)).mul_(shares * slope), None
