"""A transformer layer trains with the usual additive -inf causal mask and a banned output token."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
embed, head = nn.Embedding(10, 8), nn.Linear(8, 10)
layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
opt = torch.optim.AdamW([*embed.parameters(), *layer.parameters(), *head.parameters()], lr=3e-2)
mask = nn.Transformer.generate_square_subsequent_mask(6)
for step in range(10):
    tokens = torch.randint(1, 10, (8, 6))
    logits = head(layer(embed(tokens), src_mask=mask))
    logits = logits.masked_fill(torch.arange(10) == 0, float("-inf"))
    loss = F.cross_entropy(logits.flatten(0, 1), tokens.flatten())
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item())
print("final loss:", repr(loss.item()))
