"""PyTorch's and Hugging Face's data sets in our loader."""

import json
from itertools import islice

import numpy as np
import pytest
from PIL import Image

import typedtensor as tt
from typedtensor.data import Loader

torch = pytest.importorskip("torch")


@pytest.fixture
def datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path))
    return pytest.importorskip("datasets")


@pytest.mark.parametrize("workers", [0, 2])
def test_the_batches_of_pytorchs_own_loader(workers):
    columns = torch.randn(9, 2, 3).transpose(1, 2), torch.arange(9), torch.randn(9, 2).bfloat16().requires_grad_()
    whole = torch.utils.data.TensorDataset(*columns)
    data = torch.utils.data.Subset(whole + whole, [17, 3, 5, 0, 9])
    for ours, theirs in zip(Loader(data, 2, num_workers=workers), torch.utils.data.DataLoader(data, 2), strict=True):
        assert [x.dtype for x in ours] == [tt.float32, tt.int64, tt.bfloat16]
        assert [x.tolist() for x in ours] == [x.tolist() for x in theirs]


def test_pytorchs_streams_and_random_numbers():
    class Stream(torch.utils.data.IterableDataset):
        def __len__(self):
            return 5

        def __iter__(self):
            return (torch.rand(()) for _ in range(5))

    class Noise(torch.utils.data.Dataset):
        def __len__(self):
            return 5

        def __getitem__(self, index):
            return (torch.rand(300, 300) @ torch.eye(300))[0, 0]

    before = torch.get_rng_state()
    for data in (Stream(), Noise()):
        alone, ahead = ([n for x in Loader(data, 2, seed=0, num_workers=count) for n in x.tolist()] for count in (0, 2))
        assert alone == ahead and len(set(alone)) == 5 and len(Loader(data, 2)) == 3
    assert torch.equal(torch.get_rng_state(), before)


ROWS = {"input_ids": [[1, 2, 3], [4], [5, 6]], "label": [0, 1, 0], "text": ["a", "b", "c"]}


@pytest.mark.parametrize("form", [None, "numpy", "torch", "stream"])
def test_a_table_on_disk(datasets, tmp_path, form):
    datasets.Dataset.from_dict(ROWS).save_to_disk(tmp_path / "table")
    table = datasets.load_from_disk(tmp_path / "table")
    data = table.to_iterable_dataset() if form == "stream" else table.with_format(form)
    first, second = Loader(data, 2, pad={"input_ids": 0}, num_workers=2)
    assert [x.tolist() for x in first["input_ids"]] == [[[1, 2, 3], [4, 0, 0]], [[True] * 3, [True, False, False]]]
    assert (first["label"].tolist(), first["text"], second["input_ids"].values.tolist()) == (
        [0, 1],
        ["a", "b"],
        [[5, 6]],
    )
    assert first["label"].dtype is first["input_ids"].values.dtype is tt.int64


def test_a_shuffled_stream_changes_by_epoch_and_resumes(datasets, tmp_path):
    stream = datasets.Dataset.from_dict({"n": range(40)}).to_iterable_dataset(4).shuffle(seed=0, buffer_size=8)
    numbers = lambda batches: [n for batch in batches for n in batch["n"].tolist()]  # noqa: E731
    unbroken, stopped, resumed = (Loader(stream, 3, num_workers=count) for count in (0, 1, 2))
    first, second = numbers(unbroken), numbers(unbroken)
    assert first != second and sorted(second) == list(range(40))
    assert numbers(stopped) == first
    begun = numbers(islice(stopped, 4))
    tt.save(tmp_path / "place", {"data": stopped})
    tt.load(tmp_path / "place", {"data": resumed})
    assert begun + numbers(resumed) == second


def test_images_in_a_table_and_the_index_of_a_bad_row(datasets):
    transform = tt.data.ImageTransform(4)
    pictures = datasets.Dataset.from_dict({"image": [Image.new("L", (5 + n, 6), 51 * n) for n in range(3)]})
    data = pictures.with_transform(lambda rows: {"pixels": [transform(each) for each in rows["image"]]})
    (batch,) = Loader(data, 3, num_workers=1)
    np.testing.assert_allclose(batch["pixels"].mean((1, 2, 3)), [0, 0.2, 0.4], atol=1e-6)

    texts = datasets.Dataset.from_dict({"text": ["1", "2", "{", "4"]})
    with pytest.raises(ValueError, match="sample 2: JSONDecodeError"):
        list(Loader(texts.with_transform(lambda rows: {"n": [*map(json.loads, rows["text"])]}), 4, num_workers=1))
