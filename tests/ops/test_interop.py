import copy
import ctypes
import pickle

import numpy as np
import pytest
from safetensors.numpy import save_file

import typedtensor as tt
from typedtensor import nn
from typedtensor._dtypes import DTYPES


@pytest.mark.parametrize(
    ("data", "dtype", "shape"),
    [
        (1.5, tt.float32, ()),
        ([1, 2.5], tt.float32, (2,)),
        ([[1], [2]], tt.int64, (2, 1)),
        ([True], tt.bool_, (1,)),
        ([[], []], tt.float32, (2, 0)),
        (range(3), tt.int64, (3,)),
        (np.zeros(2), tt.float64, (2,)),
        (np.zeros(2, ">i4"), tt.int32, (2,)),
        ([np.zeros(2, np.float16)], tt.float16, (1, 2)),
    ],
)
def test_the_dtype_that_data_gives(data, dtype, shape):
    x = tt.tensor(data)
    assert (x.dtype, x.shape, x.tolist()) == (dtype, shape, np.array(data).tolist())


@pytest.mark.parametrize("target", DTYPES)
def test_every_dtype_converts_to_every_other(device, target):
    for source in DTYPES if device is tt.Cpu() else (tt.float32, tt.int64):
        x = tt.tensor([0, 1, 1], dtype=source, device=device).astype(target)
        assert (x.dtype, x.tolist()) == (target, [0, 1, 1])


def test_bfloat16_rounds_to_nearest_even(device):
    values = [1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, 3.4e38]
    expected = [1, 1 + 2**-6, 1 + 2**-7, float("inf")]
    assert tt.tensor(values, device=device).astype(tt.bfloat16).tolist() == expected
    assert tt.tensor(values, dtype=tt.bfloat16, device=device).tolist() == expected


def test_tensor_copies_and_the_other_borders_share():
    array = np.arange(6.0).reshape(2, 3)
    assert not np.shares_memory(tt.tensor(array).numpy(), array)
    for shared in (tt.from_numpy(array), tt.from_numpy(array.T), tt.from_dlpack(array)):
        for out in (shared.numpy(), np.asarray(shared), np.from_dlpack(shared)):
            assert np.shares_memory(out, array)
        with pytest.raises(ValueError, match="read-only"):
            shared.numpy()[0] = 1
    assert np.array(tt.from_numpy(array)).flags.writeable


def test_arrays_of_any_layout_come_in_right():
    base = np.arange(24.0).reshape(4, 6)
    unaligned = np.frombuffer(b"x" + base.tobytes(), np.float64, offset=1)
    record = np.array([(1, 2.0), (3, 4.0)], "u1,f8")["f1"]
    for array in (base[::-1, 1::2], np.broadcast_to(base[0], (2, 6)), base.astype(">f8"), unaligned, record, base[:0]):
        assert (tt.from_numpy(array) + 1).tolist() == (array + 1).tolist()


def _through_a_file(mask, folder):
    save_file({"mask": np.ascontiguousarray(mask)}, folder / "mask")
    return tt.read_tensors(folder / "mask")["mask"]


@pytest.mark.parametrize(
    "enter",
    [
        lambda mask, _: tt.tensor(mask),
        lambda mask, _: tt.tensor(list(mask)),
        lambda mask, _: tt.tensor(mask, dtype=tt.uint8),
        lambda mask, _: tt.tensor(mask, dtype=tt.bfloat16),
        lambda mask, _: tt.tensor(mask.view(np.uint8), dtype=tt.bool_),
        lambda mask, _: tt.from_numpy(mask),
        lambda mask, _: tt.from_numpy(np.broadcast_to(mask[0], (2**40, 4)))[:1],
        lambda mask, _: tt.from_dlpack(mask),
        lambda mask, _: tt.ones((1, 4), dtype=tt.int64).masked_fill(~tt.from_numpy(mask), 0),
        _through_a_file,
    ],
)
def test_a_true_that_is_not_the_byte_1(device, enter, tmp_path):
    mask = np.array([[255, 0, 2, 1]], np.uint8).view(bool)
    x = enter(mask, tmp_path).to(device)
    assert (x.sum().item(), x.astype(tt.float32).tolist()) == (3, [[1, 0, 1, 1]])
    assert tt.arange(4, device=device).reshape(1, 4)[mask].tolist() == [0, 2, 3]
    assert tt.from_numpy(mask[0, 0, ...]).astype(tt.int32).item() == 1


