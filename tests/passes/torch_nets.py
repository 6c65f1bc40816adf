"""Small networks of the usual families, to be exported with fixed shapes."""

import math

import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)
        self.norm = nn.BatchNorm2d(width)
        self.excite = nn.Linear(width, width)

    def forward(self, x):
        y = self.second(self.norm(self.first(x)).relu())
        batch, width = y.shape[:2]
        gate = self.excite(F.adaptive_avg_pool2d(y, 1).view(batch, width)).sigmoid()
        return (x + y * gate.view(batch, width, 1, 1).expand_as(y)).relu()


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.MaxPool2d(3, 2, 1), Block(8))
        self.head = nn.Linear(8, 5)

    def forward(self, x):
        return self.head(torch.flatten(F.adaptive_avg_pool2d(self.stem(x), 1), 1))


class UNet(nn.Module):
    """With a channel shuffle, a GroupNorm and a Resize by sizes."""

    def __init__(self):
        super().__init__()
        self.down, self.norm = nn.Conv2d(3, 8, 3, 2, 1), nn.GroupNorm(2, 8)
        self.up = nn.Conv2d(11, 4, 1)

    def forward(self, x):
        y = self.norm(self.down(x))
        batch, width, rows, columns = y.shape
        y = y.view(batch, 2, width // 2, rows, columns).transpose(1, 2).reshape(y.shape)
        y = F.interpolate(y, size=x.shape[2:], mode="bilinear")
        return F.pixel_shuffle(self.up(torch.cat([x, y], 1)), 2)


class Encoder(nn.Module):
    def __init__(self, batch_first):
        super().__init__()
        layer = nn.TransformerEncoderLayer(16, 4, 32, batch_first=batch_first)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, x):
        return self.encoder(x)


class Masked(nn.Module):
    """MultiheadAttention with a padding mask, which also gives its weights."""

    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(16, 2, batch_first=True)

    def forward(self, x, mask):
        return self.attention(x, x, x, key_padding_mask=mask > 1)


class Attention(nn.Module):
    def __init__(self, heads, causal):
        super().__init__()
        self.heads, self.causal = heads, causal
        self.qkv, self.out, self.norm = nn.Linear(16, 48), nn.Linear(16, 16), nn.LayerNorm(16)

    def forward(self, x):
        batch, length, width = x.shape
        qkv = self.qkv(self.norm(x)).reshape(batch, length, 3, self.heads, width // self.heads)
        q, k, v = qkv.permute(2, 0, 3, 1, 4)
        scores = q @ k.transpose(-1, -2) / math.sqrt(width // self.heads)
        if self.causal:
            scores = scores.masked_fill(torch.ones(length, length).tril() == 0, -math.inf)
        mixed = scores.softmax(-1) @ v
        return x + self.out(mixed.transpose(1, 2).reshape(batch, length, width))


class Gpt(nn.Module):
    def __init__(self, heads=4):
        super().__init__()
        self.words, self.kinds = nn.Embedding(20, 16), nn.Embedding(2, 16)
        self.layers = nn.Sequential(Attention(heads, True), Attention(heads, True))

    def forward(self, ids):
        x = self.layers(self.words(ids) + self.kinds(torch.zeros_like(ids)))
        return x, x[:, -1]


class Vit(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches, self.layer = nn.Conv2d(3, 16, 4, 4), Attention(2, False)
        self.token = nn.Parameter(torch.randn(1, 1, 16))
        self.places = nn.Parameter(torch.randn(1, 17, 16))

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1) + self.places
        return self.layer(x)[:, 0]


class Recurrent(nn.Module):
    def __init__(self, kind, **options):
        super().__init__()
        self.rnn = kind(16, 6, batch_first=True, **options)

    def forward(self, x):
        y = self.rnn(x)[0]
        return y, y[:, -1]


IMAGE, TOKENS = {"x": ("B", 3, 16, 16)}, {"x": ("B", "S", 16)}
NETS = {
    "resnet": (ResNet, IMAGE),
    "unet": (UNet, IMAGE),
    "vit": (Vit, IMAGE),
    "encoder": (lambda: Encoder(True), TOKENS),
    "encoder_by_time": (lambda: Encoder(False), {"x": ("S", "B", 16)}),
    "masked": (Masked, {"x": ("B", "S", 16), "mask": ("B", "S")}),
    "gpt": (Gpt, {"ids": ("B", "S")}),
    "one_head": (lambda: Gpt(1), {"ids": ("B", "S")}),
    "lstm": (lambda: Recurrent(nn.LSTM, num_layers=2, bidirectional=True), TOKENS),
    "gru": (lambda: Recurrent(nn.GRU), TOKENS),
}


def net_of(name):
    torch.manual_seed(0)
    return NETS[name][0]().eval()


def inputs_of(name, **lengths):
    generator, inputs = torch.Generator().manual_seed(1), {}
    for key, shape in NETS[name][1].items():
        shape = [lengths.get(dim, dim) for dim in shape]
        inputs[key] = torch.randn(shape, generator=generator)
        if key == "ids":
            inputs[key] = torch.randint(20, shape, generator=generator)
        if key == "mask":
            inputs[key][:, 0] = 0
    return inputs


def export(name, path, dynamo, **lengths):
    inputs = inputs_of(name, **lengths)
    options = {"input_names": list(inputs), "dynamo": dynamo, "verbose": False}
    torch.onnx.export(net_of(name), tuple(inputs.values()), path, **options)
