"""A saliency map: the gradient by an input, through a model that must not train meanwhile."""

import typedtensor as tt
from typedtensor import nn, optim


def test_a_saliency_map_finds_the_pixels_that_decide_the_class() -> None:
    features = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.AvgPool2d(2))
    model = nn.Sequential(features, nn.Flatten(), nn.Dropout(0.2), nn.Linear(64, 2))
    optimizer = optim.Adam(model.parameters(), lr=1e-2)
    for _ in range(150):
        images = tt.randn((64, 1, 8, 8))
        labels = (images[:, 0, 2:4, 4:6].sum((1, 2)) > 0).astype(tt.int64)
        optimizer.backward_step(nn.cross_entropy(model(images.trace()), labels))

    state = {name: value.tolist() for name, value in model.state_dict().items()}
    x = tt.randn((32, 1, 8, 8))
    with model.eval():
        saliency = model(x.trace()).max(1).sum().backward()[x]
        again = model(x.trace()).max(1).sum().backward()[x]

    _, strongest = saliency.abs().mean(0).flatten().topk(4)
    assert {divmod(place, 8) for place in strongest.tolist()} == {(2, 4), (2, 5), (3, 4), (3, 5)}
    assert again.tolist() == saliency.tolist()
    assert {name: value.tolist() for name, value in model.state_dict().items()} == state
    assert model.trains_on(x.trace())