def dlpack_flags(capsule):
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return ctypes.c_uint64.from_address(address + 24).value


def test_dlpack_flags_what_is_shared_as_read_only_and_a_copy_as_one(device):
    def flags(x, **options):
        return dlpack_flags(x.__dlpack__(max_version=(1, 0), **options))

    x, read_only, copied = tt.ones((4, 4), device=device), 1, 2
    assert flags(x) == flags(x.T.astype(tt.bfloat16)) == (copied if isinstance(device, tt.OpenCL) else read_only)
    assert flags(x, copy=True) == flags(x[:, ::2]) == flags(nn.parameter(x)) == copied


def test_numpy_knows_the_dtype_that_a_tensor_gives_it():
    for x in (tt.ones((2,), dtype=dtype) for dtype in DTYPES):
        assert x.__numpy_dtype__ == np.asarray(x).dtype
    with pytest.raises(ValueError, match="read-only"):
        np.from_dlpack(tt.ones((2,)))[0] = 2


def test_an_array_outlives_its_tensor():
    array = (tt.ones((1000,)) * 2).numpy()
    for _ in range(10):
        tt.zeros((1000,))
    assert (array == 2).all()


@pytest.mark.parametrize("meet", [lambda a, x: a + x, lambda a, x: x * a, lambda a, x: a @ x, lambda a, x: np.exp(x)])
def test_numpy_never_drops_a_tape(meet):
    with pytest.raises(TypeError):
        meet(np.ones(2, np.float32), tt.ones((2,)).trace())


def test_a_numpy_scalar_is_a_number():
    y = np.float64(2) * tt.ones((2,)).trace() + np.int32(1)
    assert (y.tape, y.dtype, y.tolist()) == (tt.Traced, tt.float32, [3, 3])


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_values_and_roles(device, clone):
    x = tt.arange(6, dtype=tt.bfloat16, device=device).reshape(2, 3).T
    assert (clone(x).tolist(), clone(x).dtype, clone(x).device) == (x.tolist(), tt.bfloat16, device)
    for make, tape in [(nn.parameter, tt.Weight), (nn.buffer, tt.NoTape)]:
        original = make(x)
        twin = clone(original)
        twin.assign(x + 1)
        assert (twin.tape, original.tolist()) == (tape, x.tolist())


def test_a_copy_keeps_its_tape_and_a_pickle_refuses_it():
    x = tt.tensor(2.0)
    assert copy.deepcopy(x.trace() * 3).backward()[x].item() == 3
    with pytest.raises(tt.TapeError, match="detach"):
        pickle.dumps(x.trace() * 3)


def test_repr_shows_everything(device):
    x = tt.tensor([1.5, 2], dtype=tt.float16, device=device).trace()
    assert repr(x) == f"tensor([1.5, 2. ], shape=(2,), dtype=float16, device={device!r}, tape=Traced)"
    assert len(repr(tt.zeros((1000, 1000)))) < 500


def test_python_protocols():
    x = tt.tensor([[2.5]])
    assert (float(x), int(x), bool(x), len(x), f"{x:.2f}", {x: 1}[x]) == (2.5, 2, True, 1, "2.50", 1)
    assert x not in (None, "text")
    with pytest.raises(ValueError, match=r"\.any\(\)"):
        bool(tt.ones((2,)))


@pytest.mark.parametrize(
    "make",
    [tt.zeros_like, tt.ones_like, tt.rand_like, tt.randn_like, lambda x, **options: tt.full_like(x, 2, **options)],
)
def test_a_tensor_like_another_may_have_its_own_dtype_or_device(device, make):
    x = tt.arange(3, device=device)
    y = make(x, dtype=tt.float16)
    assert (y.shape, y.dtype, y.device) == ((3,), tt.float16, device)
    z = make(y, device=tt.Cpu())
    assert (z.shape, z.dtype, z.device) == ((3,), tt.float16, tt.Cpu())
