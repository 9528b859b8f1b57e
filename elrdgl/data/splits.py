"""Training, validation and test nodes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from elrdgl.core.dataset import Dataset, Split
from elrdgl.core.settings import Settings, Share, Whole
from elrdgl.core.view import HIDDEN
from elrdgl.errors import InputError, located
from elrdgl.paths import read_text

_MAX_JSON_BYTES = 2**30
_UNSEEN_SHARE = 0.1


@dataclass(frozen=True, kw_only=True)
class RandomSplit(Settings):
    """Stratified shares of the labelled nodes; the rest, or a share ``test``, are test nodes.

    A class gives its first node to training and its second to validation, however small it is.
    """

    seed: Whole = 0
    train: Share = 0.1
    val: Share = 0.1
    test: Share | None = None

    def draw(self, labels: np.ndarray) -> Split:
        if self.train + self.val > 1:
            raise InputError("the split's train and val shares add up to more than 1. Lower one.")
        shuffled, parts = np.random.default_rng(self.seed).permutation(len(labels)), []
        for label in range(labels.max() + 1):
            nodes = shuffled[labels[shuffled] == label]
            train = max(1, min(round(self.train * len(nodes)), len(nodes) - 1))
            seen = max(train + 1, round((self.train + self.val) * len(nodes)))
            end = None if self.test is None else seen + max(1, round(self.test * len(nodes)))
            parts.append(np.split(nodes[:end], [train, seen]))
        return Split(*map(np.concatenate, zip(*parts, strict=True)))

    def applied(self, dataset: Dataset, inductive: bool = False) -> Dataset:
        """``dataset`` with this split. An inductive one has 10% test nodes, and no other labels."""
        shares = replace(self, test=_UNSEEN_SHARE) if inductive and self.test is None else self
        split = checked_split(shares.draw(dataset.labels), dataset.labels, dataset.node_ids)
        labels, used = np.full_like(dataset.labels, HIDDEN), np.concatenate(split)
        labels[used] = dataset.labels[used]
        return replace(dataset, labels=labels, split=split, benchmark=None, inductive=inductive)


def splits_in(fields: Mapping[str, Any]) -> list[Split]:
    """The splits among ``fields``: ids in ``idx_train`` or ``train``, or ``train_mask(s)``."""
    for form in ("idx_{}", "{}", "{}_idx", "{}_mask", "{}_masks"):
        val = "valid" if form.format("valid") in fields else "val"  # the first is OGB's word
        names = [form.format(part) for part in ("train", val, "test")]
        if not all(name in fields for name in names[:2]):
            continue
        parts = [np.asarray(fields[name]) for name in names if name in fields]
        if "mask" not in form and parts[0].dtype != bool:
            return [Split(*parts, *[np.empty(0, int)] * (3 - len(parts)))]
        parts += [np.zeros_like(parts[0])] * (3 - len(parts))
        # Several splits lie along the shorter axis, whichever that is.
        stacks = [
            np.atleast_2d(mask.T if mask.shape[0] > mask.shape[-1] else mask) for mask in parts
        ]
        # One mask may serve all splits, as WikiCS's test mask does.
        count = max(map(len, stacks))
        stacks = [stack.repeat(count, 0) if len(stack) == 1 else stack for stack in stacks]
        return [Split(*map(np.flatnonzero, masks)) for masks in zip(*stacks, strict=False)]
    return []


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path, _MAX_JSON_BYTES))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply. Check that it is the right file.") from None


def read_split(path: Path) -> Split:
    content = read_json(path)
    with located(path):
        if not isinstance(content, dict) or not (splits := splits_in(content)):
            raise InputError("expected lists named idx_train, idx_val and idx_test.")
    return splits[0]


def checked_split(split: Split, labels: np.ndarray, node_ids: np.ndarray) -> Split:
    """``split`` as sorted positions. Text in it stands for node ids."""
    parts, owner = [], np.full(len(labels), -1)
    for number, (name, nodes) in enumerate(split._asdict().items()):
        nodes = _positions(name, nodes, node_ids)
        if len(shared := nodes[owner[nodes] >= 0]):
            raise InputError(
                f"node {node_ids[shared[0]]} is in both the {Split._fields[owner[shared[0]]]} and "
                f"the {name} split. Put each node in one."
            )
        if name == "test":  # an unlabelled node is predicted, but cannot be scored
            nodes = nodes[labels[nodes] != HIDDEN]
        elif len(unlabelled := nodes[labels[nodes] == HIDDEN]):
            raise InputError(f"{name} node {node_ids[unlabelled[0]]} has no label. Give it one.")
        elif not len(nodes):
            raise InputError(f"the {name} split is empty. Label at least two nodes of one class.")
        owner[nodes] = number
        parts.append(nodes)
    return Split(*parts)


def _positions(name: str, nodes: np.ndarray, node_ids: np.ndarray) -> np.ndarray:
    if nodes.dtype.kind == "U":
        position = {str(node): number for number, node in enumerate(node_ids)}
        if missing := [node for node in nodes if node not in position]:
            raise InputError(f"the {name} split names '{missing[0]}', which is not a node.")
        nodes = np.array([position[node] for node in nodes], int)
    if len(nodes) and (nodes.ndim != 1 or nodes.dtype.kind not in "iu"):
        raise InputError(f"the {name} split must be a list of whole numbers, or of ids as text.")
    if len(nodes) and not 0 <= nodes.min() <= nodes.max() < len(node_ids):
        raise InputError(
            f"the {name} split has positions outside 0 to {len(node_ids) - 1}. Check "
            "largest_component; to name nodes by their own ids, write those as text."
        )
    return np.unique(nodes).astype(np.int64)
