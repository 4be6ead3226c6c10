"""Models that are changed after they are built."""

from collections import OrderedDict

import typedtensor as tt
from typedtensor import nn, optim

x = tt.zeros((2, 4))

first = nn.Linear(4, 8)
reveal_type(nn.Linear(first.out_features, 3)(first(x)))  # T: Tensor[tuple[2, 3], float32, Cpu, NoTape]
nn.Linear(first.in_features, 3)(first(x))  # E: [shape] 8

named = nn.Sequential({"body": nn.Linear(4, 8), "act": nn.ReLU(), "head": nn.Linear(8, 2)})
reveal_type(named(x))  # T: Tensor[tuple[2, 2], float32, Cpu, NoTape]
named.head(named["body"](x))
named[0](x)
nn.Sequential({"body": nn.Linear(4, 8), "head": nn.Linear(7, 2)})  # E: [shape] 7
nn.Sequential(OrderedDict([("body", nn.Linear(4, 8)), ("head", nn.Linear(8, 2))]))[0](x)
nn.Sequential({f"layer{n}": nn.Linear(4, 4) for n in range(3)}).layer2(x)
print(nn.Sequential(nn.ReLU()).body)  # E: [attr-defined] body

stack = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
stack[2] = nn.Linear(stack[2].in_features, 5)
stack(x) + tt.zeros((2, 5))
stack[2](tt.zeros((2, 8))) + tt.zeros((2, 5))
stack(x) + tt.zeros((2, 2))  # E: [shape] 5
stack[1] = lambda h: h * 2

tuned = nn.add_lora(nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 2)), rank=2)
optimizer = optim.AdamW(tuned.trainable_parameters())
optimizer.backward_step(tuned(x.trace()).sum())
tt.save("adapters.safetensors", nn.lora_state(tuned), optimizer)
reveal_type(nn.merge_lora(tuned)(x))  # T: Tensor[tuple[2, 2], float32, Cpu, NoTape]
print(tt.load("adapters.safetensors", tuned, strict=False).missing_keys)
