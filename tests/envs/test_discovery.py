"""`FailureDiscovery-v0`, its surrogates, and the policy that was trained on them."""

import pickle
import runpy
import subprocess
import sys
import warnings

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from paths import ROOT
from pettingzoo.test import parallel_api_test, parallel_seed_test
from safetensors.numpy import save_file
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import pex_gym
from pex_gym import PexError
from pex_gym.agents.blackbox import RandomSearch
from pex_gym.agents.learned import CandidatePolicy, Learned
from pex_gym.agents.registry import make_agent
from pex_gym.compute.placement import make_task
from pex_gym.core.config import TaskConfig
from pex_gym.envs.breeding import Cases
from pex_gym.envs.discovery.forms import DiscoveryEnv
from pex_gym.envs.discovery.notebook import FEATURES, TOTALS
from pex_gym.envs.evidence import Evidence
from pex_gym.envs.ranked import ranked_search
from pex_gym.io.cache import file_hash
from pex_gym.tasks.analytic.task import CENTRES
from pex_gym.tasks.human_pose.suite.experience import experience_of
from pex_gym.tasks.human_pose.suite.split import SPLITS, Suite

ID = "FailureDiscovery-v0"


def play(env, policy, seed):
    observation, info = env.reset(seed=seed)
    total = spent = 0
    ended = False
    while not ended:
        observation, reward, ended, _, info = env.step(policy(observation))
        assert observation in env.observation_space
        total += reward
        spent += info["queries"]
    return total, spent, info


def test_the_four_checkers_pass():
    env = gymnasium.make(ID, budget=300).unwrapped
    with warnings.catch_warnings(action="error"):
        check_env(env)
        sb3_check_env(env)
        parallel_api_test(pettingzoo.make("parallel", ID, n_agents=2, budget=300), num_cycles=50)
        parallel_seed_test(lambda: pettingzoo.make("parallel", ID, n_agents=2, budget=300))


def test_the_return_counts_modes_200_mm_apart_within_the_budget():
    env = DiscoveryEnv(task="surrogate", scene="paper", threshold=35, budget=300)
    total, spent, info = play(env, CandidatePolicy(), 0)
    search = env.core.notebooks[0].search
    distances = search.task.distance(search.descriptors, search.descriptors)
    assert total == info["modes"] == len(distances) > 3
    assert distances[np.triu_indices(len(distances), 1)].min() > 200
    assert 250 < spent == 300 - info["remaining"] <= 300


def test_an_action_confirms_those_above_zero_and_probes_the_next():
    env = DiscoveryEnv(task="analytic", threshold=1, probes=19)  # everything fails, so a confirmation takes 8 queries
    env.reset(seed=0)
    observation, reward, *_, info = env.step(np.r_[1, 0.5, -np.ones(30)])
    assert (reward, info["queries"]) == (2, 2 * 8 + 3)
    rows = observation[:-TOTALS].reshape(-1, FEATURES)
    assert (rows[:, 2] > 0).sum() == (rows[:, 1] > 0).sum() == 3
    assert env.step(np.r_[1, 1, 1, -np.ones(29)])[-1]["queries"] == 3 * 8


def test_the_vector_env_equals_gymnasiums_own_over_whole_episodes(rng):
    ours, theirs = (gymnasium.make_vec(ID, 2, mode, budget=100) for mode in ("vector_entry_point", "sync"))
    assert data_equivalence(ours.reset(seed=3), theirs.reset(seed=3), exact=True)
    ends = 0
    for actions in rng.uniform(-1, 0.3, (10, 2, 32)):
        assert data_equivalence(step := ours.step(actions), theirs.step(actions), exact=True)
        ends += step[2].sum()
    assert ends >= 2


def test_agents_share_one_budget_and_a_mode_pays_only_once():
    env = pettingzoo.make("parallel", ID, n_agents=3, task="analytic", threshold=1, budget=200)
    env.reset(seed=0)
    total = 0
    while env.agents:
        _, rewards, ended, _, infos = env.step(dict.fromkeys(env.agents, np.r_[1, -np.ones(31)]))
        total += sum(rewards.values())
    assert list(ended.values()) == [True] * 3
    assert total == infos["agent_2"]["modes"] == len(env.core.notebooks[0].search.modes) > 5


def test_an_env_pickled_in_mid_episode_goes_on_identically():
    env = gymnasium.make(ID)
    env.reset(seed=1)
    env.step(action := np.linspace(-1, 0.1, 32))
    assert data_equivalence(pickle.loads(pickle.dumps(env)).step(action), env.step(action), exact=True)


def test_a_policys_return_is_its_figure_on_the_leaderboard():
    options = {"task": "analytic", "threshold": 40, "budget": 300}
    env = DiscoveryEnv(**options)
    total = play(env, CandidatePolicy(), 0)[0]
    seed = env.core.notebooks[0].search.seed
    (standing,) = pex_gym.benchmark(
        **options, search=[Learned(candidates=32, batch=32, probes=16)], seed=seed, seeds=1
    )["results"].values()
    assert total == standing["distinct_modes"] > 0


