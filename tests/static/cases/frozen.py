import copy

import typedtensor as tt
from typedtensor import nn

x = tt.zeros((2, 3))
online = nn.Linear(3, 3)
target = copy.deepcopy(online).freeze()
nn.mse_loss(online(x.trace()), target(x)).backward()
