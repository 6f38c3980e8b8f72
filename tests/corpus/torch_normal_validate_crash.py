"""The commonest RL crash: torch.distributions refuses a NaN before any loss exists."""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
policy = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
opt = torch.optim.Adam(policy.parameters())
try:
    for step in range(6):
        obs = np.ones((1, 3), np.float32)
        if step == 4:
            obs[0, 1] = np.nan
        obs = torch.as_tensor(obs)  # origin
        dist = torch.distributions.Normal(policy(obs), 1.0)
        opt.zero_grad()
        (-dist.log_prob(dist.sample())).mean().backward()
        opt.step()
except ValueError as error:
    print("run died:", str(error)[:40])
