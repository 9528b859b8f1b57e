"""Each figure against a plain reference."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, roc_auc_score

from elrdgl.audit import labels as labelling
from elrdgl.audit.calibration import cross_fitted, fit_calibration
from elrdgl.audit.metrics import Answers
from elrdgl.audit.softmax_fit import NoisySoftmax, standardised
from elrdgl.audit.training import HeldOut


def drawn(count, bias=(0, 0, 0), slope=2.0, noise=0.0, seed=0):
    """Scores, and labels that follow them."""
    random = np.random.default_rng(seed)
    scores = random.normal(size=(count, len(bias)))
    labels = (slope * scores + bias + random.gumbel(size=scores.shape)).argmax(1)
    return scores, np.where(random.random(count) < noise, random.permutation(labels), labels)


def answers(count, seed=0):
    scores, labels = drawn(count, (1, 0, -1), seed=seed)
    return Answers(labels, scores.argmax(1), softmax(2 * scores, axis=1))


def test_the_figures_are_scikit_learns():
    labels, given, probabilities = own = answers(400)
    figures = own.summary("abc")
    expected = {
        "accuracy": np.mean(labels == given),
        "macro_f1": f1_score(labels, given, average="macro"),
        "auroc": roc_auc_score(labels, probabilities, multi_class="ovr"),
    }
    assert {name: figures[name] / 100 for name in expected} == pytest.approx(expected, abs=1e-4)
    assert figures["recall"]["c"] == pytest.approx(100 * np.mean(given[labels == 2] == 2), abs=0.01)


@pytest.mark.parametrize("name", ["accuracy", "macro_f1", "auroc"])
def test_an_interval_is_as_wide_as_the_figure_varies(name):
    measure = {
        "accuracy": lambda own: own.right.mean(),
        "macro_f1": lambda own: f1_score(own.labels, own.given, average="macro"),
        "auroc": lambda own: roc_auc_score(own.labels, own.probabilities, multi_class="ovr"),
    }[name]
    spread = 100 * np.std([measure(answers(300, seed)) for seed in range(150)])
    low, high = answers(300).summary("abc")["intervals"][name]
    assert (high - low) / (2 * 1.96 * spread) == pytest.approx(1.4, abs=0.25)


def test_the_slope_and_the_noise_are_recovered():
    scores, labels = drawn(8000, (1, 0, -1), slope=4, noise=0.2)
    model = NoisySoftmax.fit(scores[None], labels)
    assert (model.slopes[0], model.noise) == pytest.approx((4, 0.2), rel=0.15)


def test_standard_scores_forget_a_fits_scale_and_lean():
    scores = drawn(50)[0]
    assert standardised(3 * scores + [5, 0, -2]) == pytest.approx(standardised(scores))
    assert np.isfinite(standardised(np.where(scores > 2, -np.inf, scores))).all()


@pytest.mark.parametrize("balance", [False, True])
def test_confidence_is_calibrated_on_new_nodes(balance):
    scores, labels = drawn(12000, (2, 0, -1, -2), slope=3, noise=0.1)
    step = fit_calibration(scores[:3000], labels[:3000], balance)
    logits = step(torch.tensor(scores[3000:]).float())
    probabilities = step.probabilities(logits).numpy()
    assert probabilities.sum(1) == pytest.approx(1, abs=1e-5)
    assert (
        Answers(labels[3000:], logits.argmax(1).numpy(), probabilities).calibration_error() < 0.025
    )


def test_balance_finds_a_rare_class_that_is_never_the_likeliest():
    scores, labels = drawn(3000, (2.5, 0), slope=0.5)
    held_out = HeldOut(np.arange(3000), labels, scores)
    plain, balanced = (cross_fitted(held_out, flag, 0).summary("ab") for flag in (False, True))
    assert plain["recall"]["b"] < 3 < 15 < balanced["recall"]["b"]
    assert balanced["macro_f1"] > plain["macro_f1"] + 4


def test_a_calibration_is_not_scored_on_the_labels_that_fitted_it():
    """With a bias for each of 30 classes, it would beat chance on noise."""
    random = np.random.default_rng(0)
    labels = random.permutation(120) % 30
    held_out = HeldOut(np.arange(120), labels, np.zeros((120, 30)))
    own = cross_fitted(held_out, False, 0).probabilities[np.arange(120), labels]
    assert own.mean() < 0.99 / 30


def test_leaving_one_out_is_a_refit_without_that_row():
    random = np.random.default_rng(0)
    rows, targets = random.normal(size=(20, 4)), random.normal(size=(20, 2))
    padded = np.c_[rows, np.ones(20)]
    refit = Ridge(labelling._RIDGE, fit_intercept=False).fit(padded[1:], targets[1:])
    assert labelling._leaving_one_out(rows, targets)[0] == pytest.approx(refit.predict(padded)[0])


def test_no_second_opinion_reads_the_label_that_it_judges(small):
    embedding, changed = np.random.default_rng(0).normal(size=(120, 5)), small.labels.copy()
    changed[7] = (changed[7] + 1) % 3
    adjacency = sp.csr_array(small.adjacency)
    before, after = (
        np.stack([*labelling.second_opinions(adjacency, embedding, labels, 3)])[:, 7]
        for labels in (small.labels, changed)
    )
    assert after == pytest.approx(before, abs=1e-3)


def test_a_labels_score_is_its_chance_of_being_wrong():
    (scores, true), noisy = drawn(6000, slope=6), drawn(6000, slope=6, noise=0.2)[1]
    score, suggested = labelling.suspicion([scores, drawn(6000, seed=1)[0]], noisy)
    named = score > 0.5
    assert score[named].mean() == pytest.approx(np.mean((true != noisy)[named]), abs=0.05)
    assert (suggested != noisy).all()
    assert np.mean((suggested == true)[named]) > 0.8
