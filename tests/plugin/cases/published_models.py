"""The published models are followed as a user's own are."""

import typedtensor as tt
from typedtensor import models, nn, optim


def right(source: str) -> None:
    bert = models.BertClassifier.from_pretrained(source, num_labels=3)
    tokens = tt.tensor([[1, 2], [3, 0]])
    optim.AdamW(bert.parameters()).backward_step(nn.cross_entropy(bert(tokens.trace(), tokens != 0), tt.tensor([0, 2])))
    nn.Linear(384, 2)(models.Bert.from_pretrained(source).embed(tokens))  # the files decide the width
    resnet = models.ResNet.from_pretrained(source, dtype=tt.bfloat16, device=tt.Cuda())
    resnet(tt.zeros((2, 1, 32, 32), dtype=tt.bfloat16, device=tt.Cuda())).reshape(2, 10)
    models.ViT.from_pretrained(source)(tt.zeros((2, 3, 28, 42))).reshape(2, 7, 384)
    llama = models.Llama.from_pretrained(source)
    nn.cross_entropy(llama(tokens.trace()), tokens).backward()
    llama(tokens[:, :1], cache=models.Cache(8))
    models.generate(llama, [[1, 2], [3]], 5, top_k=3)
    whisper = models.Whisper.from_pretrained(source)
    nn.cross_entropy(whisper(whisper.log_mel(tt.zeros((2, 16000))), tokens.trace()), tokens).backward()


def no_batch(source: str) -> None:
    models.ResNet.from_pretrained(source)(tt.zeros((3, 32, 32)))  # E: [shape] the numbers of dims differ


def float_tokens(source: str) -> None:
    models.GPT2.from_pretrained(source)(tt.zeros((2, 5)))  # E: [dtype] expected an integer tensor


def too_few_labels(source: str) -> None:
    logits = models.BertClassifier.from_pretrained(source)(tt.tensor([[1, 2], [3, 0]]))
    nn.cross_entropy(logits, tt.tensor([0, 1, 2]))  # E: [shape] must be class indices (2,)
