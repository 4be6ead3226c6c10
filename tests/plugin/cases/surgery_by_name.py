import typedtensor as tt
from typedtensor import nn

x = tt.zeros((2, 4))


class Net(nn.Module):
    def __init__(self) -> None:
        self.body = nn.Sequential(nn.Linear(4, 8), nn.ReLU())
        self.head = nn.Linear(8, 2)

    def __call__(self, x: tt.Float[tt.Tensor, "batch 4"]) -> tt.Float[tt.Tensor, "batch classes"]:
        return self.head(self.body(x))


model = Net()
features = nn.Sequential(*model.children()[:-1])
features(x) + tt.zeros((2, 8))
model.set_submodule("head", nn.Linear(model.get_submodule("head").in_features, 5))
model(x) + tt.zeros((2, 5))
model.head(tt.zeros((2, 8))) + tt.zeros((2, 5))
for name, module in model.named_modules():
    if isinstance(module, nn.Linear):
        model.set_submodule(name, nn.Linear(module.in_features, module.out_features, bias=False))
model.set_submodule("head", 3)  # E: [arg-type] int
