"""A driver and tensors with which the real Triton compiles and "launches" kernels without a GPU.

A launch prints the kernel's name and a digest of its binary, and fills the tensors that have `overwritten` set.
"""

import ctypes
import hashlib
import struct
from types import SimpleNamespace

import triton
from triton.backends.compiler import GPUTarget

_CODES = {"bool": "b", "uint8": "B", "int16": "h", "int32": "i", "int64": "q", "float16": "e", "float32": "f"}


class Dtype(str):
    is_floating_point = True

    @property
    def itemsize(self):
        return struct.calcsize(_CODES[self.removeprefix("torch.")])


class Storage:
    def __init__(self, memory):
        self.memory = memory

    def __getitem__(self, part):
        return Storage(self.memory[part])

    def cpu(self):
        return self

    def nbytes(self):
        return len(self.memory)

    def data_ptr(self):
        return ctypes.addressof(ctypes.c_char.from_buffer(self.memory))


class Tensor:
    """A view from element `start` of a storage that holds `values`, or that many zeros."""

    def __init__(self, dtype, values, start=0, overwritten=False):
        values = [0] * values if isinstance(values, int) else values
        self.dtype, self.start, self.overwritten = Dtype(f"torch.{dtype}"), start, overwritten
        self.storage = Storage(memoryview(bytearray(struct.pack(f"{len(values)}{_CODES[dtype]}", *values))))

    def untyped_storage(self):
        return self.storage

    def data_ptr(self):
        return self.storage.data_ptr() + self.start * self.dtype.itemsize


class Driver:
    def __init__(self, capability):
        self.capability = capability
        self.utils = SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": 1 << 20},
            load_binary=self.load_binary,
            unload_module=lambda module: None,
        )

    def load_binary(self, name, binary, shared, device):
        loaded = ("module", f"{name} {hashlib.sha256(binary).hexdigest()[:8]}", 0, 0, 1024)
        return loaded if triton.__version__ >= "3.4" else loaded[:4]

    def launcher_cls(self, source, metadata):
        def launch(x, y, z, stream, function, *arguments):
            print("launched", function)
            for tensor in arguments:
                if getattr(tensor, "overwritten", False):
                    tensor.storage.memory[:] = b"\x01" * tensor.storage.nbytes()

        return launch

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0

    def get_benchmarker(self):
        """The candidate that is tried first is the fastest."""
        times = iter(range(1, 1000))

        def benchmark(call, quantiles):
            call()
            return [next(times)] * len(quantiles)

        return benchmark


def activate(capability=80):
    triton.runtime.driver.set_active(Driver(capability))
