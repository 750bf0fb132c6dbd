"""Fit the surrogates of one scene to real queries, and measure their fidelity on fresh ones.

python scripts/fit_surrogates.py everyday blazepose-lite blazepose-full posenet=posenet.toml \\
    movenet-lightning=lightning.toml

In the everyday scene it also breeds atlases: distinct cases that the training families, or one of them, do worst on.
Queries are kept in --queries, so a second run only fits. The suite's files are frozen: other ones make a new version.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save_file
from scipy.special import ndtri
from scipy.stats import spearmanr

from pex_gym.compute.mlp import Mlp
from pex_gym.compute.placement import make_task
from pex_gym.core.config import TaskConfig
from pex_gym.core.task import draw_seeds
from pex_gym.envs.breeding import Cases, apart, breed
from pex_gym.search.baseline import measure_baseline
from pex_gym.search.sampling import draw_valid
from pex_gym.search.search import Search
from pex_gym.tasks.human_pose.suite.experience import FAMILIES, LEVELS, log_errors
from pex_gym.tasks.human_pose.suite.surrogate import THRESHOLDS, simulator

BROODS = 3
BROOD = 300
HELD_OUT = 200
VALIDITY_CASES = 18_000
ATLAS = 1500
ATLAS_ROUNDS = 2
ATLAS_QUERIES = 600  # of each model, in each round
GENERATIONS = 12


def mutated(search, parents):
    """Step from `parents` as searchers do, by anything from a hundredth to a fifth of the space."""
    space = search.task.search_space
    steps = (space.high - space.low) * np.exp(search.rng.uniform(np.log(0.01), np.log(0.2), (len(parents), 1)))
    return space.clip(parents + steps * search.rng.standard_normal(parents.shape))


def gather(config):
    """Query the scene's draws, then mutants of the worst so far; and fresh cases of both kinds, twice each."""
    task = make_task(config)
    search = Search(task, 1, 10**6, seed=0)
    baseline = measure_baseline(task, config.baseline_samples)
    latents = baseline.latents
    errors = baseline.severity

    def valid(draw, count):
        return draw_valid(task, draw, count, search.rng, latent=True)[0]

    def mutants(count):
        worst = np.argsort(-errors)[: len(errors) // 6]
        return mutated(search, latents[search.rng.choice(worst, count)])

    for _ in range(BROODS):
        children = valid(mutants, BROOD)
        latents = np.vstack([latents, children])
        errors = np.r_[errors, search.evaluate(children).severity]
    fresh = np.vstack([valid(search.scatter, HELD_OUT // 2), valid(mutants, HELD_OUT // 2)])
    return {
        "parameters": task.decode(latents),
        "errors": errors,
        "fresh": task.decode(fresh),
        "repeats": np.array([search.evaluate(fresh).severity for _ in range(2)]),
    }


def gather_validity(task):
    search = Search(task, 1, 1, seed=0)
    draws = search.scatter(VALIDITY_CASES // 6)
    mutants = mutated(search, np.repeat(draws, 4, axis=0))
    latents = np.vstack([draws, mutants, task.search_space.scatter(search.rng, len(draws))])
    parameters = task.decode(latents)
    return {"parameters": parameters, "valid": task.valid(parameters, draw_seeds(search.rng, len(parameters)))}


def fit(inputs, targets, outputs, loss, noise, steps):
    """Return the state dict of a network on raw `inputs`. Noise on them keeps it from fitting single queries."""
    torch.manual_seed(0)
    torch.set_num_threads(1)
    inputs, targets = (torch.tensor(values, dtype=torch.float32) for values in (inputs, targets))
    mean = inputs.mean(0)
    spread = inputs.std(0) + 0.3 * inputs.std(0).mean()
    inputs = (inputs - mean) / spread
    nn = torch.nn
    network = nn.Sequential(nn.Linear(len(mean), 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, outputs))
    network[-1].bias.data += targets.mean()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=steps)
    for _ in range(steps):
        rows = torch.randint(len(inputs), (128,))
        optimiser.zero_grad()
        loss(network(inputs[rows] + noise * torch.randn(len(rows), len(mean))), targets[rows, None]).mean().backward()
        optimiser.step()
        schedule.step()
    network[0].weight.data /= spread
    network[0].bias.data -= network[0].weight.data @ mean
    return {key: value.numpy() for key, value in network.state_dict().items()}


def pinball(quantiles, logs):
    gaps = logs - quantiles
    return gaps * (gaps.new_tensor(LEVELS) - (gaps < 0).float())


def cross_entropy(logits, valid):
    return logits.logaddexp(logits.new_zeros(1)) - valid * logits


def normal_scores(errors, quantiles):
    levels = [np.interp(error, own, LEVELS) for error, own in zip(errors, quantiles, strict=True)]
    return ndtri(levels)


def fit_errors(task, queries):
    valid = queries["errors"] > 0
    parameters = queries["parameters"][valid]
    points = task.describe(np.vstack([parameters, task.anatomy.mirror(parameters)]))
    state = fit(points, np.tile(np.log(queries["errors"][valid]), 2), len(LEVELS), pinball, noise=0.25, steps=1200)
    both = (queries["repeats"] > 0).all(axis=0)
    first, second = queries["repeats"][:, both]
    quantiles = np.exp(np.sort(Mlp.read(state)(task.describe(queries["fresh"][both]))))
    low, median, high = (quantiles[:, LEVELS.index(level)] for level in (0.1, 0.5, 0.9))
    persistence = np.corrcoef(normal_scores(first, quantiles), normal_scores(second, quantiles))[0, 1].clip(0, 1)
    return state | {"persistence": np.array([persistence])}, {
        "queries": valid.sum(),
        "spearman": spearmanr(median, first).statistic,
        "spearman_of_repeats": spearmanr(second, first).statistic,
        "within_80_percent_range": np.mean((low < first) & (first < high)),
        "persistence": persistence,
    }


def fit_validity(cases):
    """Mutants of one draw lie side by side, so whole blocks are held out."""
    inputs = cases["parameters"]
    valid = cases["valid"]
    held = np.arange(len(valid)) // 100 % 10 == 0
    state = fit(inputs[~held], valid[~held], 1, cross_entropy, noise=0.03, steps=2500)
    said = Mlp.read(state)(inputs[held])[:, 0] > 0
    return state, {"accuracy": np.mean(said == valid[held]), "share_valid": valid[held].mean()}


def bred_atlas(task, states, families, latents, seed):
    """Evolve `latents` into distinct, possible cases, those that `families` fail most surely first."""
    search = Search(task, 1, 1, seed)
    networks = [[Mlp.read(states[model]) for model in FAMILIES[family]] for family in families]

    def judged(latents, least):
        cases = Cases.of(search, task.search_space.clip(latents).astype(np.float16).astype(float))
        margins = log_errors(networks, cases.points) - np.log(THRESHOLDS["everyday"])
        cases = cases.valued(np.tanh(3 * margins).mean(axis=(1, 2)))
        cases = cases[cases.values > least].best(ATLAS)
        return cases[task.valid(cases.parameters, draw_seeds(search.rng, len(cases)))]

    atlas = judged(np.vstack([latents, search.scatter(1000)]), -1)
    for _ in range(GENERATIONS):
        images = task.anatomy.encode(task.anatomy.mirror(atlas.parameters[: ATLAS // 5]))
        children = judged(np.vstack([images, breed(search, atlas, 3000, 0.3, far=True)]), atlas.values.min())
        atlas = apart(search, (atlas + children).best(2 * ATLAS), ATLAS)
    return atlas.latents.astype(np.float16)


def gather_atlas(config, atlas, seed):
    """A network is least sure where it is extreme, so query the cases that were bred on it."""
    task = make_task(config)
    search = Search(task, 1, 10**6, seed)
    chances = 1 / (np.arange(len(atlas)) + 200)
    latents = search.rng.choice(atlas, ATLAS_QUERIES, replace=False, p=chances / chances.sum())
    return {"parameters": task.decode(latents), "errors": search.evaluate(latents).severity}


def kept(path, compute):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        save_file(compute(), path)
    return load_file(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene")
    parser.add_argument("models", nargs="+", help="NAME, or NAME=TARGET")
    parser.add_argument("--queries", type=Path, default=Path("runs/surrogate-queries"))
    parser.add_argument("--out", type=Path, default=Path("runs"))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    scene = options.scene
    task = simulator(scene)
    configs = {
        name: TaskConfig.create(
            target=target or name, scene=scene, criterion="2d", baseline_samples=1000, workers=options.workers
        )
        for name, _, target in (model.partition("=") for model in options.models)
    }

    def stored(name, compute, *arguments):
        return kept(options.queries / f"{scene}-{name}.safetensors", lambda: compute(*arguments))

    def improved(atlas, seed):
        states = {model: fit_errors(task, queries[model])[0] for family in FAMILIES.values() for model in family}
        return {"atlas": bred_atlas(task, states, FAMILIES, atlas, seed)}

    queries = {name: stored(name, gather, config) for name, config in configs.items()}
    if scene == "everyday":
        atlas = stored("atlas-0", improved, task.neutral[None], 0)["atlas"]
        for turn in range(ATLAS_ROUNDS):
            for name, config in configs.items():
                more = stored(f"{name}-{turn}", gather_atlas, config, atlas.astype(float), turn)
                queries[name] |= {key: np.concatenate([queries[name][key], more[key]]) for key in more}
            atlas = stored(f"atlas-{turn + 1}", improved, atlas, turn + 1)["atlas"]
    fits = {"valid": fit_validity(stored("valid", gather_validity, task))}
    fits |= {name: fit_errors(task, own) for name, own in queries.items()}
    arrays = {f"{name}/{key}": value for name, (state, _) in fits.items() for key, value in state.items()}
    if scene == "everyday":
        states = {name: state for name, (state, _) in fits.items()}
        arrays[f"atlas/{'+'.join(FAMILIES)}"] = atlas
        arrays |= {f"atlas/{name}": bred_atlas(task, states, [name], task.neutral[None], 0) for name in FAMILIES}
    fidelity = {name: {key: round(float(value), 3) for key, value in own.items()} for name, (_, own) in fits.items()}
    save_file(arrays, options.out / f"{scene}.safetensors", {"fidelity": json.dumps(fidelity)})
    print(json.dumps(fidelity, indent=1))


if __name__ == "__main__":
    main()
