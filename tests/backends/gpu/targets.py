"""The back ends that the kernel cases run on, and a command that runs them in a process of their own.

python -m tests.backends.gpu.targets TARGET [--fault NAME] [CASE ...]
"""

import argparse
from functools import cache

from tests.backends.gpu import cases, shim
from typedtensor._backends.gpu import GpuBackend
from typedtensor._backends.gpu.runtime import Hardware

# Mistakes to plant in the kernels' source, each as the right text, the wrong text, and a case that reaches it.
FAULTS = {
    "thread-too-many": ("THREAD >= a.elements) return;  ", "THREAD > a.elements) return;  ", "update_in_place-small"),
    "shared-too-small": ("scratch[LANES > 1 ? BLOCK : 1]", "scratch[4]", "sums-block"),
    "unaligned-vector": (
        "const x##_vector*)(x + p.x)",
        "const x##_vector*)(x + p.x + !THREAD)",
        "update_in_place-large",
    ),
    "missing-barrier": ("BARRIER(); /* before the next reduction", "/*", "softmax-block"),
    "early-return": ("  Place row = {0};", "  if (!live) return; Place row = {0};", "sums-columns"),
    "wrong-shuffle": ("SHUFFLE_XOR(value, distance)", "SHUFFLE_XOR(value, 1)", "sums-warp"),
    "plain-add": ("FOR_REAL(atomic_add_)(out + place, value)", "out[place] += value", "scatters-float32"),
    "missing-header": ("top = -INFINITE", "top = -INFINITY", "softmax-ten"),
}


def runtime_of(target):
    """A new runtime: "opencl", "cuda" or "cuda-shim".

    After the name, "+gpu" plans for a GPU whatever the device is, "+wide" uses 64-bit indices, and "+noblas"
    multiplies matrices with our own kernel.
    """
    name, *changes = target.split("+")
    if name == "opencl":
        from typedtensor._backends.gpu.opencl import OpenCLRuntime

        runtime = OpenCLRuntime(0)
    elif name == "cuda":
        from typedtensor._backends.gpu.cuda import CudaRuntime

        runtime = CudaRuntime(0)
    else:
        runtime = shim.cuda_module().CudaRuntime(0)
    hardware = Hardware(processors=4) if "gpu" in changes else runtime.hardware
    runtime.hardware = hardware._replace(
        large=cases.LARGE,
        workspace=cases.WORKSPACE // hardware.processors,
        wide=0 if "wide" in changes else hardware.wide,
    )
    if "noblas" in changes:
        runtime.blas = None
    return runtime


@cache
def backend_of(target):
    return GpuBackend(runtime_of(target))


def with_fault(runtime, fault):
    right, wrong, _ = FAULTS[fault]
    build = runtime.build
    runtime.build = lambda name, source, threads: build(name, source.replace(right, wrong), threads)
    return runtime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--fault", choices=FAULTS)
    arguments = parser.parse_intermixed_args()
    if arguments.target.split("+")[0] == "cuda":
        import cupy

        cupy.cuda.set_allocator(None)  # inside a pool's blocks, a sanitizer would see no stray access
    runtime = runtime_of(arguments.target)
    print(runtime.description, flush=True)
    backend = GpuBackend(with_fault(runtime, arguments.fault) if arguments.fault else runtime)
    for name in arguments.cases or ([FAULTS[arguments.fault][2]] if arguments.fault else cases.CASES):
        print(name, flush=True)
        cases.check(backend, name)


if __name__ == "__main__":
    main()
