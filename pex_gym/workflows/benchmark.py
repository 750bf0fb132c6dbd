"""Rank searchers by distinct confirmed modes at an equal budget, or region growers on the same modes."""

import itertools
import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from pex_gym.agents.growing import grow_region
from pex_gym.agents.registry import agent_record, make_agent, make_agents
from pex_gym.compute.placement import make_task
from pex_gym.core.config import TaskConfig
from pex_gym.core.errors import PexError
from pex_gym.core.metrics import mean_interval
from pex_gym.core.settings import Commas, Options
from pex_gym.envs.ranked import ranked_search
from pex_gym.io.console import progress
from pex_gym.runs.curves import curves
from pex_gym.runs.folder import Run, vacant_folder
from pex_gym.runs.journal import Journal, Journalled
from pex_gym.search.baseline import choose_threshold, measure_baseline, probe_answers
from pex_gym.search.search import Search
from pex_gym.workflows import leaderboard
from pex_gym.workflows.command import Command
from pex_gym.workflows.leaderboard import Benchmark, GrowerTrial, SearcherTrial, Standing, Trial, scores_of, strata_of
from pex_gym.workflows.names import distinct_names, model_names
from pex_gym.workflows.options import COMMON, RunConfig
from pex_gym.workflows.ranking import duel, interquartile_interval, interquartile_mean
from pex_gym.workflows.recording import protocol, resumably

DEFAULT_SEARCHERS = ("scout", "reinforce", "random")
USUAL_NORM = 8.0  #: latents no longer than this are not bizarre; N(0, I) draws of 32 values are about 5.7 long
_CERTIFICATE = 200


class BenchmarkConfig(RunConfig):
    target: Annotated[tuple[Any, ...], Commas, Field(max_length=50)] = ()
    """The models, separated by commas; by default the task's own. Searchers are ranked across them all."""
    name: Annotated[tuple[str, ...], Commas] = ()
    """What to call each, separated by commas; by default its file's or its function's name."""
    search: Annotated[tuple[Any, ...], Commas] = ()
    """The searchers, separated by commas: names, module:Class or TOML set-ups. By default scout,reinforce,random."""
    region: Annotated[tuple[Any, ...], Commas] = ()
    """The region growers to rank instead, separated by commas."""
    search_options: dict[str, Any] = Field(default_factory=dict)
    """KEY=VALUE for every searcher."""
    region_options: dict[str, Any] = Field(default_factory=dict)
    """KEY=VALUE for every grower."""
    budget: int = Field(1000, ge=20, le=10**9)
    """Queries for each run of a searcher, confirmation included."""
    seeds: int = Field(5, ge=1, le=1000)
    """Runs of each, with seeds that count up from --seed. For growers, one mode a seed."""
    agents: int = Field(8, ge=1, le=10_000)
    """Agents, or copies of the environment, for the searchers that have them."""

    task_defaults: ClassVar[Options] = {"threshold": "auto"}  # it judges agents, so the search should be hard


def _searcher_trials(
    tasks: dict[str, Journalled], thresholds: dict[str, float], config: BenchmarkConfig, searchers: dict[str, Any]
) -> Iterator[tuple[str, Trial]]:
    runs = list(itertools.product(range(config.seed, config.seed + config.seeds), tasks, searchers))
    with progress("Benchmark", len(runs) * config.budget) as bar:
        for seed, target, name in runs:
            task = tasks[target]
            started = task.clock()
            search = ranked_search(task, thresholds[target], config.budget, seed, config.agents, bar.update)
            search.play(searchers[name])
            bar.update(search.remaining)
            trial = SearcherTrial(
                target=target,
                seed=seed,
                distinct_modes=len(search.modes),
                far_apart_modes=len(search.far_apart),
                usual_modes=int(np.sum(np.linalg.norm(search.latents, axis=1) <= USUAL_NORM)),
                queries=search.task.queries,
                seconds=task.clock() - started,
                found_after=[mode.queries for mode in search.modes],
            )
            yield name, trial


def _grower_trials(
    task: Journalled, threshold: float, config: BenchmarkConfig, growers: dict[str, Any]
) -> Iterator[tuple[str, Trial]]:
    """The modes are those that an examination with one agent for each seed would report."""
    finder = Search(task, threshold, max(config.budget, 1000 * config.seeds), config.seed, config.seeds, config.seeds)
    if len(modes := finder.play(make_agent("search", "reinforce", {})[1]).modes) < config.seeds:
        raise PexError(
            f"only {len(modes)} of {config.seeds} modes were found to grow. Raise --budget, or lower --seeds."
        )
    with progress("Benchmark", len(modes) * len(growers), "region") as bar:
        for seed, mode in enumerate(modes, config.seed):
            for name, grower in growers.items():
                started = task.clock()
                region = grow_region(task, grower, mode.failure.centre, threshold, seed, _CERTIFICATE).record
                bar.update()
                trial = GrowerTrial(
                    seed=seed,
                    region_size=region.size,
                    width=region.width,
                    pnae=region.pnae,
                    queries=region.queries,
                    seconds=task.clock() - started,
                )
                yield name, trial


