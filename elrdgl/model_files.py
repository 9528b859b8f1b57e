"""A fit in one ``.npz`` file: its results, its weights, and all that a prediction needs."""

import dataclasses
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from elrdgl.adapters.defense import ModuleDefense, from_model, qualified_name
from elrdgl.adapters.module import ModuleModel
from elrdgl.core import records
from elrdgl.core.defense import Defense
from elrdgl.core.fitted import Fitted, Source
from elrdgl.core.hashing import seeded
from elrdgl.errors import InputError, located
from elrdgl.nn.defense import ModelDefense
from elrdgl.nn.training import Training
from elrdgl.registry import defense_class, registered, registered_name
from elrdgl.sparse.matrix import SparseMatrix

_MATRICES = "adjacency", "trust"
_SCALARS = "epoch", "train_seconds", "settings"
_NAMES = "node_ids", "class_names"


def _settings(fitted: Fitted) -> dict[str, Any]:
    defense, pipeline = fitted.defense, fitted.pipeline
    if defense is None:
        if pipeline is None or not isinstance(pipeline.model, ModuleModel):
            return dict(fitted.stored_settings)
        # Trained elsewhere, so only the module itself can tell how to build it.
        model = pipeline.model
        params = {"model": qualified_name(model.module), "self_loops": model.self_loops}
        return {"defense": "model", "params": params | {"weight_unit": model.weight_unit}}
    if not defense.has_model:
        return {}
    name = registered_name("defense", type(defense)) or qualified_name(defense)
    return {
        "defense": "model" if isinstance(defense, ModuleDefense) else name,
        "params": defense.params,
    }


def _storable(names: np.ndarray) -> np.ndarray:
    """Whole numbers stay so, and anything else becomes text."""
    plain = np.array(names.tolist()) if {*map(type, names.tolist())} == {int} else names
    return plain if plain.dtype.kind in "iu" else np.array([*map(str, names)])


def save(fitted: Fitted, path: Path) -> None:
    tensors = {f"weights/{name}": weight for name, weight in fitted.weights.items()}
    tensors["logits"] = fitted.logits
    for name in _MATRICES:
        if matrix := getattr(fitted, name):
            tensors |= {f"{name}/pairs": matrix.pairs, f"{name}/values": matrix.values}
    fields: dict[str, Any] = {name: part.detach().cpu().numpy() for name, part in tensors.items()}
    fields |= {"epoch": fitted.epoch, "train_seconds": fitted.train_seconds}
    if source := fitted.source:
        fields |= {name: _storable(getattr(source, name)) for name in _NAMES} | {
            "seen": source.seen
        }
        about = {"num_features": source.num_features, "preparation": source.preparation}
        text = json.dumps(
            _settings(fitted) | about | {"fingerprint": source.fingerprint}, default=repr
        )
        fields["settings"] = text
    records.write(path, "model", fields)


def load(path: Path, model: Any, transform: Any) -> Fitted:
    stored = records.read(path, "model", scalars=_SCALARS)
    epoch, train_seconds, text = (stored.pop(name, None) for name in _SCALARS)
    logits, matrices = torch.from_numpy(stored["logits"]), {}
    for name in _MATRICES:
        if f"{name}/pairs" in stored:
            pairs, values = (
                torch.from_numpy(stored[f"{name}/{part}"]) for part in ("pairs", "values")
            )
            if len(pairs) and not 0 <= pairs.min() <= pairs.max() < len(logits):
                raise InputError(
                    f"{path}: damaged: an edge names a node that it lacks. Replace it."
                )
            matrices[name] = SparseMatrix.symmetric(pairs, values, len(logits))
    weights = {
        name.removeprefix("weights/"): torch.from_numpy(array)
        for name, array in stored.items()
        if name.startswith("weights/")
    }
    fitted = Fitted(
        logits, matrices.get("adjacency"), weights, epoch, train_seconds, matrices.get("trust")
    )
    if text is None:
        reason = "has no settings or node ids, as before elrdgl 0.3. To predict, fit it again."
        return replace(fitted, cannot_predict=f"{path} {reason}")
    settings = json.loads(text)
    about = (settings.pop(name) for name in ("num_features", "preparation", "fingerprint"))
    source = Source(stored["node_ids"], stored["seen"], stored["class_names"], *about)
    fitted = replace(fitted, source=source, stored_settings=settings)
    if missing := _not_given(settings, model, transform):
        return replace(fitted, cannot_predict=f"{path} {missing}")
    with located(path), seeded(0, logits.device):
        return _with_pipeline(fitted, source, _defense(settings, model, transform))


def _not_given(settings: dict[str, Any], model: Any, transform: Any) -> str:
    """What code a prediction would lack."""
    name, params = settings.get("defense"), settings.get("params", {})
    if name is None:
        return "holds logits alone, with no model."
    if name in registered("defense") and params.keys() - {
        field.name for field in dataclasses.fields(defense_class(name))
    }:
        return f"was fitted with an earlier form of {name}. To predict, fit it again."
    if name not in registered("defense") and model is None:
        own = params["model"] if name == "model" else name
        return f"was fitted with {own}. Nothing that a file names is imported: give --model {own}."
    own = (params.get("transform") or {}).get("use") if name == "model" else None
    if own and own not in registered("transform") and transform is None:
        return (
            f"was fitted with the transform {own}, which is not imported: give --transform {own}."
        )
    return ""


def _defense(settings: dict[str, Any], model: Any, transform: Any) -> Defense:
    name, params = settings["defense"], settings["params"]
    if name in registered("defense"):
        if model is not None:
            raise InputError(f"it is a fit of {name}, and takes no model. Leave that out.")
        return defense_class(name).from_params(params)
    if name != "model":
        return (defense_class(model) if isinstance(model, str) else model).from_params(params)
    is_built, stored = isinstance(model, torch.nn.Module), params.get("transform")
    if transform is not None and stored is None:
        raise InputError("it was fitted without a transform. Leave that out.")
    if isinstance(transform, str):
        if not isinstance(stored["params"], dict):
            raise InputError("its transform was an object. Give Fitted.load the same one.")
        transform = stored | {"use": transform}
    defense = from_model(
        (lambda *sizes: model) if is_built else model,
        transform=transform or stored,
        self_loops=params["self_loops"],
        training={name: params[name] for name in Training().params if name in params},
        **{} if is_built else params.get("arguments", {}),
    )
    return replace(defense, weight_unit=params.get("weight_unit", 1.0))


def _with_pipeline(fitted: Fitted, source: Source, defense: Defense) -> Fitted:
    if not isinstance(defense, ModelDefense):
        raise InputError(f"{type(defense).__name__} is not the class that it was fitted with.")
    width = source.num_features or int(source.seen.sum())
    pipeline = defense.build(width, len(source.class_names), torch.device("cpu"))
    try:
        pipeline.restore(fitted.weights)
    except (RuntimeError, AttributeError) as error:
        raise InputError(
            f"its weights are not those of this model: {' '.join(str(error).split())[:300]} Give "
            "the class as it was when it was fitted."
        ) from None
    pipeline.freeze()
    return replace(fitted, pipeline=pipeline, defense=defense)
