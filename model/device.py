"""Device selection, mixed precision and CUDA graphs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

type Batch = dict[str, Tensor]


def select_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def use_mixed_precision(device: torch.device, training: bool = False) -> Iterator[None]:
    """Autocast to bfloat16 if `device` supports it natively. Emulated, it is several times slower than float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu._is_avx512_bf16_supported()
    # cuDNN's attention recompiles for every batch size, and batches shrink as trials are decided.
    backends = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    if device.type == "cpu" and training:
        backends = [SDPBackend.MATH]  # On a CPU, the fused kernel has the slower backward pass.
    with torch.autocast(device.type, torch.bfloat16, enabled=is_native), sdpa_kernel(backends):
        yield


class CudaGraphStep:
    """Captures `step`, whose shapes are fixed, as a CUDA graph. Small kernels take longer to launch than to run."""

    WARM_UP_CALL_COUNT = 3

    def __init__(self, step: Callable[[Batch], None]) -> None:
        self.step = step
        self.call_count = 0
        self.inputs: Batch = {}
        self.graph = torch.cuda.CUDAGraph()
        self.stream = torch.cuda.Stream()

    def __call__(self, batch: Batch) -> None:
        self.call_count += 1
        if self.call_count <= self.WARM_UP_CALL_COUNT:
            torch.cuda.synchronize()
            with torch.cuda.stream(self.stream):
                self.step(batch)
            torch.cuda.synchronize()
            return
        if not self.inputs:
            self.inputs = {name: tensor.clone() for name, tensor in batch.items()}
            with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
                self.step(self.inputs)
        for name, tensor in batch.items():
            self.inputs[name].copy_(tensor)
        self.graph.replay()
