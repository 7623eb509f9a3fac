"""What runs in a process with the driver. Prints "probe: " and one JSON object."""

from __future__ import annotations

import ctypes
import importlib
import json
import mmap
import os
import struct
import sys
import threading
import time
from collections.abc import Callable
from ctypes import byref, c_float, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

MAJOR, MINOR = 75, 76
PAGE_IS_PRESENT = 1 << 63
IMAGES: list[object] = []


class Refusal(Exception):
    pass


class Library:
    """Its functions give 0 for success."""

    def __init__(self, name: str) -> None:
        self.handle = ctypes.CDLL(name)

    def __call__(self, function: str, *arguments: object) -> None:
        if status := getattr(self.handle, function)(*arguments):
            raise Refusal(f"{function} gave {status}")

    def new(self, function: str, *arguments: object) -> c_void_p:
        """For a function whose first argument receives a handle."""
        handle = c_void_p()
        self(function, byref(handle), *arguments)
        return handle

    def number(self, function: str, *arguments: object) -> int:
        value = c_int()
        self(function, byref(value), *arguments)
        return value.value


class Driver(Library):
    def __init__(self) -> None:
        super().__init__("libcuda.so.1")
        self("cuInit", 0)
        self.gpu = self.number("cuDeviceGet", 0)
        self("cuCtxSetCurrent", self.new("cuDevicePrimaryCtxRetain", self.gpu))

    def upload(self, kind: str, values: list[Any]) -> c_void_p:
        data = struct.pack(f"{len(values)}{kind}", *values)
        address = self.new("cuMemAlloc_v2", c_size_t(len(data)))
        self("cuMemcpyHtoD_v2", address, data, c_size_t(len(data)))
        return address

    def download(self, kind: str, address: c_void_p, count: int) -> list[Any]:
        room = ctypes.create_string_buffer(struct.calcsize(kind) * count)
        self("cuCtxSynchronize")
        self("cuMemcpyDtoH_v2", room, address, c_size_t(len(room)))
        return list(struct.unpack(f"{count}{kind}", room.raw))


