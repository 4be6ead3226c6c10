"""Fine-tuning: a new head on a frozen backbone that has batch norm and dropout, and then the whole model."""

import typedtensor as tt
from typedtensor import nn, optim


def snapshot(model: nn.Module) -> dict[str, object]:
    return {name: x.tolist() for name, x in model.state_dict().items()}


def test_a_frozen_backbone_stays_as_it_is_while_a_new_head_learns() -> None:
    mnist = tt.data.mnist()
    backbone = nn.Sequential(nn.Flatten(), nn.Linear(784, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Dropout(0.1))
    digits = nn.Sequential(backbone, nn.Linear(64, 10))
    optimizer = optim.Adam(digits.parameters(), lr=3e-3)
    for images, labels in tt.data.batches(mnist.train_images, mnist.train_labels, size=100, shuffle=True):
        optimizer.backward_step(nn.cross_entropy(digits(images.trace()), labels))

    backbone.freeze()
    pretrained = snapshot(backbone)
    head = nn.Linear(64, 2)
    parity = nn.Sequential(backbone, head)
    optimizer = optim.AdamW(parity.parameters(), lr=1e-2, weight_decay=0.1)
    for images, labels in tt.data.batches(mnist.train_images, mnist.train_labels, size=100, shuffle=True):
        optimizer.backward_step(nn.cross_entropy(parity(images.trace()), labels % 2))
    assert snapshot(backbone) == pretrained
    assert nn.accuracy(parity(mnist.test_images), mnist.test_labels % 2).item() > 0.88

    # The cheaper way: run the backbone untraced, and start the tape at its features.
    images, labels = mnist.train_images[:100], mnist.train_labels[:100] % 2
    whole = nn.cross_entropy(parity(images.trace()), labels).backward()
    short = nn.cross_entropy(head(backbone(images).trace()), labels).backward()
    assert short[head.weight].tolist() == whole[head.weight].tolist()

    backbone.unfreeze()
    optimizer.backward_step(nn.cross_entropy(parity(images.trace()), labels))
    assert all(value != pretrained[name] for name, value in snapshot(backbone).items())
