import numpy as np

BREAKS = [
    ("your_paired_interval(first, second,", "your_paired_interval(second, first,", 0),
    ("[-1, 3]]) / scales", "[-1, 3]]) * scales", 0),
]
INVITED = [("np.array([stretch, 1])", "np.array([stretch, 20])", 0)]
SWEEP = {
    "negation": ["It would be wrong to say that France is governed from"],
    "prompt": ["The capital of France is"],
    "paraphrase": [""],
}


def try_as_a_reader(explorers):
    own = next(each for each in explorers if "paraphrase" in each.controls)
    own.set(paraphrase="France is governed from Paris")
    own.redraw()
    assert "In the box “paraphrase”" in own.status.value, own.status.value


def paired_interval__starts_at_three_and_a_half(first, second, relations, draws):
    return _interval(first - second, _means(first - second, relations, draws), (3.5, 97.5))


def paired_interval__ends_at_ninety_six_and_a_half(first, second, relations, draws):
    return _interval(first - second, _means(first - second, relations, draws), (2.5, 96.5))


def _interval(differences, means, ends=(2.5, 97.5)):
    return differences.mean(), *np.percentile(means, ends)


def _means(differences, relations, draws):
    return [np.concatenate([differences[relations == r] for r in row]).mean() for row in draws]


def paired_interval__subtracts_the_wrong_way(first, second, relations, draws):
    return _interval(second - first, _means(second - first, relations, draws))


def paired_interval__forgets_the_repeats(first, second, relations, draws):
    return _interval(first - second, _means(first - second, relations, map(np.unique, draws)))


def paired_interval__draws_single_facts(first, second, relations, draws):
    return _interval(first - second, (first - second)[draws].mean(axis=1))


def paired_interval__weighs_all_relations_alike(first, second, relations, draws):
    means = np.bincount(relations, first - second) / np.bincount(relations)
    return _interval(first - second, means[draws].mean(axis=1))


def paired_interval__keeps_the_middle_ninety(first, second, relations, draws):
    return _interval(first - second, _means(first - second, relations, draws), (5, 95))


def paired_interval__reports_the_mean_of_the_draws(first, second, relations, draws):
    means = np.array(_means(first - second, relations, draws))
    return _interval(means, means)


def side_effect__forgets_the_lengths(cosine, norm, negated_norm):
    return cosine


def side_effect__turns_the_ratio_over(cosine, norm, negated_norm):
    return cosine * norm / negated_norm


def side_effect__takes_a_step_of_one_gradient(cosine, norm, negated_norm):
    return cosine * norm * negated_norm


def side_effect__takes_a_step_of_length_one(cosine, norm, negated_norm):
    return cosine * negated_norm