def test_a_confirmation_teaches_each_case_its_own_level(analytic):
    evidence = Evidence(pex_gym.Search(analytic, 90, 100, 0), (-9, 9))
    cases = Cases.of(evidence.search, np.array([-np.ones(8), CENTRES[0], CENTRES[0] + 0.1]))
    found = evidence.confirm(cases)
    assert found.trials.tolist() == [3, 8, 0]
    truth = np.log(analytic.evaluate(cases.parameters[:2], [0, 0]).severity / 90)
    np.testing.assert_allclose(found.values[:2], truth, atol=0.05)
    assert evidence.rejected.tolist() == cases.points[:1].tolist()


def test_a_surrogate_has_the_experience_of_other_families_only(rng):
    for split, families in (("train", 1), ("test", 2)):
        task = _of_the_first_model(Suite(split, 0), rng)[0].task
        cases = task.decode(task.ordinary(rng, 300))
        others = task.experience.log_severities(task.describe(cases))
        assert others.shape == (300, families, 10)
    blazepose = _of_the_first_model(Suite("train", 0), rng)[0].task
    assert np.array_equal(blazepose.experience.atlas, experience_of(["posenet"]).atlas)
    assert not make_task(TaskConfig.create(task="surrogate", scene="paper")).experience


def test_learned_outdoes_the_list_that_it_starts_from_where_that_misleads():
    task = make_task(TaskConfig.create(task="surrogate", target="blazepose-lite"))
    searchers = Learned(candidates=64), runpy.run_path(str(ROOT / "benchmarks" / "memorised.py"))["MemorisedList"]()
    ours, memorised = (len(ranked_search(task, 250, 1000, 0).play(searcher).modes) for searcher in searchers)
    assert ours > 1.5 * memorised > 0


def test_any_searcher_can_spend_the_rest_of_an_episode():
    env = DiscoveryEnv(task="analytic", threshold=40, budget=300)
    env.reset(seed=0)
    env.step(-np.ones(32))
    search = env.core.notebooks[0].search
    assert env.play(RandomSearch()) == len(search.modes) > 0
    assert 0 <= search.remaining < 10
    with pytest.raises(PexError, match="play takes a searcher"):
        env.play("random")


def test_no_family_is_in_both_splits_and_only_training_is_perturbed(rng):
    train, test = ({model.partition("-")[0] for model, _ in SPLITS[split]} for split in ("train", "test"))
    assert not train & test
    for split, same in (("train", False), ("test", True)):
        first, second = (problem.task for problem in _of_the_first_model(Suite(split, None), rng))
        cases = first.decode(first.ordinary(rng, 20))
        errors = [task.evaluate(cases, np.arange(20)).severity for task in (first, second)]
        assert np.array_equal(*errors) == same
        assert [first.evaluate(cases[[i]], [i]).severity[0] for i in range(20)] == errors[0].tolist()


def _of_the_first_model(suite, rng):
    return [problem for problem in (suite(rng) for _ in range(20)) if problem.number == 0][:2]


def test_the_shipped_policy_beats_a_random_one_on_the_test_split(rng):
    env = gymnasium.make(ID, split="test", budget=600)
    ours = sum(play(env, CandidatePolicy(), seed)[0] for seed in range(3))
    chance = sum(play(env, lambda _: rng.uniform(-1, 1, 32), seed)[0] for seed in range(3))
    assert ours > 1.3 * max(chance, 3)  # three episodes are noisy


def test_learned_runs_without_torch():
    code = (
        "import sys, pex_gym; from pex_gym.agents.learned import Learned;"
        "from pex_gym.tasks.analytic.task import AnalyticTask;"
        "assert pex_gym.Search(AnalyticTask(), 40, 100, 0).play(Learned()).task.queries > 80;"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_example_saves_the_policy_that_it_trained():
    model = runpy.run_path(str(ROOT / "examples" / "train_examiner.py"))["train"](steps=1, save="p.safetensors", envs=4)
    observation = gymnasium.make(ID).reset(seed=0)[0]
    ratings = model.predict(observation, deterministic=True)[0]
    live = observation[:-TOTALS:FEATURES] > 0
    saved = CandidatePolicy("p.safetensors")(observation)
    np.testing.assert_allclose(saved[live], (ratings / (1 + abs(ratings)))[live], atol=1e-5)
    assert live.any() and (saved[~live] == -1).all()


def test_mistakes_are_explained():
    with pytest.raises(PexError, match="Leave out target"):
        gymnasium.make(ID, split="test", target="blazepose")
    with pytest.raises(PexError, match="Did you mean 'blazepose-lite'"):
        gymnasium.make(ID, task="surrogate", target="blazepose-light")
    with pytest.raises(PexError, match="cannot read the policy"):
        CandidatePolicy("missing.safetensors")
    save_file({"0.weight": np.ones((1, 3)), "0.bias": np.ones(1)}, "small.safetensors")
    with pytest.raises(PexError, match="not a network from 14 values"):
        CandidatePolicy("small.safetensors")


def test_the_surrogates_are_frozen():
    files = sorted((ROOT / "pex_gym" / "tasks" / "human_pose" / "suite").glob("*.safetensors"))
    assert [file_hash(file)[:12] for file in files] == ["f6c7595df5c7", "7b91c5fce350"]


def test_a_library_searcher_can_learn_in_this_env(analytic):
    searcher = make_agent("search", "a2c", {"env": ID})[1]
    assert pex_gym.Search(analytic, 30, 300, 0, agents=2).play(searcher).modes
    with pytest.raises(PexError, match="sigma has no meaning"):
        make_agent("search", "a2c", {"env": ID, "sigma": 1})