def _ranked(trials: dict[str, list[Trial]], final: bool) -> dict[str, Standing]:
    standings = {}
    for name, runs in trials.items():
        columns = {key: [scores_of(run)[key] for run in runs] for key in scores_of(runs[0])}
        means = {key: float(np.mean(values)) for key, values in columns.items()}
        strata = strata_of(runs)
        # Runs on different models are no sample of one mean.
        intervals = {key: mean_interval(values) if len(strata) < 2 else None for key, values in columns.items()}
        if strata:
            means["interquartile_modes"] = interquartile_mean(*strata)
            intervals["interquartile_modes"] = interquartile_interval(strata) if final else None
        standings[name] = Standing(**means, intervals=intervals, runs=runs)
    # The second score breaks ties.
    return dict(sorted(standings.items(), key=lambda item: list(scores_of(item[1]).values())[:2], reverse=True))


def _log(run: Run, name: str, trial: Trial) -> None:
    with curves(run.folder, re.sub(r"[^\w-]", "_", f"{name}-seed{trial.seed}")) as log:
        for count, queries in enumerate([0, *getattr(trial, "found_after", ())]):
            log.add("search/distinct_modes", count, queries)
        for key, score in scores_of(trial).items():
            log.add(f"result/{key}", score, trial.queries)


def _task_configs(config: BenchmarkConfig) -> list[TaskConfig]:
    targets = config.target or (None,)
    configs = []
    for target, name in zip(targets, model_names(config.name, len(targets)), strict=True):
        given = {key: value for key, value in {"target": target, "name": name}.items() if value is not None}
        configs.append(RunConfig.within(config, **given).task)
    return configs


def benchmark(config: BenchmarkConfig) -> Benchmark:
    if config.search and config.region:
        raise PexError("a benchmark ranks searchers or region growers. Give --search or --region, not both.")
    if config.region and len(config.target) > 1:
        raise PexError("region growers are ranked on one model. Give one --target.")
    folder = vacant_folder(config.out, "benchmark", config.resume)
    kind: Literal["search", "region"] = "region" if config.region else "search"
    agents = make_agents(kind, config.region or config.search or DEFAULT_SEARCHERS, getattr(config, f"{kind}_options"))
    configs = _task_configs(config)
    tasks = [make_task(own) for own in configs]
    names = distinct_names([task.protocol().get("target", {}).get("name", "") for task in tasks], config.target)
    baselines = [measure_baseline(task, config.task.baseline_samples, progress=True) for task in tasks]
    thresholds = dict(zip(names, map(choose_threshold, tasks, configs, baselines, strict=True), strict=True))
    threshold = thresholds[names[0]]
    identity = protocol(
        tasks[0],
        config,
        [answer for task in tasks[1:] for answer in probe_answers(task)],
        entries=[agent_record(*pair) for pair in agents.items()],
        targets=[task.protocol().get("target") for task in tasks],
    )
    empty = Benchmark(
        kind=kind,
        protocol=identity,
        threshold=threshold,
        thresholds=thresholds,
        merge_distance=max(tasks[0].merge_distance, tasks[0].ranking_distance),
        baseline=baselines[0].summary(tasks[0], threshold),
        results={},
    )

    def work(run: Run, journal: Journal) -> Benchmark:
        trials: dict[str, list[Trial]] = {}
        views = {name: Journalled(task, journal) for name, task in zip(names, tasks, strict=True)}
        played = (
            _grower_trials(views[names[0]], threshold, config, agents)
            if config.region
            else _searcher_trials(views, thresholds, config, agents)
        )
        for name, trial in played:
            trials.setdefault(name, []).append(trial)
            _log(run, f"{name}-{dict(trial)['target']}" if len(tasks) > 1 else name, trial)
            run.write("benchmark.json", empty.changed(complete=False, results=_ranked(trials, final=False)))
        results = _ranked(trials, final=True)
        scores = {name: strata for name in results if (strata := strata_of(trials[name]))}
        duels = [duel(scores, *pair) for pair in itertools.combinations(scores, 2)]
        return run.write("benchmark.json", empty.changed(complete=True, results=results, duels=duels))

    return resumably(folder, identity, config.resume, "benchmark.json", Benchmark, work)


BENCHMARK = Command(
    BenchmarkConfig,
    benchmark,
    leaderboard.text,
    "--search scout,cma,random --budget 2000 --seeds 3",
    leaderboard.page,
    leading=("target",),
    common=("search", "seeds", *COMMON),
)
