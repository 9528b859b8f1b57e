"""Where new nodes link, and what features they get."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from attacks.injection.nodes import NewNodes, Relaxation, within_quota
from attacks.routes import promised
from elrdgl.adversary.blocks import STEEPEST, weighted_draws
from elrdgl.progress import track

_BATCHES = 5
_SMOOTHING = 4.0
_KEPT_PER_EDGE, _DRAWN_PER_EDGE, _STEPS_PER_DRAW = 3, 3, 2


def dealt(nodes: Tensor, count: int, degree: int) -> Tensor:
    """``degree`` of ``nodes`` for each of ``count`` new ones in turn, going round if need be."""
    return nodes[torch.arange(count * degree, device=nodes.device) % len(nodes)].view(count, degree)


def tdgia(relaxed: Relaxation, targets: Tensor, degree: int, steps: int) -> NewNodes:
    """Five batches of new nodes, each followed by ``steps`` on the features of all so far.

    A batch links to the ``targets`` of highest ``(p + 2) (0.9 / d + 0.1 / sqrt(d degree))``, where
    p is the probability of a node's class and d its degree. The features lower
    ``max(4 + log p, 0)^2`` (Zou et al., 2021).
    """
    victim, count, profiles = relaxed.route.victim, len(relaxed.ids), relaxed.profiles
    shares = profiles.project(torch.full_like(profiles.start, 0.5).repeat(count, 1))
    new = NewNodes(dealt(targets, count, degree), shares.new_zeros(count, degree), shares)
    degrees = relaxed.old.edges.counts() + 1

    def loss(logits: Tensor) -> Tensor:
        errors = cross_entropy(logits[victim.nodes], victim.labels, reduction="none")
        return -(1 - errors / _SMOOTHING).relu().square().mean()

    batches = torch.arange(count, device=targets.device).tensor_split(min(_BATCHES, count))
    for batch in track(batches, len(batches), "batches"):
        with torch.no_grad():
            logits = victim.pipelines[0](relaxed.graph(new))
        classes = logits.argmax(1).index_copy(0, victim.nodes, victim.labels)[targets]
        sure, own = logits[targets].softmax(1).gather(1, classes[:, None])[:, 0], degrees[targets]
        scores = (sure + 2) * (0.9 / own + 0.1 / (own * degree).sqrt())
        best = scores.topk(min(len(batch) * degree, len(targets))).indices
        links = dealt(targets[best[_evenly_mixed(classes[best])]], len(batch), degree)
        degrees = degrees + links.flatten().bincount(minlength=len(degrees))
        options, odds = new.options.index_copy(0, batch, links), new.odds.index_fill(0, batch, 1)
        new = NewNodes(options, odds, new.shares)
        for step in range(steps if shares.numel() else 0):
            gradient = relaxed.gradients(new, loss, step)[1]
            new = replace(new, shares=_improved(relaxed, new.shares, gradient, step / steps))
    return new


def rewired(
    relaxed: Relaxation, new: NewNodes, is_open: Tensor, degree: int, steps: int
) -> NewNodes:
    """PGD on edges and features at once. ``is_open`` (nodes,) is 1 where an edge may end.

    Each new node keeps its likeliest neighbours, and draws others where gradients were steep.
    """
    route, promise = relaxed.route, 1 / (relaxed.old.edges.counts() + 1)
    for step in track(range(steps), steps, "steps"):
        if step % _STEPS_PER_DRAW == 0:
            new = _redrawn(new, promise * is_open, degree)
        in_odds, in_shares = relaxed.gradients(new, route.margin(step / steps), step)
        gains = _relative(in_odds, degree)
        repeats = new.options == pad(new.options[:, :-1], (1, 0), value=-1)
        moved = route.stepped(new.odds, gains, step / steps).masked_fill(repeats, -STEEPEST)
        shares = _improved(relaxed, new.shares, in_shares, step / steps)
        new = NewNodes(new.options, within_quota(moved, degree), shares)
        promise = promised(promise, new.options.flatten(), gains.flatten())
    return new


def _evenly_mixed(classes: Tensor) -> Tensor:
    """A random order in which each stretch has its share of every one of ``classes`` (k,)."""
    order = (classes + torch.rand(len(classes), device=classes.device) / 2).argsort()
    sizes, ranks = classes.bincount(), torch.arange(len(classes), device=classes.device)
    turns = (ranks - (sizes.cumsum(0) - sizes)[classes[order]]) / sizes[classes[order]]
    return order[turns.argsort(stable=True)]


def _relative(gradient: Tensor, quota: int) -> Tensor:
    """In units of each row's ``quota``-th largest size, and cut off at ``STEEPEST`` of those."""
    top = gradient.abs().topk(quota).values
    unit = top[:, -1:].maximum(1e-3 * top[:, :1]).clamp(min=torch.finfo(top.dtype).tiny)
    return (gradient / unit).clamp_(-STEEPEST, STEEPEST)


def _improved(relaxed: Relaxation, shares: Tensor, gradient: Tensor, progress: float) -> Tensor:
    if not shares.numel():
        return shares
    gains = _relative(gradient, max(1, relaxed.profiles.filled))
    return relaxed.profiles.project(relaxed.route.stepped(shares, gains, progress))


def _redrawn(new: NewNodes, weights: Tensor, degree: int) -> NewNodes:
    """With other options beside the likeliest. Rows are sorted, and a repeat has no probability."""
    kept = new.odds.topk(min(_KEPT_PER_EDGE * degree, new.odds.shape[1]))
    count, width = len(new.odds), (_KEPT_PER_EDGE + _DRAWN_PER_EDGE) * degree
    odds, old = (
        pad(part, (0, width - part.shape[1]))
        for part in (kept.values, new.options.gather(1, kept.indices))
    )
    drawn = weighted_draws(weights, count * width).view(count, width)
    options, order = old.where(odds > 0, drawn).sort(stable=True)
    return NewNodes(options, odds.gather(1, order), new.shares)
