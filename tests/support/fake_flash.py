"""Stands in for FlashAttention, which a CPU lacks. `make test-gpu` runs the real one."""

from itertools import pairwise

import torch


def flash_attention(query, key, value, asking, seen, scale, causal):
    mixed, totals = [], []
    group = query.size(1) // key.size(1)
    spans = zip(pairwise(asking.starts.tolist()), pairwise(seen.starts.tolist()), strict=True)
    for number, (asked, (first, end)) in enumerate(spans):
        assert asked[1] - asked[0] <= asking.longest and end - first <= seen.longest
        end = end if seen.used is None else first + seen.used[number]
        keys, values = (part[first:end].repeat_interleave(group, dim=1) for part in (key, value))
        scores = torch.einsum("qhd,khd->hqk", query[slice(*asked)], keys) * scale
        if causal:
            later = torch.ones_like(scores).triu(scores.size(2) - scores.size(1) + 1)
            scores = scores.masked_fill(later.bool(), -torch.inf)
        mixed.append(torch.einsum("hqk,khd->qhd", scores.softmax(-1), values))
        totals.append(scores.logsumexp(-1))
    return torch.cat(mixed).contiguous(), torch.cat(totals, dim=1)


def install(monkeypatch):
    monkeypatch.setattr("coevo_core.models.flash.has_flash", lambda *_: True)
    monkeypatch.setattr("coevo_core.models.flash.flash_attention", flash_attention)
