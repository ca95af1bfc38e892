"""Choosing among fused features: an ant colony, and then neighbourhood component analysis."""

import numpy as np
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import f_classif

from detect.core.geometry import Floats, Ints

_ANTS, _ROUNDS, _EVAPORATION = 10, 15, 0.2
_NCA_DROPS, _NCA_STEPS = 0.1, 40
_MAX_SAMPLES = 2000  # NCA compares every pair


def ant_colony(
    features: Floats, labels: Ints, photos: Ints, count: int, rng: np.random.Generator
) -> Ints:
    """`count` columns of standardised `features`. `photos` numbers each row's photo.

    An ant draws columns by their pheromone and their F statistic. Its fitness is the log-likelihood
    that LDA on them gives to a held-out third of the photos, and the better ants of a round lay
    pheromone (ant colony optimisation, Dorigo et al., 1996).
    """
    if features.shape[1] <= count:
        return np.arange(features.shape[1])
    appeal = np.nan_to_num(f_classif(features, labels)[0], posinf=1e6) + 1e-3
    held = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        held |= np.isin(photos, rng.permutation(np.unique(photos[labels == label]))[2::3])
    if not held.any() or (~held).sum() <= len(np.unique(labels)):
        return np.sort(np.argsort(-appeal)[:count])

    def fitness(columns: Ints) -> float:
        model = linear_discriminant().fit(features[~held][:, columns], labels[~held])
        # Tempered, or one confident mistake would outweigh all else.
        logits = torch.tensor(model.predict_log_proba(features[held][:, columns]).clip(-200)) / 20
        return -float(torch.nn.functional.cross_entropy(logits, torch.tensor(labels[held])))

    pheromone, best, best_fitness = np.ones(features.shape[1]), np.arange(count), -np.inf
    for _ in range(_ROUNDS):
        odds = pheromone * np.sqrt(appeal)
        tours = [
            rng.choice(len(odds), count, replace=False, p=odds / odds.sum()) for _ in range(_ANTS)
        ]
        merits = np.array([fitness(tour) for tour in tours])
        pheromone *= 1 - _EVAPORATION
        for place, ant in enumerate(np.argsort(-merits)[:3], 1):
            pheromone[tours[ant]] += 1 / place
        if merits.max() > best_fitness:
            best, best_fitness = tours[merits.argmax()], merits.max()
    return np.sort(best)


def nca_weights(features: Floats, labels: Ints, photos: Ints, rng: np.random.Generator) -> Floats:
    """Feature weights under which a soft nearest neighbour from another photo is most often right.

    scikit-learn's NCA learns a whole projection, which can't drop a feature.
    """
    rows = rng.permutation(len(labels))[:_MAX_SAMPLES]
    values = torch.tensor(features[rows], dtype=torch.float32)
    same_class, same_photo = (
        torch.tensor(column[rows, None] == column[rows]) for column in (labels, photos)
    )
    weights = torch.ones(values.shape[1], requires_grad=True)
    optimizer = torch.optim.Adam([weights], lr=0.02)
    for _ in range(_NCA_STEPS):
        scaled = values * weights / (values.shape[1] / 4) ** 0.5
        nearness = 2 * scaled @ scaled.T - scaled.square().sum(1)
        right = (nearness.masked_fill(same_photo, -1e9).softmax(1) * same_class).sum(1).mean()
        optimizer.zero_grad()
        (0.05 * weights.square().mean() - right).backward()
        optimizer.step()
    return weights.detach().abs().double().numpy()


def after_nca(features: Floats, labels: Ints, photos: Ints, rng: np.random.Generator) -> Ints:
    """The columns left once the tenth with the least NCA weight is dropped."""
    order = np.argsort(-nca_weights(features, labels, photos, rng))
    return np.sort(order[: round(len(order) * (1 - _NCA_DROPS))])


def linear_discriminant() -> LinearDiscriminantAnalysis:
    """With shrinkage, since there may be more features than photos."""
    return LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.1)
