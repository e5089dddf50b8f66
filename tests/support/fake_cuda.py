"""A GPU that computes nothing, and refuses as a real one does to mix its tensors with the CPU's."""

from contextlib import contextmanager
from unittest import mock

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

TO_THE_CPU = {"cpu", "item", "tolist", "__bool__", "__int__", "__float__", "__index__"}
# Fake tensors cannot run these, whose shapes depend on the sentences' lengths. Their second result stays on the CPU.
PACKING = {"_pack_padded_sequence", "gru", "_pad_packed_sequence"}


class _OnlyCudaIsFake(TorchFunctionMode):
    """The CPU's tensors stay real, so that the code around a network runs too. What comes off the GPU is ones."""

    def __init__(self):
        super().__init__()
        self.fakes = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv())
        self.calls_on_gpu = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = {name: value for name, value in (kwargs or {}).items() if name != "pin_memory"}
        name = getattr(function, "__name__", "")
        given = tree_leaves([args, kwargs])
        if args and isinstance(args[0], FakeTensor):
            if name in TO_THE_CPU:
                return function(_ones(args[0]))
            if name in ("numpy", "__array__"):
                raise TypeError("can't convert a CUDA tensor to numpy")
            if name == "backward":
                return _give_gradients(args[0])
            if name in PACKING:
                operands = [each for each in given if torch.is_tensor(each) and each.is_floating_point()]
                first, second = function(*tree_map_only(FakeTensor, _ones, args))
                with self.fakes:
                    first = first.to(args[0].device) + torch.cat([each.flatten() for each in operands]).sum()
                    return first, first.new_ones(second.shape) if name == "gru" else second
        if not any(isinstance(each, FakeTensor) or _is_cuda(each) for each in given) or name == "device":
            return function(*args, **kwargs)
        self.calls_on_gpu += 1
        if name != "to" and _is_cuda(kwargs.get("device")) and not any(isinstance(each, FakeTensor) for each in given):
            made = function(*args, **kwargs | {"device": "cpu"})
            return self.__torch_function__(torch.Tensor.to, (), (made, kwargs["device"]))
        if name == "to" and not isinstance(args[0], FakeTensor):
            args = (self.fakes.from_tensor(args[0], static_shapes=True), *args[1:])
        with self.fakes:
            return function(*args, **kwargs)


def _is_cuda(given):
    return isinstance(given, torch.device | str) and str(given).startswith("cuda")


def _ones(fake):
    return torch.ones(fake.shape, dtype=fake.dtype)


def _give_gradients(loss):
    """Autograd's engine wants a real device. It would put each gradient beside its parameter."""
    seen = set()
    nodes = [loss.grad_fn]
    while nodes:
        if (node := nodes.pop()) and node not in seen:
            seen.add(node)
            nodes += [earlier for earlier, _ in node.next_functions]
            if hasattr(node, "variable"):
                node.variable.grad = torch.zeros_like(node.variable)


def _apply(module, convert, recurse=True):
    """torch's own would swap each parameter's contents, which a fake one does not allow."""
    for child in module.children():
        child._apply(convert)
    with torch.no_grad():
        for name, parameter in module._parameters.items():
            if parameter is not None:
                module._parameters[name] = torch.nn.Parameter(convert(parameter), parameter.requires_grad)
        module._buffers.update({name: convert(each) for name, each in module._buffers.items() if each is not None})
    return module


@contextmanager
def fake_cuda():
    with (
        mock.patch.object(torch.nn.Module, "_apply", _apply),
        mock.patch.object(FakeTensorMode, "may_turn_const", return_value=False),  # it would compute those for real
        _OnlyCudaIsFake() as mode,
    ):
        yield
    assert mode.calls_on_gpu > 10