def device() -> dict[str, Any]:
    cuda = Driver()
    major, minor = (cuda.number("cuDeviceGetAttribute", each, cuda.gpu) for each in (MAJOR, MINOR))
    version = cuda.number("cuDriverGetVersion")
    return {"arch": major * 10 + minor, "cuda": [version // 1000, version % 1000 // 10]}


def load_kernel(cuda: Driver, fatbin: str) -> c_void_p:
    # The driver may go on reading the image, so it is never freed.
    data = Path(fatbin).read_bytes()
    image = ctypes.create_string_buffer(data)
    IMAGES.append(image)
    return cuda.new("cuModuleGetFunction", cuda.new("cuModuleLoadData", image), b"k")


def load(fatbin: str) -> dict[str, Any]:
    cuda = Driver()
    try:
        load_kernel(cuda, fatbin)
    except Refusal as refusal:
        return {"refusal": str(refusal)}
    return {"refusal": None}


def launch(fatbin: str, *numbers: str) -> dict[str, Any]:
    """Runs the kernel of negation.cu."""
    cuda = Driver()
    kernel, values = load_kernel(cuda, fatbin), cuda.upload("i", [*map(int, numbers), 0])
    arguments = (c_void_p * 1)(ctypes.addressof(values))
    cuda("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None)
    return {"value": cuda.download("i", values, 4)[3]}


def compile_ptx(source: str, output: str, *options: str) -> dict[str, Any]:
    """Has the driver's own compiler write a cubin."""
    Driver()
    beside = [path.with_name("libnvidia-ptxjitcompiler.so.1") for path in mapped("libcuda.so")]
    compiler = Library(next(map(str, filter(Path.exists, beside)), "libnvidia-ptxjitcompiler.so.1"))
    text = Path(source).read_bytes().rstrip(b"\0")
    handle, size = compiler.new("nvPTXCompilerCreate", c_size_t(len(text)), text), c_size_t()
    words = (ctypes.c_char_p * len(options))(*(each.encode() for each in options))
    compiler("nvPTXCompilerCompile", handle, len(options), words)
    compiler("nvPTXCompilerGetCompiledProgramSize", handle, byref(size))
    room = ctypes.create_string_buffer(size.value)
    compiler("nvPTXCompilerGetCompiledProgram", handle, room)
    Path(output).write_bytes(room.raw)
    return {}


def mappings() -> list[tuple[int, int, int, Path]]:
    """The start, the end, the offset and the file of each."""
    found = []
    for line in Path("/proc/self/maps").read_text().splitlines():
        addresses, access, offset, _, _, *name = line.split(maxsplit=5)
        start, end = addresses.split("-")
        # The gaps between a library's segments are mappings of its file too, but unreadable.
        if name and name[0].startswith("/") and access.startswith("r"):
            found.append((int(start, 16), int(end, 16), int(offset, 16), Path(name[0])))
    return found


def mapped(part_of_name: str) -> list[Path]:
    return sorted({path for *_, path in mappings() if part_of_name in path.name})


def address_of(path: Path, offset: int) -> int:
    for start, end, first, name in mappings():
        if name == path and first <= offset < first + end - start:
            return start + offset - first
    raise Refusal(f"offset {offset} of {path} is not mapped")


def present_part(address: int, size: int) -> float:
    """The share of those pages that is in this process's page table."""
    first, last = address // mmap.PAGESIZE, (address + size - 1) // mmap.PAGESIZE
    with Path("/proc/self/pagemap").open("rb", buffering=0) as pagemap:
        words = os.pread(pagemap.fileno(), 8 * (last - first + 1), 8 * first)
    present = [word >= PAGE_IS_PRESENT for (word,) in struct.iter_unpack("Q", words)]
    return present.count(True) / (last - first + 1)


def pages(library: str, spans: str, function: str) -> dict[str, Any]:
    """The present part of each span: once loaded, after the call, and after we read them."""
    path, places = Path(library).resolve(), json.loads(spans)

    def look() -> list[float]:
        return [present_part(address_of(path, offset), size) for offset, size in places]

    # Pages that were just written may lie in one large folio, which a single fault would map.
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    tables = Library(library)
    seen = {"loaded": look()}
    tables(function)
    seen["launched"] = look()
    for offset, size in places:
        ctypes.string_at(address_of(path, offset), size)
    return {**seen, "read": look()}


def cublas(path: str) -> list[float]:
    cuda, blas, size = Driver(), Library(path), 64
    left, right, product = (
        cuda.upload("f", [(index * step) % 7 for index in range(size * size)]) for step in (1, 3, 0)
    )
    one, zero = byref(c_float(1)), byref(c_float(0))
    handle = blas.new("cublasCreate_v2")
    operands = (one, left, size, right, size, zero, product, size)
    blas("cublasSgemm_v2", handle, 0, 0, size, size, size, *operands)
    blas("cublasSscal_v2", handle, size * size, byref(c_float(2)), product, 1)
    return cuda.download("f", product, size * size)


def cudnn(path: str) -> list[float]:
    cuda, dnn, shape, count = Driver(), Library(path), (1, 4, 8, 8), 256
    source, result = (cuda.upload("f", [index % 7 - 3 for index in range(count)]) for _ in "ab")
    one, zero = byref(c_float(1)), byref(c_float(0))
    handle, tensor = dnn.new("cudnnCreate"), dnn.new("cudnnCreateTensorDescriptor")
    nchw = floats = 0
    accurate = by_channel = 1
    dnn("cudnnSetTensor4dDescriptor", tensor, nchw, floats, *shape)
    dnn(
        "cudnnSoftmaxForward",
        handle,
        accurate,
        by_channel,
        one,
        tensor,
        source,
        zero,
        tensor,
        result,
    )
    return cuda.download("f", result, count)


def cufft(path: str) -> list[float]:
    cuda, fft, complex_to_complex, forward = Driver(), Library(path), 0x29, -1
    results = []
    # A power of two, a product of small primes, and a prime each take other kernels.
    for length in (256, 360, 1009):
        values = cuda.upload("f", [index % 7 for index in range(2 * length)])
        plan = fft.number("cufftPlan1d", length, complex_to_complex, 1)
        fft("cufftExecC2C", plan, values, values, forward)
        results += cuda.download("f", values, 2 * length)
    return results


def pytorch(_: str) -> list[float]:
    torch = importlib.import_module("torch")
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(288, 4)
    model = torch.nn.Sequential(*layers).cuda()
    output = model(torch.rand(2, 3, 8, 8).cuda())
    output.square().sum().backward()
    return [*output.flatten().tolist(), *layers[0].bias.grad.tolist()]


def cupy(_: str) -> list[float]:
    module = importlib.import_module("cupy")
    values = module.asarray([index * 77 % 256 for index in range(256)], dtype="float32")
    square = module.sort(values).reshape(16, 16)
    return [*(square @ square).sum(axis=0).tolist(), float(values.sum())]


def lightgbm(path: str, device_type: str = "cuda") -> list[float]:
    gbm, rows, columns, floats = Library(path), 512, 4, 0
    features = [(index * 77 % 251) / 251 for index in range(rows * columns)]
    matrix = (c_float * len(features))(*features)
    labels = (c_float * rows)(*(each > 0.5 for each in features[::columns]))
    settings = f"objective=regression num_leaves=4 verbose=-1 device_type={device_type}".encode()
    data, booster, count = c_void_p(), c_void_p(), ctypes.c_int64()
    predictions = (ctypes.c_double * rows)()
    try:
        gbm(
            "LGBM_DatasetCreateFromMat",
            matrix,
            floats,
            rows,
            columns,
            1,
            settings,
            None,
            byref(data),
        )
        gbm("LGBM_DatasetSetField", data, b"label", labels, rows, floats)
        gbm("LGBM_BoosterCreate", data, settings, byref(booster))
        gbm("LGBM_BoosterUpdateOneIter", booster, byref(c_int()))
        gbm("LGBM_BoosterGetPredict", booster, 0, byref(count), predictions)
    except Refusal as refusal:
        gbm.handle.LGBM_GetLastError.restype = ctypes.c_char_p
        raise Refusal(f"{refusal}: {gbm.handle.LGBM_GetLastError().decode()}") from None
    return list(predictions)


WORKLOADS: dict[str, Callable[[str], list[float]]] = {
    "cuBLAS": cublas,
    "cuDNN": cudnn,
    "cuFFT": cufft,
    "PyTorch": pytorch,
    "CuPy": cupy,
    "LightGBM": lightgbm,
}


def step(name: str, path: str, seconds: str) -> dict[str, Any]:
    """Times a workload from before its libraries are loaded, and names those that were."""
    start = time.monotonic()

    def progress() -> dict[str, Any]:
        return {"seconds": time.monotonic() - start, "files": list(map(str, mapped(".so")))}

    # The JIT may outlast our time, and we still need to know what to compile.
    threading.Timer(float(seconds), lambda: finish({**progress(), "values": None})).start()
    values = WORKLOADS[name](path)
    return {**progress(), "values": values}


def finish(answer: dict[str, Any]) -> None:
    print(f"\nprobe: {json.dumps(answer)}", flush=True)
    os._exit(0)


if __name__ == "__main__":
    # A framework must not find our modules in place of its own.
    del sys.path[0]
    PROBES: list[Callable[..., dict[str, Any]]] = [device, load, launch, compile_ptx, pages, step]
    try:
        finish({each.__name__: each for each in PROBES}[sys.argv[1]](*sys.argv[2:]))
    except Exception as error:
        finish({"error": " ".join(str(error).split())[:300] or repr(error)})
