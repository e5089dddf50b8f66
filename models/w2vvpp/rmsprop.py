"""RMSprop with gradient clipping, as torch computes them, in far fewer passes over memory.

A word that is not in the batch has no gradient, so its row does not move, and its running average only decays.
That decay is caught up when the word next occurs.
"""

from collections.abc import Iterable

import torch
from torch.optim.adam import adam

DECAY = 0.99
EPSILON = 1e-8


class ClippedRmsprop(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[torch.nn.Parameter], lr: float, max_norm: float) -> None:
        super().__init__(parameters, {"lr": lr, "steps": 0})
        self._max_norm = max_norm

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        group["steps"] += 1
        gradients = {p: p.grad.coalesce() if p.grad.is_sparse else p.grad for p in group["params"] if p.numel()}
        flat = [(g.values() if g.is_sparse else g).reshape(-1) for g in gradients.values()]
        norm = torch.stack([values @ values for values in flat]).sum().sqrt()
        excess = ((norm + 1e-6) / self._max_norm).clamp(min=1)
        for parameter, gradient in gradients.items():
            if not (state := self.state[parameter]):
                state.update(square=torch.zeros_like(parameter), seen=parameter.new_zeros(len(parameter)))
            if not gradient.is_sparse:
                _update(parameter, gradient, state["square"], group["lr"], excess)
                continue
            rows = gradient.indices()[0]
            missed = group["steps"] - 1 - state["seen"][rows]
            values = parameter.index_select(0, rows)
            square = state["square"].index_select(0, rows)
            _update(values, gradient.values(), square.mul_(DECAY ** missed[:, None]), group["lr"], excess)
            parameter.index_copy_(0, rows, values)
            state["square"].index_copy_(0, rows, square)
            state["seen"][rows] = float(group["steps"])


def _update(
    values: torch.Tensor, gradient: torch.Tensor, square: torch.Tensor, lr: float, excess: torch.Tensor
) -> None:
    """RMSprop is Adam with no momentum and its bias correction long over, and only Adam has a fused kernel."""
    long_ago = torch.tensor(1e6, device=values.device)
    adam(
        *([tensor] for tensor in (values, gradient, gradient, square)),
        [],
        [long_ago],
        fused=True,
        grad_scale=excess,
        amsgrad=False,
        beta1=0.0,
        beta2=DECAY,
        lr=lr,
        weight_decay=0.0,
        eps=EPSILON,
        maximize=False,
    )
