"""Inside torch.compile a similarity turns negative and is raised to a fractional power."""

import os

import torch
import torch.nn.functional as F

torch.manual_seed(0)
weight = (torch.eye(8) + 0.1 * torch.randn(8, 8)).requires_grad_()
opt = torch.optim.SGD([weight], lr=0.1)


@torch.compile(backend=os.environ.get("COMPILE_BACKEND", "aot_eager"))
def similarity_loss(w, noisy, clean):
    similarity = F.cosine_similarity(noisy @ w, clean, dim=1)
    score = similarity**0.3  # origin
    return 1 - score.mean()


for step in range(8):
    clean = torch.randn(6, 8)
    noisy = clean + 0.1 * torch.randn(6, 8)
    if step == 4:
        noisy[2] = -noisy[2]
    loss = similarity_loss(weight, noisy, clean)
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(step, loss.item())
print("final loss:", repr(loss.item()))
